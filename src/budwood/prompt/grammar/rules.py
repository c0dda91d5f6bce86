"""A grammar while it is being written, and the pieces that any grammar is made of."""

import json
import re
from collections.abc import Sequence

from llguidance import LLMatcher

from budwood.prompt import schemas
from budwood.prompt.cursor import PLACEHOLDER
from budwood.prompt.schemas import Schema
from budwood.util.errors import InputError

ANY, GAP = "(?s:.*)", r"/\n{1,2}/?"
# Left free, a small model writes white space until its tokens run out.
_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Rules:
    """Each method adds a rule, and returns its name."""

    def __init__(self) -> None:
        self.lines = [f"TEXT: /{ANY}/"]
        self.warnings: list[str] = []

    def add(self, body: str, *, lazy: bool = False) -> str:
        """A lazy one ends at the first place where it can."""
        self.lines.append(f"{(name := f'r{len(self.lines)}')}{'[lazy]' * lazy}: {body}")
        return name

    def terminal(self, body: str) -> str:
        self.lines.append(f"{(name := f'T{len(self.lines)}')}: {body}")
        return name

    def reserve(self) -> str:
        """For a rule that refers to itself. `define` gives it its body."""
        return self.add("")

    def define(self, name: str, body: str) -> None:
        self.lines[int(name[1:])] = f"{name}: {body}"

    def up_to(self, tag: str) -> str:
        return self.add(f"TEXT {text(tag)}", lazy=True)

    def json(self, schema: Schema, strict: bool, otherwise: Schema | None = None) -> str:
        """`otherwise` stands in for a schema that is not strict, and cannot be kept at all."""

        def without_hard_pattern(one: Schema) -> Schema:
            pattern = one.get("pattern")
            if not isinstance(pattern, str) or not fault(_json({"pattern": pattern}, True)):
                return one
            self.cannot_keep(f"the pattern {pattern:.80}", False)
            return {key: value for key, value in one.items() if key != "pattern"}

        if not (reason := fault(rule := _json(schema, True))):
            return self.add(rule)
        if strict:
            raise unkeepable(reason)
        warned = len(self.warnings)
        rule = _json(schemas.changed(schema, without_hard_pattern), False)
        if still := fault(rule):
            self.cannot_keep(still, otherwise is None)
            rule = _json(otherwise or {}, False)
        elif len(self.warnings) == warned:
            self.cannot_keep(reason, False)
        return self.add(rule)

    def cannot_keep(self, what: str, strict: bool) -> None:
        if strict:
            raise unkeepable(what)
        self.warnings.append(f"A part of the schema is not enforced ({what}).")


def text(literal: str) -> str:
    return json.dumps(literal, ensure_ascii=False) if literal else ""


def either(options: Sequence[str]) -> str:
    return f"({' | '.join(options)})"


def pattern(source: str, **words: Sequence[str]) -> str:
    """A format's pattern. A placeholder becomes one of its `words`, or else any word."""

    def part(at: int, piece: str) -> str:
        if at % 2 == 0 or piece == " ":
            return text(piece)
        if piece.isspace():
            return r"/[ \n]/?"
        return either(list(map(text, words[piece]))) if words.get(piece) else "/[a-zA-Z0-9_]{1,64}/"

    return " ".join(part(at, piece) for at, piece in enumerate(PLACEHOLDER.split(source)))


def fault(rule: str) -> str:
    """Empty if llguidance takes it."""
    return first_words(LLMatcher.validate_grammar(f"start: {rule}"))


def unkeepable(reason: str) -> InputError:
    return InputError(f"The schema cannot be kept to ({reason}). Simplify it.")


def first_words(error: str) -> str:
    reason = re.sub(r"^at \d+\(\d+\): ", "", error.partition("\n")[0])
    return " ".join(reason.split())[:300].partition(". Enable")[0]


def _json(schema: Schema, strict: bool) -> str:
    options = _STYLE | {"lenient": not strict, "coerce_one_of": not strict}
    return f"%json {json.dumps(schemas.closed(schema) | {'x-guidance': options})}"

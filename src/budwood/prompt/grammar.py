"""The grammar, in llguidance's Lark, that holds a reply to a schema or to its tools."""

import json
import re
from collections.abc import Sequence
from typing import Any

from llguidance import LLMatcher

from budwood.prompt import schemas
from budwood.prompt.cursor import PLACEHOLDER
from budwood.prompt.formats import CallFormat, Pairs
from budwood.prompt.messages import Prompt, Tool
from budwood.prompt.parser import ReplyFormat
from budwood.prompt.schemas import Schema
from budwood.util.errors import InputError

# Left free, a small model writes white space until its tokens run out.
_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_ANY, _GAP = "(?s:.*)", r"/\n{1,2}/?"
_HARMONY_LEAD = "<|channel|>commentary "
_HARMONY_HEADER = r"/(<\|channel\|>commentary)?(( | ?<\|constrain\|>)json)?<\|message\|>/"
_UNKEPT_BY_PAIRS = {"$ref", "anyOf", "oneOf", "allOf", "minProperties", "maxProperties"}


class Grammar:
    def __init__(
        self, prompt: Prompt, reply: ReplyFormat, schema: str | None, strict: bool, one_call: bool
    ) -> None:
        self.warnings: list[str] = []
        self._rules = [f"TEXT: /{_ANY}/"]
        self._reply, self._arguments = reply, dict[str, str]()
        self._tools = [t for t in prompt.tools if t.name in prompt.must_call] or prompt.tools
        self._several = not (one_call or len(prompt.must_call) == 1 or reply.in_channels)
        if schema or prompt.must_call:
            bodies = [self._calls(reply.calls)] if reply.calls else []
            if schema and not prompt.must_call:
                lead = _text(reply.thinking.answer * (reply.begun != "text"))
                bodies.append(f"{lead} {self._json(json.loads(schema), strict)}")
            start = f"{self._thinking(prompt.think)} ({' | '.join(bodies)})"
        else:
            assert reply.calls
            start = self._text_or_calls(reply.calls)
        self.text = "\n".join([f"start: {start}", *self._rules])

    def _thinking(self, think: bool | None) -> str:
        style, begun = self._reply.thinking, self._reply.begun
        if think is False or begun == "text":
            return f"{_GAP} {_text(style.closing)} {_GAP}" if begun == "thinking" else ""
        thought = f"{self._up_to(style.closing)} {_GAP}"
        return thought if begun else f"({_GAP} {_text(style.opening)} {thought})?"

    def _text_or_calls(self, style: CallFormat) -> str:
        if not style.tagged:
            return rf"{self._calls(style)} | /[^\s{{\[<]{_ANY}/"
        by_tag = {one.tag: one for one in (*style.variants, style) if one.tagged}
        sections = (
            f"{self._up_to(tag)} {self._section(one, one.opening.removeprefix(tag))}"
            for tag, one in by_tag.items()
        )
        return f"({' | '.join(sections)})* TEXT?"

    def _calls(self, style: CallFormat) -> str:
        section = self._section(style, _HARMONY_LEAD * self._reply.in_channels + style.opening)
        repeats = self._several and style.separator is None
        return f"{section} ({_GAP} {section})*" if repeats else section

    def _section(self, style: CallFormat, opening: str) -> str:
        call = self._rule(" | ".join(self._call(style, tool) for tool in self._tools))
        if self._several and style.separator is not None:
            call = f"{call} ({_pattern(style.separator)} {call})*"
        return self._rule(f"{_pattern(opening)} {call} {_pattern(style.closing)}")

    def _call(self, style: CallFormat, tool: Tool) -> str:
        if tool.name not in self._arguments:
            self._arguments[tool.name] = self._rule(self._arguments_of(style, tool))
        arguments = self._arguments[tool.name]
        if self._reply.in_channels:
            return f"{_text(tool.name)} {_HARMONY_HEADER} {arguments}"
        if not style.head:
            head = f'{{"name": {json.dumps(tool.name)}, "{style.arguments_key}": '
            return f'{_text(head)} {arguments} "}}"'
        return f"{_pattern(style.head, NAME=[tool.name])} {arguments} {_pattern(style.tail)}"

    def _arguments_of(self, style: CallFormat, tool: Tool) -> str:
        root = {"type": "object"} | json.loads(tool.parameters)
        if not style.pairs:
            return self._json(root, tool.strict, otherwise={"type": "object"})
        named, required = schemas.properties(root), root.get("required")
        required = required if isinstance(required, list) else []
        if unkept := root.keys() & _UNKEPT_BY_PAIRS:
            self._cannot_keep(f"{min(unkept)} around this model's arguments", tool.strict)
        named = named | {key: {} for key in map(str, required) if key not in named}
        separator = _text(style.pairs.separator)
        if not named and ("properties" not in root or unkept):
            pair = self._pair(style, style.pairs, None, {}, root, False)
            return f"({pair} ({separator} {pair})*)?"
        # `first` is for when no pair has been written yet, and `later` for when one has.
        first = later = '""'
        # Gemma's template shows it the keys in the alphabet's order.
        for key in reversed(sorted(named) if style.notation.raw_quote else list(named)):
            pair = self._pair(style, style.pairs, key, named[key], root, tool.strict)
            first = self._rule(f"{pair} {later}" + f" | {first}" * (key not in required))
            later = self._rule(f"({separator} {pair}){'?' * (key not in required)} {later}")
        return first

    def _pair(
        self,
        style: CallFormat,
        pairs: Pairs,
        key: str | None,
        schema: Any,
        root: Schema,
        strict: bool,
    ) -> str:
        quote, keys = style.notation.raw_quote, [] if key is None else [key]
        strings, others = [], []
        for one in schemas.alternatives(schema, root):
            kinds = schemas.types(one, root)
            if (quote or pairs.end) and (not kinds or "string" in kinds):
                strings.append(one)
                values = [value for value in schemas.listed(one) if not isinstance(value, str)]
                one = one | ({"enum": values} if values else {})
                kinds = (kinds or {"number", "boolean", "null", "array", "object"}) - {"string"}
                others += [one | {"type": sorted(kinds)}] if kinds else []
            else:
                others.append(one)
        forms = []
        if strings:
            head = _pattern(pairs.key.rstrip(), KEY=keys, TYPE=pairs.types[:1])
            padding = "\n" * pairs.key.endswith("\n")
            value = self._raw_string(strings, quote or padding, quote or pairs.end.rstrip(), strict)
            forms.append(f"{head} {value} {_GAP if pairs.end.endswith(chr(10)) else ''}")
        # A raw string that may be anything covers every other value too.
        if others and not (pairs.end and not pairs.types and any(map(_is_free, strings))):
            shared = {name: root[name] for name in ("$defs", "definitions") if name in root}
            value = self._json({"anyOf": others} | shared, strict, otherwise={})
            head = _pattern(pairs.key, KEY=keys, TYPE=pairs.types[1:])
            forms.append(f"{head} {value} {_pattern(pairs.end)}")
        return self._rule(" | ".join(forms))

    def _raw_string(self, options: list[Schema], start: str, end: str, strict: bool) -> str:
        def kept(one: Schema) -> str:
            if values := [value for value in schemas.listed(one) if isinstance(value, str)]:
                return f"({' | '.join(map(json.dumps, values))})"
            if "format" in one:
                self._cannot_keep("format in this model's strings", False)
            least, most = (one.get(bound) for bound in ("minLength", "maxLength"))
            bounds = (
                str(n) if isinstance(n, int) else none for n, none in ((least, "0"), (most, ""))
            )
            terms = [f"/(?s:.{{{','.join(bounds)}}})/"]
            if isinstance(pattern := one.get("pattern"), str):
                if _fault(term := _unanchored(pattern)):
                    self._cannot_keep(f"the pattern {pattern:.80}", strict)
                else:
                    terms.append(term)
            return f"({' & '.join(terms)} & ~(TEXT {json.dumps(end.strip())} TEXT))"

        if any(map(_is_free, options)):
            return f"{_text(start.strip())} {self._up_to(end.strip())}"
        either = " | ".join(map(kept, options))
        self._rules.append(f"{(name := f'T{len(self._rules)}')}: {either}")
        return self._rule(f"{_text(start)} {name} {_text(end)}", "[lazy]")

    def _json(self, schema: Schema, strict: bool, otherwise: Schema | None = None) -> str:
        def without_hard_pattern(one: Schema) -> Schema:
            pattern = one.get("pattern")
            if not isinstance(pattern, str) or not _fault(_json_rule({"pattern": pattern}, True)):
                return one
            self._cannot_keep(f"the pattern {pattern:.80}", False)
            return {key: value for key, value in one.items() if key != "pattern"}

        if not (fault := _fault(rule := _json_rule(schema, True))):
            return self._rule(rule)
        if strict:
            self._cannot_keep(fault, True)
        warned = len(self.warnings)
        if still := _fault(
            rule := _json_rule(schemas.changed(schema, without_hard_pattern), False)
        ):
            self._cannot_keep(still, otherwise is None)
            rule = _json_rule(otherwise or {}, False)
        elif len(self.warnings) == warned:
            self._cannot_keep(fault, False)
        return self._rule(rule)

    def _cannot_keep(self, what: str, strict: bool) -> None:
        if strict:
            raise unkeepable(what)
        self.warnings.append(f"A part of the schema is not enforced ({what}).")

    def _up_to(self, tag: str) -> str:
        return self._rule(f"TEXT {_text(tag)}", "[lazy]")

    def _rule(self, body: str, options: str = "") -> str:
        self._rules.append(f"{(name := f'r{len(self._rules)}')}{options}: {body}")
        return name


def unkeepable(reason: str) -> InputError:
    return InputError(f"The schema cannot be kept to ({reason}). Simplify it.")


def first_words(error: str) -> str:
    reason = re.sub(r"^at \d+\(\d+\): ", "", error.partition("\n")[0])
    return " ".join(reason.split())[:300].partition(". Enable")[0]


def _fault(rule: str) -> str:
    return first_words(LLMatcher.validate_grammar(f"start: {rule}"))


def _json_rule(schema: Schema, strict: bool) -> str:
    options = _STYLE | {"lenient": not strict, "coerce_one_of": not strict}
    return f"%json {json.dumps(schemas.closed(schema) | {'x-guidance': options})}"


def _is_free(string: Schema) -> bool:
    return not string.keys() & {"const", "enum", "pattern", "minLength", "maxLength", "format"}


def _unanchored(pattern: str) -> str:
    start, end = "" if pattern.startswith("^") else _ANY, "" if pattern.endswith("$") else _ANY
    inner = pattern.removeprefix("^").removesuffix("$")
    inner = re.sub(r"(?s)\\.|[/\n]", lambda c: {"/": r"\/", "\n": r"\n"}.get(c[0], c[0]), inner)
    return f"/{start}(?:{inner}){end}/"


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text else ""


def _pattern(pattern: str, **words: Sequence[str]) -> str:
    """A placeholder becomes one of its `words`, or any word. A line break may be left out."""

    def part(at: int, text: str) -> str:
        if at % 2 == 0 or text == " ":
            return _text(text)
        if text.isspace():
            return r'"\n"?'
        return (
            f"({' | '.join(map(_text, words[text]))})"
            if words.get(text)
            else "/[a-zA-Z0-9_]{1,64}/"
        )

    return " ".join(part(at, text) for at, text in enumerate(PLACEHOLDER.split(pattern)))

"""The rules for a tool's arguments, in the notation that a model writes them in.

llguidance keeps JSON to a schema. Strings without quotes, and Gemma's lists and objects, are not
JSON, so their rules are written here.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from budwood.prompt import schemas
from budwood.prompt.formats import CallFormat, Pairs
from budwood.prompt.grammar.rules import ANY, GAP, Rules, either, fault, pattern, text
from budwood.prompt.messages import Tool
from budwood.prompt.schemas import Schema

_KINDS = {"string", "number", "boolean", "null", "array", "object"}
_OF_STRINGS = {"const", "enum", "pattern", "minLength", "maxLength", "format"}
_OF_LISTS = {"items", "minItems", "maxItems"}
_OF_OBJECTS = {"properties", "required", "additionalProperties"}
_OF_ANY_KIND = {"allOf", "not", "if"}
_OF_ROOTS = _OF_ANY_KIND | {"minProperties", "maxProperties", "dependentRequired"}
_ANY_VALUE: Schema = {}


class Arguments:
    def __init__(self, rules: Rules, style: CallFormat, tool: Tool) -> None:
        self._rules, self._style, self._strict = rules, style, tool.strict
        self._root: Schema = {"type": "object"} | json.loads(tool.parameters)
        self._values: dict[str, str] = {}

    def rule(self) -> str:
        if not (pairs := self._style.pairs):
            return self._rules.json(self._root, self._strict, otherwise={"type": "object"})
        forms = []
        for one in schemas.alternatives(self._root, self._root):
            self._refuse(one.keys() & _OF_ROOTS, "around this model's arguments")
            forms.append(self._members(one, lambda key, value: self._pair(pairs, key, value)))
        return self._rules.add(either(forms))

    def _members(self, schema: Schema, pair: Callable[[str | None, Any], str]) -> str:
        assert self._style.pairs
        named, required = schemas.properties(schema), schema.get("required")
        required = list(map(str, required)) if isinstance(required, list) else []
        others = schema.get("additionalProperties", "properties" not in schema)
        named = named | {key: others or _ANY_VALUE for key in required if key not in named}
        separator = text(self._style.pairs.separator)
        # `first` is for when no pair has been written yet, and `later` for when one has.
        first = later = '""'
        if others and not named:
            later = f"({separator} {(one := pair(None, others))})*"
            first = f"({one} {later})?"
        # Gemma's template shows it the keys in the alphabet's order.
        for key in reversed(sorted(named, key=str.lower) if self._quote else list(named)):
            one, is_optional = pair(key, named[key]), key not in required
            first = self._rules.add(f"{one} {later}" + f" | {first}" * is_optional)
            later = self._rules.add(f"({separator} {one}){'?' * is_optional} {later}")
        return first

    def _pair(self, pairs: Pairs, key: str | None, schema: Any) -> str:
        keys = [] if key is None else [key]
        if not pairs.end:
            return self._rules.add(f"{pattern(pairs.key, KEY=keys)} {self._value(schema)}")
        strings, others = self._by_kind(schema)
        forms = []
        if strings:
            head = pattern(pairs.key.rstrip(), KEY=keys, TYPE=pairs.types[:1])
            value = self._raw_string(strings, "\n" * pairs.key.endswith("\n"), pairs.end.rstrip())
            forms.append(f"{head} {value} {GAP * pairs.end.endswith(chr(10))}")
        # A string that may be anything covers every other value too.
        if others and (pairs.types or not any(map(_is_free, strings))):
            head = pattern(pairs.key, KEY=keys, TYPE=pairs.types[1:])
            forms.append(f"{head} {self._json(others)} {pattern(pairs.end)}")
        return self._rules.add(either(forms))

    def _value(self, schema: Any) -> str:
        """In Gemma's notation or in Python's."""
        if (key := json.dumps(schema, sort_keys=True)) in self._values:
            return self._values[key]
        name = self._values[key] = self._rules.reserve()
        strings, others = self._by_kind(schema)
        forms, in_json = [], []
        if self._quote and strings:
            forms.append(self._raw_string(strings, self._quote, self._quote))
        elif strings:
            in_json += strings
            forms += [repr_ for one in strings for repr_ in _in_single_quotes(one)]
        for one in others:
            for kind in one["type"]:
                form = self._container(kind, one)
                forms += [form] if form else []
                in_json += [] if form else [one | {"type": [kind]}]
        self._rules.define(name, either(forms + ([self._json(in_json)] if in_json else [])))
        return name

    def _container(self, kind: str, schema: Schema) -> str:
        """Empty if the schema says more than these rules could keep."""
        known = {"array": _OF_LISTS, "object": _OF_OBJECTS}.get(kind)
        if not known or schema.keys() - known - schemas.NOTES - {"type"}:
            return ""
        if kind == "object":
            key = (lambda k: pattern("KEY:", KEY=[k] if k else [])) if self._quote else None
            members = key and self._members(schema, lambda k, v: f"{key(k)} {self._value(v)}")
            return f'"{{" {members} "}}"' if members else ""
        least, most = schema.get("minItems", 0), schema.get("maxItems", 10**9)
        if not (isinstance(least, int) and isinstance(most, int) and max(least, 1) <= most):
            return ""
        assert self._style.pairs
        item = self._value(schema.get("items", _ANY_VALUE))
        counts = f"{{{max(least - 1, 0)},{most - 1 if 'maxItems' in schema else ''}}}"
        more = f"({text(self._style.pairs.separator)} {item}){counts}" * (most > 1)
        return f'"[" ({item} {more}){"?" * (least < 1)} "]"'

    def _by_kind(self, schema: Any) -> tuple[list[Schema], list[Schema]]:
        """The alternatives for a string, and those for other values."""
        strings, others = [], []
        for one in schemas.alternatives(schema, self._root):
            kinds = schemas.types(one, self._root) or _KINDS
            strings += [one | {"type": "string"}] if "string" in kinds else []
            others += [one | {"type": sorted(rest)}] if (rest := kinds - {"string"}) else []
        return strings, others

    def _json(self, options: list[Schema]) -> str:
        whole = schemas.standing_alone({"anyOf": options}, self._root)
        forms = [self._rules.json(whole, self._strict, otherwise={})]
        # Many templates write these as Python does, and their models have learned that.
        if not (self._style.pairs and self._style.pairs.types):
            forms += {text(repr(value)): None for one in options for value in _constants(one)}
        return either(forms)

    def _raw_string(self, options: list[Schema], start: str, end: str) -> str:
        for one in options:
            self._refuse(one.keys() & _OF_ANY_KIND, "in this model's strings")
        if any(map(_is_free, options)):
            return f"{text(start.strip())} {self._rules.up_to(end.strip())}"
        value = self._rules.terminal(either([self._characters(one, end) for one in options]))
        return self._rules.add(f"{text(start)} {value} {text(end)}", lazy=True)

    def _characters(self, schema: Schema, end: str) -> str:
        if values := [value for value in schemas.listed(schema) if isinstance(value, str)]:
            return either(list(map(json.dumps, values)))
        if "format" in schema:
            self._rules.cannot_keep("format in this model's strings", False)
        least, most = (schema.get(bound) for bound in ("minLength", "maxLength"))
        bounds = f"{least if isinstance(least, int) else 0},{most if isinstance(most, int) else ''}"
        terms = [f"/(?s:.{{{bounds}}})/", f"~(TEXT {text(end.strip())} TEXT)"]
        if isinstance(expression := schema.get("pattern"), str):
            if fault(term := _unanchored(expression)):
                self._rules.cannot_keep(f"the pattern {expression:.80}", self._strict)
            else:
                terms.append(term)
        return f"({' & '.join(terms)})"

    def _refuse(self, keywords: set[str], place: str) -> None:
        if keywords:
            self._rules.cannot_keep(f"{min(keywords)} {place}", self._strict)

    @property
    def _quote(self) -> str:
        return self._style.notation.raw_quote


def _is_free(string: Schema) -> bool:
    return not string.keys() & _OF_STRINGS


def _constants(schema: Schema) -> list[bool | None]:
    listed = schemas.listed(schema)
    values = (v for v in (True, False, None) if schemas.type_of(v) in schema["type"])
    values = (v for v in values if not listed or any(v is one for one in listed))
    return [] if schema.keys() & _OF_ANY_KIND else list(values)


def _in_single_quotes(string: Schema) -> list[str]:
    if _is_free(string) and not string.keys() & _OF_ANY_KIND:
        return [r"/'([^'\\]|\\[\\'\x22nrt])*'/"]
    written = (repr(value) for value in schemas.listed(string) if isinstance(value, str))
    return [text(one) for one in written if one.startswith("'")]


def _unanchored(expression: str) -> str:
    start = "" if expression.startswith("^") else ANY
    end = "" if expression.endswith("$") else ANY
    inner = expression.removeprefix("^").removesuffix("$")
    inner = re.sub(r"(?s)\\.|[/\n]", lambda c: {"/": r"\/", "\n": r"\n"}.get(c[0], c[0]), inner)
    return f"/{start}(?:{inner}){end}/"

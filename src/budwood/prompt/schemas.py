"""What a JSON schema says, and the form of it that a grammar can keep to."""

import itertools
import json
from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

NOTES = {"title", "description", "default", "examples", "deprecated", "nullable", "$schema"}
"""Keywords that forbid nothing."""

_JOINING = {"$ref", "anyOf", "oneOf", "allOf"}
_MOST_STEPS = 200
_SCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_ADDING_KEYS = {"$ref", "anyOf", "oneOf", "minProperties"}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
_TYPES[dict] = "object"


def type_of(value: object) -> str:
    return _TYPES.get(type(value), "null")


def properties(schema: Schema) -> Schema:
    named = schema.get("properties")
    return named if isinstance(named, dict) else {}


def alternatives(schema: Any, root: Schema) -> list[Schema]:
    """The schemas of which a value must fit one, with references followed and parts joined.

    What cannot be taken apart, as when two parts disagree or refer to each other, stays in `allOf`.
    """
    steps = itertools.count()

    def apart(one: Any, followed: frozenset[str]) -> list[Schema]:
        if not isinstance(one, dict):
            return [{}]
        found = [{key: v for key, v in one.items() if key not in _JOINING}]
        groups = [[part] for part in _list(one.get("allOf"))]
        groups += filter(None, (_list(one.get("anyOf")), _list(one.get("oneOf"))))
        if isinstance(reference := one.get("$ref"), str):
            if reference in followed or (target := _target(reference, root)) is None:
                return [{"allOf": [one]}]
            groups, followed = [*groups, [target]], followed | {reference}
        for group in groups:
            if next(steps) > _MOST_STEPS or len(found) > _MOST_STEPS:
                return [{"allOf": [one]}]
            options = [option for part in group for option in apart(part, followed)]
            found = [_both(first, second) for first in found for second in options]
        return found

    return apart(schema, frozenset())


def argument(root: Schema, key: str) -> Schema:
    """The schema of an object's value."""
    given = (
        properties(one).get(key, one.get("additionalProperties"))
        for one in alternatives(root, root)
    )
    return {"anyOf": [one for one in given if isinstance(one, dict)]}


def names(root: Schema) -> set[str]:
    return {name for one in alternatives(root, root) for name in properties(one)}


def types(schema: Any, root: Schema) -> set[str]:
    """Empty if it does not say."""
    found: set[str] = set()
    for one in alternatives(schema, root):
        named = list(map(type_of, listed(one))) or one.get("type")
        if not named:
            return set()
        found |= set(map(str, named if isinstance(named, list) else [named]))
        found |= {"null"} if one.get("nullable") else set()
    return found


def standing_alone(part: Schema, root: Schema) -> Schema:
    """A part of `root`, with all that it refers to."""

    def moved(one: Schema) -> Schema:
        is_local = isinstance(reference := one.get("$ref"), str) and reference.startswith("#")
        return one | {"$ref": f"#/$defs/root{one['$ref'][1:]}"} if is_local else one

    if '"$ref"' not in json.dumps(part):
        return part
    return changed(part, moved) | {"$defs": {"root": changed(root, moved)}}


def _both(first: Schema, second: Schema) -> Schema:
    joined, clashes = first | second, []
    for key in sorted(first.keys() & second.keys() - NOTES):
        ours, theirs = first[key], second[key]
        if key in ("required", "allOf"):
            joined[key] = [*_list(ours), *_list(theirs)]
        elif key == "properties" and not properties(first).keys() & properties(second).keys():
            joined[key] = properties(first) | properties(second)
        elif ours != theirs:
            clashes.append({key: ours})
    return joined | {"allOf": [*joined.get("allOf", ()), *clashes]} if clashes else joined


def _target(reference: str, root: Schema) -> Any:
    target: Any = root if reference.startswith("#") else None
    for step in reference.split("/")[1:]:
        target = target.get(step) if isinstance(target, dict) else None
    return target


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def listed(schema: Schema) -> list[Any]:
    """The only values that it allows, if it names them."""
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    return values if isinstance(values, list) else []


def closed(schema: Schema) -> Schema:
    """Keeps to the keys that a schema names. A small model would invent others for ever."""

    def close(one: Schema) -> Schema:
        named, required = properties(one), one.get("required", [])
        if not named or one.keys() & _ADDING_KEYS or not isinstance(required, list):
            return one
        complete = all(str(name) in named for name in required)
        return ({"additionalProperties": False} if complete else {}) | one

    # The parts of an `allOf` name each other's missing keys, so none of them can be closed.
    if '"allOf"' in json.dumps(schema):
        return schema
    return changed(schema, close, lambda one: bool(properties(one) and one.keys() & _ADDING_KEYS))


def changed(
    schema: Schema,
    change: Callable[[Schema], Schema],
    leave: Callable[[Schema], bool] = lambda _: False,
) -> Schema:
    """With `change` made to it and to each schema within it."""

    def visit(one: Any) -> Any:
        if not isinstance(one, dict):
            return list(map(visit, one)) if isinstance(one, list) else one
        if leave(one):
            return one
        inner = {key: visit(one[key]) for key in _SCHEMAS if key in one}
        for key in _NAMED_SCHEMAS:
            if isinstance(one.get(key), dict):
                inner[key] = {name: visit(part) for name, part in one[key].items()}
        return change(one | inner)

    return dict(visit(schema))

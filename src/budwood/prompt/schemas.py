"""What a JSON schema says, and the form of it that a grammar can keep to."""

import json
from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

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
    """The plain schemas of which a value must fit one, with local references followed."""
    found, waiting, followed = list[Schema](), [schema], set()
    while waiting:
        one = waiting.pop()
        if not isinstance(one, dict):
            found.append({})
        elif isinstance(reference := one.get("$ref"), str):
            target: Any = root
            for step in reference.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            waiting += [] if reference in followed else [target]
            followed.add(reference)
        elif isinstance(some := one.get("anyOf") or one.get("oneOf") or one.get("allOf"), list):
            waiting += reversed(some) if "type" not in one else [{"type": one["type"]}]
        else:
            found.append(one)
    return found


def types(schema: Any, root: Schema) -> set[str]:
    """Empty if it does not say."""
    found: set[str] = set()
    for one in alternatives(schema, root):
        named = one.get("type") or list(map(type_of, listed(one)))
        if not named:
            return set()
        found |= set(map(str, named if isinstance(named, list) else [named]))
        found |= {"null"} if one.get("nullable") else set()
    return found | {"integer"} if "number" in found else found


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

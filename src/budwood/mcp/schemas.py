"""A method as a typed tool."""

import hashlib
import re
import unicodedata
from collections.abc import Container
from typing import Any

from budwood import Method, Parameter

# Clients put the server's name in front, and models take 64 characters in all.
_LONGEST_NAME = 48
_DIGITS = 8
_PLAIN = re.compile(rf"(?!.*_[0-9a-f]{{{_DIGITS}}}\Z)[A-Za-z][A-Za-z0-9_]{{0,{_LONGEST_NAME - 1}}}")
_LONGEST_EXAMPLE = 400


def valid_name(name: str, taken: Container[str] = ()) -> str:
    """One that every client takes. It depends on no other method, and so never changes hands."""
    if _PLAIN.fullmatch(name) and name not in taken:
        return name
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall("[A-Za-z][A-Za-z0-9]*|(?<=.)[0-9]+", letters)).lstrip("0123456789_")
    digest = hashlib.sha256(name.encode()).hexdigest()[:_DIGITS]
    return f"{stem[: _LONGEST_NAME - _DIGITS - 1] or 'named'}_{digest}"


def description_of(method: Method) -> str:
    kind = "Runs a verified query on live data" if method.sql else "Runs a verified program"
    example = " ".join(method.problem.split())[:_LONGEST_EXAMPLE]
    return f"{kind}, the method {method.name}. It answers questions such as: {example}"


def schema_of(method: Method) -> dict[str, Any]:
    properties = {valid_name(one.name): _property(one) for one in method.parameters}
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _property(parameter: Parameter) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "number" if parameter.type == "number" else "string"}
    notes = []
    if parameter.type == "date":
        schema["format"] = "date"
        notes.append("As YYYY-MM-DD.")
    if parameter.unit:
        notes.append(f"In {parameter.unit}.")
    if parameter.type == "choice" and parameter.options:
        schema["enum"] = list(parameter.options)
    elif parameter.column:
        notes.append(f"A value of the column {parameter.column}, in any letter case.")
    if parameter.low is not None:
        # No minimum or maximum: beyond them a method still answers, as unverified.
        notes.append(f"Verified from {parameter.low} to {parameter.high}.")
    return schema | ({"description": " ".join(notes)} if notes else {})

"""A value in JSON or one of its variants, rewritten as JSON while it is read."""

import json
from typing import Any

from budwood.prompt.cursor import Cursor, MalformedError, Reading, Write, finished
from budwood.prompt.formats import PYTHON, Notation
from budwood.prompt.messages import MAX_NESTING

_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"} | {c: c for c in "\"'/\\"}
_HEX = "[0-9a-fA-F]"
_PYTHON_ESCAPES = {"x": f"{_HEX}{{2}}", "U": f"00(?:0{_HEX}|10){_HEX}{{4}}"}
# A pair of surrogates is one character, and the first of them alone is none.
_ESCAPE = rf"(?s)\\(?:u[dD][89abAB]{_HEX}{{2}}\\u{_HEX}{{4}}|u(?![dD][89abAB]){_HEX}{{4}}|[^u])"


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def read_value(cursor: Cursor, notation: Notation, write: Write, depth: int = 0) -> Reading[None]:
    if depth > MAX_NESTING:
        raise MalformedError
    if (yield from _string(cursor, notation, write)):
        return
    if not (found := (yield from cursor.match(r"\s*+([\[{(]|[\w.+-]{1,400})"))):
        raise MalformedError
    if not (closing := {"[": "]", "{": "}", "(": ")"}.get(found[1])):
        try:
            write(as_json(json.loads(_PYTHON_WORDS.get(found[1], found[1]))))
        except ValueError:
            raise MalformedError from None
        return
    write("{" if closing == "}" else "[")
    separator = ""
    while not (yield from cursor.take(closing)):
        write(separator)
        if closing == "}":
            write(as_json((yield from read_key(cursor, notation))) + ": ")
        yield from read_value(cursor, notation, write, depth + 1)
        separator = ", "
        if not (yield from cursor.sees(closing)):
            yield from cursor.expect(",")
    write("}" if closing == "}" else "]")


def read_key(cursor: Cursor, notation: Notation) -> Reading[str]:
    """With the colon after it."""
    pieces: list[str] = []
    if (yield from _string(cursor, notation, pieces.append)):
        yield from cursor.expect(":")
        return str(json.loads("".join(pieces)))
    if not notation.raw_quote:
        raise MalformedError
    return str((yield from cursor.expect("KEY:"))["key"].strip())


def literal(text: str) -> str | None:
    """`text` as JSON, if it is one value in JSON or Python."""
    cursor, pieces = Cursor(text.strip(), ended=True), list[str]()
    try:
        finished(read_value(cursor, PYTHON, pieces.append))
    except MalformedError:
        return None
    # "(1)" is more likely a text than a list.
    return "".join(pieces) if cursor.at == len(cursor.text) and cursor.text[0] != "(" else None


def escaping(write: Write) -> Write:
    """For the inside of a string."""
    return lambda text: write(as_json(text)[1:-1])


def _string(cursor: Cursor, notation: Notation, write: Write) -> Reading[bool]:
    for quote in filter(None, (notation.raw_quote, *notation.quotes)):
        if (yield from cursor.take(quote)):
            break
    else:
        return False
    inside = escaping(write)
    marks = [quote] if quote == notation.raw_quote else [quote, "\\"]
    write('"')
    while (mark := (yield from cursor.until(marks, inside))) != quote:
        if not mark or not (escape := (yield from cursor.match(_ESCAPE))):
            raise MalformedError
        text = escape[0]
        character = json.loads(f'"{text}"') if text[1] == "u" else _ESCAPES.get(text[1], text)
        if notation is PYTHON and (digits := _PYTHON_ESCAPES.get(text[1])):
            code = yield from cursor.match(digits)
            character = chr(int(code[0], 16)) if code else text
        if "\ud800" <= character[0] <= "\udfff":
            raise MalformedError
        inside(character)
    cursor.at += len(quote)
    write('"')
    return True

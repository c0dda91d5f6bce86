"""Rows from JSON. Each is parsed alone, so that a broken one does not take the others with it."""

import contextlib
import json
import re
from array import array
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from budwood.library.tasks import limits
from budwood.library.tasks.layouts import Row, field_name, has_problem, row_of
from budwood.util.errors import InputError

_ONE_LINE = re.compile(r'^\{[ \t]*".*\}[ \t,]*+$', re.MULTILINE)
_START = re.compile(r'(?:\s*+(?:#|//).*+)*+\s*+(?:\{\s*+["\'}]|\[\s*+(?:[\[\]{"]|$))')
# What lies between rows: commas, comments, and the brackets of an array of them.
_GAP = re.compile(r"(?:[\s,\]\ufeff]|(?:#|//).*+|\[(?=\s*+(?:[\]{#/]|$)))*+")
_RUNS_ON = re.compile(r'.*+\n\s*+"')
_KEY = re.compile(r'[\s,]*+("(?:[^"\\]++|\\.)*+")\s*+:\s*+')
_FLAT = r'\{[^"{}]*+(?:"[^"\\]*+(?:\\.[^"\\]*+)*+"[^"{}]*+)*+\}'
_LAST_BRACE = re.compile(r"\s*+\}\s*+\Z")
_LONGEST_TOKEN = 16
_NEARBY = 10_000
# It only checks the form, and leaves the class `list` in place of each object.
_SKIMMER = json.JSONDecoder(strict=False, object_pairs_hook=type)
_TOO_DEEP = f"The row is nested over {limits.MAX_NESTING} levels deep. Flatten it."


class _Written(float):
    """A number that prints as it was written, with all of its digits."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _constant(name: str) -> float | None:
    """NaN is how pandas writes a missing value."""
    return None if name == "NaN" else float(name)


def starts_as_json(text: str) -> bool:
    return bool(_START.match(text))


def has_json_lines(text: str) -> bool:
    return bool(_ONE_LINE.search(text))


def json_rows(text: str, name: str) -> Iterator[Row]:
    """All rows are found before one is built, so that a file past a limit is soon refused."""
    end, stop = _span_of_rows(text)
    # Most rows hold no inner object, and those a pattern counts several times as fast.
    too_many = re.compile(rf"(?:[\s,\[]*+{_FLAT}){{{limits.MAX_ROWS + 1}}}+")
    if text.count("{") > limits.MAX_ROWS and too_many.match(text, _after_gap(text, end), stop):
        raise limits.too_many_rows(name)
    starts, broken = array("q"), 0
    while (start := _after_gap(text, end)) < stop:
        starts.append(start)
        if len(starts) > limits.MAX_ROWS:
            raise limits.too_many_rows(name)
        try:
            end = _object_at(text, start, _SKIMMER)[1]
        except (TypeError, ValueError, RecursionError):
            end, broken = _after_broken_row(text, start), broken + 1
        if broken > limits.MAX_BROKEN_JSON_ROWS:
            row = _row(text, start, text.count("\n", 0, start) + 1)
            raise InputError(
                f"{name} has over {limits.MAX_BROKEN_JSON_ROWS:,} broken rows. "
                f"Line {row.line}: {row.fault}"
            )
    line, counted = 1, 0
    for start in starts:
        line, counted = line + text.count("\n", counted, start), start
        yield _row(text, start, line)


def _object_at(text: str, start: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
    """With its end. The parser gets only a part, since its errors count the lines from the top."""
    if text[start] != "{":
        raise TypeError
    size = 1024
    while True:
        try:
            value, end = decoder.raw_decode(text[start : start + size])
            return value, start + end
        except json.JSONDecodeError as error:
            is_cut = error.pos > size - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
            if not is_cut or start + size >= len(text):
                raise
        size *= 8


def _after_gap(text: str, start: int) -> int:
    gap = _GAP.match(text, start)
    return gap.end() if gap else start


def _span_of_rows(text: str) -> tuple[int, int]:
    """The whole text, or only the list in a file such as `{"tasks": [...]}`."""
    start, names, lists = _after_gap(text, 0), set(), []
    end = start + 1
    with contextlib.suppress(ValueError, RecursionError):
        while text.startswith("{", start) and (key := _KEY.match(text, end)):
            names.add(field_name(_SKIMMER.decode(key[1])))
            value, end = _SKIMMER.raw_decode(text, key.end())
            if isinstance(value, list) and list in value:
                lists.append((key.end(), end))
    if len(lists) == 1 and _LAST_BRACE.match(text, end) and not has_problem(names):
        return lists[0]
    return 0, len(text)


def _after_broken_row(text: str, start: int) -> int:
    # The whole file may be one line.
    lead = text[max(start - _NEARBY, 0) : start].rpartition("\n")[2]
    if text[start] == "{" and _RUNS_ON.match(text, start, start + _NEARBY):
        # An object of several lines ends at a brace that is indented no further than its own.
        end = rf"\n[ \t]{{0,{len(lead)}}}(?:\}}|(?=\{{))"
    else:
        end = r"\n|\}(?=\s*+,\s*+\{)" if lead.strip() else r"\n"
    found = re.compile(end).search(text, start)
    return found.end() if found else len(text)


def _row(text: str, start: int, line: int) -> Row:
    pairs: list[tuple[str, object]] = []

    def keep(found: list[tuple[str, object]]) -> dict[str, object]:
        pairs[:] = found  # The outermost object comes last. A dict would hide a repeated key.
        return dict(found)

    decoder = json.JSONDecoder(
        strict=False, parse_float=_Written, parse_constant=_constant, object_pairs_hook=keep
    )
    try:
        value, _ = _object_at(text, start, decoder)
    except TypeError:
        return Row(line, {}, 'The row is not an object. Write it like {"problem": "..."}.')
    except json.JSONDecodeError as error:
        where = f"{error.msg}: line {line + error.lineno - 1}"
        return Row(line, {}, f"The row is not valid JSON ({where}). Mend it.")
    except ValueError:
        return Row(line, {}, "A number has too many digits. Put it in quotes.")
    except RecursionError:
        return Row(line, {}, _TOO_DEEP)
    named = ((field_name(key), item) for key, item in pairs)
    row = row_of(line, named, _TOO_DEEP if _too_deep(value) else None)
    if "formula" in row.fields:
        simple = ((key, item) for key, item in pairs if not isinstance(item, list | dict))
        others = {key: "" if item is None else str(item) for key, item in simple}
        row = replace(row, others=others)
    return row


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.MAX_NESTING):
        level = [
            item
            for holder in level
            if isinstance(holder, dict | list)
            for item in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(item, dict | list)
        ]
        if not level:
            return False
    return True

"""Answers as spreadsheets write numbers: 1,5 for one and a half, (4.25) for a negative."""

import re
from collections.abc import Iterator
from dataclasses import replace

from budwood.library.tasks.layouts import ANSWER_FIELDS, Row


def _written_with(point: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9][0-9]{{0,2}}(?:[{group}'’ \xa0\u202f][0-9]{{3}})+|[0-9]+"
    return re.compile(
        rf"([-−+$€£ ]{{0,3}})({whole})(?:[{point}]([0-9]+))?((?:[eE][-+]?[0-9]+)?\s?[%$€£]?)"
    )


_COMMA, _POINT = _written_with(",", "."), _written_with(".", ",")
# Only with decimals: (4) may name a choice, and (1,2) a point.
_ACCOUNTING = re.compile(r"\(([$€£]?[0-9,]+\.[0-9]+)\)|([$€£]?[0-9][0-9.,]*)-")


def with_decimal_points(rows: list[Row], *, semicolons: bool) -> Iterator[Row]:
    """`1,250` and `1.250` are read as the column's other answers show, or else refused."""
    rows = [_signed(row) for row in rows]
    answers = [answer for row in rows if (answer := _answer(row)[1])]
    commas = any(_COMMA.fullmatch(text) and not _POINT.fullmatch(text) for text in answers)
    points = any(_POINT.fullmatch(text) and not _COMMA.fullmatch(text) for text in answers)
    for row in rows:
        name, text = _answer(row)
        as_comma, as_point = _COMMA.fullmatch(text), _POINT.fullmatch(text)
        marked = re.search("[.,]", text)
        # In other tables "1 250" with a plain space may well be two numbers.
        if as_point and not (marked and as_comma) and (semicolons or commas or " " not in text):
            grouped = re.search(r"[0-9]['’\s][0-9]", text)
            yield _rewritten(row, name, as_point) if grouped else row
        elif row.fault or not as_comma or not marked:
            yield row
        elif semicolons and (not as_point or (commas and not points)):
            yield _rewritten(row, name, as_comma)
        elif as_point and (commas or (semicolons and not points)):
            digits = re.sub("[.,]", "", text)
            fault = (
                f"The answer {text} may have a decimal mark or a thousands mark. "
                f"Write {digits}, or add a zero to its decimals."
            )
            yield replace(row, fault=fault)
        else:
            yield row


def _signed(row: Row) -> Row:
    name, text = _answer(row)
    match = _ACCOUNTING.fullmatch(text)
    return replace(row, fields=row.fields | {name: f"-{match[1] or match[2]}"}) if match else row


def _rewritten(row: Row, name: str, number: re.Match[str]) -> Row:
    sign, whole, part, unit = number.groups()
    plain = sign + re.sub(r"\D", "", whole) + (f".{part}" if part else "") + unit
    return replace(row, fields=row.fields | {name: plain})


def _answer(row: Row) -> tuple[str, str]:
    name = next((name for name in ANSWER_FIELDS if name in row.fields), "")
    text = str(row.fields.get(name, ""))
    return name, text if len(text) < 100 else ""

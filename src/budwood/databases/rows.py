"""A query's result, in the few types that JSON and CSV hold without loss."""

import datetime
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from budwood.databases import limits
from budwood.databases.errors import QueryError
from budwood.util.sizes import format_size

Cell = None | bool | int | float | str

_BYTES_OF_A_CELL = 8
# Python refuses to print an integer that is much longer.
_MOST_DIGITS = 4000


@dataclass(frozen=True)
class Rows:
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    more: bool
    """Whether the query has further rows, past the limit."""


def collect(columns: Sequence[str], source: Iterable[Sequence[object]], most_rows: int) -> Rows:
    rows: list[tuple[Cell, ...]] = []
    size, more = 0, False
    for row in source:
        if more := len(rows) == most_rows:
            break
        cells = tuple(map(cell_of, row))
        size += _BYTES_OF_A_CELL * len(cells)
        size += sum(len(cell.encode()) for cell in cells if isinstance(cell, str))
        if size > limits.MOST_RESULT_BYTES:
            raise too_large()
        rows.append(cells)
    return Rows(tuple(columns), tuple(rows), more)


def too_large() -> QueryError:
    most = format_size(limits.MOST_RESULT_BYTES)
    return QueryError(f"The query's result is over {most}. Select fewer rows or columns.")


def cell_of(value: object) -> Cell:
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(Decimal(value))
    if isinstance(value, Decimal):
        return _exact(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if isinstance(value, list | tuple | dict):
        return json.dumps(_plain(value), ensure_ascii=False)
    if isinstance(value, datetime.timedelta) and value < datetime.timedelta():
        return f"-{-value}"
    return str(value)


def _exact(number: Decimal) -> Cell:
    if number.is_finite() and number.adjusted() < _MOST_DIGITS:
        if number == number.to_integral_value():
            return int(number)
        if Decimal(repr(float(number))) == number:
            return float(number)
    return f"{number:f}"


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {str(cell_of(key)): _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else cell_of(value)

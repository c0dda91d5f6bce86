"""Whether rows are a stated answer. Whatever is in doubt differs."""

import ast
import collections
import contextlib
import csv
import json
from collections.abc import Iterator, Sequence

from budwood.databases import Cell, Rows
from budwood.library.answers import same_answer
from budwood.library.queries.output import as_text
from budwood.library.rounding import rounds_to

Table = Sequence[Sequence[object]]
_MOST_MATCHED_LOOSELY = 200
_TRUTHS = {True: ("true", "yes", "1"), False: ("false", "no", "0")}


def gives(rows: Rows, stated: str, is_ordered: bool) -> bool:
    """The answer is one value, a list, a list of rows, or lines with commas between the cells."""
    return not rows.more and any(_same(rows.rows, one, is_ordered) for one in _tables(stated, rows))


def same_rows(one: Rows, other: Rows) -> bool:
    return collections.Counter(one.rows) == collections.Counter(other.rows)


def _tables(stated: str, rows: Rows) -> Iterator[Table]:
    yield [[stated]]
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(stated)
            if isinstance(value, dict):
                value = [value]
            if isinstance(value, list | tuple) and stated[0] in "[({":
                yield [_row(item, rows.columns) for item in value]
                yield [value]
    for mark in ",;\t|":
        with contextlib.suppress(csv.Error):
            lines = list(csv.reader(stated.splitlines(), delimiter=mark, skipinitialspace=True))
            yield lines
            yield [[cell] for line in lines for cell in line]
            parts = stated.split(";")
            yield list(csv.reader(parts, delimiter=mark, skipinitialspace=True))


def _row(item: object, columns: Sequence[str]) -> Sequence[object]:
    if isinstance(item, dict):
        return [item[name] for name in columns] if item.keys() == {*columns} else [*item.values()]
    return item if isinstance(item, list | tuple) else [item]


def _same(rows: Sequence[Sequence[Cell]], stated: Table, is_ordered: bool) -> bool:
    if len(rows) != len(stated) or any(len(row) != len(rows[0]) for row in stated):
        return False
    if all(map(_same_row, rows, stated)):
        return True
    if is_ordered:
        return False
    if sorted(map(_texts, rows)) == sorted(map(_texts, stated)):
        return True
    left = list(stated) if len(stated) <= _MOST_MATCHED_LOOSELY else []
    for row in rows:
        at = next((at for at, other in enumerate(left) if _same_row(row, other)), None)
        if at is None:
            return False
        del left[at]
    return True


def _texts(row: Sequence[object]) -> list[str]:
    return [as_text(cell) if isinstance(cell, Cell) else repr(cell) for cell in row]


def _same_row(row: Sequence[Cell], stated: Sequence[object]) -> bool:
    return all(map(_same_cell, row, _texts(stated)))


def _same_cell(cell: Cell, stated: str) -> bool:
    known = stated.strip().casefold()
    if cell is None or isinstance(cell, bool):
        return known in (("null", "none", "") if cell is None else _TRUTHS[cell])
    if isinstance(cell, str):
        return cell.strip().casefold() == known
    text = as_text(cell)
    is_truth = cell in _TRUTHS and known in _TRUTHS[bool(cell)]
    return is_truth or same_answer(text, stated, mathematics=False) or rounds_to(text, stated)

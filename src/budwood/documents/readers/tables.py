"""Tables of any format, written as Markdown's. Pages repeat the line above the rule."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from budwood.documents.readers.content import Lines
from budwood.documents.readers.exponents import spelled_out

Cells: TypeAlias = Sequence[str | None]
"""None is a cell that is merged into the one on its left."""

MOST_SPAN = 64
_ROWS_SAMPLED = 30
_MOST_HEADER_ROWS = 3
_LONGEST_NAME = 300
# Beyond these, a header and one row would not fit on a page together.
_LONGEST_HEADER = 700
_LONGEST_ROW = 1400
_FIGURE = re.compile(r"\W{0,4}\d[\W\d]*[^\W\d]{0,4}[\W\d]*")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/–]\d\d(?:\d\d)?)?")


class Row(NamedTuple):
    place: int
    cells: Cells


def write_table(lines: Lines, rows: Iterable[Row]) -> list[str]:
    """Titles above the header become plain lines. Returns the header, made into one row."""
    table = _without_empty_columns(_filled_rows(rows))
    if not table:
        return []
    is_a_box = len(table[0].cells) == 1 and len(table) < _ROWS_SAMPLED
    first = len(table) if is_a_box else _first_full_row(table)
    lines.gap()
    for row in table[:first]:
        lines.add(" ".join(filter(None, row.cells)), row.place)
    lines.gap()
    names, body = _split_header(table[first:])
    header = _line(names)
    under_header = False
    for row in body:
        line = _line(row.cells)
        if names and (len(header) > _LONGEST_HEADER or len(line) > _LONGEST_ROW):
            _write_record(lines, names, row)
            under_header = False
            continue
        if names and not under_header:
            place = table[first].place if row is body[0] else row.place
            lines.add(f"{header}\n{'|---' * len(names)}|", place)
            under_header = True
        lines.add(line, row.place)
    lines.gap()
    return names


def write_sheet(lines: Lines, rows: Iterable[Row]) -> None:
    """A sheet may hold several tables. A row of no cells parts them, if a header comes next."""
    table: list[Row] = []
    for filled, group in itertools.groupby(rows, lambda row: any(row.cells)):
        run = _filled_rows(group) if filled else []
        if run and len(table) > 1 and has_header(run[_first_full_row(run) :]):
            write_table(lines, table)
            table = []
        table += _with_groups(run)
    write_table(lines, table)


def _with_groups(rows: list[Row]) -> list[Row]:
    """Where a header's names repeat, the row above tells them apart, though nothing is merged."""
    if rows and (first := _first_full_row(rows)):
        (place, groups), names = rows[first - 1], list(filter(None, rows[first].cells))
        if _count(groups) > 1 and len(set(names)) < len(names):
            rest = [*groups[1:], *[""] * (len(rows[first].cells) - len(groups))]
            rows[first - 1] = Row(place, [groups[0], *(cell or None for cell in rest)])
    return rows


def has_header(rows: Sequence[Row]) -> bool:
    """Plainly so: the first row has no figure but years, and the second has."""
    if len(rows) < 2:
        return False
    first, second = (figures(row.cells) for row in rows[:2])
    return _count(rows[0].cells) > 1 and bool(second) and not first


def _filled_rows(rows: Iterable[Row]) -> list[Row]:
    tidy = (
        Row(place, [cell and " ".join(spelled_out(cell).split()) for cell in cells])
        for place, cells in rows
    )
    return [row for row in tidy if any(row.cells)]


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    used = sorted({index for row in rows for index, cell in enumerate(row.cells) if cell})
    for at, (place, cells) in enumerate(rows):
        if not len(cells) == len(used) == used[-1] + 1:
            rows[at] = Row(place, [cells[index] if index < len(cells) else "" for index in used])
    return rows


def _first_full_row(rows: Sequence[Row]) -> int:
    sample = [row.cells for row in rows[:_ROWS_SAMPLED]]
    most = max(map(_count, sample))
    for index, (cells, below) in enumerate(itertools.pairwise(sample)):
        count = _count(cells)
        if None in cells:
            full = count > 1 or not cells[0]
        elif not cells[0] and count == most - 1:
            full = True  # Only the corner is empty.
        else:
            a_note = count < _count(below) and not cells[-1] and has_header(rows[index + 1 :][:2])
            full = count > most / 2 and not a_note
        if full:
            return index
    return len(sample) - 1


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """No names, if the first row is like the others."""
    if len(rows) < 2 or _is_data(rows[0].cells, rows[1].cells):
        return [], rows
    (place, first), second = rows[0], rows[1].cells
    if not second[0] and all(second[1:]) and not figures(second):
        # In a CSV file or a PDF, cells that were merged are only empty.
        rows[0] = Row(place, [first[0], *(cell or None for cell in first[1:])])
    count = 1
    while count < min(_MOST_HEADER_ROWS, len(rows) - 1) and _goes_on(*rows[count - 1 : count + 2]):
        count += 1
    levels = [itertools.accumulate(row.cells, _or_left) for row in rows[:count]]
    names = [" ".join(dict.fromkeys(filter(None, column))) for column in zip(*levels, strict=True)]
    return ([], rows) if max(map(len, names)) > _LONGEST_NAME else (names, rows[count:])


def _goes_on(header: Row, row: Row, below: Row) -> bool:
    """Whether the row belongs to the header: it names the parts of a merged cell, or units."""
    filled = {index for index, cell in enumerate(row.cells) if cell and cell != "-"}
    units = 0 not in filled and filled <= figures(below.cells).keys()
    return not figures(row.cells) and (None in header.cells or units)


def _or_left(left: str | None, cell: str | None) -> str | None:
    return left if cell is None else cell


def _is_data(first: Cells, second: Cells) -> bool:
    own, below = figures(first), figures(second)
    if not own or any(first[index] and index not in own for index in below):
        return False
    # Such as the sizes or the days above a table of prices.
    steps = [float(text) for text in own.values() if re.fullmatch(r"\d+(\.\d+)?", text)]
    if len(steps) == len(own) > 2 and steps == sorted(set(steps)):
        return False
    return any(_shape(text) == _shape(below.get(index, "")) for index, text in own.items())


def figures(cells: Cells) -> dict[int, str]:
    return {
        index: cell
        for index, cell in enumerate(cells)
        if cell and len(cell) < 40 and _FIGURE.fullmatch(cell) and not _YEAR.fullmatch(cell)
    }


def _shape(text: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d[\d.,]*", "9", text.lstrip("-")))


def _count(cells: Cells) -> int:
    return sum(map(bool, cells))


def _line(cells: Cells) -> str:
    """Empty cells stay, so that the others keep their columns."""
    return "| " + " | ".join((cell or "").replace("|", r"\|") for cell in cells) + " |"


def _write_record(lines: Lines, names: list[str], row: Row) -> None:
    lines.gap()
    for name, cell in zip(names, row.cells, strict=True):
        if cell:
            lines.add(f"{name}: {cell}" if name else cell, row.place)
    lines.gap()

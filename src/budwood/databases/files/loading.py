"""From a sheet to a Parquet file with typed columns."""

import csv
import itertools
import logging
import re
from collections.abc import Iterable
from pathlib import Path

import duckdb

from budwood.databases.duck import NO_EXTENSIONS, Handle
from budwood.databases.errors import summary
from budwood.databases.files.layout import TOTAL, Layout, is_total
from budwood.databases.files.reading import Reading, TextColumn
from budwood.databases.files.sheets import Line, Sheet
from budwood.databases.limits import Watch
from budwood.databases.schema import literal, quote
from budwood.util.errors import InputError

_ROWS_AT_ONCE = 10_000
_LONGEST_ROW = 16_000_000

_log = logging.getLogger("budwood")


def load(sheet: Sheet, target: Path, work: Path, watch: Watch) -> bool:
    """False if the sheet is empty."""
    layout = Layout(sheet)
    if not layout.names:
        return False
    settings = NO_EXTENSIONS | {"temp_directory": str(work / "spilt")}
    try:
        with duckdb.connect(config=settings) as data, watch.stopping(data.interrupt):
            types = {"line": "BIGINT"} | {f"c{n}": "VARCHAR" for n in range(len(layout.names))}
            data.execute(f"CREATE TABLE staged ({', '.join(map(' '.join, types.items()))})")
            _stage(data, layout.rows(), work, watch)
            readings = _readings(data, layout.names, sheet)
            if layout.total and _adds_up(data, layout.total[1], readings):
                _log.warning(
                    "%s has totals in row %d, which is left out.", sheet.place, layout.total[0]
                )
            elif layout.total:
                _stage(data, [layout.total], work, watch)
                readings = _readings(data, layout.names, sheet)
            _warn_of_totals(data, sheet.place)
            names = distinct_names([layout.names[n] or f"column_{n + 1}" for n in readings])
            columns = (
                f"{one.sql} AS {quote(name)}"
                for one, name in zip(readings.values(), names, strict=True)
            )
            query = f"SELECT {', '.join(columns)} FROM staged"
            data.execute(f"COPY ({query}) TO {literal(target)} (FORMAT parquet)")
    except duckdb.Error as error:
        raise InputError(f"{sheet.place} cannot be loaded ({summary(error)}).") from None
    return True


def distinct_names(wanted: list[str]) -> list[str]:
    """A repeated name gets a number. SQL does not tell letter cases apart."""
    names: list[str] = []
    taken: set[str] = set()
    for name in wanted:
        numbered = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        names.append(next(one for one in numbered if one.lower() not in taken))
        taken.add(names[-1].lower())
    return names


def _stage(data: Handle, lines: Iterable[Line], work: Path, watch: Watch) -> None:
    lines = iter(lines)
    with (work / "rows.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        while batch := list(itertools.islice(lines, _ROWS_AT_ONCE)):
            watch.check()
            writer.writerows([number, *cells] for number, cells in batch)
    data.execute(
        f"""COPY staged FROM {literal(exactly(work / "rows.csv"))} (
            FORMAT csv, HEADER false, AUTO_DETECT false, QUOTE '"', ESCAPE '"',
            NEW_LINE '\\r\\n', MAX_LINE_SIZE {_LONGEST_ROW}
        )"""
    )


def _warn_of_totals(data: Handle, place: str) -> None:
    label = "coalesce(*COLUMNS('^c[0-9]+$'))"
    query = f"SELECT line FROM staged WHERE regexp_full_match({label}, {literal(TOTAL)}) LIMIT 1"
    for (line,) in data.execute(query).fetchall():
        _log.warning("%s may have totals in row %d, which a sum would count again.", place, line)


def exactly(path: Path) -> str:
    """DuckDB takes a path for a pattern."""
    return re.sub(r"[*?\[]", r"[\g<0>]", str(path))


def _readings(data: Handle, names: list[str], sheet: Sheet) -> dict[int, Reading]:
    """By the column's place. One with neither a name nor a value is left out."""
    columns = [
        TextColumn(data, f"c{n}", name or f"column_{n + 1}", sheet.place, sheet.delimiter)
        for n, name in enumerate(names)
    ]
    shown = {min(column.marks) for column in columns if len(column.marks) == 1}
    return {n: one.reading(shown) for n, one in enumerate(columns) if names[n] or not one.is_empty}


def _adds_up(data: Handle, cells: list[str], readings: dict[int, Reading]) -> bool:
    """Total is also the name of a firm. A row of totals has gaps, or holds a column's sum."""
    for place, reading in readings.items():
        cell = cells[place]
        if reading.is_number:
            (total,) = data.execute(f"SELECT sum({reading.sql}) FROM staged").fetchall()[0]
            if is_total([cell]) or _digits(str(total)) == _digits(cell) != "":
                return True
        elif not cell:
            return True
    return False


def _digits(number: str) -> str:
    return re.sub("[^0-9]", "", number).strip("0")

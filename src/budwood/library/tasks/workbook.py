"""Rows from an .xlsx workbook."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from budwood.library.tasks import limits
from budwood.library.tasks.layouts import ANSWER_FIELDS, KNOWN_FIELDS, Row, field_name
from budwood.library.tasks.table import Cells, Header, find_header, table_rows
from budwood.library.tasks.workbook_cells import LAST_ROW, cell_fault, cell_text
from budwood.library.tasks.workbook_formulas import workbook_programs
from budwood.util.errors import InputError
from budwood.util.zips import check_unpacked

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_VALUE_END = re.compile(rb"</(?:\w+:)?[vt]>")
_AT_ONCE = 1 << 20
_LONGEST_TAG = 64
_LAST_COLUMN = 16_384


def workbook_rows(data: bytes, name: str) -> list[Row] | None:
    """None if no sheet has a header."""
    try:
        with warnings.catch_warnings():
            # openpyxl warns of every style and extension that it does not keep.
            warnings.simplefilter("ignore")
            return _rows(data, name)
    except InputError:
        raise
    except Exception:  # A damaged archive can fail in any way inside openpyxl.
        raise InputError(f"{name} is not a readable .xlsx workbook. Save it as CSV.") from None


def _rows(data: bytes, name: str) -> list[Row] | None:
    import openpyxl

    archive = zipfile.ZipFile(io.BytesIO(data))
    fix = "Split it, or save it as CSV."
    check_unpacked(archive.infolist(), limits.MAX_UNPACKED_BYTES, name, fix)
    sheets = [part for part in archive.infolist() if "worksheets/" in part.filename]
    for part in sheets:
        with archive.open(part) as markup:
            # Which sheet has the tasks would show only after all texts were read.
            if _filled_rows(markup) - 1 > limits.MAX_ROWS:
                raise limits.too_many_rows(name)
    computed = any(_FORMULA.search(archive.read(sheet)) for sheet in sheets)

    def load(*, values: bool) -> Any:
        return openpyxl.load_workbook(
            io.BytesIO(data), read_only=True, data_only=values, keep_links=False
        )

    found = [
        (sheet, header)
        for sheet in load(values=True).worksheets
        if sheet.sheet_state == "visible" and (header := find_header(_grid(sheet, sheet)))
    ]
    if not found:
        return None
    best = max(header.rank[0] for _, header in found)
    found = [pair for pair in found if pair[1].rank[0] >= min(best, 2)]
    if best == 1:
        found = [pair for pair in found if "formula" in pair[1].names] or found
    (sheet, header), *others = found
    if others:
        titles = f"{sheet.title!r} and {others[0][0].title!r}"
        raise InputError(f"{name} has tasks in the sheets {titles}. Save each as its own file.")
    _check_width(sheet, header, name)
    if not computed and "formula" not in header.names:
        return list(table_rows(_grid(sheet, sheet, header), header))
    written = load(values=False)
    rows = list(table_rows(_grid(sheet, written[sheet.title], header), header))
    return list(workbook_programs(rows, header, sheet, written, archive)) if rows else rows


def _filled_rows(markup: IO[bytes]) -> int:
    count, rest = 0, b""
    while more := markup.read(_AT_ONCE):
        *rows, rest = (rest + more).split(b"row>")
        count += sum(map(bool, map(_VALUE_END.search, rows)))
        # All that matters of the unfinished row: whether it has a value, and a tag that was cut.
        rest = b"</v>" * bool(_VALUE_END.search(rest)) + rest[-_LONGEST_TAG:]
    return count


def _check_width(sheet: Any, header: Header, name: str) -> None:
    """Further columns are not read, so a field among them would be lost without a word."""
    bounds = (header.line, header.line, limits.MAX_COLUMNS + 1, _LAST_COLUMN)
    beyond = next(sheet.iter_rows(*bounds, values_only=True))
    if not KNOWN_FIELDS.isdisjoint(field_name(str(text)) for text in beyond if text):
        raise limits.too_many_columns(name)


def _grid(sheet: Any, formulas: Any, header: Header | None = None) -> Iterator[Cells]:
    names = header.names if header else [""] * limits.MAX_COLUMNS
    # Some writers declare a size that is wrong, so the sheet's own is not used.
    bounds = {"min_row": 1, "min_col": 1, "max_row": LAST_ROW, "max_col": len(names)}
    rules = [at for at, name in enumerate(names) if name in ("formula", "sql")]
    written = None if formulas is sheet else formulas.iter_rows(**bounds)
    for line, row in enumerate(sheet.iter_rows(**bounds), 1):
        sources = next(written) if written else row
        cells = Cells(line, [])
        is_computed = any(sources[at].value is not None for at in rules)
        for index, (cell, source) in enumerate(zip(row, sources, strict=True)):
            if source.value is None:
                continue
            cells.texts.extend([""] * (index - len(cells.texts)) + [cell_text(cell)])
            # A date that a formula or a query gives was not typed as a fraction.
            dates = names[index] in ANSWER_FIELDS and (source.data_type == "f" or is_computed)
            if fault := cell_fault(cell, source.coordinate, dates=dates):
                cells.faults[index] = fault
        if cells.faults or any(text.strip() for text in cells.texts):
            yield cells

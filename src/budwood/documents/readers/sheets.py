"""Workbooks, cited by sheet and row. Hidden sheets are left out; rows that a filter hides stay."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from budwood.documents.readers import limits
from budwood.documents.readers.cells import cell_text
from budwood.documents.readers.content import Content, Lines
from budwood.documents.readers.exponents import RAISED, marked
from budwood.documents.readers.kinds import locked
from budwood.documents.readers.package import Element, Package, local_name
from budwood.documents.readers.tables import MOST_SPAN, Row, write_sheet
from budwood.util.errors import InputError
from budwood.util.zips import check_unpacked

Grid = dict[int, list[str | None]]
"""The rows that hold anything, by their number."""
Merge = tuple[int, int, int, int]
"""Left, top, right and bottom, counted from 1."""

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_NEVER_COMPUTED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_RAISED_RUN = re.compile(rb'(<vertAlign val="superscript"/>(?:(?!</r>).)*?<t\b[^>]*>)([^<]+)', re.S)
_MOST_REPEATS = 16_384


def read_xlsx(package: Package) -> Content:
    import openpyxl
    from openpyxl.utils import range_boundaries

    name, lines = package.name, Lines(package.name, "row")
    if package.main.endswith(".bin"):
        raise InputError(f"{name} is a binary workbook. Save it as .xlsx.")
    check_unpacked(package.markup(), limits.MAX_UNPACKED_SHEET_BYTES, name, "Split it.")
    with warnings.catch_warnings():
        # openpyxl warns of every style and extension that it does not keep.
        warnings.simplefilter("ignore")
        plain = io.BytesIO(package.rewritten(_prepared))
        book = openpyxl.load_workbook(plain, read_only=True, data_only=True, keep_links=False)
        sheets: list[Any] = [one for one in book.worksheets if one.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # Some writers declare a size that is wrong.
            rows = enumerate(map(_xlsx_row, sheet.iter_rows()), 1)
            grid = {number: cells for number, cells in rows if cells}
            # A workbook that is read as a stream tells neither of these.
            markup = sheet._get_source().read()
            merges: list[Any] = [range_boundaries(ref.decode()) for ref in _MERGED.findall(markup)]
            _write(lines, sheet.title, grid, merges)
            if any(_is_uncomputed(markup, found) for found in _NEVER_COMPUTED.finditer(markup)):
                lines.warn(
                    f"{name} has formulas that were never computed, on the sheet {sheet.title!r}. "
                    "Open it in a spreadsheet and save it, to get their values."
                )
    return lines.content()


def _xlsx_row(row: tuple[Any, ...]) -> list[str | None]:
    """A cell with nothing but a colour may stand thousands of columns to the right."""
    cells: list[str | None] = []
    for cell in [cell for cell in row if cell.value is not None]:
        cells += [""] * (cell.column - 1 - len(cells))
        cells.append(cell_text(cell.value, cell.number_format))
    return cells


def _prepared(part: str, markup: bytes) -> bytes:
    """openpyxl knows neither the names of the strict format nor an exponent within a cell."""
    for strict, usual in (
        (b"spreadsheetml/main", b"spreadsheetml/2006/main"),
        (b"officeDocument/relationships", b"officeDocument/2006/relationships"),
    ):
        markup = markup.replace(
            b"http://purl.oclc.org/ooxml/" + strict, b"http://schemas.openxmlformats.org/" + usual
        )
    return _RAISED_RUN.sub((r"\1" + marked(r"\2", RAISED)).encode(), markup)


def _is_uncomputed(markup: bytes, found: re.Match[bytes]) -> bool:
    """A formula may also have given an empty text."""
    start = markup.rfind(b"<c ", 0, found.start())
    return b't="str"' not in markup[start : markup.find(b">", start)]


def read_xls(data: bytes, name: str) -> Content:
    import xlrd

    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True)
    except xlrd.biffh.XLRDError as error:
        raise (locked(name) if "encrypted" in str(error) else error) from None

    def text(cell: Any) -> str:
        value = cell.value
        form = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        if cell.ctype == xlrd.XL_CELL_DATE and value >= 0:
            moment = xlrd.xldate_as_datetime(value, book.datemode)
            elapsed = moment - xlrd.xldate_as_datetime(0, book.datemode)
            is_span = value < 1 or (form and "[h" in form.format_str.lower() and value < 60)
            value = elapsed if is_span else moment
        elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
            value = bool(value)
        elif cell.ctype == xlrd.XL_CELL_ERROR:
            value = xlrd.error_text_from_code[value]
        return cell_text(value, form.format_str if form else None)

    lines = Lines(name, "row")
    for sheet in book.sheets():
        if not sheet.visibility:
            grid: Grid = {n: list(map(text, row)) for n, row in enumerate(sheet.get_rows(), 1)}
            merges = [(left + 1, top + 1, r, b) for top, b, left, r in sheet.merged_cells]
            _write(lines, sheet.name, grid, merges)
    return lines.content()


def read_ods(package: Package) -> Content:
    """Each cell holds its text as it is shown, so no format needs to be understood."""
    lines, hidden = Lines(package.name, "row"), set()
    grid: Grid = {}
    merges: list[Merge] = []
    number = 1
    for element in package.closing("content.xml", "style", "table-row", "table"):
        own = _attributes(element)
        if local_name(element) == "style":
            if any(_attributes(part).get("display") == "false" for part in element):
                hidden.add(own.get("name"))
        elif local_name(element) == "table":
            if own.get("style-name", "") not in hidden:
                _write(lines, own.get("name", ""), grid, merges)
            grid, merges, number = {}, [], 1
        else:
            repeats = int(own.get("number-rows-repeated", 1))
            if cells := _ods_row(element, number, merges):
                grid |= {number + offset: list(cells) for offset in range(repeats)}
            number += repeats
    return lines.content()


def _ods_row(row: Element, number: int, merges: list[Merge]) -> list[str | None]:
    cells: list[str | None] = []
    column = 0
    for cell in row:
        own = _attributes(cell)
        repeats = min(int(own.get("number-columns-repeated", 1)), _MOST_REPEATS)
        if text := " ".join("".join(_ods_text(p)) for p in cell.iterchildren("{*}p")):
            if own.get("value-type") == "date":  # 3/4/25 would be in doubt.
                text = own.get("date-value", text).replace("T", " ").removesuffix(" 00:00:00")
            cells += [""] * (column - len(cells)) + [text] * repeats
            wide, high = (int(own.get(f"number-{way}-spanned", 1)) for way in ("columns", "rows"))
            if wide * high > 1:
                merges.append((column + 1, number, column + wide, number + high - 1))
        column += repeats
    return cells


def _ods_text(element: Element) -> Iterator[str]:
    yield " " if local_name(element) in ("s", "tab", "line-break") else element.text or ""
    for part in element:
        yield from _ods_text(part)
        yield part.tail or ""


def _attributes(element: Element) -> dict[str, str]:
    return {key.rpartition("}")[2]: text for key, text in element.items()}


def _write(lines: Lines, title: str, grid: Grid, merges: Iterable[Merge]) -> None:
    numbers = [number for number, cells in grid.items() if any(cells)]
    if not numbers:
        return
    for left, top, right, bottom in merges:
        text = next(iter(grid.get(top, [])[left - 1 : left]), "")
        width = min(right - left + 1, MOST_SPAN)
        # What is merged down holds for each of its rows.
        for number in range(top, min(bottom, numbers[-1]) + 1):
            if text and any(cells := grid.get(number, [])):
                cells += [""] * (left - len(cells))
                cells[left - 1 : left - 1 + width] = [text] + [None] * (width - 1)
    lines.begin_part(f"sheet {title}", "row")
    lines.add(f"# {title}", numbers[0])
    write_sheet(lines, _rows(grid, numbers))


def _rows(grid: Grid, numbers: list[int]) -> Iterator[Row]:
    for number in numbers:
        if not any(grid.get(number - 1, ())):
            yield Row(number - 1, [])
        yield Row(number, grid[number])

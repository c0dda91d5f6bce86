"""A file's sheets, as rows of text. A CSV file has one."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from budwood.databases.source import KINDS
from budwood.util import text as texts
from budwood.util.delimited import find_delimiter, numbered_rows
from budwood.util.errors import BudwoodError, InputError
from budwood.util.sizes import format_size
from budwood.util.zips import check_unpacked

Line = tuple[int, list[str]]
"""A row's number as the user sees it, and its cells."""

MOST_UNPACKED_BYTES = 1_000_000_000

_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_MARKUP = re.compile(r'\s*(?:<[?!a-zA-Z]|\{\s*"|\[\s*[{\[])')
_NEVER_COMPUTED = re.compile(
    rb'<c r="(\w+)"(?:(?!t="str")[^>])*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_SAMPLE = 1_000_000


@dataclass(frozen=True)
class Sheet:
    title: str
    """Empty for a text file."""
    place: str
    """For messages."""
    lines: Iterable[Line]
    delimiter: str = ""
    """Empty for a workbook."""


def sheets_of(path: Path) -> Iterator[Sheet]:
    """Hidden sheets are left out."""
    with path.open("rb") as file:
        head = file.read(1024)
    if not head.startswith((b"PK\x03\x04", _OLD_WORKBOOK)):
        if texts.is_binary(head) or _MARKUP.match(head.decode("utf-8-sig", "replace")):
            raise InputError(f"{path} is no table or database. {KINDS}")
        yield _delimited(path)
        return
    read = _old_workbook if head.startswith(_OLD_WORKBOOK) else _workbook
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of every style that openpyxl does not keep.
            found = list(read(path))
    except (BudwoodError, OSError):
        raise
    except Exception:  # A damaged workbook can fail in any way inside its library.
        raise InputError(
            f"{path} is not a readable workbook. Save it as .xlsx or CSV, with no password."
        ) from None
    for title, lines in found:
        yield Sheet(title, f"{path}, sheet {title!r}", lines)


def _delimited(path: Path) -> Sheet:
    if path.stat().st_size > texts.MAX_TEXT_BYTES:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            sample = file.read(_SAMPLE)
        delimiter, blanked = find_delimiter(sample)
        return Sheet("", str(path), _streamed(path, delimiter, blanked != sample), delimiter)
    delimiter, text = find_delimiter(texts.read_text(path))
    return Sheet("", str(path), numbered_rows(text, delimiter), delimiter)


def _streamed(path: Path, delimiter: str, hinted: bool) -> Iterator[Line]:
    large = f"a file over {format_size(texts.MAX_TEXT_BYTES)}"
    with path.open(encoding="utf-8-sig") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield from ((reader.line_num, row) for row in reader if reader.line_num > hinted)
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8, as {large} must be. Save it so.") from None
        except csv.Error as error:
            raise InputError(
                f"{path} is not strict CSV on line {reader.line_num} ({error}), as {large} must be."
            ) from None


def _workbook(path: Path) -> Iterator[tuple[str, list[Line]]]:
    import openpyxl
    from openpyxl.utils import column_index_from_string

    data = io.BytesIO(path.read_bytes())
    members = zipfile.ZipFile(data).infolist()
    check_unpacked(members, MOST_UNPACKED_BYTES, str(path), "Save it as CSV.")
    book: Any = openpyxl.load_workbook(data, read_only=True, data_only=True, keep_links=False)
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        markup = sheet._get_source().read()
        if formula := _NEVER_COMPUTED.search(markup):
            raise InputError(
                f"{path}, sheet {sheet.title!r}, has a formula in {formula[1].decode()} that was "
                "never computed. Open it in a spreadsheet and save it."
            )
        sheet.reset_dimensions()  # Some writers declare a size that is wrong.
        rows = {
            number: cells
            for number, row in enumerate(sheet.iter_rows(), 1)
            if (cells := {c.column - 1: _text(c.value, c.number_format) for c in row if _has(c)})
        }
        merges = [
            (column_index_from_string(column.decode()) - 1, int(top), int(bottom))
            for column, top, bottom in _MERGED_DOWN.findall(markup)
        ]
        yield sheet.title, _lines(rows, merges)


def _has(cell: Any) -> bool:
    return cell.value is not None


def _old_workbook(path: Path) -> Iterator[tuple[str, list[Line]]]:
    import xlrd

    data = path.read_bytes()
    book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())

    def shown(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return _text(moment.time() if cell.value < 1 else moment, "")
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code[cell.value])
        form = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
        return _text(value, form.format_str if form else "")

    for sheet in [one for one in book.sheets() if not one.visibility]:
        rows = {
            number: {place: shown(cell) for place, cell in enumerate(row) if cell.value != ""}
            for number, row in enumerate(sheet.get_rows(), 1)
        }
        merges = [(left, top + 1, bottom) for top, bottom, left, _ in sheet.merged_cells]
        yield sheet.name, _lines(rows, merges)


def _lines(rows: dict[int, dict[int, str]], merges: list[tuple[int, int, int]]) -> list[Line]:
    last = max(rows, default=0)
    for place, top, bottom in merges:
        # A label that is merged down holds for each of its rows. An amount must count only once.
        label = rows.get(top, {}).get(place, "")
        if label and not re.fullmatch(r"-?[0-9.]+", label):
            for number in range(top + 1, min(bottom, last) + 1):
                if rows.get(number):
                    rows[number][place] = label
    filled = ((number, rows.get(number, {})) for number in range(1, last + 1))
    return [
        (number, [cells.get(place, "") for place in range(max(cells, default=-1) + 1)])
        for number, cells in filled
    ]


def _text(value: object, number_format: str | None) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).replace("_x000D_", "")
    # A spreadsheet keeps 15 digits; the rest is noise.
    digits = f"{Decimal(f'{value:.15g}' if isinstance(value, float) else value):f}"
    is_code = digits.isdigit() and re.fullmatch("00+", number_format or "")
    return digits.zfill(len(is_code[0])) if is_code else digits

"""Rows from CSV and its kin."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from budwood.library.tasks import limits
from budwood.library.tasks.decimals import with_decimal_points
from budwood.library.tasks.formula_rows import text_table_programs
from budwood.library.tasks.layouts import Row
from budwood.library.tasks.table import Cells, Header, find_header, table_rows
from budwood.util.errors import InputError

_DELIMITERS = ",;\t|"
# No decoded text holds it, so each line is one cell.
_NO_DELIMITER = "\0"
_HINT = re.compile(r'\s*"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)
_RULE = re.compile(r" *:?-{3,}:? *")
_WHOLE_ROW = -1
_BAD_QUOTE = (
    "A cell's opening quote is never closed, or text follows the closing one. "
    "Put quotes round the whole cell, and double those inside it."
)


def delimited_rows(text: str, name: str) -> Iterator[Row] | None:
    """None if the text has no header."""
    _check_lines(text, name)
    hint = _HINT.match(text)
    top = text[: limits.MAX_LINE_CHARS]
    headers = [
        (header, delimiter)
        for delimiter in (hint[1] if hint else "") + _DELIMITERS
        if (header := find_header(_grid(top, delimiter)))
    ]
    if not headers:
        return None
    header, delimiter = max(headers, key=lambda pair: pair[0].rank)
    if len(header.names) == 1:
        delimiter = _NO_DELIMITER
    _check_size(text, delimiter, header, name)
    grid = (_fitted(cells, header, delimiter) for cells in _grid(text, delimiter))
    rows = list(islice(table_rows(grid, header), limits.MAX_ROWS + 1))
    rows = list(with_decimal_points(rows, semicolons=delimiter == ";"))
    if "formula" not in header.names:
        return iter(rows)
    # A spreadsheet does not show the line that names the delimiter.
    read = list(islice(_grid(text, delimiter), bool(hint), limits.MAX_ROWS + header.line + 1))
    numbers = {cells.line: cells.number - bool(hint) for cells in read}
    texts = {numbers[cells.line]: cells.texts for cells in read}
    places = [numbers.get(row.line, 0) for row in rows]
    return text_table_programs(rows, places, header.texts, texts, semicolons=delimiter == ";")


def _fitted(cells: Cells, header: Header, delimiter: str) -> Cells:
    """A delimiter inside an unquoted cell moves every cell after it to the wrong column."""
    width = max(index for index, name in enumerate(header.names) if name) + 1
    if cells.faults or not any(text.strip() for text in cells.texts[width:]):
        return cells
    fault = f"The row has more cells than the header. Put quotes round a cell with {delimiter!r}."
    return replace(cells, faults={_WHOLE_ROW: fault})


def _check_lines(text: str, name: str) -> None:
    start, most = 0, limits.MAX_LINE_CHARS
    while len(text) - start > most:
        if (end := text.rfind("\n", start, start + most + 1)) < 0:
            line = text.count("\n", 0, start) + 1
            raise InputError(f"{name}, line {line}: over {most:,} characters. Shorten it.")
        start = end + 1


def _check_size(text: str, delimiter: str, header: Header, name: str) -> None:
    """By pattern alone, which is far quicker than reading the rows."""
    lines = _Lines(text, delimiter)
    for _ in range(header.line - 1):
        lines.at = text.index("\n", lines.at) + 1
    mark = re.escape(delimiter)
    cell = rf"""(?: *+"[^"]*+(?:""[^"]*+)*+" *+(?![^{mark}\n])|[^{mark}\n]*+)"""
    too_wide = re.compile(rf"(?:{cell}{mark}){{{limits.MAX_COLUMNS}}}[{mark} ]*+[^\n]")
    if too_wide.match(text, lines.at):
        raise limits.too_many_columns(name)
    if text.count("\n") > limits.MAX_ROWS:
        row = rf'(?:[^"\n]++\n|(?!\Z){cell}(?:{mark}{cell})*+(?:\n|\Z))'
        # The header, all the rows that are allowed, and one more.
        too_long = re.compile(rf"(?:{lines.blanks.pattern}{row}){{{limits.MAX_ROWS + 2}}}+")
        if too_long.match(text, lines.at):
            raise limits.too_many_rows(name)


class _Lines:
    """From the place `at` up to `end`. Nothing further on is copied or looked at."""

    def __init__(self, text: str, delimiter: str) -> None:
        self.text, self.at, self.end = text, 0, len(text)
        mark = re.escape(delimiter)
        self.blanks = re.compile(rf"(?:[\n \t{mark}]*(?:\n|\Z))?+")
        # A strict reader refuses padding after a closing quote.
        self._padding = re.compile(rf'(?<!")((?:"")*+") ++(?={mark}|$)')

    def __iter__(self) -> Iterator[str]:
        while self.at < self.end:
            start, self.at = self.at, self.after(self.at)
            line = self.text[start : self.at]
            yield self._padding.sub(r"\1", line) if '" ' in line else line

    def after(self, start: int) -> int:
        return self.text.find("\n", start) + 1 or len(self.text)

    def skip_blanks(self) -> int:
        """Returns how many. A spreadsheet may save a million."""
        start, blanks = self.at, self.blanks.match(self.text, self.at)
        self.at = blanks.end() if blanks else start
        return self.text.count("\n", start, self.at)


def _grid(text: str, delimiter: str) -> Iterator[Cells]:
    # The limit is the whole process's, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = _Lines(text, delimiter)
    line, swallowed, number = 1, 0, 0
    while True:
        blanks = lines.skip_blanks()
        if (first := lines.at) == len(text):
            return
        second, line, number = lines.after(first), line + blanks, number + blanks + 1
        # The lines that a lost quote swallowed are read again, one by one.
        lines.end = len(text) if second >= swallowed else second
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = Cells(line, next(reader), number=number)
            line += reader.line_num
        except csv.Error:
            texts = text[first:second].split(delimiter)
            cells = Cells(line, texts, {_WHOLE_ROW: _BAD_QUOTE}, number)
            line, swallowed, lines.at = line + 1, max(swallowed, lines.at), second
        # A Markdown table has a rule under its header.
        if any(part.strip() and not _RULE.fullmatch(part) for part in cells.texts):
            yield cells

"""Rows from CSV and its kin.

Not the `csv` module: after a lost quote it swallows the rows that follow, and its limit on a
cell's size is global to the process.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from budwood.library.tasks import limits
from budwood.library.tasks.decimals import with_decimal_points
from budwood.library.tasks.layouts import Row
from budwood.library.tasks.table import Cells, Header, find_header, table_rows

_DELIMITERS = ",;\t|"
# No decoded text holds it, so each line is one cell.
_NO_DELIMITER = "\0"
_HINT = re.compile(r'\s*"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_RULE = re.compile(r" *:?-{3,}:? *")
_WHOLE_ROW = -1


def delimited_rows(text: str) -> Iterator[Row] | None:
    """None if the text has no header."""
    hint = _HINT.match(text)
    headers = [
        (header, delimiter)
        for delimiter in (hint[1] if hint else "") + _DELIMITERS
        if (header := find_header(_grid(text, delimiter)))
    ]
    if not headers:
        return None
    header, delimiter = max(headers, key=lambda pair: pair[0].rank)
    if len(header.names) == 1:
        delimiter = _NO_DELIMITER
    grid = (_fitted(cells, header, delimiter) for cells in _grid(text, delimiter))
    rows = list(islice(table_rows(grid, header), limits.MAX_ROWS + 1))
    return with_decimal_points(rows, semicolons=delimiter == ";")


def _fitted(cells: Cells, header: Header, delimiter: str) -> Cells:
    """A delimiter inside an unquoted cell moves every cell after it to the wrong column."""
    width = max(index for index, name in enumerate(header.names) if name) + 1
    if cells.faults or not any(text.strip() for text in cells.texts[width:]):
        return cells
    fault = f"The row has more cells than the header. Put quotes round a cell with {delimiter!r}."
    return replace(cells, faults={_WHOLE_ROW: fault})


def _grid(text: str, delimiter: str) -> Iterator[Cells]:
    mark = re.escape(delimiter)
    # In order: a quoted cell, a quote that its line does not close, a bare cell.
    cell = re.compile(
        rf'(?: *+"((?:[^"]++|"")*+)" *+|( *+"[^"\n]*+)(?=\n|\Z)|([^{mark}\n]*+))({mark}|\n|\Z)'
    )
    blank = re.compile(rf"(?:(?:[^\S\n]|{mark})*+\n)*+")
    position, line = 0, 1
    while position < len(text):
        skipped = blank.match(text, position)
        start = skipped.end() if skipped else position
        line += text.count("\n", position, start)
        cells = Cells(line, [])
        for match in cell.finditer(text, start):
            quoted, unclosed, bare, end = match.groups()
            position = match.end()
            if unclosed:
                cells.faults[_WHOLE_ROW] = "A quote is opened and never closed. Close it."
            cells.texts.append(quoted.replace('""', '"') if quoted else unclosed or bare or "")
            if end != delimiter:
                break
            if len(cells.texts) >= limits.MAX_COLUMNS:
                position = text.find("\n", position) + 1 or len(text)
                if text[match.end() : position].replace(delimiter, "").strip():
                    cells.faults[_WHOLE_ROW] = f"The row has over {limits.MAX_COLUMNS} cells."
                break
        line += text.count("\n", start, position)
        # A Markdown table has a rule under its header.
        if any(part.strip() and not _RULE.fullmatch(part) for part in cells.texts):
            yield cells

"""CSV and its kin, as a table that is cited by the lines of the file."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from budwood.documents.readers.content import Content, Lines
from budwood.documents.readers.tables import Row, write_sheet
from budwood.util.text import decode

# A tie goes to the earlier one. Commas are also decimal marks, so they come late.
_DELIMITERS = "\t;,|"
_HINT = re.compile(r'\s*"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)
_ROWS_SAMPLED = 100


def read_delimited(data: bytes, name: str) -> Content:
    lines = Lines(name, "line")
    text = decode(data, name, lines.warn)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if hint := _HINT.match(text):
        text, delimiter = "\n" * hint[0].count("\n") + text[hint.end() :], hint[1]
    else:
        sample = text[:1_000_000]
        delimiter = max(_DELIMITERS, key=lambda one: _fit(sample, one))
        if not _fit(sample, delimiter):
            delimiter = "\0"  # One column: no text holds it.
    write_sheet(lines, _rows(text, delimiter))
    return lines.content()


def _fit(text: str, delimiter: str) -> int:
    """How many rows have the usual width. `csv.Sniffer` is misled by a title or a short row."""
    rows = (row for row in _rows(text, delimiter) if any(row.cells))
    widths = [len(row.cells) for row in itertools.islice(rows, _ROWS_SAMPLED)]
    if 2 * widths.count(1) > len(widths) + 4:
        return 0
    return max(Counter(width for width in widths if width > 1).values(), default=0)


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    # A strict reader refuses padding after a closing quote.
    source = io.StringIO(re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.M))
    line, swallowed = 1, 0
    while first := source.readline():
        second = source.tell()
        following = itertools.chain([first], source if second >= swallowed else ())
        reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield Row(line, next(reader))
            line += reader.line_num
        except csv.Error:
            # A stray quote is text, and does not swallow the rows after it.
            yield Row(line, first.split(delimiter))
            line, swallowed = line + 1, max(swallowed, source.tell())
            source.seek(second)

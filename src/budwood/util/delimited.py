"""The rows of CSV and its kin, as people really save them."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

# A tie goes to the earlier one. Commas are also decimal marks, so they come late.
_DELIMITERS = "\t;,|"
_HINT = re.compile(r'\s*"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)
_ROWS_SAMPLED = 100


def find_delimiter(text: str) -> tuple[str, str]:
    """Also gives back the text, in which a line that names the delimiter is now empty."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if hint := _HINT.match(text):
        return hint[1], "\n" * hint[0].count("\n") + text[hint.end() :]
    sample = text[:1_000_000]
    delimiter = max(_DELIMITERS, key=lambda one: _fit(sample, one))
    return delimiter if _fit(sample, delimiter) else "\0", text  # One column: no text holds it.


def numbered_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each with the line on which it begins."""
    # A strict reader refuses padding after a closing quote.
    source = io.StringIO(re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.M))
    line, swallowed = 1, 0
    while first := source.readline():
        second = source.tell()
        following = itertools.chain([first], source if second >= swallowed else ())
        reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield line, next(reader)
            line += reader.line_num
        except csv.Error:
            # A stray quote is text, and does not swallow the rows after it.
            yield line, first.split(delimiter)
            line, swallowed = line + 1, max(swallowed, source.tell())
            source.seek(second)


def _fit(text: str, delimiter: str) -> int:
    """How many rows have the usual width. `csv.Sniffer` is misled by a title or a short row."""
    rows = (cells for _, cells in numbered_rows(text, delimiter) if any(cells))
    widths = [len(cells) for cells in itertools.islice(rows, _ROWS_SAMPLED)]
    if 2 * widths.count(1) > len(widths) + 4:
        return 0
    return max(Counter(width for width in widths if width > 1).values(), default=0)

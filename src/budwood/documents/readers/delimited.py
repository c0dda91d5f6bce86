"""CSV and its kin, as a table that is cited by the lines of the file."""

from budwood.documents.readers.content import Content, Lines
from budwood.documents.readers.tables import Row, write_sheet
from budwood.util.delimited import find_delimiter, numbered_rows
from budwood.util.text import decode


def read_delimited(data: bytes, name: str) -> Content:
    lines = Lines(name, "line")
    delimiter, text = find_delimiter(decode(data, name, lines.warn))
    write_sheet(lines, (Row(*row) for row in numbered_rows(text, delimiter)))
    return lines.content()

"""Setting a web page's visible elements as lines of text."""

import re
from dataclasses import dataclass, field

from budwood.documents.readers.content import Content, Lines, visible
from budwood.documents.readers.mathml import MathML
from budwood.documents.readers.tables import MOST_SPAN, Row, write_table

CELLS = {"td", "th"}
_HEADINGS = {"title": 1} | {f"h{level}": level for level in range(1, 7)}
_LISTS = {"ul", "ol", "menu"}
_LINES = {"li", "dt", "dd", "tr", "option", "caption"}
_PARAGRAPHS = {"address", "article", "aside", "blockquote", "center", "details", "dialog", "div"}
_PARAGRAPHS |= {"dl", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr"}
_PARAGRAPHS |= {"legend", "main", "nav", "p", "pre", "section", "summary", "table"}
BLOCKS = {*_HEADINGS, *_LISTS, *_LINES, *_PARAGRAPHS} - {"option", "title"}
_MOST_INDENTS = 8
# Longer cells are columns of a page that is laid out with a table, and keep their lines.
_LONGEST_CELL = 500


@dataclass
class _Table:
    holds_data: bool = False
    """It has header cells, so it is not there to lay out the page."""
    row: int = 0
    column: int = 0
    merged: dict[int, tuple[int, list[str | None]]] = field(default_factory=dict)
    """By their column, the cells that reach down: to which row, and what they hold."""


class Layout:
    """A paragraph keeps the line breaks of its source, so that each line has its true number."""

    def __init__(self, name: str) -> None:
        self.lines = Lines(name, "line")
        self._pieces: list[str] = []
        self._place = 0
        self._marker = ""
        self._headings = 0
        self._preformatted = 0
        self._code_begun = False
        self._numbers: list[int | None] = []
        """For each open list, its next number."""
        self._cells: list[str | None] | None = None
        """The finished cells of a row that is being set on one line."""
        self._cell_length = 0
        self._span = self._height = 1
        self._tables = [_Table()]
        self._rows: list[Row] = []
        self._formula = MathML()

    def content(self) -> Content:
        self._end_line()
        self._end_table()
        return self.lines.content()

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._pieces.append(self._formula.start(tag))
        if tag in CELLS:
            self._tables[-1].holds_data |= tag == "th"
            self._start_cell(attributes)
            return
        self._break_at(tag)
        if tag in _HEADINGS:
            self._headings += 1
            self._marker = "#" * _HEADINGS[tag] + " " if self._cells is None else ""
        elif tag == "table":
            self._end_table()
            self._tables.append(_Table())
        elif tag == "tr":
            self._tables[-1].row += 1
            self._tables[-1].column = 0
        elif tag in _LISTS:
            self._numbers.append(_integer(attributes.get("start"), 1) if tag == "ol" else None)
        elif tag == "li" and self._cells is None:
            self._marker = self._item_marker(attributes)
        elif tag == "pre":
            self._preformatted += 1
            self._code_begun = False
        elif tag == "input":
            self._pieces.append(_entered(attributes))

    def end(self, tag: str) -> None:
        if tag in _LISTS:
            self._numbers.pop()
        self._pieces.append(self._formula.end(tag))
        self._break_at(tag)
        if tag == "table":
            self._end_table()
            self._tables.pop()
        if tag in _HEADINGS or tag == "li":
            self._marker = ""
        self._headings -= tag in _HEADINGS
        self._preformatted -= tag == "pre"

    def mark(self, mark: str) -> None:
        self._pieces.append(mark)

    def text(self, text: str, line: int) -> None:
        for offset, piece in enumerate(visible(text).split("\n")):
            if offset and self._preformatted and not self._place and self._cells is None:
                self._pieces.clear()
                if self._code_begun:
                    self.lines.blank()
            elif offset:
                self._soft_break()
            self._pieces.append(piece)
            self._cell_length += len(piece.strip())
            if not self._place and piece.strip():
                self._place = line + offset
                self._code_begun = True

    def _start_cell(self, attributes: dict[str, str]) -> None:
        table = self._tables[-1]
        if self._cells is None:
            self._end_line()
            self._cells = [""] * table.column
        else:
            self._end_cell(self._cells)
        self._take_merged(self._cells)
        self._span = max(min(_integer(attributes.get("colspan"), 1), MOST_SPAN), 1)
        self._height = _integer(attributes.get("rowspan"), 1)
        self._cell_length = 0

    def _end_cell(self, cells: list[str | None]) -> None:
        table, cell = self._tables[-1], ["".join(self._pieces), *[None] * (self._span - 1)]
        if self._height > 1 and self._cell_length <= _LONGEST_CELL:
            table.merged[len(cells)] = table.row + self._height - 1, cell
        cells += cell
        table.column = len(cells) * table.holds_data
        self._pieces.clear()

    def _take_merged(self, cells: list[str | None]) -> None:
        table = self._tables[-1]
        while (above := table.merged.get(len(cells))) and above[0] >= table.row:
            cells += above[1]

    def _end_table(self) -> None:
        write_table(self.lines, self._rows)
        self._rows = []

    def _break_at(self, tag: str) -> None:
        if tag == "br" or (tag in _PARAGRAPHS and self._headings):
            self._soft_break()
        elif tag in BLOCKS or tag in ("option", "title"):
            ends_row = () if self._tables[-1].holds_data else ("pre", *_HEADINGS)
            if self._in_short_cell() and tag not in ("tr", "table", *ends_row):
                self._pieces.append(" ")
                return
            self._end_line()
            if tag in _HEADINGS or tag == "pre" or not (tag in _LINES or self._numbers):
                self.lines.gap()

    def _in_short_cell(self) -> bool:
        short = self._tables[-1].holds_data or self._cell_length <= _LONGEST_CELL
        return self._cells is not None and short

    def _soft_break(self) -> None:
        if self._headings or self._in_short_cell():
            self._pieces.append(" ")
        else:
            self._end_line()

    def _end_line(self) -> None:
        if self._cells is not None:
            self._end_cell(self._cells)
            self._take_merged(self._cells)
            if self._place:
                self._rows.append(Row(self._place, self._cells))
        elif self._place:
            self._end_table()
            text = "".join(self._pieces)
            text = text if self._preformatted else " ".join(text.split())
            self.lines.add(self._marker + text, self._place)
            self._marker = ""
        self._pieces, self._place, self._cells = [], 0, None

    def _item_marker(self, attributes: dict[str, str]) -> str:
        indent = "  " * min(len(self._numbers) - 1, _MOST_INDENTS)
        if not self._numbers or self._numbers[-1] is None:
            return f"{indent}- "
        number = _integer(attributes.get("value"), self._numbers[-1])
        self._numbers[-1] = number + 1
        return f"{indent}{number}. "


def _integer(value: str | None, default: int) -> int:
    return int(value) if value and re.fullmatch("-?[0-9]{1,9}", value) else default


def _entered(attributes: dict[str, str]) -> str:
    """What a form's field shows."""
    kind = attributes.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return "☒ " if "checked" in attributes else "☐ "
    shown = kind in ("text", "number", "date", "email", "tel", "url") and attributes.get("value")
    return f" {shown} " if shown else ""

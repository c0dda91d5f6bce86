"""Setting a web page's visible elements as lines of text."""

import re

from budwood.documents.readers.content import Content, Lines, table_row, visible

CELLS = {"td", "th"}
_HEADINGS = {"title": 1} | {f"h{level}": level for level in range(1, 7)}
_LISTS = {"ul", "ol", "menu"}
_LINES = {"li", "dt", "dd", "tr", "option", "caption"}
_PARAGRAPHS = {"address", "article", "aside", "blockquote", "center", "details", "dialog", "div"}
_PARAGRAPHS |= {"dl", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr"}
_PARAGRAPHS |= {"legend", "main", "nav", "p", "pre", "section", "summary", "table"}
BLOCKS = {*_HEADINGS, *_LISTS, *_LINES, *_PARAGRAPHS} - {"option", "title"}
_MOST_INDENTS = 8
_MOST_SPAN = 16
# Longer cells are columns of a page that is laid out with a table, and keep their lines.
_LONGEST_CELL = 500


class Layout:
    """A paragraph keeps the line breaks of its source, so that each line has its true number."""

    def __init__(self, name: str) -> None:
        self._lines = Lines(name, "line")
        self._pieces: list[str] = []
        self._place = 0
        self._marker = ""
        self._headings = 0
        self._preformatted = 0
        self._code_begun = False
        self._numbers: list[int | None] = []
        """For each open list, its next number."""
        self._cells: list[str] | None = None
        """The finished cells of a row that is being set on one line."""
        self._cell_length = 0
        self._span = 1

    def content(self) -> Content:
        self._end_line()
        return self._lines.content()

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in CELLS:
            self._start_cell(attributes)
            return
        self._break_at(tag)
        if tag in _HEADINGS:
            self._headings += 1
            self._marker = "#" * _HEADINGS[tag] + " "
        elif tag in _LISTS:
            self._numbers.append(_integer(attributes.get("start"), 1) if tag == "ol" else None)
        elif tag == "li" and self._cells is None:
            self._marker = self._item_marker(attributes)
        elif tag == "pre":
            self._preformatted += 1
            self._code_begun = False
        elif tag == "sup" and self._pieces and self._pieces[-1][-1:].isdigit():
            # Or 10<sup>3</sup> would read as 103.
            self._pieces.append("^")

    def end(self, tag: str) -> None:
        if tag in _LISTS:
            self._numbers.pop()
        self._break_at(tag)
        if tag in _HEADINGS or tag == "li":
            self._marker = ""
        self._headings -= tag in _HEADINGS
        self._preformatted -= tag == "pre"

    def text(self, text: str, line: int) -> None:
        for offset, piece in enumerate(visible(text).split("\n")):
            if offset and self._preformatted and not self._place:
                self._pieces.clear()
                if self._code_begun:
                    self._lines.blank()
            elif offset:
                self._soft_break()
            self._pieces.append(piece)
            self._cell_length += len(piece.strip())
            if not self._place and piece.strip():
                self._place = line + offset
                self._code_begun = True

    def _start_cell(self, attributes: dict[str, str]) -> None:
        if self._cells is None:
            self._end_line()
            self._cells = []
        else:
            self._cells += ["".join(self._pieces)] + [""] * (self._span - 1)
            self._pieces.clear()
        self._span = min(_integer(attributes.get("colspan"), 1), _MOST_SPAN)
        self._cell_length = 0

    def _break_at(self, tag: str) -> None:
        if tag == "br" or (tag in _PARAGRAPHS and self._headings):
            self._soft_break()
        elif tag in BLOCKS or tag in ("option", "title"):
            if self._in_short_cell() and tag not in ("tr", "table", "pre", *_HEADINGS):
                self._pieces.append(" ")
                return
            self._end_line()
            if tag in _HEADINGS or tag == "pre" or not (tag in _LINES or self._numbers):
                self._lines.gap()

    def _in_short_cell(self) -> bool:
        return self._cells is not None and self._cell_length <= _LONGEST_CELL

    def _soft_break(self) -> None:
        if self._headings or self._in_short_cell():
            self._pieces.append(" ")
        else:
            self._end_line()

    def _end_line(self) -> None:
        text = "".join(self._pieces)
        if self._cells is not None:
            text = table_row([*self._cells, text])
        elif not self._preformatted:
            text = " ".join(text.split())
        if self._place:
            self._lines.add(self._marker + text, self._place)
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

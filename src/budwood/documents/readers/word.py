"""The text of a Word document, as it reads with every tracked change accepted.

The XML is read directly, because python-docx leaves out tracked insertions, content controls and
text boxes, and unpacks every picture.
"""

import re
from collections.abc import Iterator

from budwood.documents.readers.content import Content, Lines
from budwood.documents.readers.equations import equation_text
from budwood.documents.readers.exponents import APART, LOWERED, RAISED, marked
from budwood.documents.readers.markers import Markers
from budwood.documents.readers.package import Element, Package, attribute, child, local_name, value
from budwood.documents.readers.tables import MOST_SPAN, Cells, Row, write_table

# A fallback repeats, for older programs, what stands beside it.
_LEFT_OUT = {"del", "moveFrom", "Fallback", "pPr", "rPr", "rt"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = {"footnoteReference": "footnote", "endnoteReference": "endnote"}
_SHIFTS = {"superscript": RAISED, "subscript": LOWERED}
_LETTER = re.compile(r"[^\W\d]")
_ON = ("", "1", "true", "on")
# What Insert Symbol gives, where a lost sign would change the meaning.
_SYMBOLS = {
    "Symbol": dict(zip("abgdlmpsDW-£³±´¸¹»°®", "αβγδλμπσΔΩ−≤≥±×÷≠≈°→", strict=True)),
    "Wingdings": dict(zip("üûþýx¨o", "✓✗☑☒☒☐☐", strict=True)),
}


def read_word(package: Package) -> Content:
    return _Document(package).read()


class _Document:
    """Places count the paragraphs that hold text. A table's row counts as one."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._markers = Markers(package)
        self._lines = Lines(package.name, "paragraph")
        self._shifts = {
            attribute(style, "styleId"): value(style, "rPr", "vertAlign")
            for style in package.elements("styles", "style")
        }
        self._rows: list[Row] = []
        self._above: Cells = []
        self._place = 0
        self._in_list = False
        self._asides: list[str] = []
        """Notes and text boxes, which follow the paragraph that they belong to."""
        self._table_asides: list[str] = []
        self._notes_met = 0
        self._notes: dict[tuple[str, str], str] = {}
        self._notes = {
            (kind, attribute(note, "id")): self._flat(note)
            for kind in _NOTES.values()
            for note in package.elements(f"{kind}s", kind)
        }

    def read(self) -> Content:
        table = None
        for block in self._package.elements("document", "p", "tr", *_LEFT_OUT):
            if local_name(block) == "p":
                heading, item, text = self._paragraph(block)
                text = " ".join(text.split()) if heading else text
                self._add(text and heading + item + text, listed=bool(item) and not heading)
            elif local_name(block) == "tr":
                if (its_table := next(block.iterancestors("{*}tbl"), None)) is not table:
                    self._add("", listed=False)
                    table = its_table
                self._add_row(block)
        margins = (
            self._flat(part)
            for kind, root in (("header", "hdr"), ("footer", "ftr"))
            for part in self._package.elements(kind, root)
        )
        self._add("\n".join(dict.fromkeys(filter(_LETTER.search, margins))), listed=False)
        return self._lines.content()

    def _add(self, text: str, *, listed: bool) -> None:
        """It ends a table. That table's notes come first."""
        if self._rows:
            write_table(self._lines, self._rows)
            self._lines.add("\n".join(self._table_asides), self._place)
            self._rows, self._table_asides, self._in_list = [], [], False
        texts = [line for line in (text, *self._asides) if line.strip()]
        self._asides.clear()
        if not texts:
            return
        if not (listed and self._in_list):
            self._lines.gap()
        self._place += 1
        self._in_list = listed
        self._lines.add("\n".join(texts), self._place)

    def _add_row(self, row: Element) -> None:
        self._above = self._row(row, self._above)
        self._table_asides += self._asides
        self._asides.clear()
        if any(self._above) or self._table_asides:
            self._place += 1
            self._rows.append(Row(self._place, self._above))

    def _paragraph(self, paragraph: Element) -> tuple[str, str, str]:
        text = "".join(self._pieces(paragraph))
        if not text.strip() and child(paragraph, "pPr", "rPr", "del") is not None:
            return "", "", ""
        return *self._markers.next(paragraph), text if text.strip() else ""

    def _pieces(self, element: Element) -> Iterator[str]:
        for part in element:
            name = local_name(part)
            if name == "t":
                yield part.text or ""
            elif name in _CHARACTERS:
                yield _CHARACTERS[name]
            elif name in _NOTES:
                yield self._cite(_NOTES[name], attribute(part, "id"))
            elif name == "txbxContent":
                self._asides.append(self._flat(part))
            elif name == "oMath":
                yield f"{APART}{equation_text(part)}{APART}"
            elif name == "sym":
                yield _symbol(part)
            elif name == "ffData":
                yield _choice(part)
            elif name == "r":
                yield self._run(part)
            elif name not in _LEFT_OUT:
                yield from self._pieces(part)

    def _run(self, run: Element) -> str:
        if (properties := child(run, "rPr")) is None:
            return "".join(self._pieces(run))
        if value(properties, "vanish") in _ON:
            return ""
        text = "".join(self._pieces(run))
        shift = value(properties, "vertAlign") or self._shifts.get(
            value(properties, "rStyle") or ""
        )
        return marked(text, _SHIFTS[shift]) if text and shift in _SHIFTS else text

    def _cite(self, kind: str, key: str) -> str:
        note = self._notes.pop((kind, key), "")
        if not note:
            return ""
        self._notes_met += 1
        self._asides.append(f"[^{self._notes_met}]: {note}")
        return f"[^{self._notes_met}]"

    def _row(self, row: Element, above: Cells = ()) -> Cells:
        cells: list[str | None] = [""] * min(int(value(row, "trPr", "gridBefore") or 0), MOST_SPAN)
        for cell in _outermost(row, "tc"):
            span = min(int(value(cell, "tcPr", "gridSpan") or 1), MOST_SPAN)
            merged = value(cell, "tcPr", "vMerge") in ("", "continue") and len(above) > len(cells)
            cells += [above[len(cells)] if merged else self._flat(cell)] + [None] * (span - 1)
        return cells

    def _flat(self, element: Element) -> str:
        """All of a cell, note or text box on one line."""
        texts = (
            ", ".join(filter(None, self._row(block))) + ";"
            if local_name(block) == "tr"
            else " ".join(self._paragraph(block)[1:])
            for block in _outermost(element, "p", "tr")
        )
        return " ".join(" ".join(texts).split()).strip("; ")


def _outermost(element: Element, *names: str) -> Iterator[Element]:
    """Content controls and tracked changes may wrap any paragraph, row or cell."""
    for part in element:
        if local_name(part) in names:
            yield part
        elif local_name(part) not in _LEFT_OUT:
            yield from _outermost(part, *names)


def _symbol(symbol: Element) -> str:
    code = chr(int(attribute(symbol, "char") or "20", 16) % 256)
    return _SYMBOLS.get(attribute(symbol, "font"), {}).get(code, " ")


def _choice(field: Element) -> str:
    """A form's box or list. What was typed into a form is ordinary text."""
    if (box := child(field, "checkBox")) is not None:
        state = value(box, "checked")
        return "☒" if (value(box, "default") if state is None else state) in _ON else "☐"
    if (choices := child(field, "ddList")) is not None:
        entries = [attribute(entry, "val") for entry in choices.iterchildren("{*}listEntry")]
        return "".join(entries[int(value(choices, "result") or 0) :][:1])
    return ""

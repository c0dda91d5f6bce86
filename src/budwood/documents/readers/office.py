"""Slides, OpenDocument text, RTF, EPUB and Office's older files, all read by anydoc."""

from collections.abc import Iterator, Sequence
from typing import Literal

import anydoc

from budwood.documents.readers import limits
from budwood.documents.readers.content import Content, Lines, Unit
from budwood.documents.readers.kinds import locked
from budwood.documents.readers.markers import spell
from budwood.documents.readers.marking import SLIDE, marked_rtf, marks_for
from budwood.documents.readers.package import Package
from budwood.documents.readers.tables import Row, write_table
from budwood.util.errors import InputError
from budwood.util.zips import check_unpacked

_NUMBERING = {
    "lower_alpha": "lowerLetter",
    "upper_alpha": "upperLetter",
    "lower_roman": "lowerRoman",
    "upper_roman": "upperRoman",
}
# In a .doc, the property of a run of text that raises it.
_SUPERSCRIPT = b"\x48\x2a\x01"


def read_zipped(package: Package, kind: Literal["pptx", "odp", "odt", "epub"]) -> Content:
    check_unpacked(package.markup(), limits.MAX_UNPACKED_BYTES, package.name, "Split it.")
    data = package.rewritten(marks_for(package, kind))
    return _read(
        data, package.name, kind, "slide" if kind in ("pptx", "odp") else "paragraph"
    ).content()


def read_rtf(data: bytes, name: str) -> Content:
    return _read(marked_rtf(data), name, "rtf", "paragraph").content()


def read_doc(data: bytes, name: str, main_stream: bytes) -> Content:
    lines = _read(data, name, "doc", "paragraph")
    if _SUPERSCRIPT in main_stream:
        lines.warn(f"{name} has raised text, and in a .doc 10⁶ reads as 106. Save it as .docx.")
    return lines.content()


def read_ppt(data: bytes, name: str) -> Content:
    lines = _read(data, name, "ppt", "paragraph")
    lines.warn(
        f"{name} is read without its slides' numbers, its tables' columns and its exponents. "
        "Save it as .pptx to keep them."
    )
    return lines.content()


def _read(data: bytes, name: str, kind: anydoc.Format, unit: Unit) -> Lines:
    try:
        document = anydoc.to_document(data, kind)
    except anydoc.EncryptedError:
        raise locked(name) from None
    except anydoc.ResourceLimitError as error:
        raise InputError(f"{name} is too large to read ({error.limit}). Split it.") from None
    writer = _Writer(Lines(name, unit), document, slides=unit == "slide")
    writer.write(document.blocks)
    return writer.lines


class _Writer:
    """Places count slides, or else paragraphs and a table's rows, as in a Word document."""

    def __init__(self, lines: Lines, document: anydoc.Document, *, slides: bool) -> None:
        self.lines, self._slides = lines, slides
        self._place = 0
        self._notes = {note.id: note for note in document.notes}
        self._notes_met = 0
        self._asides: list[str] = []

    def write(self, blocks: Sequence[anydoc.Block]) -> None:
        for block in blocks:
            self.lines.gap()
            if block.table and block.table.kind == "data":
                write_table(self.lines, self._rows(block.table))
            elif block.table:
                cells = (slot.cell for row in block.table.grid for slot in row)
                self.write([inner for cell in cells if cell for inner in cell.blocks])
            elif block.blocks:
                self.write(block.blocks)
            else:
                for text in self._texts(block):
                    if SLIDE in text:
                        self._place = int(text.partition(SLIDE)[2])
                    elif text.strip():
                        self.lines.add_verbatim(text, self._next_place())
            self.lines.add("\n".join(self._asides), self._place)
            self._asides.clear()

    def _next_place(self) -> int:
        self._place += not self._slides
        return self._place

    def _rows(self, table: anydoc.Table) -> Iterator[Row]:
        above: list[str | None] = []
        for number, slots in enumerate(table.grid):
            cells: list[str | None] = []
            for column, slot in enumerate(slots):
                if slot.cell:
                    cells.append(self._flat(slot.cell.blocks))
                elif slot.origin_col == column < len(above) and slot.origin_row != number:
                    cells.append(above[column])
                else:
                    cells.append(None)
            if any(above := cells):
                yield Row(self._next_place(), cells)

    def _flat(self, blocks: Sequence[anydoc.Block]) -> str:
        return " ".join(text for block in blocks for text in self._texts(block))

    def _texts(self, block: anydoc.Block, indent: str = "") -> Iterator[str]:
        if block.list:
            for number, item in enumerate(block.list.items, block.list.start):
                label = spell(number, _NUMBERING.get(block.list.marker, "")) + "."
                label = "-" if block.list.marker == "bullet" else item.marker_label or label
                for inner in item.blocks:
                    for text in self._texts(inner, indent + "  "):
                        yield text if inner.list or not text.strip() else f"{indent}{label} {text}"
                        label = " " * len(label)
        elif block.table:
            for row in block.table.grid:
                yield ", ".join(self._flat(slot.cell.blocks) for slot in row if slot.cell) + ";"
        elif block.blocks:
            yield self._flat(block.blocks)
        elif (text := block.text or self._inline(block.content or ())).strip():
            yield f"{'#' * block.level} {' '.join(text.split())}" if block.level else text

    def _inline(self, pieces: Sequence[anydoc.Inline]) -> str:
        return "".join(map(self._piece, pieces))

    def _piece(self, piece: anydoc.Inline) -> str:
        match piece.kind:
            case "link":
                return self._inline(piece.content or ())
            case "line_break":
                return "\n"
            case "checkbox":
                return "☒ " if piece.checked else "☐ "
            case "math":
                return f"${piece.text}$"
            case "note_ref" if note := self._notes.pop(piece.note_id or "", None):
                self._notes_met += 1
                mark = f"[^{self._notes_met}]"
                self._asides.append(f"{mark}: {self._flat(note.blocks)}")
                return mark
        return piece.text or ""

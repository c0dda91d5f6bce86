"""What every reader gives, and the one place where extracted lines are cleaned and counted."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from budwood.documents.readers import limits
from budwood.documents.readers.exponents import spelled_out
from budwood.util.errors import InputError
from budwood.util.text import decode

Unit = Literal["line", "page", "paragraph", "row", "slide", "cell"]

# A soft hyphen is invisible, and would hide its word from the search. The first is a colour code.
_INVISIBLE = re.compile(
    "\x1b\\[[0-9;?]*[A-Za-z]|[\0-\x08\x0e-\x1b\x7f\xad\ud800-\udfff\ufeff\ufffe\uffff]"
)
_LIGATURE = re.compile("[\ufb00-\ufb06]")


class Part(NamedTuple):
    """A sheet, a message or an attachment. It counts its own places, and no page spans two."""

    line: int
    """Its first line in the text, counted from 0."""
    name: str
    unit: Unit


@dataclass(frozen=True)
class Content:
    text: str
    """With a blank line between paragraphs, and headings and tables as in Markdown."""
    unit: Unit
    places: Sequence[int] | None = None
    """For each line of `text`, its source, counted from 1. None if the lines are the file's own."""
    parts: Sequence[Part] = ()
    warnings: Sequence[str] = ()
    """Each tells of something in the file that the text lacks."""


def read_plain(data: bytes, name: str) -> Content:
    warnings: list[str] = []
    text = decode(data, name, warnings.append)
    return Content(text, "line", warnings=tuple(warnings))


def visible(text: str) -> str:
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return _INVISIBLE.sub("", text)


class Lines:
    """Collects a `Content`. No line holds anything that `str.splitlines` would split at."""

    def __init__(self, name: str, unit: Unit) -> None:
        self.name = name
        self._unit: Unit = unit
        self._lines: list[str] = []
        self._places: list[int] = []
        self._parts: list[Part] = []
        self._next_part: tuple[str, Unit] | None = None
        self._warnings: list[str] = []
        self._characters = 0
        self._blanks = 0

    def add(self, text: str, place: int) -> None:
        for line in spelled_out(visible(text)).splitlines():
            if line := line.rstrip():
                self._append(line, place)

    def add_verbatim(self, text: str, place: int) -> None:
        """With its blank lines."""
        for line in text.splitlines():
            self.add(line, place) if line.strip() else self.blank()

    def include(self, content: Content, name: str) -> None:
        """Another document, as a part of this one."""
        parts = {0: Part(0, "", content.unit)} | {part.line: part for part in content.parts}
        for index, line in enumerate(content.text.split("\n")):
            if part := parts.get(index):
                self.begin_part(", ".join(filter(None, (name, part.name))), part.unit)
            self.add_verbatim(line or "\n", content.places[index] if content.places else index + 1)
        self._warnings += content.warnings

    def begin_part(self, name: str, unit: Unit) -> None:
        self._next_part = " ".join(visible(name).split()), unit
        self.gap()

    def warn(self, warning: str) -> None:
        self._warnings.append(warning)

    def gap(self) -> None:
        self._blanks = max(self._blanks, 1)

    def blank(self) -> None:
        """Unlike gaps these add up, as code needs."""
        self._blanks += 1

    def content(self) -> Content:
        parts, warnings = tuple(self._parts), tuple(self._warnings)
        return Content("\n".join(self._lines), self._unit, self._places, parts, warnings)

    def _append(self, line: str, place: int) -> None:
        blanks, self._blanks = self._blanks if self._lines else 0, 0
        self._characters += blanks + len(line) + 1
        if self._characters > limits.MAX_CHARACTERS:
            most = f"{limits.MAX_CHARACTERS:,}"
            raise InputError(f"{self.name} holds over {most} characters of text. Split it.")
        if self._next_part:
            self._parts.append(Part(len(self._lines) + blanks, *self._next_part))
            self._next_part = None
        self._lines += [""] * blanks + [line]
        self._places += self._places[-1:] * blanks + [place]

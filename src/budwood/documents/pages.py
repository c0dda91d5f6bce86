"""Cutting a document into pages along its own structure.

Where to cut is decided by the text at that place, not by counting from the start. So an edit
changes the pages around it, and the others keep their text and their blocks.
"""

import bisect
import itertools
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from budwood.documents.readers.content import Content, Part
from budwood.search.passages import weight_of

LARGEST_PAGE = 2400
_SMALLEST_PAGE = 500

_HEADING = re.compile(r"^#{1,6} +(.{1,200})", re.MULTILINE)
_RULE = re.compile(r"\n[ \t]*+(?=[-:= ]*+[|+])(?=[|+: ]*+[-=])[-|+:= ]++(?=\n)")
_TABLE_END = re.compile(r"\n(?![^\n|]*+\|)")
# Each ends where a page may begin, the best kind first.
_BREAKS = tuple(
    map(
        re.compile,
        (
            r"\n\n(?=#{1,2} )",
            r"\n\n(?=#{3,6} |(?:CHAPTER|Chapter|class|def|func|function|fn) )",
            r"\n[ \t]*\n(?=\S)",
            r"\n[ \t]*\n",
            r"[.!?][\"'”’)]?\s|[。！？]",
            r"\n",
            r"\s",
        ),
    )
)


@dataclass(frozen=True)
class Page:
    text: str
    location: str
    heading: str
    """The last one before this page. It helps the search, and is not shown to the model."""


def pages_of(content: Content) -> Iterator[Page]:
    text = content.text
    line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
    headings = [(found.start(), found[1]) for found in _HEADING.finditer(text)]
    tables = _Tables(text)

    def place(offset: int) -> int:
        line = bisect.bisect(line_starts, offset) - 1
        return content.places[line] if content.places else line + 1

    for part, *section in _sections(content, line_starts):
        for start, end in _spans(text, *section, tables=tables):
            if body := text[start:end].rstrip():
                first = start + len(body) - len(body.lstrip())
                span = sorted({place(first), place(start + len(body) - 1)})
                location = f"{part.unit}{'s' * (len(span) - 1)} {'-'.join(map(str, span))}"
                before = bisect.bisect(headings, (first, ""))
                heading = headings[before - 1][1] if before and not body.startswith("#") else ""
                body = tables.header_above(start) + body.lstrip("\n")
                yield Page(body, f"{part.name}, {location}" if part.name else location, heading)


def _sections(content: Content, line_starts: list[int]) -> Iterator[tuple[Part, int, int]]:
    """No page spans two parts, two pages of a PDF or two slides."""
    offsets, places = [*line_starts, len(content.text)], content.places or ()
    parts = [Part(0, "", content.unit), *content.parts]
    for part, end in zip(parts, [*(one.line for one in parts[1:]), len(line_starts)], strict=True):
        edges = [part.line]
        if part.unit in ("page", "slide"):
            lines = range(part.line + 1, min(end, len(places)))
            edges += (line for line in lines if places[line] != places[line - 1])
        for first, last in itertools.pairwise([*edges, end]):
            yield part, offsets[first], offsets[last]


class _Table(NamedTuple):
    start: int
    body: int
    end: int
    header: str
    """With the rule under it."""


class _Tables:
    """Where a text has tables as in Markdown, which is how every reader writes them."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tables: list[_Table] = []
        at = 0
        while rule := _RULE.search(text, at):
            start, at = text.rfind("\n", 0, rule.start()) + 1, rule.end()
            header = text[start:at] + "\n"
            if "|" in text[start : rule.start()] and weight_of(header) < LARGEST_PAGE / 2:
                end = _TABLE_END.search(text, at)
                self._tables.append(_Table(start, at + 1, end.end() if end else len(text), header))
                at = self._tables[-1].end - 1

    def header_above(self, at: int) -> str:
        table = self._around(at)
        return table.header if table and at >= table.body else ""

    def may_cut(self, at: int) -> bool:
        """Within a table, only between two rows."""
        table = self._around(at)
        return not table or (at > table.body and self._text[at - 1] == "\n")

    def _around(self, at: int) -> _Table | None:
        index = bisect.bisect(self._tables, at - 1, key=lambda table: table.start)
        return self._tables[index - 1] if index and at < self._tables[index - 1].end else None


def _spans(text: str, start: int, end: int, *, tables: _Tables) -> Iterator[tuple[int, int]]:
    pending = [(start, end)]
    while pending:
        start, end = pending.pop()
        room = LARGEST_PAGE - weight_of(tables.header_above(start))
        weight = end - start if end - start > LARGEST_PAGE else weight_of(text[start:end])
        if weight <= room:
            yield start, end
        else:
            margin = _SMALLEST_PAGE * (end - start) // weight
            at = _best_break(text, start + margin, end - margin, tables)
            pending += [(at, end), (start, at)]


def _best_break(text: str, first: int, last: int, tables: _Tables) -> int:
    middle = (first + last) // 2

    def rank(at: int) -> tuple[int, int]:
        # In text that repeats itself the hashes tie, and the middle keeps the work balanced.
        return zlib.crc32(text[max(at - 40, 0) : at + 160].encode()), abs(at - middle)

    for allowed, pattern in itertools.product((tables.may_cut, None), _BREAKS):
        ends = (found.end() for found in pattern.finditer(text, first, last))
        if places := list(filter(allowed, ends)):
            return min(places, key=rank)
    return middle

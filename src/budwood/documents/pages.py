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

from budwood.documents.readers import Content

LARGEST_PAGE = 2400
_SMALLEST_PAGE = 500
# An ideograph costs a model about as much as a short word does.
_IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_IDEOGRAPH_WEIGHT = 3

_HEADING = re.compile(r"^#{1,6} +(.{1,200})", re.MULTILINE)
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

    def place(offset: int) -> int:
        line = bisect.bisect(line_starts, offset) - 1
        return content.places[line] if content.places else line + 1

    edges = [0]
    if content.unit == "page":
        edges += (
            b
            for a, b in itertools.pairwise(line_starts[:-1] if text.endswith("\n") else line_starts)
            if place(a) != place(b)
        )
    for section in itertools.pairwise([*edges, len(text)]):
        for start, end in _spans(text, *section):
            raw = text[start:end]
            if body := raw.rstrip():
                first = start + len(body) - len(body.lstrip())
                span = sorted({place(first), place(start + len(body) - 1)})
                location = f"{content.unit}{'s' * (len(span) - 1)} {'-'.join(map(str, span))}"
                before = bisect.bisect(headings, (first, ""))
                heading = headings[before - 1][1] if before and not body.startswith("#") else ""
                yield Page(body.lstrip("\n"), location, heading)


def _spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    pending = [(start, end)]
    while pending:
        start, end = pending.pop()
        weight = end - start
        if weight <= LARGEST_PAGE:
            weight += (_IDEOGRAPH_WEIGHT - 1) * len(_IDEOGRAPH.findall(text, start, end))
        if weight <= LARGEST_PAGE:
            yield start, end
        else:
            margin = _SMALLEST_PAGE * (end - start) // weight
            at = _best_break(text, start + margin, end - margin)
            pending += [(at, end), (start, at)]


def _best_break(text: str, first: int, last: int) -> int:
    middle = (first + last) // 2

    def rank(at: int) -> tuple[int, int]:
        # In text that repeats itself the hashes tie, and the middle keeps the work balanced.
        return zlib.crc32(text[max(at - 40, 0) : at + 160].encode()), abs(at - middle)

    for pattern in _BREAKS:
        if places := [found.end() for found in pattern.finditer(text, first, last)]:
            return min(places, key=rank)
    return middle

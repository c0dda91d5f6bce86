"""A page as paragraphs and tables, in reading order."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from liteparse.types import AnnotationRect, LayoutBlock, TextItem, WordBox

# Chinese and Japanese have no spaces, but LiteParse joins two lines with one.
_BROKEN_LINE = re.compile(r"(?<=[\u3001-\u30ff\u4e00-\u9fff]) (?=[\u3001-\u30ff\u4e00-\u9fff])")
_MARKDOWN = re.compile(r"\\([\\*_])|\*+")


class Box(NamedTuple):
    """In points, from the page's top left corner."""

    left: float
    top: float
    right: float
    bottom: float

    def holds(self, x: float, y: float, margin: float = 1.5) -> bool:
        return self.left - margin <= x <= self.right + margin and (
            self.top - margin <= y <= self.bottom + margin
        )

    @property
    def middle(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2


class Piece(NamedTuple):
    """Words on one line, with no wide gap between them."""

    box: Box
    text: str
    words: tuple["Piece", ...] = ()


Column = tuple[float, float]


@dataclass(eq=False)
class Block:
    box: Box
    rows: list[list[str]]
    """All but a table has one row of one cell."""
    kind: str = "paragraph"
    columns: list[Column] = field(default_factory=list)
    """Where a table's columns begin and end, if rules or `grids.py` tell it."""
    tops: list[float] = field(default_factory=list)
    """Where a table's rows begin, if rules tell it."""

    @property
    def text(self) -> str:
        return " ".join(cell for row in self.rows for cell in row)


def box_of(found: AnnotationRect | TextItem | WordBox | None) -> Box:
    if found is None:
        return Box(0, 0, 0, 0)
    return Box(found.x, found.y, found.x + found.width, found.y + found.height)


def block_of(found: LayoutBlock) -> Block:
    box, text = box_of(found.bbox), found.text or ""
    if found.kind == "table":
        rows = [found.header or [], *(found.rows or [])]
        # Between rules, cells touch. Elsewhere a cell's box is that of its words.
        edges = ([box_of(cell.bbox) for cell in row] for row in rows if len(row) > 1)
        touching = (r for r in edges if all(abs(a.right - b.left) < 1 for a, b in pairwise(r)))
        columns = [(cell.left, cell.right) for cell in next(touching, [])]
        texts = [[cell.text for cell in row] for row in rows if row]
        tops = sorted(box_of(row[0].bbox).top for row in rows if row and columns)
        return Block(box, texts, "table", columns, tops)
    if found.lines:
        text = "\n".join(found.lines)
    elif found.kind == "heading":
        text = f"{'#' * (found.level or 1)} {text}"
    else:
        # Its emphasis is of no use to the search, and would part a word from its ending.
        text = _MARKDOWN.sub(lambda mark: mark[1] or "", text)
    text = _BROKEN_LINE.sub("", text)
    if found.kind == "list_item":
        text = f"{'  ' * (found.level or 0)}{found.marker if found.ordered else '-'} {text}"
    return Block(box, [[text]], found.kind)

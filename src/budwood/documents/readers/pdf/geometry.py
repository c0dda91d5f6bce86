"""Lines and columns, from where words stand."""

import bisect
import itertools
from collections.abc import Sequence

from budwood.documents.readers.pdf.blocks import Box, Column, Piece


def lines_of(pieces: Sequence[Piece]) -> list[list[Piece]]:
    lines: list[list[Piece]] = []
    for piece in sorted(pieces, key=lambda one: one.box.middle[1]):
        if lines and piece.box.middle[1] < lines[-1][0].box.bottom:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return [sorted(line) for line in lines]


def columns_of(pieces: Sequence[Piece], known: Sequence[Column] = ()) -> list[Column]:
    columns: list[Column] = []
    for left, right in sorted([*known, *((one.box.left, one.box.right) for one in pieces)]):
        if columns and left < columns[-1][1] - 0.01:
            columns[-1] = columns[-1][0], max(columns[-1][1], right)
        else:
            columns.append((left, right))
    return columns


def around(pieces: Sequence[Piece]) -> Box:
    lefts, tops, rights, bottoms = zip(*(piece.box for piece in pieces), strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def overlaps(box: Box, column: Column) -> bool:
    return box.left < column[1] and column[0] < box.right


def fit(pieces: Sequence[Piece], columns: Sequence[Column]) -> bool:
    """Each stands in a column, and none joins two."""
    return not joins_two(pieces, columns) and all(
        any(overlaps(one.box, column) for column in columns) for one in pieces
    )


def joins_two(pieces: Sequence[Piece], columns: Sequence[Column]) -> bool:
    joined = columns_of(pieces, columns)
    return any(sum(left <= one[0] < right - 0.01 for one in columns) > 1 for left, right in joined)


def gaps_between(lines: list[list[Piece]]) -> list[float]:
    return [below.top - above.bottom for above, below in itertools.pairwise(map(around, lines))]


def parted(pieces: list[Piece], heads: Sequence[Column]) -> list[Piece]:
    """A figure that is set to the right may come as close to the next cell as a word does.

    Without `heads`, the first line's pieces tell where the columns are.
    """
    words = [word for piece in pieces for word in piece.words or [piece]]
    first, *body = lines_of(pieces) or [[]]
    gutters = [(a[1], b[0]) for a, b in itertools.pairwise(columns_of(words))]
    cuts = []
    for left, right in itertools.pairwise(heads or columns_of(first)):
        under = [one.box for line in body for one in line if overlaps(one.box, left)]
        if not under or any(overlaps(box, right) for box in under):
            between = [(a + b) / 2 for a, b in gutters if left[1] - 1 <= a <= right[0]]
            cuts += between[-1:]
    parts: list[Piece] = []
    for piece in pieces:
        groups = itertools.groupby(piece.words, lambda word: bisect.bisect(cuts, word.box.left))
        sides = [list(side) for _, side in groups]
        whole = (Piece(around(side), " ".join(word.text for word in side)) for side in sides)
        after_figures = all(any(map(str.isdigit, side[-1].text)) for side in sides[:-1])
        parts += whole if len(sides) > 1 and after_figures else [piece]
    return parts

"""Whole tables, set again from where their words stand.

LiteParse finds that there is a table. But it often ends it at a shaded row or a cell that wraps,
and in what follows it closes up the empty cells, which moves values under the wrong headers.
"""

import itertools
from collections.abc import Iterator, Sequence

from budwood.documents.readers.pdf.blocks import Block, Column, Piece
from budwood.documents.readers.pdf.geometry import (
    around,
    columns_of,
    fit,
    gaps_between,
    joins_two,
    lines_of,
    overlaps,
    parted,
)
from budwood.documents.readers.pdf.rows import ruled_rows, under_their_headers, unruled_rows
from budwood.documents.readers.tables import figures

MOST_IN_MARGIN = 2
"""The blocks of a running head or foot."""
_TABULAR = ("table", "grid_fallback")
_WIDER = 0.8
"""How much wider than within it a gap at a table's end may be, in heights of a line."""
_MOST_WRAPPED = 6
_FEWEST_COLUMNS = 3
_FEWEST_ROWS = 3
"""What makes a table of a block that LiteParse took for a paragraph."""


def with_whole_tables(
    blocks: Sequence[Block], pieces: Sequence[Piece], earlier: Sequence[Column]
) -> list[Block]:
    """`earlier` has the columns of a table that ended the page before."""
    at_top = blocks[: MOST_IN_MARGIN + 1] if earlier else []
    seeds = [block for block in blocks if block.kind in _TABULAR]
    seeds.sort(key=lambda block: (not block.columns, -len(block.rows)))
    owners: dict[Piece, Block] = {}
    for seed in [*seeds, *(block for block in blocks if block.kind not in _TABULAR)]:
        own = [piece for piece in _inside(seed, pieces) if piece not in owners]
        if len(own) >= _FEWEST_COLUMNS or (own and seed.kind == "table"):
            free = [piece for piece in pieces if piece not in owners]
            if seed.columns:
                table, own = _ruled(seed, own, free, blocks)
            else:
                table, own = _unruled(seed, own, free, earlier, at_top=seed in at_top)
            owners |= dict.fromkeys(own, table)
    return list(_in_order(blocks, pieces, owners)) if owners else list(blocks)


def _ruled(
    seed: Block, own: list[Piece], free: list[Piece], blocks: Sequence[Block]
) -> tuple[Block, list[Piece]]:
    """Rules tell best where a row ends. Shading passes for them, but leaves out plain rows."""
    columns, rows = seed.columns, seed.rows
    if any(_inside(block, own) for block in blocks if block is not seed):
        rows = ruled_rows(parted(own, columns), columns, seed.tops)
    narrow = [(left + 1, right - 1) for left, right in columns]
    above, below, _ = _beside(own, free, narrow, new_columns=False)
    first, last = (unruled_rows(parted(side, narrow), columns) for side in (above, below))
    own = [*above, *own, *below]
    return Block(around(own), [*first, *rows, *last], "table", columns), own


def _unruled(
    seed: Block, own: list[Piece], free: list[Piece], earlier: Sequence[Column], *, at_top: bool
) -> tuple[Block, list[Piece]]:
    """With no pieces, if the block is better left as it is."""
    lines, count = lines_of(own), len(own)
    while len(lines) > 2 and len(lines[0]) == 1:  # Such as the last line of the paragraph above.
        if not joins_two(lines[0], columns_of(list(itertools.chain(*lines[1:])))):
            break
        del lines[0]
    own = list(itertools.chain(*lines))
    columns = columns_of(parted(own, ()))
    if seed.kind == "table":
        found = sum(map(any, itertools.zip_longest(*seed.rows)))
        if found < 2 or (len(columns) < found and len(own) == count):
            return seed, []
    elif len(columns) < _FEWEST_COLUMNS:
        return seed, []
    above, below, columns = _beside(own, free, columns, new_columns=True)
    own = [*above, *own, *below]
    if earlier and fit(cells := parted(own, earlier), earlier) and (at_top or above):
        columns = columns_of(cells, earlier)
    elif seed.kind not in _TABULAR and not _holds_figures(lines_of(own)):
        return seed, []
    else:
        cells = parted(own, columns)
        columns = under_their_headers(lines_of(cells), columns)
    if len(columns) < 2:
        return seed, []
    return Block(around(own), unruled_rows(cells, columns), "table", columns), own


def _holds_figures(lines: list[list[Piece]]) -> bool:
    """As a table does, and neither a list nor columns of prose."""
    rows = [line for line in lines if len(line) > 1]
    with_figures = sum(bool(figures([piece.text for piece in row])) for row in rows)
    return len(rows) >= _FEWEST_ROWS and 2 * with_figures >= len(lines)


def _beside(
    own: list[Piece], free: list[Piece], columns: list[Column], *, new_columns: bool
) -> tuple[list[Piece], list[Piece], list[Column]]:
    """The lines above and below that keep to the table's columns, and the columns with them."""
    box, inner = around(own), gaps_between(lines_of(own))
    near = [piece for piece in free if overlaps(piece.box, (columns[0][0], columns[-1][1]))]
    above = lines_of([piece for piece in near if piece.box.middle[1] < box.top])[::-1]
    below = lines_of([piece for piece in near if piece.box.middle[1] > box.bottom])
    sides: list[list[Piece]] = [[], []]
    for side, lines in zip(sides, (above, below), strict=True):
        wrapped = sure = 0
        for line in lines:
            cells, its = parted(line, columns), around(line)
            gap, height = max(its.top - box.bottom, box.top - its.bottom), its.bottom - its.top
            shared = sum(any(overlaps(one.box, column) for one in cells) for column in columns)
            wrapped = wrapped + 1 if shared == 1 else 0
            widest = max(inner, default=height) + _WIDER * height
            # Alone in the first column, it is more often a title or a note than a cell's rest.
            if wrapped and (overlaps(its, columns[0]) or not new_columns):
                widest = min(inner, default=0) + _WIDER * height / 4 if new_columns else -height
            if wrapped > _MOST_WRAPPED:  # Prose that is set as far in as a column.
                del side[sure:]
                break
            if not shared or gap > widest or joins_two(cells, columns):
                break
            side += line
            sure = sure if wrapped else len(side)
            box = around([Piece(box, ""), *line])
            columns = columns_of(cells, columns) if new_columns else columns
    return sides[0], sides[1], columns


def _in_order(
    blocks: Sequence[Block], pieces: Sequence[Piece], owners: dict[Piece, Block]
) -> Iterator[Block]:
    """A table stands where the first block that it took from stood. What is left of those stays."""
    contents = [_inside(block, pieces) for block in blocks]
    whole = [owners.keys().isdisjoint(inside) for inside in contents]
    placed = {*owners, *itertools.chain(*itertools.compress(contents, whole))}
    written: list[Block] = []
    for block, inside, is_whole in zip(blocks, contents, whole, strict=True):
        if is_whole:
            yield block
            continue
        for table, run in itertools.groupby(itertools.chain(*lines_of(inside)), owners.get):
            if table is None and (rest := [piece for piece in run if piece not in placed]):
                placed.update(rest)
                yield Block(around(rest), [[" ".join(piece.text for piece in rest)]])
            elif table is not None and table not in written:
                written.append(table)
                yield table
    # Words that LiteParse had put in no block at all.
    yield from (table for table in dict.fromkeys(owners.values()) if table not in written)


def _inside(block: Block, pieces: Sequence[Piece]) -> list[Piece]:
    return [piece for piece in pieces if block.box.holds(*piece.box.middle)]

"""A table's rows, from where its words stand."""

import bisect
import itertools
import statistics

from budwood.documents.readers.pdf.blocks import Box, Column, Piece
from budwood.documents.readers.pdf.geometry import around, lines_of
from budwood.documents.readers.tables import figures

_ROW_GAP = 0.35
"""A gap that is this much wider than the narrowest begins a row, in heights of a line."""


def ruled_rows(pieces: list[Piece], columns: list[Column], tops: list[float]) -> list[list[str]]:
    ordered = (piece for line in lines_of(pieces) for piece in line)
    rows = itertools.groupby(ordered, lambda piece: bisect.bisect(tops, piece.box.middle[1]))
    return [_cells(list(row), columns) for _, row in rows]


def unruled_rows(pieces: list[Piece], columns: list[Column]) -> list[list[str]]:
    if not (bands := _bands(lines_of(pieces), columns)):
        return []
    gaps = [below.top - above.bottom for (above, _), (below, _) in itertools.pairwise(bands)]
    height = statistics.median(one.box.bottom - one.box.top for one in pieces)
    narrow = min(gaps, default=0) + _ROW_GAP * height
    # If few rows stand apart, the spacing tells of groups and not of rows.
    spaced = 4 * sum(gap > narrow for gap in gaps) > len(gaps)
    rows: list[list[str]] = []
    for (_, cells), gap in zip(bands, [0.0, *gaps], strict=True):
        if rows and gap <= narrow and _is_wrapped(cells, rows[-1], spaced=spaced):
            rows[-1] = _joined(rows[-1], cells)
        else:
            rows.append(cells)
    return rows


def _bands(lines: list[list[Piece]], columns: list[Column]) -> list[tuple[Box, list[str]]]:
    """A cell that is centred beside a taller one stands between its lines, and joins them."""
    bands: list[tuple[Box, list[str]]] = []
    last = [""] * len(columns)
    for line in lines:
        box, cells = around(line), _cells(line, columns)
        shares_a_column = any(map(all, zip(cells, last, strict=True)))
        if bands and box.top < bands[-1][0].bottom and not shares_a_column:
            above, over = bands.pop()
            bands.append((above._replace(bottom=box.bottom), _joined(over, cells)))
        else:
            bands.append((box, cells))
        last = cells
    return bands


def _joined(above: list[str], below: list[str]) -> list[str]:
    return [" ".join(filter(None, pair)) for pair in zip(above, below, strict=True)]


def _is_wrapped(cells: list[str], above: list[str], *, spaced: bool) -> bool:
    if figures(cells) or any(cell and not over for cell, over in zip(cells, above, strict=True)):
        return False
    return not cells[0] or (spaced and not all(cells))


def under_their_headers(lines: list[list[Piece]], columns: list[Column]) -> list[Column]:
    """Figures that are set to the right need not touch a header that is set to the left."""
    header, *body = (_cells(line, columns) for line in lines)
    joined: list[Column] = []
    for index, column in enumerate(columns):
        bare_header = index and header[index - 1] and not any(row[index - 1] for row in body)
        if bare_header and not header[index]:
            joined[-1] = joined[-1][0], column[1]
        else:
            joined.append(column)
    return joined


def _cells(pieces: list[Piece], columns: list[Column]) -> list[str]:
    cells: list[list[str]] = [[] for _ in columns]
    lefts = [left for left, _ in columns]
    for piece in pieces:
        cells[max(bisect.bisect(lefts, piece.box.left + 1) - 1, 0)].append(piece.text)
    return list(map(" ".join, cells))

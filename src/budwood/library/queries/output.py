"""A query's rows as text: a table to read, and CSV in which text stays text."""

import csv
import io
from collections.abc import Sequence

from budwood.databases import Cell

_STARTS_A_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_WIDEST_PADDED = 60


def as_text(cell: Cell) -> str:
    if isinstance(cell, float):
        # Sums of binary fractions end in noise, such as 0.30000000000000004.
        return repr(float(f"{cell:.15g}")).removesuffix(".0")
    return "NULL" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def as_table(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    """One line for each row. Numbers are aligned to the right."""
    from rich.cells import cell_len

    table = [[" ".join(as_text(cell).splitlines()) for cell in row] for row in (columns, *rows)]
    widths = [min(max(map(cell_len, cells)), _WIDEST_PADDED) for cells in zip(*table, strict=True)]
    is_text = [any(isinstance(row[at], str) for row in rows) for at in range(len(columns))]

    def line(cells: Sequence[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        parts = zip(cells, gaps, is_text, strict=True)
        return "  ".join(cell + gap if left else gap + cell for cell, gap, left in parts).rstrip()

    lines = [line(table[0]), line(["-" * width for width in widths]), *map(line, table[1:])]
    return "\n".join(lines if rows else [*lines, "(no rows)"])


def as_csv(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    """Texts are quoted, and one that a spreadsheet would run as a formula gets an apostrophe."""

    def inert(cell: Cell) -> Cell:
        is_live = isinstance(cell, str) and cell.lstrip().startswith(_STARTS_A_FORMULA)
        return f"'{cell}" if is_live else cell

    written = io.StringIO()
    writer = csv.writer(written, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(inert, row) for row in (columns, *rows))
    return written.getvalue()

"""Writing a PDF's pages. A table that runs on takes its header to each page."""

from collections.abc import Sequence

from budwood.documents.readers.content import Lines
from budwood.documents.readers.pdf.blocks import Block, Column
from budwood.documents.readers.pdf.grids import MOST_IN_MARGIN
from budwood.documents.readers.tables import Row, has_header, write_table

_LONGEST_IN_MARGIN = 150


class Writer:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._header: list[str] = []
        self.columns: list[Column] = []
        """Those of the table that ended the last page, if one did."""

    def write(self, blocks: Sequence[Block], number: int) -> None:
        in_list = False
        for index, block in enumerate(blocks):
            if block.kind == "table":
                runs_on = _is_margin(blocks[:index]) and self._is_rest(block)
                rows = [self._header, *block.rows] if runs_on else block.rows
                self._header = write_table(self._lines, (Row(number, row) for row in rows))
                self.columns = block.columns if len(self._header) == len(block.columns) else []
            else:
                if not (in_list and block.kind == "list_item"):
                    self._lines.gap()
                self._lines.add(block.text, number)
            in_list = block.kind == "list_item"
        last = max((at for at, block in enumerate(blocks) if block.kind == "table"), default=None)
        if last is None or not _is_margin(blocks[last + 1 :]):
            self.columns = []
        self._lines.gap()

    def _is_rest(self, table: Block) -> bool:
        if not self.columns or len(self.columns) != len(table.columns):
            return False
        aligned = all(
            left < other_right and other_left < right
            for (left, right), (other_left, other_right) in zip(
                self.columns, table.columns, strict=True
            )
        )
        first = table.rows[0]
        repeated = all(cell in name for cell, name in zip(first, self._header, strict=False))
        return aligned and not repeated and not has_header([Row(0, row) for row in table.rows[:2]])


def _is_margin(blocks: Sequence[Block]) -> bool:
    """No more than a running head, or a page's number."""
    return len(blocks) <= MOST_IN_MARGIN and all(
        block.kind != "table" and len(block.text) <= _LONGEST_IN_MARGIN for block in blocks
    )

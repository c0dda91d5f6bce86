"""Files of any size, a piece at a time."""

from collections.abc import Iterator
from typing import BinaryIO

_AT_A_TIME = 1 << 19


def pieces_of(file: BinaryIO, size: int) -> Iterator[bytes]:
    """From where it stands. It ends early if the file does."""
    while piece := file.read(min(size, _AT_A_TIME)):
        size -= len(piece)
        yield piece

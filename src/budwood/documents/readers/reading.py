"""What a reader is told, beside the bytes."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    name: str
    ocr: bool = False
    allow: Callable[[float, int], None] = lambda seconds, memory: None
    """Asks for the time of the next step, and for memory beyond the file's own limit."""
    tell: Callable[[int, int], None] = lambda done, total: None
    """How many of a scan's pages are read."""
    depth: int = 0
    """How many messages it is attached to, one inside the other."""

"""What describes a family of problems."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from types import SimpleNamespace
from typing import Any, NamedTuple

# From an instance's numbers, as exact fractions under their names, to an answer.
Formula = Callable[[SimpleNamespace], Any]


class SenselessError(ValueError):
    """The story makes no sense, or has no one answer, with these numbers."""


def exact(a: Fraction, b: Fraction | int) -> Fraction:
    """a / b, where the story needs a whole number."""
    if b == 0 or a % b:
        raise SenselessError
    return a / b


def less(a: Fraction, b: Fraction | int) -> Fraction:
    """a - b, where the story cannot go below zero."""
    if a < b:
        raise SenselessError
    return a - b


class Edit(NamedTuple):
    """A replacement that changes the answer. No formula means that there is then none."""

    group: str
    old: str
    new: str
    formula: Formula | None


@dataclass(frozen=True)
class Family:
    name: str
    # The index of a gsm_symbolic generator, or the name of a reasoning-gym data set.
    source: int | str
    # A name for each number of the text, in order. "_" is a number that is part of the wording.
    slots: str
    # The program after its assignments.
    calculation: str
    rewordings: tuple[str, str]
    # The answer once more, apart from the program, for edited numbers.
    formula: Formula
    # The slot that is changed and written as a word.
    spelled: str
    edits: list[Edit]
    # Pairs of slots whose numbers are exchanged.
    swaps: tuple[str, ...] = ()
    config: dict[str, int] = field(default_factory=dict)
    # A pattern that every instance's text must hold.
    pattern: str = ""
    # Whether an answer may be zero or negative.
    signed: bool = False

"""What the library keeps, and what its work returns."""

from dataclasses import dataclass
from typing import Literal

from budwood.databases.rows import Cell as Cell
from budwood.generation.request import Answer

Route = Literal["recalled", "method", "called", "grafted", "solved", "declined"]
Status = Literal["verified", "derived", "unverified"]

APPROVED = "approved by the user"


@dataclass(frozen=True)
class Entry:
    id: str
    problem: str
    answer: str | None
    """`None` for code, which is its own answer."""
    program: str | None
    """`None` for a correction, a written solution and a query."""
    tests: tuple[str, ...]
    setup: str
    evidence: str
    author: str
    tokens: int
    """What all attempts cost the author, prompts included."""
    created: str
    superseded: bool = False
    name: str | None = None
    """The name that its task gave to its method."""
    solution: str | None = None
    """A solution in prose. Only its final answer was checked."""
    sql: str | None = None
    """A query on the collection's database. It has no `answer`, since rows are never recalled."""

    @property
    def is_correction(self) -> bool:
        return self.program is None and self.solution is None and self.sql is None


@dataclass(frozen=True, kw_only=True)
class Solution(Answer):
    answer: str | None
    route: Route
    status: Status
    entry: str | None
    """The entry that was recalled, applied or grafted."""
    program: str | None
    reason: str
    """Why the status is what it is."""
    deposited: str | None = None
    """The entry that this solution became."""
    solution: str | None = None
    """The solution in prose, where there is no program."""
    method: str | None = None
    arguments: dict[str, int | float | str] | None = None
    """The values that the method ran with. A date is its ISO text."""
    reading: dict[str, str] | None = None
    """For each argument, the question's own words that it was read from."""
    missing: tuple[str, ...] = ()
    """The parameters that a declined question gives no usable value for."""
    sql: str | None = None
    """The query that ran, with a mark such as `:city` for each argument."""
    columns: tuple[str, ...] | None = None
    rows: tuple[tuple[Cell, ...], ...] | None = None
    """A query's result. A single value is also the `answer`."""
    more_rows: bool = False
    """Whether the limit on rows left some out."""
    confidence: float | None = None
    """For a query in other words, an estimate of the chance that it is the one meant."""


@dataclass(frozen=True)
class Learned:
    id: str | None
    verified: bool
    entry: str | None = None
    new: bool = False
    tokens: int = 0
    error: str | None = None
    superseded: tuple[str, ...] = ()
    """The entries that it replaced."""

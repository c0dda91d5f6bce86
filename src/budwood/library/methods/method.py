"""A method as users see it, and the arguments that it is called with."""

import datetime
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from budwood.library.reading import Value, shown

Type = Literal["number", "date", "choice", "text"]
Plain = int | float | str
"""A value as JSON holds it. A date is its ISO text."""


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    unit: str | None = None
    low: Plain | None = None
    high: Plain | None = None
    """The range of a number or a date among the verified instances."""
    options: tuple[str, ...] = ()
    column: str | None = None
    """For a query, the `table.column` whose values are the options."""

    def __str__(self) -> str:
        kind = self.unit or self.type
        if self.type == "choice":
            kind = f"a value of {self.column}" if self.column else " | ".join(self.options)
        return f"{self.name}: {kind}"


@dataclass(frozen=True)
class Method:
    name: str
    parameters: tuple[Parameter, ...]
    instances: int
    entry: str
    """The entry whose program it runs."""
    problem: str
    program: str
    sql: str | None = None
    """For a query, the same as `program`: its text, with a mark for each parameter."""

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"


@dataclass(frozen=True)
class Argument:
    value: Value
    source: str
    """The question's own words for it."""
    doubt: str | None = None
    """Why it may have been misread."""
    other: Value | None = None
    """A second reading that nothing rules out."""


@dataclass(frozen=True)
class Arguments:
    """A question, read as a call."""

    by_name: dict[str, Argument]
    doubts: tuple[str, ...] = field(default=())

    @property
    def values(self) -> dict[str, Value]:
        return {name: argument.value for name, argument in self.by_name.items()}

    def other_readings(self) -> list["Arguments"]:
        """One for each spelling that has a second reading."""
        return [
            Arguments(self.by_name | {name: Argument(one.other, one.source)})
            for name, one in self.by_name.items()
            if one.other is not None
        ]


def plain(value: Value) -> Plain:
    if isinstance(value, Fraction):
        return int(value) if value.denominator == 1 else float(value)
    return shown(value)


def exact(value: Plain, kind: str) -> Value:
    """The inverse of `plain`."""
    if kind == "date":
        return datetime.date.fromisoformat(str(value))
    return Fraction(str(value)) if kind == "number" else str(value)

"""A query with gaps for its arguments, and filling them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from budwood.library.queries.mentions import Value
from budwood.library.queries.statement import Literal, quoted
from budwood.library.reading import shown
from budwood.library.reading.periods import DAY, Period

Bound = int | float | str
_LARGEST = 2**63
_WILDCARD = re.compile(r"[%_]")
_HAS_AN_ESCAPE = re.compile(r"\s*escape\b", re.IGNORECASE)
_OF_TEXT: dict[str, Callable[[str], str]] = {
    "text": str,
    "trim": str.strip,
    "lower": lambda text: text.strip().lower(),
    "upper": lambda text: text.strip().upper(),
    # SQLite changes the case of no other letters.
    "ascii_lower": lambda text: text.strip().encode().lower().decode(),
    "ascii_upper": lambda text: text.strip().encode().upper().decode(),
}
_OF_ROLLING = {"rolling_first": 0, "rolling_second": 1}


@dataclass(frozen=True)
class Form:
    """How a literal is made from an argument."""

    name: str
    prefix: str = ""
    suffix: str = ""

    def of(self, value: Value) -> Bound | None:
        """None for an argument that it cannot take, such as a week where a month is compared."""
        made: Bound | None
        if isinstance(value, Period):
            made = _of_period(self.name, value)
        elif isinstance(value, Fraction):
            made = _of_number(self.name, value)
        else:
            made = _OF_TEXT[self.name](value) if self.name in _OF_TEXT else None
        return f"{self.prefix}{made}{self.suffix}" if isinstance(made, str) else made


@dataclass(frozen=True)
class Gap:
    place: int
    """The literal's, among those of the query."""
    literal: Literal
    parameter: str
    form: Form


@dataclass(frozen=True)
class Filled:
    sql: str
    """With a mark for each value. This is what runs."""
    values: dict[str, Bound]
    shown: str
    """With the values written in, for people to read and for approving."""


@dataclass(frozen=True)
class Template:
    sql: str
    gaps: tuple[Gap, ...]

    def takes(self, parameter: str, value: Value) -> bool:
        return all(g.form.of(value) is not None for g in self.gaps if g.parameter == parameter)

    def marked(self) -> str:
        return self.filled({}).sql

    def filled(self, arguments: Mapping[str, Value]) -> Filled:
        marked, written, values, at = [], [], {}, 0
        for gap, mark in zip(self.gaps, self._marks(), strict=True):
            literal, argument, escape = gap.literal, arguments.get(gap.parameter, ""), ""
            # The question's own % and _ are no wildcards.
            if literal.role == "like" and isinstance(argument, str) and _WILDCARD.search(argument):
                argument = re.sub(r"[%_\\]", r"\\\g<0>", argument)
                escape = "" if _HAS_AN_ESCAPE.match(self.sql, literal.end) else " ESCAPE '\\'"
            made = gap.form.of(argument)
            values[mark] = value = "" if made is None else made
            text = quoted(value) if isinstance(value, str) else format(Decimal(repr(value)), "f")
            # Two minus signs would begin a comment.
            before = self.sql[at : literal.start] + " " * (self.sql[literal.start - 1] in "-:")
            bound = f"CAST(:{mark} AS {literal.cast})" if literal.cast else f":{mark}"
            marked += [before, bound, escape]
            written += [before, f"{literal.cast} {text}".lstrip(), escape]
            at = literal.end
        return Filled("".join([*marked, self.sql[at:]]), values, "".join([*written, self.sql[at:]]))

    def _marks(self) -> list[str]:
        marks: dict[tuple[str, Form], str] = {}
        for gap in self.gaps:
            forms = list(dict.fromkeys(g.form for g in self.gaps if g.parameter == gap.parameter))
            is_told_by_name = len({form.name for form in forms}) == len(forms)
            ending = gap.form.name if is_told_by_name else forms.index(gap.form) + 1
            marks[gap.parameter, gap.form] = gap.parameter + f"_{ending}" * (len(forms) > 1)
        return [marks[gap.parameter, gap.form] for gap in self.gaps]


def _of_number(form: str, value: Fraction) -> Bound | None:
    if abs(value) >= _LARGEST:
        return None
    if form == "digits":
        return shown(value) if value.denominator == 1 and value >= 0 else None
    if form == "count":
        return int(value) if value.denominator == 1 and value >= 0 else None
    value = value / 100 if form == "share" else value
    # Dividing by 7 is not dividing by 7.0.
    return int(value) if value.denominator == 1 and form == "number" else float(value)


def _of_period(form: str, period: Period) -> Bound | None:
    first, last, grain = period.first, period.last, period.grain
    if form == "year_number":
        return first.year if grain == "year" else None
    if form in ("year", "month", "day"):
        return str(first)[: {"year": 4, "month": 7, "day": 10}[form]] if grain == form else None
    if form in _OF_ROLLING:
        return str(first + DAY * _OF_ROLLING[form]) if grain == "days" else None
    try:
        return str({"first": first, "last": last, "after": last + DAY, "before": first - DAY}[form])
    except OverflowError:
        return None

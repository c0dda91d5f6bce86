"""Finding dates. The names of months are those of Unicode's CLDR, through Babel."""

import contextlib
import datetime
import functools
import re
from collections.abc import Iterator

from babel.dates import get_day_names, get_month_names

from budwood.library.reading.token import Reading

DAY_FIRST, MONTH_FIRST = "the day comes first", "the month comes first"

_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|er|\.|º)?"
_MONTH = r"(?P<month>[^\W\d_]{3,10})\.?"
_YEAR = r"(?P<year>[12][0-9]{3})"
_OF = r"(?:,? ?|-| of | de | del )"
_SPELLINGS = [
    re.compile(rf"(?<![\w/-])(?<![0-9][.,]){pattern}(?![\w/]|[.,-][0-9])", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}(?P<mark>[-/.])(?P<month>[0-9]{{1,2}})(?P=mark)(?P<day>[0-9]{{1,2}})",
        rf"(?P<day>[0-9]{{1,2}})\. ?(?P<month>[0-9]{{1,2}})\. ?{_YEAR}",
        rf"(?P<one>[0-9]{{1,2}})(?P<mark>[-/])(?P<other>[0-9]{{1,2}})(?P=mark){_YEAR}",
        rf"(?:the )?{_DAY}{_OF}{_MONTH}{_OF}{_YEAR}",
        rf"{_MONTH} (?:the )?{_DAY},? {_YEAR}",
    )
]


def dates_in(text: str, language: str) -> Iterator[tuple[int, int, tuple[Reading, ...]]]:
    """Where each whole date starts and ends. One with no year would be a guess."""
    for spelling in _SPELLINGS if re.search(_YEAR, text) else ():
        for found in spelling.finditer(text):
            if readings := _readings(found.groupdict(), language):
                yield found.start(), found.end(), readings


@functools.cache
def calendar_words(language: str) -> frozenset[str]:
    days = (name.casefold() for name in get_day_names("wide", locale=language).values())
    return frozenset((*days, *_months(language)))


@functools.cache
def month_numbers(language: str) -> dict[str, int]:
    return _months("en") | _months(language)


def _readings(parts: dict[str, str], language: str) -> tuple[Reading, ...]:
    if "one" in parts:
        one, other = int(parts["one"]), int(parts["other"])
        orders = [(other, one, DAY_FIRST), (one, other, MONTH_FIRST)]
        orders = orders[:: -1 if language == "en" else 1] if one != other else [(one, one, "")]
    else:
        name = parts["month"].casefold()
        month = int(name) if name.isdigit() else month_numbers(language).get(name, 0)
        orders = [(month, int(parts["day"]), "")]
    readings = []
    for month, day, convention in orders:
        with contextlib.suppress(ValueError):
            readings.append(Reading(datetime.date(int(parts["year"]), month, day), convention))
    return tuple(readings)


@functools.cache
def _months(language: str) -> dict[str, int]:
    names = (get_month_names(width, locale=language) for width in ("wide", "abbreviated"))
    months = {name.casefold().rstrip("."): n for some in names for n, name in some.items()}
    return months | {"sept": 9}

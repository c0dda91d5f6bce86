"""Finding spans of days, such as "March 2026" and "last month". Relative ones are English."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, cast

from budwood.library.reading.dates import month_numbers

Grain = Literal["day", "week", "month", "quarter", "year", "days"]
"""`days` is any run of days that is no whole unit of the calendar."""

DAY = datetime.timedelta(days=1)
_GRAINS: tuple[Grain, ...] = ("day", "week", "month", "quarter", "year")
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_STEPS = {"this": 0, "current": 0, "last": -1, "previous": -1, "prior": -1, "next": 1}
_DAYS = {"the day before yesterday": -2, "yesterday": -1, "today": 0, "tomorrow": 1}
_COUNTS = dict(
    enumerate("one two three four five six seven eight nine ten eleven twelve".split(), 1)  # noqa: SIM905
)
_ORDINALS = ("first", "second", "third", "fourth")

_UNIT = "(?P<unit>day|week|month|quarter|year)"
_COUNT = f"(?P<count>[0-9]{{1,4}}|{'|'.join(_COUNTS.values())})"
_YEAR = r"(?:,? (?:of )?(?:(?P<year>[12][0-9]{3})|(?P<step>this|last|next) year))"
_ISO = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
# The longer spellings come first, and take their words from the shorter.
_SPELLINGS = {
    name: re.compile(rf"(?<![\w/-]){pattern}(?![\w/]|[.,-][0-9])", re.IGNORECASE)
    for name, pattern in {
        "interval": f"(?P<first>{_ISO})/(?P<last>{_ISO})",
        "quarter": rf"(?:q(?P<number>[1-4])|(?:the )?(?P<ordinal>{'|'.join(_ORDINALS)}) quarter)"
        f"{_YEAR}?",
        "month": rf"(?P<last>last )?(?P<month>[^\W\d_]{{3,10}})(?:\.?{_YEAR})?",
        "iso_month": "(?P<year>[12][0-9]{3})-(?P<month>0[1-9]|1[0-2])",
        "rolling": f"(?:the )?(?P<way>last|past|previous|next) {_COUNT} {_UNIT}s?",
        "past": f"(?:the )?past {_UNIT}",
        "ago": f"{_COUNT} {_UNIT}s? ago",
        "to_date": f"(?:{_UNIT}[ -]to[ -]date|(?P<letter>[mqy])td)",
        "step": f"(?:the )?(?P<step>{'|'.join(_STEPS)}) {_UNIT}",
        "day": f"(?P<day>{'|'.join(_DAYS)})",
    }.items()
}
_BEFORE_A_MONTH = re.compile(r"\b(?:in|for|of|during|since|from|until|before|after) \Z", re.I)


@dataclass(frozen=True)
class Period:
    first: datetime.date
    last: datetime.date
    grain: Grain

    def __str__(self) -> str:
        """As ISO 8601 writes it."""
        return str(self.first) if self.first == self.last else f"{self.first}/{self.last}"


@dataclass(frozen=True)
class Spelt:
    start: int
    end: int
    period: Period
    is_relative: bool
    doubt: str | None = None


def around(day: datetime.date, grain: Grain, steps: int = 0) -> Period:
    """The whole unit that holds the day, or one some steps from it. A week starts on Monday."""
    if grain in _MONTHS_IN:
        size = _MONTHS_IN[grain]
        month = ((day.year * 12 + day.month - 1) // size + steps) * size
        return Period(_first_of(month), _first_of(month + size) - DAY, grain)
    size = 7 if grain == "week" else 1
    first = day + DAY * (steps * size - (day.weekday() if grain == "week" else 0))
    return Period(first, first + DAY * (size - 1), grain)


def between(first: datetime.date, last: datetime.date) -> Period:
    whole = (around(first, grain) for grain in _GRAINS)
    days = Period(first, last, "days")
    return next((one for one in whole if (one.first, one.last) == (first, last)), days)


def periods_in(text: str, language: str, today: datetime.date) -> Iterator[Spelt]:
    """Apart from single dates and bare years, which are read as dates and numbers."""
    taken: set[int] = set()
    for name, spelling in _SPELLINGS.items():
        at = 0
        while found := spelling.search(text, at):
            try:
                spelt = _read(name, found, language, today)
            except (ValueError, OverflowError):
                spelt = None
            at = found.start() + 1
            if spelt and taken.isdisjoint(range(spelt.start, spelt.end)):
                taken.update(range(spelt.start, spelt.end))
                yield spelt


def _read(name: str, found: re.Match[str], language: str, today: datetime.date) -> Spelt | None:
    parts = {key: value.casefold() for key, value in found.groupdict().items() if value}
    unit = cast(Grain, parts.get("unit", "day"))
    counts = {word: count for count, word in _COUNTS.items()}
    count = counts.get(parts.get("count", "")) or int(parts.get("count", 0))
    match name:
        case "interval":
            first, last = (datetime.date.fromisoformat(parts[key]) for key in ("first", "last"))
            return Spelt(*found.span(), between(first, last), False) if first <= last else None
        case "quarter":
            number = int(parts.get("number", 0)) or _ORDINALS.index(parts["ordinal"]) + 1
            return _in_a_year(found, parts, 3 * number - 2, "quarter", today)
        case "iso_month":
            return _in_a_year(found, parts, int(parts["month"]), "month", today)
        case "month":
            month = month_numbers(language).get(parts["month"])
            # Alone, "may" and "Jan" are seldom months.
            is_led = _BEFORE_A_MONTH.search(found.string, 0, found.start())
            is_name = found["month"].istitle() and len(found["month"]) > 3
            if month and (len(parts) > 1 or is_name or is_led):
                return _in_a_year(found, parts, month, "month", today)
            return None
        case "rolling" | "past":
            count = 1 if name == "past" else count
            other = _moved(today, unit, count if parts.get("way") == "next" else -count)
            period = Period(min(today, other), max(today, other), "days")
        case "ago":
            period = around(today, unit, -count)
        case "to_date":
            unit = next((one for one in _GRAINS if one[0] == parts.get("letter")), unit)
            period = Period(around(today, unit).first, today, "days")
        case _:
            period = around(today, unit, (_STEPS | _DAYS)[parts.get("step") or parts["day"]])
    is_unsure = name == "step" and found[0].casefold().startswith("the last")
    doubt = f'"{found[0]}" was taken as the calendar\'s, and may mean the days up to today'
    return Spelt(*found.span(), period, True, doubt if is_unsure else None)


def _in_a_year(
    found: re.Match[str], parts: dict[str, str], month: int, grain: Grain, today: datetime.date
) -> Spelt:
    year, doubt = int(parts.get("year", 0)) or today.year + _STEPS[parts.get("step", "this")], None
    if not {"year", "step"} & parts.keys():
        year -= month > today.month or (month == today.month and "last" in parts)
        doubt = f'"{found[0]}" has no year, and was taken to be in {year}'
    period = around(datetime.date(year, month, 1), grain)
    return Spelt(*found.span(), period, "year" not in parts, doubt)


def _moved(day: datetime.date, unit: Grain, steps: int) -> datetime.date:
    if unit not in _MONTHS_IN:
        return day + DAY * steps * (7 if unit == "week" else 1)
    month = around(day, "month", steps * _MONTHS_IN[unit])
    return min(month.first + DAY * (day.day - 1), month.last)


def _first_of(month: int) -> datetime.date:
    return datetime.date(month // 12, month % 12 + 1, 1)

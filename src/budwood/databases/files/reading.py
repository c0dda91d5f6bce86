"""How a column of text is read: as numbers, dates or truth values if all of it is, else as text.

Each reading is an SQL expression over the column, so that DuckDB does the work on every row.
"""

import logging
import re
from dataclasses import dataclass
from typing import Any

from budwood.databases.duck import Handle
from budwood.databases.schema import literal
from budwood.util.errors import InputError

_MISSING = ["-", "--", "–", "—", "?", "n/a", "na", "n.a.", "null", "none", "nan", "\\n"]
_MISSING += ["#n/a", "#ref!", "#name?", "#value!", "#div/0!", "#num!", "#null!"]
_SPACE = r" \x{a0}\x{202f}\x{2009}"
_CURRENCY = r"[$€£¥₹]"
_TIME = r"([T ][0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?( ?[AaPp][Mm])?)?"
_ZONED = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]{5,}(Z| ?[-+][0-9]{2}(:?[0-9]{2})?)"
_YEAR_FIRST = rf"[0-9]{{4}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}{_TIME}"
_YEAR_LAST = rf"[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]([0-9]{{2}}|[0-9]{{4}}){_TIME}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_MONTH_NAMED = (
    rf"([0-9]{{1,2}}[- ]{_MONTH}|{_MONTH} [0-9]{{1,2}}),?[- ]([0-9]{{2}}|[0-9]{{4}}){_TIME}"
)
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_MOST_DIGITS = 18
_MOST_DECIMALS = 8
# What programs write needs no rewriting, which would take most of the time for a large file.
_WHOLE = f"-?(0|[1-9][0-9]{{0,{_MOST_DIGITS - 1}}})"
_PLAIN = rf"{_WHOLE}(\.[0-9]+)?"
_ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = f"{_ISO_DATE}[T ][0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}"

_log = logging.getLogger("budwood")


def _number(point: str, group: str) -> str:
    """A leading zero marks a code, such as 00123, and a plus before many digits a telephone."""
    marks = f"[{group}'’{_SPACE}]"
    whole = f"(0|[1-9][0-9]*|[1-9][0-9]{{0,2}}({marks}[0-9]{{2}})*({marks}[0-9]{{3}})+)"
    amount = f"({whole}([{point}][0-9]+)?|[{point}][0-9]+)([eE][-+][0-9]{{1,3}})?"
    gap = f"[{_SPACE}]?"
    priced = f"({_CURRENCY}{gap}-?)?{amount}({gap}(%|{_CURRENCY}))?"
    return rf"[-−]?{priced}|{priced}-|\({priced}\)|\+[0-9]{{1,6}}([{point}][0-9]+)?%?"


@dataclass(frozen=True)
class Reading:
    sql: str
    is_number: bool = False


class TextColumn:
    """A column of the table `staged`, which also has each row's `line`."""

    def __init__(self, data: Handle, column: str, name: str, place: str, delimiter: str) -> None:
        self._data, self._column, self._name = data, column, name
        self._place, self._delimiter = place, delimiter
        missing = f"lower({column}) IN ({', '.join(map(literal, _MISSING))})"
        has_gaps = self._first(missing)
        self._value = f"CASE WHEN NOT {missing} THEN {column} END" if has_gaps else column
        self.is_empty = not self._first(f"{column} IS NOT NULL")
        self._has_values = bool(self._first(f"{self._value} IS NOT NULL"))
        # A workbook's own numbers have a decimal point, so there a point never parts thousands.
        self._forms = {".": _number(".", ","), ",": _number(",", "." if delimiter else "")}
        self._is_whole = self._all(_WHOLE)
        self.marks = {
            mark for mark, form in self._forms.items() if self._is_whole or self._all(form)
        }
        """The decimal marks with which every value is a number."""

    def reading(self, shown: set[str]) -> Reading:
        """`shown` holds the decimal marks that the sheet's columns surely have."""
        if self._is_whole:
            return Reading(f"CAST({self._value} AS BIGINT)", is_number=True)
        if self.marks and (sql := self._numbers(self._mark(shown))):
            return Reading(sql, is_number=True)
        if self._all("(?i)true|false"):
            return Reading(f"CAST({self._value} AS BOOLEAN)")
        if self._all(_ISO_DATE):
            return Reading(self._checked(f"TRY_CAST({self._value} AS DATE)"))
        if self._all(_ISO_TIME) and self._first(f"{self._value} NOT LIKE '%00:00:00'"):
            return Reading(self._checked(f"TRY_CAST({self._value} AS TIMESTAMP)"))
        if self._all(_ZONED):
            return Reading(self._checked(f"TRY_CAST({self._value} AS TIMESTAMPTZ)"))
        if self._all(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_NAMED}") and (sql := self._dates()):
            return Reading(sql)
        self._warn_if_mixed()
        # A spreadsheet is told so to keep a code's zeros.
        return Reading(f"""regexp_replace({self._column}, '^="([^"]*)"$', '\\1')""")

    def _mark(self, shown: set[str]) -> str:
        if len(self.marks) == 1:
            return min(self.marks)
        if not self._delimiter or not (doubt := self._first(_matches(self._value, ".*[.,].*"))):
            return "."
        if len(shown) == 1:
            return min(shown)
        if shown or self._delimiter == ";" or (self._delimiter != "," and "," in doubt[1]):
            raise self._doubt(
                doubt,
                "which may have a decimal mark or a thousands mark. "
                "Leave out the thousands marks, or add a zero to the decimals",
            )
        return "."

    def _numbers(self, mark: str) -> str | None:
        value = self._value
        if mark == "." and self._all(_PLAIN):
            (decimals,) = self._row(f"max(length(split_part({value}, '.', 2)))")
            return f"CAST({value} AS {_type(decimals)})"
        digits = f"replace(regexp_replace({value}, '[^0-9{mark}]', '', 'g'), ',', '.')"
        whole, decimals, units, percent, exponents = self._row(
            f"""max(length(split_part({digits}, '.', 1))),
            max(length(split_part({digits}, '.', 2))),
            count(DISTINCT nullif(regexp_extract({value}, '%|{_CURRENCY}'), '')),
            bool_or({value} LIKE '%\\%%' ESCAPE '\\'), bool_or({value} ILIKE '%e%')"""
        )
        if units > 1:
            _log.warning("%s mixes units in %r, so that column is text.", self._place, self._name)
        if units > 1 or (whole > _MOST_DIGITS and not exponents):
            return None
        sign = f"CASE WHEN regexp_matches({value}, '^[^0-9]*[-−(]|-$') THEN '-' ELSE '' END"
        power = f"regexp_extract({value}, '[eE][-+][0-9]+')"
        if exponents:
            digits = (
                digits.replace(value, f"regexp_replace({value}, '[eE].*', '')") + f" || {power}"
            )
        type_ = "DOUBLE" if exponents else _type(decimals + 2 * percent)
        number = f"CAST({sign} || {digits} AS {type_})"
        if percent:
            share = f"CASE WHEN contains({value}, '%') THEN 0.01 ELSE 1 END"
            return f"CAST({number} * {share} AS {type_})"
        return number

    def _dates(self) -> str | None:
        spaced, clocks = self._value, _CLOCKS[:1]
        if self._first(f"contains({spaced}, ':')"):
            spaced = f"regexp_replace({spaced}, '([0-9]) ?([AaPp][Mm]$)', '\\1 \\2')"
            spaced, clocks = f"regexp_replace({spaced}, '([0-9])T', '\\1 ')", _CLOCKS
        parts = r"'^(\w+)[-/., ]+(\w+)[-/., ]+(\w+)'"
        text = f"regexp_replace({spaced}, {parts}, '\\1 \\2 \\3')"

        def parsed(*days: str) -> str:
            forms = ", ".join(literal(day + clock) for day in days for clock in clocks)
            return f"try_strptime({text}, [{forms}])"

        named = [
            f"{d} {year}" for d in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%y", "%Y")
        ]
        year_last = _matches(self._value, _YEAR_LAST)
        order = "%d %m"
        if self._first(year_last):
            # 1.2.10 is more likely a version.
            if self._first(_matches(self._value, r"([0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{2}")):
                return None
            readings = {one: parsed(f"{one} %y", f"{one} %Y") for one in ("%d %m", "%m %d")}
            fits = [
                one
                for one, sql in readings.items()
                if not self._first(f"{year_last} AND {sql} IS NULL")
            ]
            differs = f"{year_last} AND {' IS DISTINCT FROM '.join(readings.values())}"
            doubt = self._first(differs)
            if not fits and not self._first(
                f"{year_last} AND coalesce({', '.join(readings.values())}) IS NOT NULL"
            ):
                return None  # Codes, such as 40-47-84.
            if doubt and len(fits) != 1 and not re.match(r"[0-9]+\.", doubt[1]):
                why = "may be either number" if fits else "is not always in the same place"
                raise self._doubt(doubt, f"whose month {why}. Write the dates as YYYY-MM-DD")
            order = fits[0] if fits else order
        moment = self._checked(
            f"""CASE WHEN {year_last} THEN {parsed(f"{order} %y", f"{order} %Y")}
            WHEN {_matches(self._value, _YEAR_FIRST)} THEN {parsed("%Y %m %d")}
            ELSE {parsed(*named)} END"""
        )
        timed = self._first(f"contains({self._value}, ':') AND CAST({moment} AS TIME) != '00:00'")
        return moment if timed else f"CAST({moment} AS DATE)"

    def _checked(self, moment: str) -> str:
        if wrong := self._first(f"{self._value} IS NOT NULL AND {moment} IS NULL"):
            raise self._doubt(wrong, "which is no date, though the others are. Mend it")
        return moment

    def _warn_if_mixed(self) -> None:
        typed = "|".join([*self._forms.values(), _YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED])
        other = f"NOT {_matches(self._value, typed)}"
        sample = "(FROM staged LIMIT 1000)"
        others, values = self._row(f"count_if({other}), count({self._value})", sample)
        if self.marks or not values or 2 * others >= values or self._all("[0-9]+"):
            return
        if odd := self._first(other) or self._first(
            f"NOT {_matches(self._value, self._forms['.'])}"
        ):
            _log.warning("%s", self._doubt(odd, "so that column is text"))

    def _doubt(self, cell: tuple[int, str], rest: str) -> InputError:
        line, text = cell
        row = "line" if self._delimiter else "row"
        return InputError(
            f"{self._place} has {text[:60]!r} on {row} {line}, under {self._name!r}, {rest}."
        )

    def _all(self, form: str) -> bool:
        return self._has_values and not self._first(f"NOT {_matches(self._value, form)}")

    def _first(self, condition: str) -> tuple[Any, ...] | None:
        query = f"SELECT line, {self._column} FROM staged WHERE {condition} LIMIT 1"
        return self._data.execute(query).fetchone()

    def _row(self, aggregates: str, table: str = "staged") -> tuple[Any, ...]:
        return self._data.execute(f"SELECT {aggregates} FROM {table}").fetchall()[0]


def _type(decimals: int) -> str:
    """Decimals add up exactly, as amounts of money must."""
    if decimals > _MOST_DECIMALS:
        return "DOUBLE"
    return f"DECIMAL(38, {decimals})" if decimals else "BIGINT"


def _matches(value: str, form: str) -> str:
    return f"regexp_full_match({value}, {literal(form)})"

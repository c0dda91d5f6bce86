"""A spreadsheet's value as text: with what its format says of its meaning, and no digit lost."""

import datetime
import functools
import re
from decimal import Decimal
from typing import NamedTuple

_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(General|.)', re.I)


class _Format(NamedTuple):
    before: str
    digits: str
    after: str
    percent: bool


def cell_text(value: object, number_format: str | None) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, _parsed(number_format or ""))
    if isinstance(value, datetime.datetime):
        return f"{value.date()} {_clock(value.time())}".removesuffix(" 00:00")
    if isinstance(value, datetime.time):
        return _clock(value)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        sign = "-" * (value.days < 0)
        return f"{sign}{minutes // 60}:{minutes % 60:02}" + f":{seconds:02}" * bool(seconds)
    return "" if value is None else str(value).replace("_x000D_", "")


def _clock(time: datetime.time) -> str:
    return time.isoformat("seconds" if time.second else "minutes")


def _number(value: float, form: _Format) -> str:
    # A spreadsheet computes 15 digits, and the rest is noise. Programs write longer ids.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}").scaleb(2 * form.percent)
    whole, _, fraction = f"{abs(number):f}".partition(".")
    before_point, _, after_point = form.digits.partition(".")
    if not re.fullmatch(r"[#0?,.]*", form.digits):  # Scientific, a fraction, a telephone number.
        return f"{number:f}"
    if before_point.endswith(",") or after_point.endswith(","):  # Shown in thousands, with a "k".
        return f"{number:f}"
    fraction = fraction.rstrip("0").ljust(after_point.count("0"), "0")
    text = whole.zfill(before_point.count("0")) + f".{fraction}" * bool(fraction)
    return f"{'-' * (number < 0)}{form.before}{text}{form.after}".strip()


@functools.lru_cache(maxsize=1024)
def _parsed(number_format: str) -> _Format:
    """Only the first section, which is that of positive numbers."""
    before = digits = after = ""
    percent = False
    for quoted, escaped, currency, plain in _TOKEN.findall(number_format):
        if plain == ";":
            break
        if plain.lower() in ("general", "@"):
            plain = "#"
        percent |= plain == "%"
        if plain and plain in "#0?,.":
            digits, after = digits + after + plain, ""
        elif digits:
            after += quoted + escaped + currency + plain
        else:
            before += quoted + escaped + currency + plain
    return _Format(before.lstrip(" +"), digits, after, percent)

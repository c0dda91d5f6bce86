"""Find, mask, replace and spell the numbers in a text."""

import re
from collections.abc import Iterable

NUMBER = re.compile(r"\d+(?:\.\d+)?")
SMALL = [
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen"),
    *("eighteen", "nineteen"),
]
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
SCALES = {10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}


def numbers(text: str) -> list[str]:
    return NUMBER.findall(text)


def mask(text: str) -> str:
    return NUMBER.sub("#", text)


def refill(text: str, values: Iterable[object]) -> str:
    """The text with these values in place of its numbers, in order."""
    remaining = iter(values)
    return NUMBER.sub(lambda _: str(next(remaining)), text)


def spell(n: int) -> str:
    for size, name in SCALES.items():
        if n >= size:
            return f"{spell(n // size)} {name}" + (f" {spell(n % size)}" if n % size else "")
    if n < len(SMALL):
        return SMALL[n]
    return TENS[n // 10 - 2] + (f"-{SMALL[n % 10]}" if n % 10 else "")

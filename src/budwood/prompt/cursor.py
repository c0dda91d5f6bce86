"""Reading a text that is still being written.

Each reader is a generator, which yields whenever it needs more of the text. So a parser is written
as if it had the whole reply, and its result cannot depend on how the reply was divided.
"""

import functools
import re
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias, TypeVar

from budwood.prompt.reply import safe_length

_Result = TypeVar("_Result")
Reading: TypeAlias = Generator[None, None, _Result]
Write = Callable[[str], object]

PLACEHOLDER = re.compile(r"(NAME|KEY|(?<![A-Z_])ID|TYPE|\s+)")
_WORDS = {
    "NAME": r"(?P<name>[\w.:/-]{1,200})",
    "KEY": r"(?P<key>[^\n<>\"{}()]{1,200}?)",
    "ID": r"[\w-]{1,64}",
    "TYPE": r"(?P<type>\w{1,20})",
}


class MalformedError(Exception):
    """The text is not what its format says."""


class Cursor:
    def __init__(self, text: str = "", *, ended: bool = False) -> None:
        self.text, self.at, self.ended = text, 0, ended

    def match(self, expression: str) -> Reading[Any]:
        """Pass over a regular expression, and return its match. `None` if it is not next."""
        while True:
            found = _compiled(expression).match(self.text, self.at, partial=not self.ended)
            if not found or self.ended or found.end() < len(self.text):
                self.at = found.end() if found else self.at
                return found
            yield

    def take(self, pattern: str) -> Reading[Any]:
        """As `match`, for a format's pattern."""
        return self.match(_as_expression(pattern))

    def expect(self, pattern: str) -> Reading[Any]:
        if not (found := (yield from self.take(pattern))):
            raise MalformedError
        return found

    def sees(self, pattern: str) -> Reading[bool]:
        at, found = self.at, (yield from self.take(pattern))
        self.at = at
        return bool(found)

    def until(self, marks: Sequence[str], write: Write) -> Reading[str]:
        """Write all before the first of `marks`, and stop there. Returns it, or "" at the end."""
        anywhere = _compiled("|".join(map(re.escape, marks)) or "(?!)")
        while True:
            found, end = anywhere.search(self.text, self.at), len(self.text)
            if not self.ended:
                end = max(safe_length(self.text, marks), self.at)
            is_there = found and found.start() <= end
            end = found.start() if is_there else end
            text, self.at = self.text[self.at : end], end
            write(text)
            if is_there or self.ended:
                return str(found[0]) if is_there else ""
            yield


def finished(reading: Reading[_Result]) -> _Result:
    """The result of reading a text that has ended."""
    try:
        next(reading)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise AssertionError("The text has not ended.")


@functools.cache
def _as_expression(pattern: str) -> str:
    parts = PLACEHOLDER.split(pattern.strip())
    words = (_WORDS.get(p, r"\s*") if at % 2 else re.escape(p) for at, p in enumerate(parts))
    return r"\s*+" + "".join(words) if pattern.strip() else ""


@functools.cache
def _compiled(expression: str) -> Any:
    import regex  # unlike `re`, it tells a text that may yet match from one that cannot

    return regex.compile(expression)

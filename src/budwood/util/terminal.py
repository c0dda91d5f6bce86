"""Keeping what is printed from commanding the terminal."""

import io
import re
import sys
from typing import Any, TextIO, cast

# C0 but for tab and line feed, DEL and C1; then the codes that reorder a line's letters.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def neutralised(text: str) -> str:
    """Each control code is spelled out as JSON spells it, so a line of JSON keeps its value.

    A sequence is harmless without its first character, however it is cut into pieces.
    """
    return _CONTROL.sub(lambda code: f"\\u{ord(code[0]):04x}", text.replace("\r\n", "\n"))


def guard_terminals() -> None:
    """From now on, stdout and stderr neutralise all text, each if it leads to a terminal."""
    sys.stdout, sys.stderr = _guarded(sys.stdout), _guarded(sys.stderr)


def unguarded(stream: TextIO) -> TextIO:
    """For drawing, which needs control codes of its own."""
    return cast(TextIO, stream.terminal) if isinstance(stream, _Guard) else stream


def _guarded(stream: TextIO | Any) -> TextIO:
    is_open = stream is not None and not isinstance(stream, _Guard) and stream.isatty()
    return cast(TextIO, _Guard(stream) if is_open else stream)


class _Guard(io.TextIOBase):
    """It has no `buffer`, through which bytes could pass unseen."""

    def __init__(self, terminal: Any) -> None:
        self.terminal = terminal
        self._held = ""

    def write(self, text: str) -> int:
        # A carriage return waits, since the next piece may show it to be half of a line's end.
        whole = self._held + text
        self._held = "\r" * whole.endswith("\r")
        self.terminal.write(neutralised(whole.removesuffix("\r")))
        return len(text)

    def flush(self) -> None:
        self.terminal.flush()

    def fileno(self) -> int:
        return int(self.terminal.fileno())

    def isatty(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    # `input` edits lines only if it finds these two.
    @property
    def encoding(self) -> str:  # type: ignore[override]
        return str(self.terminal.encoding)

    @property
    def errors(self) -> str:  # type: ignore[override]
        return str(self.terminal.errors)

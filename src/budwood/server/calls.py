"""A tool call as the three steps in which every API streams it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from budwood.prompt.messages import ToolCall
from budwood.prompt.parts import CallPiece, Part, Text, Thinking


@dataclass(frozen=True)
class CallBegun:
    name: str


@dataclass(frozen=True)
class CallArguments:
    text: str


@dataclass(frozen=True)
class CallEnded:
    call: ToolCall | None
    """`None` if it broke, or was cut off."""


Step = Text | Thinking | CallBegun | CallArguments | CallEnded


class Steps:
    """Agents run any call whose arguments parse, so only a whole call gets its closing brace."""

    def __init__(self) -> None:
        self._open = False
        self._held = ""
        self._sent = 0

    def add(self, part: Part | CallPiece) -> Iterator[Step]:
        if isinstance(part, Text | Thinking):
            yield from self.finish()
            yield part
            return
        if isinstance(part, CallPiece) and part.first:
            yield from self.finish()
        if not self._open:
            self._open, self._held, self._sent = True, "", 0
            yield CallBegun(part.name)
        if isinstance(part, ToolCall):
            self._open = False
            yield CallArguments(part.arguments[self._sent :])
            yield CallEnded(part)
        elif safe := (text := self._held + part.arguments).rstrip("} \t\r\n"):
            self._held, self._sent = text[len(safe) :], self._sent + len(safe)
            yield CallArguments(safe)
        else:
            self._held = text

    def finish(self) -> Iterator[Step]:
        if self._open:
            self._open = False
            if not self._sent:
                yield CallArguments("{")  # nothing at all would be read as a call without any
            yield CallEnded(None)


def steps_of(parts: Iterable[Part]) -> Iterator[Step]:
    steps = Steps()
    for part in parts:
        yield from steps.add(part)

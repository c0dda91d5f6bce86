"""The parts of a reply: thinking, text and calls."""

from dataclasses import dataclass

from budwood.prompt.messages import ToolCall


@dataclass(frozen=True)
class Thinking:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class CallPiece:
    """Some of a call's arguments. A call is made only if its `ToolCall` follows its pieces."""

    name: str
    arguments: str
    first: bool


Part = Thinking | Text | ToolCall

"""Telling thinking, text and tool calls apart, as a reply comes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from budwood.prompt.messages import ToolCall
from budwood.prompt.reply import safe_length
from budwood.prompt.tools import ToolFormat

THINKING_TAGS = (("<think>", "</think>"), ("<|channel>thought", "<channel|>"))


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


class Splitter:
    """The parts are the same, once joined, however the reply is divided into pieces."""

    def __init__(self, prompt_end: str, tools: ToolFormat | None, names: Collection[str]) -> None:
        self._tools = tools
        self._names = names
        # Some templates open the thinking themselves, as does a forced call its tag.
        tags = [opening for opening, _ in THINKING_TAGS] + ([tools.opening] if tools else [])
        self._held = next((tag for tag in tags if prompt_end.rstrip().endswith(tag)), "")
        self._step = self._at_start
        self._closing = ""
        self._after_tag = False

    def add(self, text: str, *, last: bool = False) -> Iterator[Part]:
        self._held += text
        while True:
            step = self._step
            yield from (part for part in step(last) if isinstance(part, ToolCall) or part.text)
            if self._step == step:
                return

    def _at_start(self, last: bool) -> Iterator[Part]:
        start = self._held.lstrip()
        for opening, closing in THINKING_TAGS:
            if start.startswith(opening):
                self._held, self._after_tag = start.removeprefix(opening), True
                self._step, self._closing = self._in_thinking, closing
                return
        if last or not any(opening.startswith(start) for opening, _ in THINKING_TAGS):
            untagged = self._tools and not self._tools.opening and start.startswith("{")
            self._step = self._in_call if untagged else self._in_text
        yield from ()

    def _in_thinking(self, last: bool) -> Iterator[Part]:
        text, found = self._take_until(self._closing, last)
        yield Thinking(text)
        if found:
            self._step = self._in_text

    def _in_text(self, last: bool) -> Iterator[Part]:
        text, found = self._take_until(self._tools.opening if self._tools else "", last)
        yield Text(text)
        if found:
            self._step = self._in_call

    def _in_call(self, last: bool) -> Iterator[Part]:
        assert self._tools
        opening, closing = self._tools.opening, self._tools.closing
        at = -1
        # An argument may hold the closing tag.
        while closing and (at := self._held.find(closing, at + 1)) >= 0:
            if calls := self._tools.parse(self._held[:at]):
                self._held, self._step = self._held[at + len(closing) :], self._in_text
                yield from calls
                return
        if last:
            calls = self._tools.parse(self._held)
            # Without a tag, only a tool's name tells a call from an answer in JSON.
            if calls and (opening or all(call.name in self._names for call in calls)):
                yield from calls
            elif closing and closing in self._held:
                # Whole calls may follow a broken one.
                broken, _, self._held = self._held.partition(closing)
                self._step = self._in_text
                yield Text(opening + broken + closing)
                return
            else:
                yield Text(opening + self._held)
            self._held = ""

    def _take_until(self, tag: str, last: bool) -> tuple[str, bool]:
        """White space beside a tag belongs to the markup."""
        if self._after_tag:
            self._held = self._held.lstrip()
            self._after_tag = not self._held
        if tag and tag in self._held:
            text, _, self._held = self._held.partition(tag)
            self._after_tag = True
            return text.rstrip(), True
        end = len(self._held)
        if tag and not last:
            end = len(self._held[: safe_length(self._held, [tag])].rstrip())
        text, self._held = self._held[:end], self._held[end:]
        return text, False

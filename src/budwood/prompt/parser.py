"""Telling thinking, text and calls apart, as a reply comes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

from budwood.prompt.calls import CallReader
from budwood.prompt.cursor import Cursor, MalformedError, Reading
from budwood.prompt.formats import (
    HARMONY,
    HARMONY_CHANNELS,
    THINK,
    THINKING_FORMATS,
    CallFormat,
    ThinkingFormat,
)
from budwood.prompt.messages import Tool
from budwood.prompt.parts import CallPiece, Part, Text, Thinking

_MESSAGE, _MESSAGE_ENDS = "<|message|>", ("<|end|>", "<|call|>", "<|return|>")
_RECIPIENT = re.compile(r"\bto=(functions\.)?([^\s<]+)")
_HEADER_WORDS = re.compile(r"<\|start\|>\w*|<\|(?:channel|constrain)\|>\w*")


@dataclass(frozen=True)
class ReplyFormat:
    """How the reply to one prompt is written."""

    thinking: ThinkingFormat = THINK
    calls: CallFormat | None = None
    tools: Sequence[Tool] = ()
    begun: Literal["thinking", "text", None] = None
    """What the prompt has begun already."""

    @property
    def in_channels(self) -> bool:
        return self.thinking is HARMONY_CHANNELS

    @property
    def thinks_anyway(self) -> bool:
        return self.begun == "thinking" or (self.in_channels and not self.begun)

    def after(self, ending: str) -> "ReplyFormat":
        """For a prompt that ends so."""
        ending, style = ending.rstrip(), self.thinking
        if ending.endswith(style.opening):
            return replace(self, begun="thinking")
        return (
            replace(self, begun="text") if style.answer and ending.endswith(style.answer) else self
        )

    @cached_property
    def markup(self) -> str:
        """Holds each tag that the parser must see."""
        styles = [self.thinking] if self.in_channels else THINKING_FORMATS[1:]
        tags = [tag for s in styles for tag in (s.opening, s.closing, s.answer, *s.silent)]
        calls = HARMONY if self.in_channels else self.calls
        return " ".join([*tags, calls.markup if calls else ""])


class ReplyParser:
    """The parts are the same, once joined, however the reply is divided into pieces.

    A call that is malformed comes as text. One that the token limit cut off does not come.
    """

    def __init__(self, style: ReplyFormat) -> None:
        self._style, self._cursor = style, Cursor()
        self._parts: list[Part | CallPiece] = []
        self._reader = CallReader(self._cursor, style.tools, self._emit)
        self._formats = [style.calls, *style.calls.variants] if style.calls else []
        self._tags = list({one.tag: None for one in self._formats if one.tagged})
        self._cut_off = False
        # White space beside a tag belongs to the markup, unless it parts two runs of text.
        self._space, self._after_tag, self._said = "", False, set[type]()
        self._reading = self._channels() if style.in_channels else self._reply()

    def add(self, text: str) -> list[Part | CallPiece]:
        self._cursor.text += text
        next(self._reading, None)
        parts, self._parts = self._parts, []
        return parts

    def finish(self, *, cut_off: bool = False) -> list[Part | CallPiece]:
        self._cursor.ended, self._cut_off = True, cut_off
        parts = self.add("")
        return parts + [Text(self._space)] * bool(self._space and not self._after_tag)

    def _reply(self) -> Reading[None]:
        cursor, begun, style = self._cursor, self._style.begun, self._style.thinking
        for one in () if begun else THINKING_FORMATS[1:]:
            if (yield from cursor.take(one.opening)):
                begun, style = "thinking", one
                break
        if begun == "thinking":
            yield from self._thinking(style)
        if begun != "text":
            for untagged in (one for one in self._formats if not one.tagged):
                if (yield from self._calls([untagged])):
                    break
        # Words about `<think>` are common. The other families' tags are never words.
        own = () if style is THINK else (style.opening, style.closing, style.answer, *style.silent)
        silent = list(filter(None, own))
        while tag := (yield from cursor.until([*self._tags, *silent], partial(self._say, Text))):
            if tag in silent and (yield from cursor.take(style.opening)):
                yield from self._thinking(style)
            elif tag in silent:
                cursor.at += len(tag)
            elif not (yield from self._calls([one for one in self._formats if one.tag == tag])):
                # With a tag right inside it, which would only begin the same call again.
                start, cursor.at = cursor.at, cursor.at + len(tag)
                for inner in (other for other in self._tags if other != tag):
                    yield from cursor.take(inner)
                self._say(Text, cursor.text[start : cursor.at])

    def _thinking(self, style: ThinkingFormat) -> Reading[None]:
        cursor, say = self._cursor, partial(self._say, Thinking)
        ends = [tag for tag in (style.closing, style.answer) if tag]
        space, self._space, self._after_tag = self._space, "", True
        if (tag := (yield from cursor.until([*ends, *self._tags], say))) in self._tags:
            # Models draft calls as they think. One is meant only if the thinking never ends.
            start, held = cursor.at, list[str]()
            if (tag := (yield from cursor.until(ends, held.append))) or self._cut_off:
                say("".join(held))
            else:
                cursor.at = start
        cursor.at += len(tag)
        self._space, self._after_tag = space, True

    def _calls(self, formats: Sequence[CallFormat]) -> Reading[bool]:
        """False, with the cursor where it was, if no call stands there."""
        cursor, start = self._cursor, self._cursor.at
        try:
            yield from self._reader.section(formats)
        except MalformedError:
            was_begun = formats[0].tagged or self._reader.has_begun
            is_cut = self._cut_off and was_begun
            cursor.at = len(cursor.text) if is_cut else self._reader.settled
        self._after_tag |= cursor.at > start
        return cursor.at > start

    def _channels(self) -> Reading[None]:
        """Harmony's reply is a run of messages, each under a header."""
        cursor = self._cursor
        header = ""
        if self._style.begun or not (yield from cursor.match(r"(?=\s*+(?:<\||to=))")):
            cursor.at = 0
        else:
            header = yield from self._header()
        while True:
            *_, recipient = None, *_RECIPIENT.finditer(header)
            kind = Thinking if "<|channel|>analysis" in header else Text
            if recipient and recipient[2] != "assistant":
                yield from self._channel_call(recipient[2], is_function=bool(recipient[1]))
            else:
                yield from cursor.until(_MESSAGE_ENDS[:1], partial(self._say, kind))
            if not (tag := (yield from cursor.until(_MESSAGE_ENDS, lambda _: None))):
                self._after_tag |= kind is Thinking
                return
            cursor.at += len(tag)
            self._space, self._after_tag = "\n", True
            header = yield from self._header()

    def _header(self) -> Reading[str]:
        cursor, pieces = self._cursor, list[str]()
        if (yield from cursor.until([_MESSAGE, *_MESSAGE_ENDS], pieces.append)) == _MESSAGE:
            cursor.at += len(_MESSAGE)
            return "".join(pieces)
        # A model may write its words straight after a channel's name.
        if not self._cut_off:
            kind = Thinking if "<|channel|>analysis" in (text := "".join(pieces)) else Text
            self._say(kind, _HEADER_WORDS.sub("", text).strip())
        return ""

    def _channel_call(self, name: str, *, is_function: bool) -> Reading[None]:
        """A message to one of the tools that the model was trained with goes nowhere."""
        cursor, start = self._cursor, self._cursor.at
        is_offered = is_function or any(tool.name == name for tool in self._style.tools)
        try:
            if self._formats and is_offered:
                if (yield from cursor.match(r"\s*+\Z")) and not self._cut_off:
                    cursor.text += "{}"  # a call without arguments may have no body
                yield from self._reader.arguments(name, HARMONY)
        except MalformedError:
            cursor.at = start
            if not self._cut_off:
                yield from cursor.until(_MESSAGE_ENDS, partial(self._say, Text))

    def _say(self, kind: type[Text] | type[Thinking], text: str) -> None:
        text = self._space + text
        if self._after_tag and kind not in self._said:
            text = text.lstrip()
        words = text.rstrip() if kind is Thinking or self._tags or self._after_tag else text
        self._space = text[len(words) :]
        if words:
            self._said.add(kind)
            self._after_tag = False
            self._emit(kind(words))

    def _emit(self, part: Part | CallPiece) -> None:
        last = self._parts[-1] if self._parts else None
        if isinstance(part, CallPiece) and isinstance(last, CallPiece) and not part.first:
            self._parts[-1] = CallPiece(last.name, last.arguments + part.arguments, last.first)
        else:
            self._parts.append(part)


def parse(style: ReplyFormat, reply: str) -> list[Part]:
    parser = ReplyParser(style)
    return [part for part in parser.add(reply) + parser.finish() if not isinstance(part, CallPiece)]


def joined(parts: Sequence[Part], kind: type[Text] | type[Thinking]) -> str:
    return "".join(part.text for part in parts if isinstance(part, kind))


def without_thinking(reply: str) -> str:
    """For a reply whose prompt is not known. Thinking that never ends leaves nothing."""
    start = reply.lstrip()
    for style in THINKING_FORMATS:
        if start.startswith((style.opening, style.answer or style.opening)):
            return joined(parse(ReplyFormat(style), start), Text)
    # Some templates open the thinking themselves.
    return reply.rpartition(THINK.closing)[2]

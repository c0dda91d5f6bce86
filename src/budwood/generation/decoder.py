"""From logits to a reply: choosing each token, and telling what it adds."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from budwood.engine import Vocabulary
from budwood.engine.protocol import Logits, OnToken
from budwood.generation.events import Event, Piece
from budwood.generation.request import FinishReason, Logprob, Request
from budwood.generation.sampling import Sampler, log_probabilities
from budwood.prompt.calls import written
from budwood.prompt.formats import HERMES, THINK
from budwood.prompt.messages import ToolCall
from budwood.prompt.parser import ReplyFormat, ReplyParser
from budwood.prompt.parts import CallPiece, Part, Text, Thinking
from budwood.prompt.reply import ReplyText
from budwood.prompt.tokens import Tokenized
from budwood.util.errors import InputError

if TYPE_CHECKING:
    from budwood.prompt.grammar.constraint import Constraint


class Decoder:
    def __init__(
        self,
        request: Request,
        prompt: Tokenized,
        vocabulary: Vocabulary,
        context: int,
        reply: ReplyFormat | None,
        constraint: "Constraint | None",
        emit: Callable[[Event], None],
        on_token: OnToken | None,
    ) -> None:
        sampling, asked = request.sampling, request.prompt
        if not all(0 <= token < vocabulary.size for token, _ in sampling.logit_bias):
            raise InputError(
                f"logit_bias takes this model's token ids, from 0 to {vocabulary.size - 1}."
            )
        self._request, self._vocabulary, self._constraint = request, vocabulary, constraint
        self._emit, self._on_token = emit, on_token
        # The last token is never fed back, so it needs no place in the context.
        self.left = min(sampling.max_tokens, context - len(prompt.tokens) + 1)
        self.sampler = Sampler(sampling, vocabulary.suppressed)
        self.digest = hashlib.sha256()
        self.finish_reason: FinishReason | None = None
        self.text = ""
        self.parts: list[Part] = []
        self.logprobs: list[Logprob] = []
        self.prompt_logprobs: list[Logprob] = []

        thinks = asked.think is not False or (reply and reply.thinks_anyway)
        late = request.stop_after_thinking and thinks
        self._written = ReplyText(() if late else sampling.stop)
        self._after_thinking = ReplyText(sampling.stop if late else ())
        # Control tokens are not shown, except those that mark thinking and calls.
        self._markup = (reply or ReplyFormat()).markup.encode()
        self._banned = self._recent = b""
        if reply and reply.calls and not asked.may_call:
            self._banned, reply = reply.calls.start.encode(), replace(reply, calls=None)
        self._parser = reply and ReplyParser(reply)
        # A reply in channels is mostly markup, so its text is put together from its parts.
        self._is_rewritten = bool(reply and reply.thinking.answer)

    @property
    def stopped_by(self) -> str | None:
        return self._written.stopped_by or self._after_thinking.stopped_by

    def score(self, logits: Logits, token: int) -> None:
        """The prompt's next token, with the logits before it."""
        count = self._request.logprobs or 0
        self.prompt_logprobs.append(_logprob(logits, token, count, self._vocabulary))

    def add(self, logits: Logits) -> int:
        """Choose the next token, and emit what it brings."""
        vocabulary = self._vocabulary
        self.digest.update(logits.astype("<f4", copy=False).data)
        token = self._choose(logits)
        piece, ends = vocabulary.piece(token), vocabulary.ends_reply(token)
        self.sampler.accept(token)
        if self._constraint:
            self._constraint.accept(token)
        if self._on_token:
            self._on_token(logits, token)
        if self._request.logprobs is not None and not ends:
            self.logprobs.append(_logprob(logits, token, self._request.logprobs, vocabulary))
            self._emit(self.logprobs[-1])
        self.left -= 1
        silent = ends or (vocabulary.kind(token) == "control" and piece not in self._markup)
        text = "" if silent else self._written.add(piece)
        last = bool(ends or self._written.stopped_by or not self.left)
        self._recent = self._recent[-len(self._banned) :] + piece if self._banned else b""
        if text := text + (self._written.finish() if last else ""):
            self._show("" if self._is_rewritten else text)
            self._pass_on(self._parser.add(text) if self._parser else [Text(text)])
        stopped = ends or self._has_enough()
        if last or stopped:
            if self._parser:
                self._pass_on(self._parser.finish(cut_off=not (stopped or self.stopped_by)))
            self._send(Text(self._after_thinking.finish()))
            self.finish_reason = "stop" if stopped or self.stopped_by else "length"
        return token

    def _choose(self, logits: Logits) -> int:
        allowed = self._constraint.allowed() if self._constraint else None
        token, banned = self.sampler.choose(logits, allowed), self._banned
        while banned and banned in self._recent + self._vocabulary.piece(token):
            allowed = np.ones(len(logits), np.bool_) if allowed is None else allowed
            allowed[token] = False
            if not allowed.any():  # a schema asks for these very words
                break
            token = self.sampler.choose(logits, allowed)
        return token

    def _has_enough(self) -> bool:
        has_call = bool(self.parts) and isinstance(self.parts[-1], ToolCall)
        return (self._request.one_call and has_call) or bool(self._after_thinking.stopped_by)

    def _pass_on(self, parts: Iterable[Part | CallPiece]) -> None:
        for part in parts:
            if self._has_enough():
                return
            if isinstance(part, Text):
                self._send(Text(self._after_thinking.add(part.text.encode())))
                continue
            self._send(Text(self._after_thinking.finish()))
            if isinstance(part, CallPiece):
                self._emit(part)
            else:
                self._send(part)

    def _send(self, part: Part) -> None:
        if isinstance(part, ToolCall) or part.text:
            if self._is_rewritten:
                self._show(_in_usual_tags(part, self.parts[-1] if self.parts else None))
            self.parts.append(part)
            self._emit(part)

    def _show(self, text: str) -> None:
        if text:
            self.text += text
            self._emit(Piece(text))


def _in_usual_tags(part: Part, before: Part | None) -> str:
    text = written(HERMES, [part]) if isinstance(part, ToolCall) else part.text
    if isinstance(part, Thinking) == isinstance(before, Thinking):
        return text
    return (f"{THINK.opening}\n" if isinstance(part, Thinking) else f"\n{THINK.closing}\n\n") + text


def _logprob(logits: Logits, token: int, count: int, vocabulary: Vocabulary) -> Logprob:
    # JSON has no infinity, and this is what OpenAI gives for a token that cannot come.
    values = np.maximum(log_probabilities(logits), -9999.0)
    # Equal tokens go by number, since a partition orders them as the CPU likes.
    top = np.flatnonzero(values >= np.partition(values, -max(count, 1))[-max(count, 1)])
    top = top[np.argsort(-values[top], kind="stable")][:count]
    likeliest = tuple((vocabulary.piece(int(t)), float(values[t])) for t in top)
    return Logprob(vocabulary.piece(token), float(values[token]), likeliest)

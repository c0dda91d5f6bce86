"""One request's state. The scheduler moves it on, and it never runs the engine itself."""

import codecs
import time
from collections.abc import Callable, Sequence

from budwood.engine import Engine, KVSequence
from budwood.engine.protocol import Logits
from budwood.generation.chunking import Chunked, Chunker
from budwood.generation.decoder import Decoder
from budwood.generation.depositor import Depositor
from budwood.generation.events import Channel, Chunk, Explained, PromptProgress
from budwood.generation.prefill import Prefill
from budwood.generation.request import Answer, Request, Timings, Usage, Warmed
from budwood.generation.speculation import Guesser
from budwood.prompt.messages import ToolCall
from budwood.prompt.parser import joined
from budwood.prompt.parts import Text, Thinking
from budwood.util.errors import BudwoodError


class Generation:
    """By itself it only reads a prefix, as `warm` does. `Answering` goes on to a reply."""

    sequence: KVSequence
    """From when the scheduler admits it."""

    def __init__(
        self,
        channel: Channel,
        chunker: Chunker,
        prompt: Chunked,
        prefill: Prefill,
        length: int,
        started: float,
    ) -> None:
        self.channel, self.prefill = channel, prefill
        self._chunker, self._prompt, self._started = chunker, prompt, started
        self.tokens = prompt.tokenized.tokens[:length]
        """The prompt's, and then the reply's. The sequence has the first of them."""
        self._computed = bytearray(length)
        self.guesser: Guesser | None = None
        self.was_set_aside = False
        self.on_end: Callable[[], None] = lambda: None

    @property
    def done(self) -> bool:
        return self.sequence.length == len(self.tokens)

    @property
    def graftable(self) -> int:
        return len(self.tokens)

    @property
    def is_decoding(self) -> bool:
        return False

    @property
    def is_scoring(self) -> bool:
        """Whether each token that it reads must give logits."""
        return False

    @property
    def room_to_guess(self) -> int:
        return 0

    @property
    def has_computed(self) -> bool:
        return self.sequence.length > 0 and 1 in self._computed

    @property
    def unread(self) -> list[int]:
        """What must be computed before anything more can be grafted."""
        return self.tokens[self.sequence.length : self.prefill.compute_until]

    def report_progress(self) -> None:
        if len(self.tokens) == (total := len(self._computed)):
            self.channel.items.put(PromptProgress("Reading", self.sequence.length, total, "tokens"))

    def advance(self, fed: Sequence[int], logits: Logits) -> None:
        """The sequence has just got these tokens from a batch."""
        start, end = self.sequence.length - len(fed), min(self.sequence.length, len(self._computed))
        if start < end:
            self._computed[start:end] = b"\1" * (end - start)
            self.report_progress()

    def deposit_reply(self, depositor: Depositor) -> None:
        pass

    def end(self, error: BaseException | None) -> None:
        """After its last deposit, so that the blocks are on disk before the result is out."""
        try:
            stored_tokens = self.prefill.settle()
            last = error or self._result(stored_tokens)
        except Exception as fault:
            last = fault
        self.on_end()
        self.channel.items.put(last)
        self.channel.ended.set()

    def _result(self, stored_tokens: int) -> Answer | Warmed:
        self._chunker.remember(self._prompt)
        grafted, seconds = self._computed.count(0), time.perf_counter() - self._started
        digest = self._chunker.fingerprint.digest
        return Warmed(len(self.tokens), grafted, stored_tokens, digest, seconds)


class Answering(Generation):
    def __init__(
        self,
        channel: Channel,
        chunker: Chunker,
        prompt: Chunked,
        prefill: Prefill,
        started: float,
        *,
        request: Request,
        decoder: Decoder,
        engine: Engine,
        speculate: bool,
        blank: Answer,
    ) -> None:
        """`blank` has the answer's fields that are known beforehand."""
        super().__init__(channel, chunker, prompt, prefill, prompt.links[-1].end, started)
        self._request, self._decoder, self._engine = request, decoder, engine
        self._speculate, self._blank = speculate, blank
        self._first_token_s = 0.0

    @property
    def done(self) -> bool:
        return self._decoder.finish_reason is not None

    @property
    def graftable(self) -> int:
        """The last token yields the logits, so it is always computed."""
        return len(self.tokens) - 1

    @property
    def is_decoding(self) -> bool:
        return bool(self._first_token_s) and self.sequence.length == len(self.tokens) - 1

    @property
    def is_scoring(self) -> bool:
        return self._request.scores_prompt and not self._first_token_s

    @property
    def room_to_guess(self) -> int:
        # Not bounded by the token limit, so that a longer limit goes on from the shorter reply.
        room = self._engine.context - len(self.tokens)
        return min(self._engine.max_guess, room) if self.guesser else 0

    def advance(self, fed: Sequence[int], logits: Logits) -> None:
        """Each row of logits after the first counts only if the guess before it was right."""
        super().advance(fed, logits)
        if self.is_scoring:
            start, scored = self.sequence.length - len(fed), len(self._decoder.prompt_logprobs)
            # One that was set aside reads again what it has scored.
            for at in range(scored, min(self.sequence.length, self.graftable)):
                self._decoder.score(logits[at - start], self.tokens[at + 1])
            logits = logits[self.graftable - start :]
        if not len(logits):
            return
        if self._request.explain and not self._first_token_s:
            self.channel.items.put(Explained(self._chunks()))
        for row, guess in zip(logits, (*fed[len(fed) - len(logits) + 1 :], None), strict=True):
            self.tokens.append(token := self._decoder.add(row))
            self._first_token_s = self._first_token_s or time.perf_counter() - self._started
            if self.guesser:
                self.guesser.add(token)
            if self.done or token != guess:
                break
        if self.sequence.length >= len(self.tokens) and not self.sequence.keep(self.graftable):
            raise BudwoodError("This model cannot take a guess back. Use --no-speculate.")
        if self._speculate and not (self.guesser or self.done):
            self.guesser = Guesser(self.tokens)

    def deposit_reply(self, depositor: Depositor) -> None:
        """On a pinned engine a reply's KV is not what reading the same tokens would give."""
        wanted = self._request.deposit_reply or not self.done
        has_reply = self.sequence.length > len(self._computed)
        if wanted and has_reply and self._engine.exactness == "portable" and not self._blank.miss:
            links = self._chunker.reply_links(self._prompt, self.tokens[: self.sequence.length])
            self.prefill.deposit_reply(links, self.sequence, depositor)

    def _result(self, stored_tokens: int) -> Answer:
        decoder, blank, read = self._decoder, self._blank, len(self._computed)
        if not blank.miss:
            self._chunker.remember(self._prompt)
        total_s = time.perf_counter() - self._started
        return Answer(
            text=decoder.text,
            finish_reason=decoder.finish_reason or "stop",
            usage=Usage(read, self._computed.count(0), len(self.tokens) - read),
            logits_sha256=decoder.digest.hexdigest(),
            fingerprint=blank.fingerprint,
            timings=Timings(blank.timings.load_s, self._first_token_s, total_s),
            miss=blank.miss or self.prefill.miss,
            context=self._engine.context,
            seed=decoder.sampler.seed,
            prompt_sha256=self._prompt.sha256,
            stop=decoder.stopped_by,
            exactness=self._engine.exactness,
            content=joined(decoder.parts, Text),
            thinking=joined(decoder.parts, Thinking),
            tool_calls=tuple(part for part in decoder.parts if isinstance(part, ToolCall)),
            logprobs=tuple(decoder.logprobs),
            prompt_logprobs=tuple(decoder.prompt_logprobs),
            warnings=blank.warnings,
        )

    def _chunks(self) -> list[Chunk]:
        """The prompt's own, each divided where its graft ends."""
        decode, chunks = codecs.getincrementaldecoder("utf-8")("replace").decode, []
        for link in self._prompt.links:
            middle = link.start + self._computed.count(0, link.start, link.end)
            for start, end, grafted in ((link.start, middle, True), (middle, link.end, False)):
                if start < end:
                    text = decode(b"".join(self._prompt.tokenized.pieces[start:end]))
                    chunks.append(Chunk(text, end - start, grafted))
        return chunks

"""The models that write programs: the local one, and a teacher behind a URL."""

import contextlib
import hashlib
import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from budwood import kernels
from budwood.engine.protocol import Exactness, Logits
from budwood.generation.model import Model
from budwood.generation.request import Answer, Request, Sampling, Timings, Usage
from budwood.generation.session import Session
from budwood.library import prompts
from budwood.library.catalog import Catalog
from budwood.library.entry import Entry
from budwood.library.teacher import TeacherClient
from budwood.prompt.messages import Message, Prompt, PromptTooLongError, before_question
from budwood.util.errors import InputError

_LOGITS_IN_MEMORY = 16_000_000


@dataclass(frozen=True)
class Call:
    messages: tuple[Message, ...]
    sampling: Sampling
    reply_start: str = ""
    """Put in the model's mouth where that can be done. A draft's text includes it."""
    example: Entry | None = None
    """The entry that the messages after the first begin with."""


@dataclass(frozen=True)
class Draft:
    text: str
    cut_off: bool
    usage: Usage
    confidence: float = 0.0
    """The geometric mean of its tokens' probabilities. 0 where they are not known."""
    fingerprint: str | None = None
    logits_sha256: str | None = None
    exactness: Exactness | None = None
    thinking: str = ""


class Writer(Protocol):
    @property
    def name(self) -> str: ...

    def identity(self) -> str:
        """The same for two writers only if they would write the same."""

    def expect(self, calls: Sequence[Call]) -> None:
        """Begin these together, if that is sooner, and drop all others that were expected."""

    def write(self, call: Call) -> Draft: ...


class RemoteWriter:
    def __init__(self, model: TeacherClient) -> None:
        self._model = model

    @property
    def name(self) -> str:
        return self._model.name

    def identity(self) -> str:
        return self._model.name

    def expect(self, calls: Sequence[Call]) -> None:
        pass

    def write(self, call: Call) -> Draft:
        reply = self._model.complete(
            [{"role": message.role, "content": message.content} for message in call.messages],
            max_tokens=call.sampling.max_tokens,
            temp=call.sampling.temp,
            top_p=call.sampling.top_p,
            seed=call.sampling.seed or 0,
        )
        usage = Usage(reply.prompt_tokens, 0, reply.completion_tokens)
        return Draft(reply.text, reply.cut_off, usage)


class LocalWriter:
    """Keeps count of its calls, so make one for each answer. Making one loads no model."""

    def __init__(
        self, model: Model, session: Session, catalog: Catalog, options: Mapping[str, object]
    ) -> None:
        self.name = model.name
        self._model, self._session, self._catalog = model, session, catalog
        self._fresh, self._think = bool(options.get("fresh")), bool(options.get("think"))
        self._expected: dict[Call, _Writing] = {}
        self._noted: dict[str, list[bytes]] = {}
        self._digest = hashlib.sha256()
        self._answers: list[Answer] = []
        self._started = time.perf_counter()
        self._first_token_at = 0.0
        self._load_s = 0.0

    def identity(self) -> str:
        loaded = self._model.load(self._session)
        identity, engine = f"{loaded.fingerprint.digest} think={self._think}", loaded.engine
        # A portable fingerprint lacks the context, which decides what fits and where a reply ends.
        return identity + f" context={engine.context}" * (engine.exactness == "portable")

    def expect(self, calls: Sequence[Call]) -> None:
        for call in self._expected.keys() - calls:
            self._end(call, self._expected.pop(call))
        is_first = not self._answers and len(calls) == 1
        for call in calls if self._model.room_for(2) > 1 else ():
            # `write` meets the same error, if the call is ever made.
            with contextlib.suppress(InputError):
                self._expected[call] = self._expected.get(call) or self._start(call, is_first)

    def write(self, call: Call) -> Draft:
        if not self._model.loaded:
            started = time.perf_counter()
            self._model.load(self._session)
            self._load_s = time.perf_counter() - started
        writing = self._expected.pop(call) if call in self._expected else self._start(call, True)
        try:
            self._answers.append(answer := writing.events.answer())
            writing.logits.seek(0)
            digest = writing.digest or self._digest
            self._digest = hashlib.file_digest(writing.logits, lambda: digest)
        finally:
            self._end(call, writing)
        self._first_token_at = self._first_token_at or writing.first_token_at
        return Draft(
            writing.reply_start + answer.text,
            answer.finish_reason == "length",
            answer.usage,
            float(kernels.exp(math.fsum(writing.chosen) / max(len(writing.chosen), 1))),
            answer.fingerprint,
            answer.logits_sha256,
            answer.exactness,
            answer.thinking,
        )

    def fetch(self, call: Call) -> None:
        """Bring from the remote the blocks that another made for this call."""
        if not self._fresh:
            self._model.fetch(self._request(call).prompt, self._session)

    def deposit(self, entry: Entry) -> None:
        """Make an entry's blocks now, if that needs no model to be loaded."""
        if self._model.loaded and not self._fresh:
            messages = prompts.worked_example(entry, False)
            example = before_question(Prompt(messages, think=self._think))
            with contextlib.suppress(PromptTooLongError):
                if self._note_blocks(entry, example):
                    self._model.warm(example, self._session).answer()

    def account(self) -> Answer:
        """All calls so far as one answer, with no text."""
        total_s = time.perf_counter() - self._started - self._load_s
        if not self._answers:
            return Answer("", "stop", Usage(), None, None, Timings(0.0, total_s, total_s), None)
        first_token_s = self._first_token_at - self._started - self._load_s
        return replace(
            self._answers[0],
            usage=sum((answer.usage for answer in self._answers), Usage()),
            logits_sha256=self._digest.hexdigest(),
            timings=Timings(self._load_s, first_token_s, total_s),
        )

    def _start(self, call: Call, is_next: bool) -> "_Writing":
        digest = self._digest.copy() if is_next else None
        return _Writing(self._model, self._request(call), self._session, digest)

    def _end(self, call: Call, writing: "_Writing") -> None:
        writing.events.close()
        writing.logits.close()
        # If the example was removed meanwhile, its blocks were made after they were looked for.
        if call.example and not self._catalog.get(call.example.id):
            self._model.remove_blocks(self._noted.get(call.example.id, []))

    def _request(self, call: Call) -> Request:
        """Its example's blocks are noted."""
        # A model that thinks first must be left to begin its reply by itself.
        start = "" if self._think else call.reply_start
        stop = call.sampling.stop if start else ()
        if start.startswith(prompts.FENCE):
            stop = (f"\n{prompts.FENCE}",)
        prompt = Prompt(call.messages, think=self._think, reply_start=start)
        if call.example and not self._fresh:
            self._note_blocks(call.example, prompt)
        return Request(prompt, replace(call.sampling, stop=stop), self._fresh, deposit_reply=False)

    def _note_blocks(self, entry: Entry, prompt: Prompt) -> list[bytes]:
        """Before they are made, so that removing the entry finds them even after a crash."""
        instruction, example = (
            before_question(replace(prompt, messages=prompt.messages[:n])) for n in (1, 3)
        )
        keys = self._model.keys_added(instruction, example, self._session)
        self._catalog.note_blocks(entry, keys)
        self._noted[entry.id] = keys
        return keys


class _Writing:
    """A call under way.

    A solution's digest takes each call's logits in turn. So a call that is not the next has no
    `digest` to add them to, and keeps them.
    """

    def __init__(self, model: Model, request: Request, session: Session, digest: Any) -> None:
        self.digest = digest
        self.reply_start = request.prompt.reply_start
        self.logits = tempfile.SpooledTemporaryFile(_LOGITS_IN_MEMORY)  # noqa: SIM115
        self.chosen: list[float] = []
        self.first_token_at = 0.0
        self.events = model.generate(request, session, self._watch)

    def _watch(self, logits: Logits, token: int) -> None:
        from budwood.generation.sampling import log_probabilities

        self.first_token_at = self.first_token_at or time.perf_counter()
        (self.digest.update if self.digest else self.logits.write)(
            logits.astype("<f4", copy=False).data
        )
        self.chosen.append(float(log_probabilities(logits)[token]))

"""One request for an answer, whichever API it came through."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from budwood import Answer, Message, Timings, Usage
from budwood.generation import events
from budwood.generation.events import Chunk, Explained
from budwood.generation.model import Model
from budwood.generation.request import Logprob, Request
from budwood.generation.session import Session
from budwood.prompt.messages import Prompt, PromptTooLongError, before_question
from budwood.prompt.parts import CallPiece, Part, Thinking
from budwood.server.calls import Step, Steps
from budwood.server.knowing import from_knowledge, is_for_knowledge
from budwood.server.models import in_memory
from budwood.server.service import Service


@dataclass(frozen=True)
class Ask:
    model: str
    request: Request
    choices: int = 1
    """For each prompt."""
    more_prompts: tuple[Prompt, ...] = ()
    silent: bool = False
    """Whether no token is wanted. One is made all the same, and dropped."""
    ignored: tuple[str, ...] = ()
    """What the client sent to no effect."""
    guess: bool = True
    """Whether the model may answer what the library cannot."""

    @property
    def requests(self) -> list[Request]:
        """One for each choice."""
        sampling, seed = self.request.sampling, self.request.sampling.seed
        seeds = [None if seed is None else seed + number for number in range(self.choices)]
        return [
            replace(self.request, prompt=prompt, sampling=replace(sampling, seed=seed))
            for prompt in (self.request.prompt, *self.more_prompts)
            for seed in seeds
        ]


@dataclass(frozen=True)
class Started:
    model: str


@dataclass(frozen=True)
class Echoed:
    """The prompt's tokens, and if they were asked for the logprobs of all but the first."""

    tokens: tuple[bytes, ...]
    logprobs: tuple[Logprob, ...] = ()


@dataclass(frozen=True)
class Reply:
    model: str
    answer: Answer
    parts: list[Part] = field(default_factory=list)
    prompt: list[Chunk] | None = None
    echoed: Echoed | None = None
    ignored: tuple[str, ...] = ()
    replica: int | None = None
    earlier: tuple["Reply", ...] = ()
    """The choices before this one."""

    @property
    def thinking_tokens(self) -> int:
        """Nearly: each piece of thinking comes from a token of its own, or from a few."""
        return sum(isinstance(part, Thinking) for part in self.parts)

    @property
    def cut_off(self) -> bool:
        return self.answer.finish_reason == "length"

    def budwood(self) -> dict[str, Any]:
        """What no API has a field for."""
        told = ("text", "finish_reason", "content", "thinking", "tool_calls")
        told_too = ("logprobs", "prompt_logprobs")
        fields = dataclasses.asdict(replace(self.answer, logprobs=(), prompt_logprobs=()))
        fields = {name: value for name, value in fields.items() if name not in told + told_too}
        fields["ignored"] = self.ignored
        fields |= {} if self.replica is None else {"replica": self.replica}
        return fields | ({} if self.prompt is None else {"prompt": list(map(vars, self.prompt))})


@dataclass(frozen=True)
class ChoiceEnded:
    """Another follows."""

    reply: Reply


Added = Step | Logprob | Echoed | ChoiceEnded
Event = Started | Added
Emit = Callable[[Event], None]
Answerer = Callable[[Service, Ask, Session, Emit], Reply]


class _Choice:
    """It passes one reply's events on, and keeps what the whole reply needs of them."""

    def __init__(self, model: str, ask: Ask, emit: Emit) -> None:
        self._model, self._ask, self._emit = model, ask, emit
        self._steps = Steps()
        self._parts: list[Part] = []
        self._chunks: list[Chunk] = []
        self._echoed: Echoed | None = None

    def echo(self, echoed: Echoed) -> None:
        self._echoed = echoed
        self._emit(echoed)

    def add(self, event: events.Event) -> None:
        if isinstance(event, Explained):
            self._chunks += event.chunks
        elif self._ask.silent:
            pass
        elif isinstance(event, Logprob):
            self._emit(event)
        elif isinstance(event, Part | CallPiece):
            self._parts += [] if isinstance(event, CallPiece) else [event]
            for step in self._steps.add(event):
                self._emit(step)

    def end(self, answer: Answer) -> Reply:
        for step in self._steps.finish():
            self._emit(step)
        if self._ask.silent:
            usage = replace(answer.usage, completion_tokens=0)
            answer = replace(answer, text="", content="", thinking="", tool_calls=(), logprobs=())
            answer = replace(answer, finish_reason="length", stop=None, usage=usage)
        chunks = self._chunks if self._ask.request.explain else None
        return Reply(self._model, answer, self._parts, chunks, self._echoed, self._ask.ignored)


def answer(service: Service, ask: Ask, session: Session, emit: Emit) -> Reply:
    """Blocks, so it runs on a thread of its own."""
    answering = _from_knowledge if is_for_knowledge(ask.model) else _from_model
    *earlier, last = answering(service, ask, session, emit)
    for reply in (*earlier, last):
        service.savings.record(session.tenant.name, reply.answer)
    return replace(last, earlier=tuple(earlier))


def count_tokens(service: Service, ask: Ask, session: Session, _: object) -> Reply:
    name, model = service.models.find("" if is_for_knowledge(ask.model) else ask.model)
    try:
        count = len(model.chunk(ask.request.prompt, session).tokenized.tokens)
    except PromptTooLongError as error:
        if error.tokens is None:
            raise
        count = error.tokens
    return Reply(name, Answer("", "stop", Usage(count), None, None, Timings(), None))


def _from_knowledge(service: Service, ask: Ask, session: Session, emit: Emit) -> list[Reply]:
    emit(Started(ask.model))
    choice, choices = _Choice(ask.model, ask, emit), len(ask.requests)
    answer = from_knowledge(
        service, session, ask.model, ask.request, choices, choice.add, guess=ask.guess
    )
    return [choice.end(answer)]


def _from_model(service: Service, ask: Ask, session: Session, emit: Emit) -> list[Reply]:
    name, model = service.models.find(ask.model)
    emit(Started(name))
    requests, replies = ask.requests, list[Reply]()
    echoes = [_tokens(model, one.prompt, session) if one.echo else None for one in requests]
    with contextlib.ExitStack() as started:
        # All are generated together, and sent one after another.
        streams = [started.enter_context(model.generate(one, session)) for one in requests]
        for stream, tokens in zip(streams, echoes, strict=True):
            if replies:
                emit(ChoiceEnded(replies[-1]))
            choice = _Choice(name, ask, emit)
            happening: Iterable[events.Event] = stream
            if tokens and ask.request.logprobs is not None:
                happening = list(stream)  # the prompt's logprobs come with the answer
                choice.echo(Echoed(tokens, stream.answer().prompt_logprobs))
            elif tokens:
                choice.echo(Echoed(tokens))
            for event in happening:
                choice.add(event)
            replies.append(choice.end(stream.answer()))
    if not (ask.request.fresh or ask.request.prompt.raw or ask.silent):
        model.warm_when_idle(_following(ask.request.prompt, replies[0].answer), session)
    return replies


def _tokens(model: Model, prompt: Prompt, session: Session) -> tuple[bytes, ...]:
    tokens = model.chunk(prompt, session).tokenized.tokens
    with in_memory(model, session) as engine:
        return tuple(map(engine.vocabulary.piece, tokens))


def _following(prompt: Prompt, answer: Answer) -> Prompt:
    """What the next request is likely to begin with."""
    calls, content = answer.tool_calls, prompt.reply_start + answer.content
    reply = Message("assistant", content, tool_calls=calls, thinking=answer.thinking)
    history = replace(prompt, messages=(*prompt.messages, reply), reply_start="", must_call=())
    if not calls:
        return before_question(history)
    return replace(history, messages=(*history.messages, Message("tool", "?", tool=calls[0].name)))

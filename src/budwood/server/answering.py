"""One request for an answer, whichever API it came through."""

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from budwood import Answer, Message, Timings, Usage
from budwood.generation import events
from budwood.generation.events import Chunk, Explained
from budwood.generation.request import Logprob, Request
from budwood.generation.session import Session
from budwood.prompt.messages import Prompt, PromptTooLongError, before_question
from budwood.prompt.parts import Part, Thinking
from budwood.server.knowing import from_knowledge, is_for_knowledge
from budwood.server.service import Service


@dataclass(frozen=True)
class Ask:
    model: str
    request: Request
    choices: int = 1


@dataclass(frozen=True)
class Started:
    model: str


@dataclass(frozen=True)
class Reply:
    model: str
    answer: Answer
    parts: list[Part] = field(default_factory=list)
    prompt: list[Chunk] | None = None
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
        told = ("text", "finish_reason", "content", "thinking", "tool_calls", "logprobs")
        fields = dataclasses.asdict(replace(self.answer, logprobs=()))
        fields = {name: value for name, value in fields.items() if name not in told}
        fields |= {} if self.replica is None else {"replica": self.replica}
        return fields | ({} if self.prompt is None else {"prompt": list(map(vars, self.prompt))})


@dataclass(frozen=True)
class ChoiceEnded:
    """Another follows."""

    reply: Reply


Added = Part | Logprob | ChoiceEnded
Event = Started | Added
Answerer = Callable[[Service, Ask, Session, Callable[[Event], None]], Reply]


def answer(service: Service, ask: Ask, session: Session, emit: Callable[[Event], None]) -> Reply:
    """Blocks, so it runs on a thread of its own."""
    knowing, request = is_for_knowledge(ask.model), ask.request
    name, model = service.models.find("" if knowing else ask.model)
    name = ask.model if knowing else name
    emit(Started(name))
    parts, chunks, replies = list[Part](), list[Chunk](), list[Reply]()

    def on_event(event: events.Event) -> None:
        if isinstance(event, Explained):
            chunks.extend(event.chunks)
        elif isinstance(event, Part | Logprob):
            parts.extend([] if isinstance(event, Logprob) else [event])
            emit(event)

    def end_choice(result: Answer) -> None:
        service.savings.record(session.tenant.name, result)
        replies.append(Reply(name, result, parts[:], chunks[:] if request.explain else None))
        del parts[:], chunks[:]

    if knowing:
        end_choice(from_knowledge(service, session, ask.model, request, ask.choices, on_event))
        return replies[0]
    with contextlib.ExitStack() as started:
        # All are generated together, and sent one after another.
        choices = (model.generate(_choice(request, n), session) for n in range(ask.choices))
        for stream in list(map(started.enter_context, choices)):
            if replies:
                emit(ChoiceEnded(replies[-1]))
            for event in stream:
                on_event(event)
            end_choice(stream.answer())
    if not (request.fresh or request.prompt.raw):
        model.warm_when_idle(_following(request.prompt, replies[0].answer), session)
    return replace(replies[-1], earlier=tuple(replies[:-1]))


def count_tokens(service: Service, ask: Ask, session: Session, _: object) -> Reply:
    name, model = service.models.find("" if is_for_knowledge(ask.model) else ask.model)
    try:
        count = len(model.chunk(ask.request.prompt, session).tokenized.tokens)
    except PromptTooLongError as error:
        if error.tokens is None:
            raise
        count = error.tokens
    return Reply(name, Answer("", "stop", Usage(count), None, None, Timings(), None))


def _choice(request: Request, number: int) -> Request:
    seed = request.sampling.seed
    seeded = replace(request.sampling, seed=None if seed is None else seed + number)
    return replace(request, sampling=seeded)


def _following(prompt: Prompt, answer: Answer) -> Prompt:
    """What the next request is likely to begin with."""
    calls = answer.tool_calls
    reply = Message("assistant", prompt.reply_start + answer.content, tool_calls=calls)
    history = replace(prompt, messages=(*prompt.messages, reply), reply_start="", must_call=())
    if not calls:
        return before_question(history)
    return replace(history, messages=(*history.messages, Message("tool", "?", tool=calls[0].name)))

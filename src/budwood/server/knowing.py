"""The library and the documents, asked as if each were a model."""

from collections.abc import Callable
from typing import Any

from budwood import Answer, Documents, InputError
from budwood.generation import events
from budwood.generation.request import Request, Sampling
from budwood.generation.session import Session
from budwood.prompt.parts import Text, Thinking
from budwood.server.service import Service
from budwood.util.defaults import DEFAULT_ANSWER_TOKENS, DEFAULT_PROGRAM_TOKENS

LIBRARY, DOCS = "budwood/library", "budwood/docs"


def is_for_knowledge(model: str) -> bool:
    return model.partition(":")[0] in (LIBRARY, DOCS)


def documents_of(service: Service, session: Session, collection: str) -> Documents:
    return Documents(service.models.default, session, collection, embedder=service.models.embedder)


def from_knowledge(
    service: Service,
    session: Session,
    model: str,
    request: Request,
    choices: int,
    on_event: Callable[[events.Event], None],
    *,
    guess: bool,
) -> Answer:
    door, _, collection = model.partition(":")
    prompt, asked = request.prompt, request.sampling
    plain = Sampling(asked.max_tokens, asked.temp, asked.top_p, asked.seed, strict=asked.strict)
    wants_more = prompt.must_call or prompt.reply_start or choices > 1
    if asked != plain or wants_more or request.logprobs is not None:
        raise InputError(
            f"{door} takes a question, a length, a temperature, top_p, a seed and thinking. "
            "Leave out forced calls, schemas, stop strings, penalties, logprobs and n."
        )
    last = max((at for at, m in enumerate(prompt.messages) if m.role == "user"), default=None)
    question = "" if last is None else prompt.messages[last].content
    most = 4 * (DEFAULT_PROGRAM_TOKENS if door == LIBRARY else DEFAULT_ANSWER_TOKENS)
    options: dict[str, Any] = {"temp": asked.temp, "top_p": asked.top_p, "seed": asked.seed}
    options |= {"fresh": request.fresh, "think": prompt.think}
    options["max_tokens"] = asked.max_tokens if prompt.think else min(asked.max_tokens, most)
    if door == DOCS:
        documents = documents_of(service, session, collection or "default")
        return documents.ask(question, history=prompt.messages[:last], on_event=on_event, **options)
    library = service.library(session, collection or "default")
    solution = library.solve(question, guess=guess, **options)
    for part in (Thinking(solution.thinking), Text(solution.text)):
        if part.text:
            on_event(part)
    return solution

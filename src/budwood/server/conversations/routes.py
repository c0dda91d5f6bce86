"""The routes of conversations and preferences."""

import contextlib
import json
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field, StringConstraints
from starlette.responses import Response, StreamingResponse

from budwood.server.answering import Answerer
from budwood.server.apis.chat import ChatEncoder
from budwood.server.conversations.kept import Conversation, Kept, Preferences
from budwood.server.conversations.replying import Replies, frames, shown
from budwood.server.conversations.turn import Review, Settings, Turn, request_for
from budwood.server.knowledge.common import Fields, Limit, Offset, TenantName, part_of
from budwood.server.markdown import code_block
from budwood.server.refusals import RefusalError
from budwood.server.relay import Relay
from budwood.server.service import Service

_LINES = "application/x-ndjson"
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Question(Fields):
    question: Annotated[str, Field(min_length=1)]
    settings: Settings = Settings()
    conversation: str | None = None
    """Without one, a new one begins."""
    instead_of: int | None = None
    """The number of the last turn, if this one is to take its place."""


class Change(Fields):
    title: Title | None = None
    settings: Settings | None = None


class Code(Fields):
    code: Annotated[str, Field(max_length=1_000_000)]
    language: str


def conversation_routes(service: Service, answer: Answerer) -> APIRouter:
    # They serve the page alone and change with it, so they are not among the published routes.
    router, replies = APIRouter(prefix="/api", include_in_schema=False), Replies(service, answer)

    @contextlib.contextmanager
    def opened(tenant: str) -> Iterator[Kept]:
        with service.session(tenant) as session:
            yield Kept(session.tenant)

    def found(tenant: str, id: str) -> Conversation:
        # Before reading, as a reply is saved before it stops being live; after, as one may begin.
        live = replies.live(tenant, id)
        with opened(tenant) as kept:
            conversation = kept.find(id)
        running = [one.turn.number for one in (live, replies.live(tenant, id)) if one]
        for turn in conversation.turns:
            if turn.status == "running" and turn.number not in running:
                turn.status = "interrupted"
        return conversation

    def up_to(tenant: str, id: str, number: int) -> list[Turn]:
        turns = [turn for turn in found(tenant, id).turns if turn.number <= number]
        if not turns or turns[-1].number != number:
            raise RefusalError(404, "The conversation no longer has this turn.")
        return turns

    @router.get("/preferences")
    def show_preferences(tenant: TenantName) -> Preferences:
        with opened(tenant) as kept:
            return kept.preferences()

    @router.put("/preferences")
    def keep_preferences(tenant: TenantName, body: Preferences) -> None:
        with opened(tenant) as kept:
            kept.prefer(body)

    @router.get("/conversations")
    def list_conversations(
        tenant: TenantName, containing: str = "", offset: Offset = 0, limit: Limit = 100
    ) -> dict[str, Any]:
        with opened(tenant) as kept:
            return part_of(kept.headings(containing), offset, limit)

    @router.post("/conversations", status_code=202)
    def ask(tenant: TenantName, body: Question) -> dict[str, Any]:
        turn = Turn(question=body.question, settings=body.settings)
        id = replies.start(tenant, body.conversation, turn, body.instead_of)
        return {"conversation": id, "number": turn.number}

    @router.get("/conversations/{id}")
    def show_conversation(tenant: TenantName, id: str) -> dict[str, Any]:
        conversation = found(tenant, id)
        return vars(conversation) | {"turns": list(map(shown, conversation.turns))}

    @router.patch("/conversations/{id}")
    def change_conversation(tenant: TenantName, id: str, body: Change) -> None:
        with opened(tenant) as kept:
            kept.change(id, body.title, body.settings)

    @router.delete("/conversations/{id}")
    def remove_conversation(tenant: TenantName, id: str) -> None:
        replies.stop(tenant, id)
        with opened(tenant) as kept:
            kept.remove(id)

    @router.post("/conversations/{id}/stop")
    async def stop(tenant: TenantName, id: str) -> None:
        replies.stop(tenant, id)

    @router.get("/conversations/{id}/turns/{number}")
    def follow(tenant: TenantName, id: str, number: int) -> Response:
        if (live := replies.live(tenant, id)) and live.turn.number == number:
            unbuffered = {"X-Accel-Buffering": "no"}
            return StreamingResponse(frames(live), headers=unbuffered, media_type=_LINES)
        ended = {"turn": shown(up_to(tenant, id, number)[-1])}
        return Response(json.dumps(ended) + "\n", media_type=_LINES)

    @router.put("/conversations/{id}/turns/{number}/review")
    def review(tenant: TenantName, id: str, number: int, body: Review) -> None:
        turn = up_to(tenant, id, number)[-1]
        with opened(tenant) as kept:
            kept.save(turn.model_copy(update={"review": body}))

    @router.post("/conversations/{id}/turns/{number}/fresh")
    def rerun_fresh(tenant: TenantName, id: str, number: int) -> Response:
        *earlier, turn = up_to(tenant, id, number)
        body = request_for(turn, earlier, fresh=True)
        return Relay(service, partial(answer, service, body.ask()), ChatEncoder(body), stream=False)

    @router.post("/highlight")
    def highlight(body: Code) -> dict[str, str]:
        return {"html": code_block(body.code, body.language)}

    return router

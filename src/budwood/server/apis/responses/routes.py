"""The routes of Responses. All run in the event loop, so what is kept needs no lock."""

import collections
from functools import partial

from fastapi import APIRouter, Request
from starlette.responses import Response

from budwood.server.answering import Answerer, count_tokens
from budwood.server.apis.responses.body import ResponsesBody
from budwood.server.apis.responses.encoder import InputTokensEncoder, ResponsesEncoder
from budwood.server.apis.responses.kept import Kept
from budwood.server.relay import Json, Relay
from budwood.server.service import Service


def responses_routes(service: Service, answer: Answerer) -> APIRouter:
    router = APIRouter(prefix="/v1/responses")
    by_tenant = collections.defaultdict[str, Kept](Kept)

    @router.post("")
    async def create_response(request: Request, body: ResponsesBody) -> Response:
        """OpenAI's Responses."""
        kept = by_tenant[request.state.tenant]
        work = partial(answer, service, body.ask(kept))
        return Relay(service, work, ResponsesEncoder(body, kept), stream=body.stream)

    @router.post("/input_tokens")
    async def count_input_tokens(request: Request, body: ResponsesBody) -> Response:
        kept = by_tenant[request.state.tenant]
        work = partial(count_tokens, service, body.ask(kept))
        return Relay(service, work, InputTokensEncoder(body, kept), stream=False)

    @router.get("/{id}")
    async def show_response(request: Request, id: str) -> Json:
        return by_tenant[request.state.tenant].response(id)

    @router.delete("/{id}")
    async def delete_response(request: Request, id: str) -> Json:
        """Forget a response with its input."""
        by_tenant[request.state.tenant].remove(id)
        return {"id": id, "object": "response", "deleted": True}

    return router

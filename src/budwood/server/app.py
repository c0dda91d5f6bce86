"""The routes, put together."""

from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response

import budwood
from budwood.server.answering import Answerer, Ask, count_tokens
from budwood.server.apis import chat, completions
from budwood.server.apis.anthropic.body import MessagesBody
from budwood.server.apis.anthropic.encoder import CountEncoder, MessagesEncoder
from budwood.server.apis.ollama.routes import ollama_routes
from budwood.server.apis.responses.routes import responses_routes
from budwood.server.conversations.routes import conversation_routes
from budwood.server.embedding import embedding_routes
from budwood.server.guard import Guard
from budwood.server.jobs import Jobs
from budwood.server.knowing import DOCS, LIBRARY, is_for_knowledge
from budwood.server.knowledge.documents import documents_routes
from budwood.server.knowledge.library import library_routes
from budwood.server.knowledge.queries import queries_routes
from budwood.server.knowledge.upkeep import upkeep_routes
from budwood.server.refusals import RefusalError, as_refusal, dialect_of
from budwood.server.relay import Encoder, Relay
from budwood.server.service import Service
from budwood.server.settings import ServerSettings
from budwood.server.tenants import Tenants
from budwood.server.tokenizing import tokenizing_routes

_PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_MEDIA_TYPES[".svg"] = "image/svg+xml"


def create_app(
    service: Service, settings: ServerSettings, tenants: Tenants, answer: Answerer
) -> FastAPI:
    # FastAPI's own pages for the API would load scripts from elsewhere.
    app = FastAPI(title="Budwood", version=budwood.__version__, docs_url=None, redoc_url=None)
    _add_answering(app, service, answer)
    _add_models(app, service)
    _add_upkeep(app, service)
    app.include_router(responses_routes(service, answer))
    app.include_router(ollama_routes(service, answer, settings.keep_alive_s))
    app.include_router(conversation_routes(service, answer))
    for routes in (embedding_routes, tokenizing_routes, queries_routes):
        app.include_router(routes(service))
    jobs = Jobs(service)
    for our_routes in (library_routes, documents_routes, upkeep_routes):
        app.include_router(our_routes(service, jobs))
    for kind in (budwood.BudwoodError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, settings, tenants)
    if origins := settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"]
        )
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    return as_refusal(error).response(dialect_of(request.scope))


def _add_answering(app: FastAPI, service: Service, answer: Answerer) -> None:
    def relay(ask: Ask, encoder: Encoder, stream: bool) -> Response:
        return Relay(service, partial(answer, service, ask), encoder, stream=stream)

    @app.post("/v1/chat/completions")
    async def chat_completions(body: chat.ChatBody) -> Response:
        """OpenAI's Chat Completions."""
        return relay(body.ask(), chat.ChatEncoder(body), body.stream)

    @app.post("/v1/completions")
    async def text_completions(body: completions.CompletionBody) -> Response:
        """OpenAI's Completions: text with no chat template."""
        return relay(body.ask(), completions.CompletionEncoder(body), body.stream)

    @app.post("/v1/messages")
    async def create_message(body: MessagesBody) -> Response:
        """Anthropic's Messages."""
        return relay(body.ask(), MessagesEncoder(), body.stream)

    @app.post("/v1/messages/count_tokens")
    async def count_message_tokens(body: MessagesBody) -> Response:
        work = partial(count_tokens, service, body.ask())
        return Relay(service, work, CountEncoder(), stream=False)


def _add_models(app: FastAPI, service: Service) -> None:
    def described(id: str) -> dict[str, Any]:
        """With the fields of both makers."""
        openai = {"id": id, "object": "model", "created": 0, "owned_by": "budwood"}
        dates = {"created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
        return openai | {"type": "model", "display_name": id} | dates

    @app.get("/v1/models")
    def list_models() -> dict[str, Any]:
        ids = [*service.models.present(), LIBRARY, DOCS]
        paging = {"has_more": False, "first_id": ids[0], "last_id": ids[-1]}
        return {"object": "list", "data": list(map(described, ids))} | paging

    @app.get("/v1/models/{id:path}")
    def show_model(id: str) -> dict[str, Any]:
        return described(id if is_for_knowledge(id) else service.models.find(id)[0])


def _add_upkeep(app: FastAPI, service: Service) -> None:
    files = {file.name: file for file in _PAGE.iterdir() if file.suffix in _MEDIA_TYPES}

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    def metrics() -> Response:
        """For Prometheus."""
        text = service.metrics.exposition(service.store.stats().bytes)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    @app.get("/page/{name}", include_in_schema=False)
    def page_file(name: str) -> Response:
        if name not in files:
            raise RefusalError(404, "The page has no such file.")
        return Response(files[name].read_bytes(), media_type=_MEDIA_TYPES[files[name].suffix])

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    def page() -> Response:
        return page_file("index.html")

"""Texts to vectors, in OpenAI's API and in ollama's."""

import asyncio
import base64
import math
import struct
import threading
import time
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from pydantic import Field
from starlette.responses import JSONResponse

from budwood import InputError
from budwood.server.apis.common import Piece
from budwood.server.apis.ollama.encoder import nanoseconds
from budwood.server.refusals import OVERFLOW, RefusalError
from budwood.server.relay import cancel_on_leaving
from budwood.server.service import Service
from budwood.server.settings import MAX_EMBEDDINGS

_BETWEEN_LOOKS = 32


class EmbeddingBody(Piece):
    model: str = ""
    input: str | list[Any]
    dimensions: Annotated[int, Field(ge=0)] = 0
    encoding_format: Literal["float", "base64"] = "float"
    truncate: bool = False

    def texts(self) -> list[str]:
        texts = [self.input] if isinstance(self.input, str) else self.input
        if not all(isinstance(text, str) for text in texts):
            raise InputError(
                "input takes texts, as token ids are another model's. "
                "In LangChain, set check_embedding_ctx_length=False."
            )
        if len(texts) > MAX_EMBEDDINGS:
            raise InputError(f"Send at most {MAX_EMBEDDINGS} texts in one request.")
        return texts


class EmbedBody(EmbeddingBody):
    input: str | list[Any] = Field(default=[])
    truncate: bool = True


class OldEmbedBody(Piece):
    model: str = ""
    prompt: str


@dataclass(frozen=True)
class _Embedded:
    model: str
    vectors: list[list[float]]
    tokens: int
    budwood: dict[str, Any]


def embedding_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/embeddings")
    async def embeddings(request: Request, body: EmbeddingBody) -> JSONResponse:
        """OpenAI's Embeddings."""
        done = await _embed(service, request, body)
        written = _base64 if body.encoding_format == "base64" else list
        data = [
            {"object": "embedding", "index": index, "embedding": written(vector)}
            for index, vector in enumerate(done.vectors)
        ]
        usage = {"prompt_tokens": done.tokens, "total_tokens": done.tokens}
        head = {"object": "list", "model": done.model, "budwood": done.budwood}
        return JSONResponse(head | {"data": data, "usage": usage})

    @router.post("/api/embed")
    async def embed(request: Request, body: EmbedBody) -> JSONResponse:
        """ollama's."""
        started, done = time.perf_counter(), await _embed(service, request, body)
        usage = {"prompt_eval_count": done.tokens}
        usage["total_duration"] = nanoseconds(time.perf_counter() - started)
        head = {"model": body.model or done.model, "budwood": done.budwood}
        return JSONResponse(head | {"embeddings": done.vectors} | usage)

    @router.post("/api/embeddings")
    async def embed_one(request: Request, body: OldEmbedBody) -> JSONResponse:
        """ollama's older route."""
        done = await _embed(service, request, EmbedBody(model=body.model, input=body.prompt))
        return JSONResponse({"embedding": done.vectors[0], "budwood": done.budwood})

    return router


async def _embed(service: Service, request: Request, body: EmbeddingBody) -> _Embedded:
    """It can take minutes, so it ends when its client leaves, and takes no other route's thread."""
    cancel = threading.Event()
    watching = asyncio.create_task(cancel_on_leaving(request.receive, cancel))
    try:
        return await asyncio.to_thread(_vectors, service, request.state.tenant, body, cancel)
    finally:
        watching.cancel()


def _vectors(
    service: Service, tenant: str, body: EmbeddingBody, cancel: threading.Event
) -> _Embedded:
    texts, vectors = body.texts(), list[list[float]]()
    name, embedder = service.models.find_embedder(body.model)
    with service.session(tenant, cancel) as session:
        identity, encoder = embedder.load(), embedder.encoder()
        if body.dimensions > encoder.width:
            raise InputError(f"dimensions can be at most {encoder.width}, as {name} has no more.")
        tokens, cut, most = 0, list[int](), encoder.most_characters
        for index, text in enumerate(texts):
            session.check()
            count = len(encoder.tokenize(text[:most].encode()))
            if count > encoder.window or len(text) > most:
                cut.append(index)
            if cut and not body.truncate:
                message = f"Text {index} is too long. Divide it, or send truncate as true."
                sizes = count if len(text) <= most else f"over {encoder.window}", encoder.window
                raise RefusalError(400, message, OVERFLOW, param="input", sizes=sizes)
            tokens += min(count, encoder.window)
        for at in range(0, len(texts), _BETWEEN_LOOKS):
            session.check()
            vectors += embedder.embed(texts[at : at + _BETWEEN_LOOKS]).tolist()
    if 0 < body.dimensions < encoder.width:
        vectors = [_unit(vector[: body.dimensions]) for vector in vectors]
    exactness, _, fingerprint = identity.partition("-")
    ours = {"exactness": exactness, "fingerprint": fingerprint, "truncated": cut}
    return _Embedded(name, vectors, tokens, ours)


def _unit(vector: list[float]) -> list[float]:
    length = math.sqrt(math.fsum(value * value for value in vector)) or 1.0
    return [value / length for value in vector]


def _base64(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()

"""ollama's routes, but for those of embeddings."""

import datetime
import hashlib
from functools import partial
from pathlib import Path
from typing import Any

import gguf
from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response

import budwood
from budwood import models
from budwood.models.gguf_files import total_size
from budwood.models.header import Header, read_header
from budwood.server.answering import Answerer
from budwood.server.apis.common import Piece
from budwood.server.apis.ollama.body import GenerateBody, OllamaChatBody
from budwood.server.apis.ollama.encoder import OllamaEncoder
from budwood.server.knowing import DOCS, LIBRARY, is_for_knowledge
from budwood.server.models import is_encoder
from budwood.server.relay import Json, Relay
from budwood.server.service import Service

# Clients choose what to send by ollama's version. This one has all that is served here.
_API_VERSION = "0.13.0"
_NEVER_S = 100 * 365 * 86400


class NamingBody(Piece):
    """ollama's own command sends both, and one of them empty."""

    model: str = ""
    name: str = ""


def ollama_routes(service: Service, answer: Answerer, keep_alive_s: float | None) -> APIRouter:
    router = APIRouter(prefix="/api")

    def load_or_unload(request: Request, name: str, unloads: bool) -> None:
        model = service.models.find("" if is_for_knowledge(name) else name)[1]
        with service.session(request.state.tenant) as session:
            if unloads:
                model.unload()
            else:
                model.load(session)

    async def respond(request: Request, body: OllamaChatBody | GenerateBody) -> Response:
        encoder = OllamaEncoder(body.model, chat=isinstance(body, OllamaChatBody))
        if ask := body.ask():
            return Relay(service, partial(answer, service, ask), encoder, stream=body.stream)
        await run_in_threadpool(load_or_unload, request, body.model, body.unloads)
        reason = "unload" if body.unloads else "load"
        return JSONResponse(encoder.said() | {"done": True, "done_reason": reason})

    def loadable(body: NamingBody) -> str:
        name = body.model or body.name
        return service.models.file_name("" if is_for_knowledge(name) else name)

    @router.post("/chat")
    async def chat(request: Request, body: OllamaChatBody) -> Response:
        """ollama's chat."""
        return await respond(request, body)

    @router.post("/generate")
    async def generate(request: Request, body: GenerateBody) -> Response:
        """ollama's completion of one prompt."""
        return await respond(request, body)

    @router.get("/tags")
    def tags() -> Json:
        """ollama's list of the models."""
        doors = dict.fromkeys((LIBRARY, DOCS), service.models.default.name)
        names = service.models.present() | doors | service.models.embedders()
        return {"models": [_listed(id, name) for id, name in names.items()]}

    @router.get("/ps")
    def running() -> Json:
        """ollama's list of the models in memory."""
        idle = service.models.default.memory.idle_for()
        left = _NEVER_S if keep_alive_s is None else keep_alive_s - idle
        until = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=left)
        return {
            "models": [
                _listed(id, model.name)
                | {"expires_at": until.isoformat(), "context_length": loaded.engine.context}
                for id, model in service.models.opened().items()
                if (loaded := model.loaded)
            ]
        }

    @router.post("/show")
    def show(body: NamingBody) -> Json:
        """ollama's description of a model. It loads none."""
        name = loadable(body)
        header, listed = _header(_file(name), whole=True), _listed("", name)
        info = {key: value for key, value in header.values.items() if not _is_private(key)}
        for model in service.models.opened().values():
            if model.name == name and (loaded := model.loaded):
                # Clients size their history by it.
                info[f"{header.architecture}.context_length"] = loaded.engine.context
        template = str(header.values.get("tokenizer.chat_template", ""))
        can = ["completion", "tools", *["thinking"] * ("think" in template)]
        return {
            "details": listed["details"],
            "modified_at": listed["modified_at"],
            "template": template,
            "model_info": info,
            "capabilities": ["embedding"] if is_encoder(header) else can,
        }

    @router.post("/pull")
    def pull(body: NamingBody) -> Json:
        """It succeeds for a model that is here, and downloads nothing."""
        loadable(body)
        return {"status": "success"}

    @router.get("/version")
    async def version() -> Json:
        return {"version": _API_VERSION, "budwood": budwood.__version__}

    return router


def _is_private(key: str) -> bool:
    """Converters leave paths of the machine that they ran on."""
    return key.startswith(("tokenizer.", "quantize."))


def _file(name: str) -> Path | None:
    """The front of a cluster may have none."""
    return models.resolve(name) if models.is_at_hand(name) else None


def _header(file: Path | None, *, whole: bool = False) -> Header:
    return (file and read_header(file, whole=whole)) or Header(0)


def _listed(id: str, name: str) -> dict[str, Any]:
    file = _file(name)
    header, size = _header(file), total_size(file) if file else 0
    changed = datetime.datetime.fromtimestamp(file.stat().st_mtime if file else 0, datetime.UTC)
    return {
        "name": id,
        "model": id,
        "modified_at": changed.isoformat(),
        "size": size,
        # Clients only compare it, and hashing every model would take minutes.
        "digest": hashlib.sha256(f"{id} {size} {changed}".encode()).hexdigest(),
        "details": {
            "parent_model": "",
            "format": "gguf",
            "family": header.architecture,
            "families": [header.architecture],
            "parameter_size": str(header.values.get("general.size_label", "")),
            "quantization_level": _quantisation(header),
        },
    }


def _quantisation(header: Header) -> str:
    kinds: dict[object, str] = {kind.value: kind.name for kind in gguf.LlamaFileType}
    return kinds.get(header.values.get("general.file_type"), "_").partition("_")[2]

"""Text to tokens and back, as llama-server and vLLM offer it."""

from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import AliasChoices, Field, StrictInt
from starlette.responses import JSONResponse

from budwood import InputError
from budwood.engine import Vocabulary
from budwood.server.apis.chat import ChatBody, ChatMessage
from budwood.server.apis.common import Piece
from budwood.server.models import in_memory
from budwood.server.service import Service
from budwood.server.settings import MAX_JSON_BYTES, MAX_MESSAGES, MAX_TOKENIZED
from budwood.util.sizes import format_size

Text = Annotated[str, Field(max_length=MAX_TOKENIZED)]


class TokenizeBody(ChatBody):
    """`content` is llama-server's name, and `prompt` is vLLM's."""

    messages: list[ChatMessage] = Field(default=[], max_length=MAX_MESSAGES)
    content: Text | None = None
    prompt: Text | None = None
    add_special: bool | None = Field(
        None, validation_alias=AliasChoices("add_special", "add_special_tokens")
    )
    parse_special: bool = True
    with_pieces: bool = False
    return_token_strs: bool = False


class DetokenizeBody(Piece):
    model: str = ""
    tokens: Annotated[list[StrictInt], Field(max_length=MAX_TOKENIZED)]


def tokenizing_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.post("/tokenize")
    def tokenize(request: Request, body: TokenizeBody) -> JSONResponse:
        """A text's tokens, or with `messages` those of a chat request's prompt."""
        model, tokens = service.models.find(body.model)[1], list[int]()
        with service.session(request.state.tenant) as session:
            if body.messages:
                tokens = model.chunk(body.ask().request.prompt, session).tokenized.tokens
            with in_memory(model, session) as engine:
                tokens = tokens or _tokens(body, engine.vocabulary)
                spelled = _spelled(body, tokens, engine.vocabulary)
        counts = {"count": len(tokens), "max_model_len": engine.context}
        return JSONResponse({"tokens": tokens} | counts | spelled)

    @router.post("/detokenize")
    def detokenize(request: Request, body: DetokenizeBody) -> dict[str, str]:
        model = service.models.find(body.model)[1]
        with service.session(request.state.tenant) as session, in_memory(model, session) as engine:
            size = engine.vocabulary.size
            if not all(0 <= token < size for token in body.tokens):
                raise InputError(f"tokens takes this model's token ids, from 0 to {size - 1}.")
            pieces = {token: engine.vocabulary.piece(token) for token in set(body.tokens)}
        if sum(len(pieces[token]) for token in body.tokens) > MAX_JSON_BYTES:
            raise InputError(f"The text would be over {format_size(MAX_JSON_BYTES)}. Send fewer.")
        text = b"".join(pieces[token] for token in body.tokens).decode(errors="replace")
        return {"content": text, "prompt": text}

    @router.get("/tokenizer_info")
    def tokenizer_info(request: Request, model: str = "") -> dict[str, str | None]:
        """Evaluation harnesses tokenize on the server only where this answers."""
        found = service.models.find(model)[1]
        with service.session(request.state.tenant) as session, in_memory(found, session) as engine:
            vocabulary = engine.vocabulary
        ends = {"bos_token": vocabulary.bos_text or None, "eos_token": vocabulary.eos_text or None}
        return ends | {"chat_template": vocabulary.chat_template}

    return router


def _tokens(body: TokenizeBody, vocabulary: Vocabulary) -> list[int]:
    if (text := body.prompt if body.content is None else body.content) is None:
        raise InputError("Send the text as content or as prompt, or send messages.")
    tokens = vocabulary.encode(text, special=body.parse_special)
    # The two servers differ in this default.
    leads = body.content is None if body.add_special is None else body.add_special
    leading = vocabulary.leading_token
    return [leading, *tokens] if leads and leading is not None else tokens


def _spelled(body: TokenizeBody, tokens: list[int], vocabulary: Vocabulary) -> dict[str, Any]:
    def readable(piece: bytes) -> str | list[int]:
        text = piece.decode(errors="ignore")
        return text if text.encode() == piece else list(piece)

    if body.with_pieces:
        # One object for each token of the vocabulary, since millions would take gigabytes.
        pieces = {t: {"id": t, "piece": readable(vocabulary.piece(t))} for t in set(tokens)}
        return {"tokens": [pieces[token] for token in tokens]}
    if body.return_token_strs:
        return {"token_strs": [vocabulary.piece(t).decode(errors="replace") for t in tokens]}
    return {}

"""Errors as HTTP statuses, each in the shape of the API that was asked."""

import logging
from typing import Any, Literal

from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import Scope

from budwood.engine import CancelledError
from budwood.generation.session import QueueFullError
from budwood.prompt.messages import PromptTooLongError
from budwood.util.errors import BudwoodError, InputError

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}
# Each API's own words, which agents look for before they shorten their history.
_OVERFLOWS = {
    "openai": "This model's maximum context length is {1} tokens. However, your messages "
    "resulted in {0} tokens",
    "responses": "Your input exceeds the context window of this model: {0} tokens > {1} maximum",
    "anthropic": "prompt is too long: {0} tokens > {1} maximum",
    "ollama": "the input length exceeds the context length: {0} tokens > {1} maximum",
}
OVERFLOW = "context_length_exceeded"
OLLAMA_PATHS = tuple(
    f"/api/{name}"
    for name in (
        *("chat", "generate", "embed", "embeddings", "tags", "show", "ps", "pull", "version"),
        *("copy", "create", "delete", "push"),  # not served, but its clients must read the 404
    )
)

Dialect = Literal["openai", "responses", "anthropic", "ollama"]


def dialect_of(scope: Scope) -> Dialect:
    path = scope["path"]
    if path.startswith("/v1/messages") or "anthropic-version" in Headers(scope=scope):
        return "anthropic"
    if path.startswith("/v1/responses"):
        return "responses"
    return "ollama" if path in OLLAMA_PATHS else "openai"


class RefusalError(BudwoodError):
    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        *,
        param: str | None = None,
        headers: dict[str, str] | None = None,
        sizes: tuple[int | str, int] | None = None,
    ) -> None:
        """`sizes` are the tokens of a prompt that is too long, and those of the context."""
        super().__init__(message)
        self.status, self.code, self.param, self.headers = status, code, param, headers
        self.sizes = sizes

    def worded(self, dialect: Dialect) -> str:
        return f"{_OVERFLOWS[dialect].format(*self.sizes)}. {self}" if self.sizes else str(self)

    def as_json(self, dialect: Dialect) -> dict[str, Any]:
        message = self.worded(dialect)
        if dialect == "ollama":
            return {"error": message}
        if dialect == "anthropic":
            kind = _ANTHROPIC_TYPES.get(self.status, "invalid_request_error")
            return {"type": "error", "error": {"type": kind, "message": message}}
        kinds = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
        kind = kinds.get(self.status, "invalid_request_error")
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}

    def response(self, dialect: Dialect) -> JSONResponse:
        return JSONResponse(self.as_json(dialect), self.status, self.headers)


def busy(message: str, seconds: float) -> RefusalError:
    wait = str(min(max(round(seconds), 1), 600))
    return RefusalError(429, message, "rate_limit_exceeded", headers={"Retry-After": wait})


def as_refusal(error: BaseException) -> RefusalError:
    match error:
        case RefusalError():
            return error
        case QueueFullError():
            return busy(str(error), error.retry_after_s)
        case PromptTooLongError():
            return _overflow(error)
        case InputError():
            return RefusalError(400, str(error))
        case CancelledError():
            return RefusalError(503, "The server is stopping.", headers={"Retry-After": "5"})
        case BudwoodError():
            return RefusalError(500, str(error))
        case HTTPException():
            message = f"{error.detail}. /openapi.json lists the routes."
            return RefusalError(error.status_code, message, headers=dict(error.headers or {}))
        case RequestValidationError():
            return _invalid(error)
    logging.getLogger("budwood").error("A request failed: %r", error)
    return RefusalError(500, "The server met a fault of its own. Its log names it.")


def _overflow(error: PromptTooLongError) -> RefusalError:
    # One that is far too long was never tokenized.
    sizes = (error.tokens or f"over {error.context}", error.context) if error.context else None
    return RefusalError(400, str(error), OVERFLOW, sizes=sizes)


def _invalid(error: RequestValidationError) -> RefusalError:
    # Of the shapes that a field may have, the one that got furthest was meant.
    fault = max(error.errors(), key=lambda one: len(one["loc"]))
    place = ".".join(str(step) for step in fault["loc"][1:] if "[" not in str(step))[:200]
    reason = fault["msg"].removeprefix("Value error, ").rstrip(".")[:400]
    if fault["type"] == "extra_forbidden":
        reason = "there is no such field. Leave it out"
    return RefusalError(400, f"{place or 'The body'}: {reason}.", param=place or None)

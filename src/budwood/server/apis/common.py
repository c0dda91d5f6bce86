"""What the APIs' requests share."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from budwood import InputError
from budwood.generation.request import Request, Sampling
from budwood.prompt.messages import Prompt, Tool
from budwood.server.answering import Ask
from budwood.server.refusals import RefusalError
from budwood.server.settings import MAX_SCHEMA_BYTES
from budwood.util.sizes import format_size

DEFAULT_REPLY_TOKENS = 8192
ANY_OBJECT = {"type": "object"}
_MOST_NAMED = 64
# Logits are divided by it, and must stay finite.
_LEAST_PENALTY = 1e-3

ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:/-]{1,256}$")]
TopCount = Annotated[int, Field(ge=0, le=20)]


class Piece(BaseModel):
    """An inner object. Its unknown fields are labels, such as ids and hints for caches."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class Ours(Piece):
    model_config = ConfigDict(extra="forbid")
    fresh: bool = False
    explain: bool = False
    guess: bool = True


class Dials(Piece):
    """How tokens are chosen, under the names that the common servers share."""

    model_config = ConfigDict(extra="allow")
    temperature: Annotated[float, Field(ge=0)] = 0.0
    top_p: Annotated[float, Field(ge=0, le=1)] = 1.0
    top_k: int = 0
    min_p: Annotated[float, Field(ge=0, le=1)] = 0.0
    seed: Annotated[int, Field(ge=-(2**64), le=2**64)] | None = None
    presence_penalty: Annotated[float, Field(ge=-100, le=100)] = 0.0
    frequency_penalty: Annotated[float, Field(ge=-100, le=100)] = 0.0
    repeat_penalty: Annotated[float, Field(ge=0, le=100)] = Field(
        default=1.0, validation_alias=AliasChoices("repeat_penalty", "repetition_penalty")
    )
    stop: str | list[str] = Field(
        default=[], validation_alias=AliasChoices("stop", "stop_sequences")
    )

    def sampling(self, max_tokens: int, **more: Any) -> Sampling:
        return Sampling(
            max_tokens,
            self.temperature,
            self.top_p,
            self.seed,
            stop=tuple(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop)),
            top_k=max(self.top_k, 0),
            min_p=self.min_p,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            repeat_penalty=max(self.repeat_penalty or 1.0, _LEAST_PENALTY),
            **more,
        )


class Body(Dials):
    """A field that is not known is ignored, and the reply names it."""

    unserved: ClassVar[tuple[str, ...]] = ()
    """Without these the reply would not be what the client takes it for, so they are refused."""

    model: str = ""
    stream: bool = False
    chat_template_kwargs: dict[str, Any] = {}
    cache_salt: str = ""
    """vLLM's way to keep users of one key from timing each other's prompts."""
    budwood: Ours = Ours()

    def _ask(
        self,
        prompt: Prompt,
        max_tokens: int | None,
        *,
        dials: Dials | None = None,
        logprobs: int | None = None,
        one_call: bool = False,
        ignored: Iterable[str] = (),
        **more: Any,
    ) -> Ask:
        """A `max_tokens` below 0 is how local servers are told to set no limit."""
        unknown = self.model_extra or {}
        for name in self.unserved:
            if unknown.get(name):
                message = f"{name}: this server cannot honour it. Leave it out."
                raise RefusalError(400, message, "unsupported_parameter", param=name)
        most = DEFAULT_REPLY_TOKENS if max_tokens is None or max_tokens < 0 else max_tokens
        request = Request(
            prompt,
            (dials or self).sampling(max(most, 1), **more),
            self.budwood.fresh or bool(self.cache_salt),
            logprobs,
            one_call,
            stop_after_thinking=True,
            explain=self.budwood.explain,
        )
        names = sorted({name[:80] for name in (*unknown, *ignored)})[:_MOST_NAMED]
        guess = self.budwood.guess
        return Ask(self.model, request, silent=most == 0, ignored=tuple(names), guess=guess)

    def _thinking(self, prompt: Prompt, think: bool | None, effort: str = "") -> Prompt:
        """An effort turns thinking on. The template's own variables have the last word."""
        variables = dict(self.chat_template_kwargs)
        effort = str(variables.pop("reasoning_effort", None) or effort)
        for name in ("thinking", "enable_thinking"):
            if isinstance(variables.get(name), bool):
                think = variables.pop(name)
        has_effort = effort not in ("", "none", "minimal")
        think = has_effort if think is None else think
        prompt = replace(prompt, think=think, effort=effort if think and has_effort else "")
        return replace(prompt, variables=schema_text(variables)) if variables else prompt


def schema_text(schema: dict[str, Any]) -> str:
    text = json.dumps(schema, ensure_ascii=False)
    if len(text) > MAX_SCHEMA_BYTES:
        raise InputError(f"A schema is over {format_size(MAX_SCHEMA_BYTES)}. Make it smaller.")
    return text


def held_to(schema: dict[str, Any] | None, *, strict: bool) -> dict[str, Any]:
    """As fields of `Sampling`."""
    return {"schema": None if schema is None else schema_text(schema), "strict": strict}


def tool(name: str, description: str, parameters: dict[str, Any] | None, strict: bool) -> Tool:
    return Tool(
        name, description, schema_text(parameters) if parameters else Tool.parameters, strict
    )


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)

"""What OpenAI's APIs share."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field, StrictBool

from budwood import InputError
from budwood.generation.request import Logprob
from budwood.prompt.messages import Prompt
from budwood.server.answering import Ask, Reply
from budwood.server.apis import common
from budwood.server.apis.common import Body, Piece
from budwood.server.refusals import RefusalError
from budwood.server.relay import Encoder, Json, event
from budwood.server.settings import MAX_CHOICES

Bias = Annotated[float, Field(ge=-100, le=100)]


def logprob_json(one: Logprob) -> Json:
    def described(token: bytes, logprob: float) -> Json:
        return {"token": token.decode(errors="replace"), "logprob": logprob, "bytes": list(token)}

    top = [described(*pair) for pair in one.likeliest]
    return described(one.token, one.logprob) | {"top_logprobs": top}


class StreamOptions(Piece):
    include_usage: bool = False


class NamedSchema(Piece):
    schema_: dict[str, Any] | None = Field(default=None, alias="schema")
    strict: bool = False


class ResponseFormat(NamedSchema):
    """llama-server and Responses have the schema here, and chat has it one level down."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: NamedSchema | None = None

    def held_to(self) -> dict[str, Any]:
        named = self.json_schema or self
        schema = None if self.type == "text" else named.schema_ or common.ANY_OBJECT
        return common.held_to(schema, strict=named.strict)


class StructuredOutputs(Piece):
    """vLLM's."""

    model_config = {"extra": "allow"}
    json_: dict[str, Any] | None = Field(default=None, alias="json")
    json_object: bool = False


class ChoicesBody(Body):
    """The fields of both chat and text completions."""

    unserved = (
        *("audio", "functions", "moderation"),  # OpenAI's
        *("grammar", "lora"),  # llama-server's
        *("chat_template", "documents", "prompt_embeds", "use_beam_search"),  # vLLM's
        *("guided_choice", "guided_grammar", "guided_regex", "allowed_token_ids", "bad_words"),
    )

    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] = 1
    max_tokens: int | None = Field(
        None, validation_alias=AliasChoices("max_completion_tokens", "max_tokens", "n_predict")
    )
    logit_bias: dict[int, Bias] | list[tuple[int, StrictBool | Bias]] = {}
    response_format: ResponseFormat = ResponseFormat()
    json_schema: dict[str, Any] | None = Field(
        None, validation_alias=AliasChoices("json_schema", "guided_json")
    )
    structured_outputs: StructuredOutputs = StructuredOutputs()
    stream_options: StreamOptions = StreamOptions()

    def _choices(self, prompt: Prompt, max_tokens: int | None, **more: Any) -> Ask:
        biases = dict(self.logit_bias).items()
        bias = tuple((token, -100.0 if by is False else by) for token, by in biases)
        ask = self._ask(prompt, max_tokens, logit_bias=bias, **self._held_to(), **more)
        return replace(ask, choices=self.n)

    def _held_to(self) -> dict[str, Any]:
        outputs = self.structured_outputs
        for kind in ("choice", "grammar", "regex", "structural_tag"):
            if (outputs.model_extra or {}).get(kind):
                raise InputError(f"structured_outputs.{kind} cannot be kept. Give a JSON schema.")
        schema = outputs.json_ if self.json_schema is None else self.json_schema
        if schema is None and not outputs.json_object:
            return self.response_format.held_to()
        return common.held_to(schema or common.ANY_OBJECT, strict=False)


class ChoicesEncoder(Encoder):
    """The envelope of both chat and text completions."""

    def __init__(self, body: ChoicesBody, id_prefix: str, chunk_object: str) -> None:
        self._with_usage, self._choices = body.stream_options.include_usage, body.n
        self._index = 0
        id = common.new_id(id_prefix)
        self._head = {"id": id, "object": chunk_object, "created": int(time.time())}

    def fail(self, refusal: RefusalError) -> Iterator[str]:
        yield event(refusal.as_json("openai"))

    def _whole(self, kind: str, choice: Callable[[Reply], Json], reply: Reply) -> Json:
        return self._head | {
            "object": kind,
            "model": reply.model,
            "system_fingerprint": reply.answer.fingerprint,
            "choices": [
                {"index": index}
                | choice(one)
                | ({"budwood": one.budwood()} if reply.earlier else {})
                for index, one in enumerate([*reply.earlier, reply])
            ],
            "usage": self._usage(reply),
            "budwood": reply.budwood(),
        }

    def _chunk(self, choice: Json, **more: Any) -> str:
        choices = [{"index": self._index, "finish_reason": None, "logprobs": None} | choice]
        usage = {"usage": None} if self._with_usage else {}
        return event(self._head | {"choices": choices} | usage | more)

    def _end_of_choice(self, choice: Json, reply: Reply) -> str:
        chunk = self._chunk(choice, budwood=reply.budwood())
        self._index += 1
        return chunk

    def _last_chunks(self, choice: Json, reply: Reply) -> Iterator[str]:
        ours = {"budwood": reply.budwood(), "system_fingerprint": reply.answer.fingerprint}
        if self._with_usage:
            yield self._chunk(choice)
            yield event(self._head | {"choices": [], "usage": self._usage(reply)} | ours)
        else:
            yield self._chunk(choice, **ours)
        yield "data: [DONE]\n\n"

    def _usage(self, reply: Reply) -> Json:
        """Each prompt is read once, for its first choice."""
        usages = [one.answer.usage for one in (*reply.earlier, reply)]
        firsts = usages[:: self._choices]
        read = sum(usage.prompt_tokens for usage in firsts)
        generated = sum(usage.completion_tokens for usage in usages)
        return {
            "prompt_tokens": read,
            "completion_tokens": generated,
            "total_tokens": read + generated,
            "prompt_tokens_details": {"cached_tokens": sum(u.grafted_tokens for u in firsts)},
        }

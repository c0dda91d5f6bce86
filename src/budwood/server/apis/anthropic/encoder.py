"""A message, whole or as its events."""

import json
from collections.abc import Iterator
from typing import Any

from budwood.prompt.parts import Text, Thinking
from budwood.server.answering import Added, Reply
from budwood.server.apis import common
from budwood.server.calls import CallArguments, CallBegun, CallEnded, steps_of
from budwood.server.refusals import RefusalError
from budwood.server.relay import Encoder, Json, event

# Clients drop thinking that has none. It vouches for nothing, and is never checked.
_SIGNATURE = "dW5zaWduZWQ="


class MessagesEncoder(Encoder):
    """A whole message is the one that its stream adds up to."""

    def __init__(self) -> None:
        self._head = {"id": common.new_id("msg_"), "type": "message", "role": "assistant"}
        self._blocks: list[Json] = []

    def whole(self, reply: Reply) -> Json:
        for part in steps_of(reply.parts):
            list(self.add(part))
        list(self._close())
        fields = {"model": reply.model, "content": self._blocks, "usage": _usage(reply)}
        return self._head | fields | _stop(reply) | {"budwood": reply.budwood()}

    def start(self, model: str) -> Iterator[str]:
        # The counts come at the end, since the prompt may not have been read yet.
        usage = {"input_tokens": 0, "output_tokens": 0}
        blank: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
        yield _event("message_start", message=self._head | {"model": model} | blank)

    def add(self, part: Added) -> Iterator[str]:
        match part:
            case CallBegun(name):
                block = {"type": "tool_use", "id": common.new_id("toolu_"), "name": name}
                yield from self._begin(block | {"input": {}})
            case CallArguments(text):
                yield self._delta(type="input_json_delta", partial_json=text)
            case CallEnded(call) if call:
                self._blocks[-1]["input"] = json.loads(call.arguments)
            case Text(text) | Thinking(text):
                kind = "text" if isinstance(part, Text) else "thinking"
                if not self._blocks or self._blocks[-1]["type"] != kind:
                    signed = {"signature": ""} if kind == "thinking" else {}
                    yield from self._begin({"type": kind, kind: ""} | signed)
                self._blocks[-1][kind] += text
                yield self._delta(type=f"{kind}_delta", **{kind: text})

    def ping(self) -> Iterator[str]:
        yield _event("ping")

    def end(self, reply: Reply) -> Iterator[str]:
        yield from self._close()
        ours = reply.budwood()
        yield _event("message_delta", delta=_stop(reply), usage=_usage(reply), budwood=ours)
        yield _event("message_stop", budwood=ours)

    def fail(self, refusal: RefusalError) -> Iterator[str]:
        yield event(refusal.as_json("anthropic"), named=True)

    def _begin(self, block: Json) -> Iterator[str]:
        yield from self._close()
        yield _event("content_block_start", index=len(self._blocks), content_block=block)
        self._blocks.append(block)

    def _close(self) -> Iterator[str]:
        if self._blocks and self._blocks[-1]["type"] == "thinking":
            self._blocks[-1]["signature"] = _SIGNATURE
            yield self._delta(type="signature_delta", signature=_SIGNATURE)
        if self._blocks:
            yield _event("content_block_stop", index=len(self._blocks) - 1)

    def _delta(self, **delta: Any) -> str:
        return _event("content_block_delta", index=len(self._blocks) - 1, delta=delta)


class CountEncoder(MessagesEncoder):
    def whole(self, reply: Reply) -> Json:
        return {"input_tokens": reply.answer.usage.prompt_tokens}


def _event(kind: str, **fields: Any) -> str:
    return event({"type": kind} | fields, named=True)


def _stop(reply: Reply) -> Json:
    usage, context = reply.answer.usage, reply.answer.context
    if reply.cut_off and context and usage.prompt_tokens + usage.completion_tokens > context:
        return {"stop_reason": "model_context_window_exceeded", "stop_sequence": None}
    if reply.cut_off or reply.answer.tool_calls:
        return {"stop_reason": "max_tokens" if reply.cut_off else "tool_use", "stop_sequence": None}
    stop = reply.answer.stop
    return {"stop_reason": "stop_sequence" if stop else "end_turn", "stop_sequence": stop}


def _usage(reply: Reply) -> Json:
    """Here `input_tokens` leaves out what was read from the cache."""
    usage = reply.answer.usage
    return {
        "input_tokens": usage.prompt_tokens - usage.grafted_tokens,
        "cache_read_input_tokens": usage.grafted_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
    }

"""A response, whole or as its events."""

import json
import time
from collections.abc import Iterator
from typing import Any

from budwood.generation.request import Logprob
from budwood.prompt.messages import ToolCall
from budwood.prompt.parts import Text, Thinking
from budwood.server.answering import Added, Reply
from budwood.server.apis import common, openai
from budwood.server.apis.responses.body import ResponsesBody
from budwood.server.apis.responses.kept import Kept, item_id
from budwood.server.apis.responses.tools import FreeText, free_text
from budwood.server.calls import CallArguments, CallBegun, CallEnded, steps_of
from budwood.server.refusals import OVERFLOW, RefusalError
from budwood.server.relay import Encoder, Json, event

# For each kind of call: how its id begins, and its fields before any arguments have come.
_CALLS: dict[str, tuple[str, Json]] = {
    "function_call": ("fc", {"arguments": ""}),
    "custom_tool_call": ("ctc", {"input": ""}),
    "tool_search_call": ("tsc", {"arguments": {}}),
}


class ResponsesEncoder(Encoder):
    """A whole response is the one that its stream would end in."""

    def __init__(self, body: ResponsesBody, kept: Kept) -> None:
        echoed = {"instructions", "max_output_tokens", "parallel_tool_calls", "temperature"}
        echoed |= {"metadata", "previous_response_id", "store", "top_p"}
        given = body.model_dump(include={"tools", "tool_choice"}, exclude_unset=True)
        self._toolbox, self._kept = body.toolbox, kept if body.store else None
        self._input = [item.model_dump(exclude_unset=True) for item in body.items(kept)]
        self._free_text = FreeText()
        self._items: list[Json] = []
        self._response: Json = body.model_dump(include=echoed) | {
            "id": common.new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "tools": given.get("tools", []),
            "tool_choice": given.get("tool_choice", "auto"),
            "output": self._items,
        }
        self._sequence = -1
        self._open: type[Text] | type[Thinking] | None = None
        self._unsent: list[Json] = []

    def whole(self, reply: Reply) -> Json:
        for part in (*reply.answer.logprobs, *steps_of(reply.parts)):
            list(self.add(part))
        list(self.end(reply))
        return self._response

    def start(self, model: str) -> Iterator[str]:
        self._response["model"] = model
        yield self._event("created", response=self._response)
        yield self._event("in_progress", response=self._response)

    def add(self, part: Added) -> Iterator[str]:
        if isinstance(part, Logprob):
            self._unsent.append(openai.logprob_json(part))
        elif isinstance(part, CallBegun):
            yield from self._close()
            call, self._free_text = self._toolbox.item_for(part.name), FreeText()
            prefix, blank = _CALLS[call["type"]]
            yield self._add_item(prefix, call | blank | {"call_id": common.new_id("call_")})
        elif isinstance(part, CallArguments):
            yield from self._add_arguments(part.text)
        elif isinstance(part, CallEnded):
            yield from self._end_call(part.call)
        elif isinstance(part, Text | Thinking):
            if type(part) is not self._open:
                yield from self._close()
                yield from self._begin(type(part))
            content, more = self._items[-1]["content"][0], {}
            content["text"] += part.text
            if self._open is Text:
                more["logprobs"], self._unsent = self._unsent, []
                content["logprobs"] += more["logprobs"]
            name = f"{content['type']}.delta"
            yield self._item_event(name, content_index=0, delta=part.text, **more)

    def ping(self) -> Iterator[str]:
        yield self._event("in_progress", response=self._response | {"tools": [], "output": []})

    def end(self, reply: Reply) -> Iterator[str]:
        status, usage = "incomplete" if reply.cut_off else "completed", reply.answer.usage
        if not self._items:
            yield from self._begin(Text)
        yield from self._close(status)
        self._response |= {"model": reply.model, "status": status, "budwood": reply.budwood()}
        if reply.cut_off:
            self._response["incomplete_details"] = {"reason": "max_output_tokens"}
        self._response["usage"] = {
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.grafted_tokens,
                "cache_write_tokens": 0,
            },
            "output_tokens": usage.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": reply.thinking_tokens},
            "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        }
        if self._kept:
            self._kept.add(self._input, self._response)
        yield self._event(status, response=self._response)

    def fail(self, refusal: RefusalError) -> Iterator[str]:
        code = refusal.code or ("invalid_prompt" if refusal.status < 500 else "server_error")
        error = {"code": code, "message": refusal.worded("responses")}
        self._response |= {"status": "failed", "error": error}
        yield self._event("failed", response=self._response)

    def streams(self, refusal: RefusalError) -> bool:
        """Codex knows an overflow only as an event."""
        return refusal.code == OVERFLOW

    def _add_arguments(self, text: str) -> Iterator[str]:
        item = self._items[-1]
        if item["type"] == "function_call":
            item["arguments"] += text
            yield self._item_event("function_call_arguments.delta", delta=text)
        elif item["type"] == "custom_tool_call" and (delta := self._free_text.add(text)):
            item["input"] += delta
            yield self._item_event("custom_tool_call_input.delta", delta=delta)

    def _end_call(self, call: ToolCall | None) -> Iterator[str]:
        item = self._items[-1]
        if item["type"] == "custom_tool_call":
            # Half a text looks like a whole one, and Codex runs an item whatever its status.
            sent, item["input"] = item["input"], free_text(call.arguments) if call else ""
            if item["input"].startswith(sent) and (rest := item["input"][len(sent) :]):
                yield self._item_event("custom_tool_call_input.delta", delta=rest)
            yield self._item_event("custom_tool_call_input.done", input=item["input"])
        elif item["type"] == "function_call":
            whole = {name: item[name] for name in ("name", "arguments")}
            yield self._item_event("function_call_arguments.done", **whole)
        elif call:
            item["arguments"] = json.loads(call.arguments)
        yield self._item_done("completed" if call else "incomplete")

    def _begin(self, kind: type[Text] | type[Thinking]) -> Iterator[str]:
        self._open = kind
        if kind is Text:
            yield self._add_item("msg", {"type": "message", "role": "assistant", "content": []})
            part = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}
        else:
            yield self._add_item("rs", {"type": "reasoning", "summary": [], "content": []})
            part = {"type": "reasoning_text", "text": ""}
        self._items[-1]["content"].append(part)
        yield self._item_event("content_part.added", content_index=0, part=part)

    def _close(self, status: str = "completed") -> Iterator[str]:
        if self._open:
            self._open, part = None, self._items[-1]["content"][0]
            whole = {name: part[name] for name in ("text", "logprobs") if name in part}
            yield self._item_event(f"{part['type']}.done", content_index=0, **whole)
            yield self._item_event("content_part.done", content_index=0, part=part)
            yield self._item_done(status)

    def _add_item(self, id_prefix: str, item: Json) -> str:
        at = len(self._items)
        id = item_id(id_prefix, self._response["id"], at)
        self._items.append({"id": id, "status": "in_progress"} | item)
        return self._event("output_item.added", output_index=at, item=self._items[at])

    def _item_done(self, status: str) -> str:
        at = len(self._items) - 1
        self._items[at]["status"] = status
        return self._event("output_item.done", output_index=at, item=self._items[at])

    def _item_event(self, kind: str, /, **fields: Any) -> str:
        at = len(self._items) - 1
        return self._event(kind, item_id=self._items[at]["id"], output_index=at, **fields)

    def _event(self, kind: str, /, **fields: Any) -> str:
        self._sequence += 1
        head = {"type": f"response.{kind}", "sequence_number": self._sequence}
        return event(head | fields, named=True)


class InputTokensEncoder(ResponsesEncoder):
    def whole(self, reply: Reply) -> Json:
        return {"object": "response.input_tokens", "input_tokens": reply.answer.usage.prompt_tokens}

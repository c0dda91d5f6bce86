"""ollama's replies, which stream as lines of JSON."""

import datetime
import json
from collections.abc import Iterator, Sequence

from budwood.generation.request import Logprob
from budwood.prompt.messages import ToolCall
from budwood.prompt.parts import Text, Thinking
from budwood.server.answering import Added, Reply
from budwood.server.apis import common, openai
from budwood.server.calls import CallEnded
from budwood.server.refusals import RefusalError
from budwood.server.relay import Encoder, Json


class OllamaEncoder(Encoder):
    media_type = b"application/x-ndjson"

    def __init__(self, model: str, *, chat: bool) -> None:
        """The reply names the model as the request did, where it named one."""
        self._model, self._chat = model, chat
        self._calls = 0
        self._unsent: list[Logprob] = []

    def whole(self, reply: Reply) -> Json:
        self._model, answer = self._model or reply.model, reply.answer
        self._unsent = list(answer.logprobs)
        return self.said(answer.content, answer.thinking, answer.tool_calls) | _done(reply)

    def start(self, model: str) -> Iterator[str]:
        self._model = self._model or model
        return iter(())

    def add(self, part: Added) -> Iterator[str]:
        match part:
            case Logprob():
                self._unsent.append(part)
            case Text(text):
                yield _line(self.said(text))
            case Thinking(text):
                yield _line(self.said(thinking=text))
            case CallEnded(ToolCall() as call):
                yield _line(self.said(calls=[call]))

    def ping(self) -> Iterator[str]:
        yield _line(self.said())

    def end(self, reply: Reply) -> Iterator[str]:
        yield _line(self.said() | _done(reply))

    def fail(self, refusal: RefusalError) -> Iterator[str]:
        yield _line(refusal.as_json("ollama"))

    def said(self, text: str = "", thinking: str = "", calls: Sequence[ToolCall] = ()) -> Json:
        more: Json = {"thinking": thinking} if thinking else {}
        more |= {"tool_calls": list(map(self._call, calls))} if calls else {}
        message = {"role": "assistant", "content": text} | more
        fields: Json = {"message": message} if self._chat else {"response": text} | more
        if self._unsent:
            fields["logprobs"], self._unsent = list(map(openai.logprob_json, self._unsent)), []
        now = datetime.datetime.now(datetime.UTC).isoformat()
        return {"model": self._model, "created_at": now, "done": False} | fields

    def _call(self, call: ToolCall) -> Json:
        function = {
            "index": self._calls,
            "name": call.name,
            "arguments": json.loads(call.arguments),
        }
        self._calls += 1
        return {"id": common.new_id("call_"), "function": function}


def nanoseconds(seconds: float) -> int:
    """Never 0, as clients divide by it."""
    return max(round(seconds * 1e9), 1)


def _done(reply: Reply) -> Json:
    usage, timings = reply.answer.usage, reply.answer.timings
    return {
        "done": True,
        "done_reason": reply.answer.finish_reason,
        "total_duration": nanoseconds(timings.load_s + timings.total_s),
        "load_duration": nanoseconds(timings.load_s),
        "prompt_eval_count": usage.prompt_tokens,
        "prompt_eval_duration": nanoseconds(timings.first_token_s),
        "eval_count": usage.completion_tokens,
        "eval_duration": nanoseconds(timings.total_s - timings.first_token_s),
        "budwood": reply.budwood(),
    }


def _line(data: Json) -> str:
    return json.dumps(data, separators=(",", ":")) + "\n"

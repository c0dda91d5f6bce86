"""OpenAI's Chat Completions."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field

from budwood import InputError
from budwood.generation.request import Logprob
from budwood.prompt.messages import Prompt, Tool
from budwood.prompt.parts import Text, Thinking
from budwood.server.answering import Added, Ask, ChoiceEnded, Reply
from budwood.server.apis import common, history, openai
from budwood.server.apis.common import Piece, ToolName, TopCount
from budwood.server.apis.history import TextPiece, Turn
from budwood.server.calls import CallEnded
from budwood.server.relay import Json
from budwood.server.settings import MAX_MESSAGES


class Function(Piece):
    name: ToolName
    description: str = ""
    parameters: dict[str, Any] | None = None
    strict: bool = False


class ChatTool(Piece):
    """Without a function it is one that its maker's servers run, such as a search."""

    type: str = "function"
    function: Function | None = None


class AllowedTools(Piece):
    mode: Literal["auto", "required"] = "auto"
    tools: list[ChatTool] = []


class ToolChoice(ChatTool):
    allowed_tools: AllowedTools | None = None


class CalledFunction(Piece):
    name: str
    arguments: str | dict[str, Any] = ""


class Call(Piece):
    id: str = ""
    function: CalledFunction


class ChatMessage(Piece):
    """ollama's too."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPiece] = ""
    images: list[Any] = []
    thinking: Any = Field(
        "", validation_alias=AliasChoices("reasoning_content", "reasoning", "thinking")
    )
    tool_calls: list[Call] = []
    tool_call_id: str = ""
    tool_name: str = Field("", validation_alias=AliasChoices("tool_name", "name"))

    def turn(self) -> Turn:
        content = [TextPiece(text=self.content)] if isinstance(self.content, str) else self.content
        content = [TextPiece(type="image")] * len(self.images) + content
        if self.role != "assistant":
            return history.turn(self.role, content, call_id=self.tool_call_id, tool=self.tool_name)
        return history.turn(
            self.role,
            [piece for piece in content if piece.type not in ("thinking", "reasoning")],
            thinking=self.thinking if isinstance(self.thinking, str) else "",
            calls=tuple(
                (c.id, history.call(c.function.name, c.function.arguments)) for c in self.tool_calls
            ),
        )


class Reasoning(Piece):
    """OpenRouter's and ollama's."""

    effort: str = ""
    enabled: bool | None = None


class ThinkingSwitch(Piece):
    """DeepSeek's and Anthropic's."""

    type: str = "disabled"


class ChatBody(openai.ChoicesBody):
    messages: Annotated[list[ChatMessage], Field(min_length=1, max_length=MAX_MESSAGES)]
    tools: list[ChatTool] = []
    tool_choice: Literal["auto", "none", "required", "any"] | ToolChoice = "auto"
    parallel_tool_calls: bool = True
    reasoning_effort: str = ""
    reasoning: Reasoning | bool = Reasoning()
    thinking: ThinkingSwitch | bool | str | None = Field(
        None, validation_alias=AliasChoices("thinking", "think", "enable_thinking")
    )
    logprobs: bool = False
    top_logprobs: TopCount = 0

    def ask(self) -> Ask:
        turns = [message.turn() for message in self.messages]
        return self._choices(
            self._thinking(self._prompt(turns), *self._effort()),
            self.max_tokens,
            logprobs=self.top_logprobs if self.logprobs or self.top_logprobs else None,
            one_call=not self.parallel_tool_calls,
            ignored=history.unread(turns) + left_out(self.tools),
        )

    def _prompt(self, turns: list[Turn]) -> Prompt:
        tools, choice = functions(self.tools), self.tool_choice
        if isinstance(choice, str):
            return history.conversation(turns, tools, "required" if choice == "any" else choice)
        if choice.function:
            return history.conversation(turns, tools, "required", choice.function.name)
        if not choice.allowed_tools:
            raise InputError("tool_choice names no function. Name one of the tools.")
        allowed = {tool.name for tool in functions(choice.allowed_tools.tools)}
        tools = [tool for tool in tools if tool.name in allowed]
        return history.conversation(turns, tools, choice.allowed_tools.mode)

    def _effort(self) -> tuple[bool | None, str]:
        asked = self.reasoning
        asked = Reasoning(enabled=asked) if isinstance(asked, bool) else asked
        effort = self.reasoning_effort or asked.effort
        match self.thinking:
            case None:
                return asked.enabled, effort
            case bool(think):
                return think, effort
            case str(level):
                return None, effort or level
            case switch:
                return switch.type != "disabled", effort


def functions(tools: Sequence[ChatTool]) -> list[Tool]:
    for tool in tools:
        if tool.type in ("function", "custom") and not tool.function:
            raise InputError("A tool has no function. Here each is one, with a name and a schema.")
    given = (tool.function for tool in tools if tool.function)
    return [common.tool(f.name, f.description, f.parameters, f.strict) for f in given]


def left_out(tools: Sequence[ChatTool]) -> list[str]:
    return [f"tools.{tool.type}" for tool in tools if not tool.function]


class ChatEncoder(openai.ChoicesEncoder):
    def __init__(self, body: ChatBody) -> None:
        super().__init__(body, "chatcmpl-", "chat.completion.chunk")
        self._wants_logprobs = body.logprobs or body.top_logprobs
        self._unsent: list[Logprob] = []
        self._calls = 0

    def whole(self, reply: Reply) -> Json:
        return self._whole("chat.completion", self._choice, reply)

    def start(self, model: str) -> Iterator[str]:
        self._head["model"] = model
        yield self._chunk({"delta": {"role": "assistant", "content": ""}})

    def add(self, part: Added) -> Iterator[str]:
        match part:
            case Logprob():
                self._unsent.append(part)
            case Text(text):
                yield self._chunk(self._delta(content=text))
            case Thinking(text):
                yield self._chunk(self._delta(reasoning_content=text))
            # This API cannot take a call back, so one is sent only when it is known to be whole.
            case CallEnded(call) if call:
                made = {"index": self._calls} | _call(call.name, call.arguments)
                yield self._chunk(self._delta(tool_calls=[made]))
                self._calls += 1
            case ChoiceEnded(reply):
                yield self._end_of_choice(self._delta() | _finish(reply), reply)
                self._calls = 0
                yield from self.start(reply.model)

    def ping(self) -> Iterator[str]:
        yield self._chunk({"delta": {}})

    def end(self, reply: Reply) -> Iterator[str]:
        return self._last_chunks(self._delta() | _finish(reply), reply)

    def _choice(self, reply: Reply) -> Json:
        answer = reply.answer
        message: Json = {"role": "assistant", "content": answer.content, "refusal": None}
        if answer.thinking:
            message["reasoning_content"] = answer.thinking
        if calls := [_call(call.name, call.arguments) for call in answer.tool_calls]:
            message |= {"content": answer.content or None, "tool_calls": calls}
        return {"message": message, "logprobs": self._logprobs(answer.logprobs)} | _finish(reply)

    def _delta(self, **delta: Any) -> Json:
        unsent, self._unsent = self._unsent, []
        return {"delta": delta, "logprobs": self._logprobs(unsent) if unsent else None}

    def _logprobs(self, logprobs: Sequence[Logprob]) -> Json | None:
        content = list(map(openai.logprob_json, logprobs))
        return {"content": content, "refusal": None} if self._wants_logprobs else None


def _call(name: str, arguments: str) -> Json:
    function = {"name": name, "arguments": arguments}
    return {"id": common.new_id("call_"), "type": "function", "function": function}


def _finish(reply: Reply) -> Json:
    return {
        "finish_reason": "length"
        if reply.cut_off
        else "tool_calls"
        if reply.answer.tool_calls
        else "stop"
    }

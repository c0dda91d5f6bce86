"""A request for a response."""

import functools
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field

from budwood import InputError
from budwood.prompt.messages import Prompt
from budwood.server.answering import Ask
from budwood.server.apis import history
from budwood.server.apis.common import Body, Piece, TopCount
from budwood.server.apis.history import TextPiece, Turn
from budwood.server.apis.openai import ResponseFormat
from budwood.server.apis.responses.kept import Kept
from budwood.server.apis.responses.tools import SEARCH, ResponsesTool, Toolbox, flat_name
from budwood.server.settings import MAX_MESSAGES

_CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")


class Item(Piece):
    type: str = "message"
    id: str = ""
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: str | list[TextPiece] | None = None
    summary: list[TextPiece] = []
    call_id: str = ""
    name: str = ""
    namespace: str = ""
    arguments: str | dict[str, Any] = ""
    input: str = ""
    output: str | list[TextPiece] = ""
    tools: list[ResponsesTool] | dict[str, Any] = []

    @property
    def is_reference(self) -> bool:
        return self.type == "item_reference" or (self.type == "message" and self.content is None)

    def turns(self, toolbox: Toolbox, ignored: list[str]) -> Iterator[Turn]:
        tools = self.tools if isinstance(self.tools, list) else []
        if self.type in ("message", "agent_message"):
            yield history.turn(self.role, self.content or "")
        elif self.type == "reasoning":
            yield Turn("assistant", thinking=history.text_of(self.content or self.summary, "\n\n"))
        elif self.type in _CALLS:
            name = flat_name(self.namespace, self.name) if self.name else SEARCH
            arguments = {"input": self.input} if self.type == "custom_tool_call" else self.arguments
            yield Turn("assistant", calls=((self.call_id, history.call(name, arguments)),))
        elif self.type in _RESULTS:
            yield history.turn("tool", self.output, "\n", call_id=self.call_id)
        elif self.type == "tool_search_output":
            names = ", ".join(toolbox.add_found(tools)) or "none"
            yield Turn("tool", f"Tools that can now be called: {names}.", call_id=self.call_id)
        elif self.type == "additional_tools":
            toolbox.add(tools)
        elif self.type == "compaction_trigger":
            raise InputError("This server does not compact. Ask the model for a summary.")
        else:
            ignored.append(f"input.{self.type}")


class ChosenTool(Piece):
    type: str = "function"
    name: str = ""
    namespace: str = ""
    mode: Literal["auto", "required"] = "auto"
    tools: "list[ChosenTool]" = []

    @property
    def flat_name(self) -> str:
        return flat_name(self.namespace, self.name or self.type)


class TextOptions(Piece):
    format: ResponseFormat = ResponseFormat()


class Reasoning(Piece):
    effort: str = ""


class ResponsesBody(Body):
    unserved = ("background", "conversation", "moderation", "prompt")

    input: str | Annotated[list[Item], Field(max_length=MAX_MESSAGES)] = []
    instructions: str = ""
    previous_response_id: str | None = None
    store: bool = True
    metadata: Any = {}
    max_output_tokens: int | None = Field(
        None, validation_alias=AliasChoices("max_output_tokens", "max_tokens")
    )
    tools: list[ResponsesTool] = []
    tool_choice: Literal["auto", "none", "required"] | ChosenTool = "auto"
    parallel_tool_calls: bool = True
    text: TextOptions = TextOptions()
    reasoning: Reasoning = Reasoning()
    include: list[str] = []
    top_logprobs: TopCount = 0

    @functools.cached_property
    def toolbox(self) -> Toolbox:
        """`ask` adds the tools that the input brings."""
        return Toolbox(self.tools)

    def items(self, kept: Kept) -> list[Item]:
        """Its own input, with each reference replaced by its item."""
        if isinstance(self.input, str):
            return [Item(content=self.input)]
        named = [item.id for item in self.input if item.is_reference]
        if not all(named) or len(set(named)) < len(named):
            raise InputError("Give each item its content, or an earlier item's id, and that once.")
        find = kept.item_finder()
        return [Item(**find(item.id)) if item.is_reference else item for item in self.input]

    def ask(self, kept: Kept) -> Ask:
        items = [Item(**item) for item in kept.items_through(self.previous_response_id)]
        if len(items := items + self.items(kept)) > MAX_MESSAGES:
            raise InputError(f"The conversation has over {MAX_MESSAGES} items. Begin a new one.")
        ignored: list[str] = []
        turns = [Turn("system", self.instructions)]
        turns += (turn for item in items for turn in item.turns(self.toolbox, ignored))
        with_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        return self._ask(
            self._thinking(self._prompt(turns), None, self.reasoning.effort),
            self.max_output_tokens,
            logprobs=self.top_logprobs if with_logprobs else None,
            one_call=not self.parallel_tool_calls,
            ignored=ignored + history.unread(turns) + self.toolbox.left_out,
            **self.text.format.held_to(),
        )

    def _prompt(self, turns: list[Turn]) -> Prompt:
        tools, choice = self.toolbox.shown.values(), self.tool_choice
        conversation = functools.partial(history.conversation, turns, found=self.toolbox.found)
        if isinstance(choice, str):
            return conversation(tools, choice)
        if choice.type != "allowed_tools":
            return conversation(tools, "required", choice.flat_name)
        allowed = {tool.flat_name for tool in choice.tools}
        return conversation((t for t in tools if t.name in allowed), choice.mode)

"""A request for a message."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from budwood import InputError
from budwood.server.answering import Ask
from budwood.server.apis import common, history
from budwood.server.apis.common import Body, Piece, ToolName
from budwood.server.apis.history import TextPiece, Turn
from budwood.server.settings import MAX_MESSAGES

_BETWEEN_BLOCKS = "\n\n"


class MessagesTool(Piece):
    """One of another type is Anthropic's own, and comes with no schema."""

    type: str = "custom"
    name: ToolName = "tool"
    description: str = ""
    input_schema: dict[str, Any] | None = None
    strict: bool = False
    defer_loading: bool = False


class ChangedTool(Piece):
    name: str = ""
    definition: MessagesTool | None = None


class Block(TextPiece):
    id: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    thinking: str = ""
    tool_use_id: str = ""
    content: "str | list[Block] | dict[str, Any]" = ""
    is_error: bool = False
    source: dict[str, Any] | str = ""
    tool_name: str = ""
    tool: ChangedTool = ChangedTool()

    @property
    def inner(self) -> "list[Block]":
        if isinstance(self.content, str):
            return [Block(text=self.content)]
        return self.content if isinstance(self.content, list) else []

    def readable(self) -> TextPiece:
        if self.type == "tool_reference":
            return TextPiece(text=f"The tool {self.tool_name} can now be called.")
        if self.type in ("search_result", "compaction"):
            return TextPiece(text=history.text_of(self.inner, _BETWEEN_BLOCKS))
        if isinstance(self.source, dict) and self.source.get("type") == "text":
            return TextPiece(text=str(self.source.get("data", "")))
        return self


class MessagesTurn(Piece):
    role: Literal["system", "user", "assistant"]
    content: str | list[Block] = ""

    @property
    def blocks(self) -> list[Block]:
        return [Block(text=self.content)] if isinstance(self.content, str) else self.content

    def turns(self) -> Iterator[Turn]:
        if self.role == "user" and not self.blocks:
            raise InputError("A user's message has no content. Give it some text.")
        texts, calls, thoughts = [], [], []
        for block in self.blocks:
            if block.type == "tool_use" and self.role == "assistant":
                calls.append((block.id, history.call(block.name, block.input)))
            elif block.type == "tool_result":
                result = [piece.readable() for piece in block.inner]
                told = history.turn("tool", result, "\n", call_id=block.tool_use_id)
                yield replace(told, content="Error: " * block.is_error + told.content)
            elif block.type in ("thinking", "redacted_thinking"):
                thoughts.append(block.thinking)
            elif block.type not in ("tool_addition", "tool_removal"):
                texts.append(block.readable())
        thinking = _BETWEEN_BLOCKS.join(filter(None, thoughts))
        if texts or calls or thinking:
            yield history.turn(
                self.role, texts, _BETWEEN_BLOCKS, calls=tuple(calls), thinking=thinking
            )


class ToolChoice(Piece):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = "?"
    disable_parallel_tool_use: bool = False


class ThinkingOptions(Piece):
    type: str = "disabled"


class OutputFormat(Piece):
    type: Literal["json_schema"]
    schema_: dict[str, Any] = Field(alias="schema")


class OutputOptions(Piece):
    format: OutputFormat | None = None
    effort: str = ""


class MessagesBody(Body):
    unserved = ("compaction", "resumption", "thread")

    messages: Annotated[list[MessagesTurn], Field(min_length=1, max_length=MAX_MESSAGES)]
    system: str | list[TextPiece] = ""
    max_tokens: int | None = None
    tools: list[MessagesTool] = []
    tool_choice: ToolChoice = ToolChoice()
    thinking: ThinkingOptions = ThinkingOptions()
    output_config: OutputOptions = OutputOptions()
    output_format: OutputFormat | None = None

    def ask(self) -> Ask:
        choice, wanted = self.tool_choice, self.output_config.format or self.output_format
        turns = [history.turn("system", self.system, _BETWEEN_BLOCKS)]
        turns += (turn for message in self.messages for turn in message.turns())
        tools, found = self._shown()
        prompt = history.conversation(
            turns,
            [common.tool(t.name, t.description, t.input_schema, t.strict) for t in tools],
            "required" if choice.type in ("any", "tool") else choice.type,
            choice.name if choice.type == "tool" else None,
            found=found,
        )
        left_out = [f"tools.{tool.type}" for tool in self.tools if tool.type != "custom"]
        return self._ask(
            self._thinking(prompt, self.thinking.type != "disabled", self.output_config.effort),
            self.max_tokens,
            one_call=choice.disable_parallel_tool_use,
            ignored=history.unread(turns) + left_out,
            **common.held_to(wanted.schema_ if wanted else None, strict=False),
        )

    def _shown(self) -> tuple[list[MessagesTool], list[str]]:
        """Also the names of those that came late.

        A deferred tool waits until the client names it, unless the server was to search.
        """
        tools = {tool.name: tool for tool in self.tools}
        show_all = any(tool.type.startswith("tool_search") for tool in self.tools)
        shown = {tool.name for tool in self.tools if show_all or not tool.defer_loading}
        found: list[str] = []
        for block in (block for message in self.messages for block in message.blocks):
            name = (block.tool.definition or block.tool).name
            if block.type == "tool_result":
                new = [piece.tool_name for piece in block.inner if piece.tool_name not in shown]
                found += new
                shown.update(new)
            elif block.type == "tool_addition":
                tools |= {name: block.tool.definition} if block.tool.definition else {}
                found.append(name)
                shown.add(name)
            elif block.type == "tool_removal":
                shown.discard(name)
        shown.add(self.tool_choice.name)
        return [t for t in tools.values() if t.name in shown and t.type == "custom"], found

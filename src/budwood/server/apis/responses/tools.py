"""The kinds of tool that Responses has, each as the plain function that a model can call."""

import json
import re
from collections.abc import Iterable
from typing import Any

from budwood import InputError
from budwood.prompt.messages import Tool
from budwood.server.apis import common
from budwood.server.apis.common import Piece, ToolName

SEARCH = "tool_search"
_FREE_TEXT = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The whole text for this tool."}},
    "required": ["input"],
}
_INPUT_OPENS = re.compile(r'\s*\{\s*"input"\s*:\s*"')
# Up to the closing quote, or to an escape or a pair of surrogates that is not whole yet.
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]|\\["\\/bfnrt]|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})'
    r"|\\u(?i:(?!d[89a-f])[0-9a-f]{4}))*+"
)
_LONGEST_UNDECIDED = 64


class TextFormat(Piece):
    type: str = "text"
    syntax: str = ""
    definition: str = ""


class ResponsesTool(Piece):
    type: str = "function"
    name: ToolName | None = None
    description: str = ""
    parameters: dict[str, Any] | None = None
    strict: bool = False
    defer_loading: bool = False
    format: TextFormat | None = None
    execution: str | None = None
    tools: "list[ResponsesTool] | None" = None


def flat_name(namespace: str, name: str) -> str:
    """Without a dot, which some models' own notation for calls uses."""
    return name if namespace in ("", "functions") else f"{namespace.rstrip('_')}__{name}"


class Toolbox:
    """What the model is shown, and the way back from the name that it calls."""

    def __init__(self, offered: list[ResponsesTool]) -> None:
        self.shown: dict[str, Tool] = {}
        self.left_out: list[str] = []
        self.found: list[str] = []
        self._items: dict[str, dict[str, str]] = {}
        # With no client to find them, deferred tools are shown at once.
        self._defers = any(t.type == SEARCH and t.execution == "client" for t in offered)
        self.add(offered)

    def add(self, tools: Iterable[ResponsesTool], within: ResponsesTool | None = None) -> list[str]:
        """Returns the names that can now be called."""
        names: list[str] = []
        for tool in sorted(tools, key=lambda tool: tool.name or ""):
            if tool.type == "namespace" and not within:
                names += self.add(tool.tools or [], within=tool)
            elif tool.type == SEARCH and tool.execution == "client":
                item = {"type": "tool_search_call", "execution": "client"}
                names.append(self._show(SEARCH, tool.description, tool, item))
            elif tool.type not in ("function", "custom"):
                self.left_out.append(f"tools.{tool.type}")
            elif not (tool.defer_loading and self._defers):
                names.append(self._show_named(tool, within, is_first=not names))
        return names

    def add_found(self, tools: Iterable[ResponsesTool]) -> list[str]:
        """What a search gave, deferred or not."""
        self._defers = False
        self.found += (names := self.add(tools))
        return names

    def item_for(self, name: str) -> dict[str, str]:
        """The fields that tell a client which tool is called."""
        return self._items.get(name, {"type": "function_call", "name": name})

    def _show_named(self, tool: ResponsesTool, within: ResponsesTool | None, is_first: bool) -> str:
        if not tool.name or (within and not within.name):
            raise InputError("A tool or a namespace has no name. Give it one.")
        kind = "custom_tool_call" if tool.type == "custom" else "function_call"
        item = {"type": kind, "name": tool.name}
        item |= {"namespace": within.name} if within and within.name else {}
        texts = [within.description if within and is_first else "", tool.description]
        if tool.type == "custom":
            texts.append('Here the text goes into the argument "input".')
            if tool.format and tool.format.definition:
                texts.append(f"Its grammar ({tool.format.syntax}):\n{tool.format.definition}")
        name = flat_name(item.get("namespace", ""), tool.name)
        return self._show(name, "\n\n".join(filter(None, texts)), tool, item)

    def _show(self, name: str, text: str, tool: ResponsesTool, item: dict[str, str]) -> str:
        if self._items.setdefault(name, item) != item:
            raise InputError(f"Two tools would both be called {name!r:.200}. Rename one.")
        parameters = _FREE_TEXT if tool.type == "custom" else tool.parameters
        self.shown.setdefault(name, common.tool(name, text, parameters, tool.strict))
        return name


def free_text(arguments: str) -> str:
    """A custom tool's input, also where the model gave its argument another name."""
    values = json.loads(arguments)
    text = values.get("input", next(iter(values.values())) if len(values) == 1 else None)
    return text if isinstance(text, str) else arguments


class FreeText:
    """A custom tool's input, as its call's arguments come."""

    def __init__(self) -> None:
        self._held = ""
        self._inside = False

    def add(self, arguments: str) -> str:
        if len(self._held) > _LONGEST_UNDECIDED:
            return ""
        self._held += arguments
        if not self._inside and (opening := _INPUT_OPENS.match(self._held)):
            self._held, self._inside = self._held[opening.end() :], True
        if not (self._inside and (whole := _WHOLE_CHARACTERS.match(self._held))):
            return ""
        self._held = self._held[whole.end() :]
        return str(json.loads(f'"{whole[0]}"', strict=False))

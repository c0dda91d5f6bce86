"""What a chat template does with tools, calls and thinking, learned by trying it."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any

from budwood.models.template import ChatTemplate
from budwood.prompt import formats
from budwood.prompt.calls import written
from budwood.prompt.formats import CALL_FORMATS, THINK, THINKING_FORMATS, CallFormat
from budwood.prompt.messages import EFFORTS, Tool, ToolCall
from budwood.prompt.parser import ReplyFormat, parse
from budwood.prompt.values import as_json
from budwood.util.errors import InputError

_LLAMA_HEADER = re.compile(r"<\|(start_header_id|header_start)\|>")
_USUAL_EFFORTS = ("low", "medium", "high")

_QUESTION, _THOUGHT, _TEXT, _RESULT = (f"trial{word}" for word in ("Ask", "Think", "Say", "Got"))
_ARGUMENTS = {"argument_name": "argument value"}
_SCHEMA = {"type": "object", "properties": {"argument_name": {"type": "string", "description": ""}}}
_TOOL = {"name": "tool_name", "description": "trialTool", "parameters": _SCHEMA}
_CALL = ToolCall("tool_name", as_json(_ARGUMENTS))
_ASKING = {"role": "user", "content": _QUESTION}
# For templates that write no calls: a tag in the template or the vocabulary names the format.
_SIGNS = (
    ("<|tool_call_start|>", formats.LFM),
    ("<|tool_list_start|>", formats.LFM),
    ("<|tool_call|>", formats.PHI),
    ("<|/tool|>", formats.PHI),
    ("<tool_call>", formats.HERMES),
)


class Dialect:
    def __init__(self, template: ChatTemplate, tags: Collection[str] = ()) -> None:
        """`tags` are those of the model's vocabulary."""
        self.template, source = template, template.source
        self._tags = tags
        # Some templates put a tag together from its parts.
        shown = source + self._render([_ASKING], think=True)
        styles = (one for one in THINKING_FORMATS if one.opening in shown or one.closing in shown)
        self.thinking = next(styles, THINK)
        ending = self._render([_ASKING]).rstrip() if "/no_think" in source else ""
        self.off_switch = "/no_think" if ending.endswith(self.thinking.opening) else ""
        """A word for the system prompt, if nothing else stops the thinking."""
        self.effort = functools.lru_cache(32)(self._effort)

    @functools.cached_property
    def tools(self) -> "ToolUse":
        """Late, since most prompts have no tools."""
        return ToolUse(self, self._tags)

    @functools.cached_property
    def thinks_inline(self) -> bool:
        """Whether it wants earlier thinking in a message's content, as Mistral's does."""
        blocks = [{"type": "thinking", "thinking": _THOUGHT}, {"type": "text", "text": _TEXT}]
        as_field = {"role": "assistant", "content": _TEXT} | thinking_fields(_THOUGHT)
        inline = self.thinking.opening + _THOUGHT
        return inline not in self._render([_ASKING, as_field, _ASKING]) and inline in self._render(
            [_ASKING, {"role": "assistant", "content": blocks}, _ASKING]
        )

    @functools.cached_property
    def drops_systems(self) -> bool:
        """Whether it shows only one of several system messages, without a word."""
        first, second = ({"role": "system", "content": text} for text in (_TEXT, _RESULT))
        shown = self._render([first, second, _ASKING])
        return bool(shown) and not (_TEXT in shown and _RESULT in shown)

    def _effort(self, wanted: str, think: bool | None) -> str:
        """The nearest word that the template takes, or none."""

        def takes(word: str) -> bool:
            return bool(self._render([_ASKING], think=True, variables={"reasoning_effort": word}))

        if "reasoning_effort" not in self.template.source or not (think or wanted in EFFORTS):
            return ""
        known = [word for word in EFFORTS if takes(word)]
        if takes("trial"):
            known = [w for w in EFFORTS if w in _USUAL_EFFORTS or f"'{w}'" in self.template.source]
        elif wanted not in EFFORTS and "none" in known:
            wanted = "high"  # its only switch for thinking, and off by default
        if wanted not in EFFORTS:
            return ""
        known = [word for word in known if word != "none" or wanted in ("none", "minimal")]
        place = EFFORTS.index(wanted)
        return min(reversed(known), key=lambda word: abs(EFFORTS.index(word) - place), default="")

    def _render(self, messages: Sequence[dict[str, Any]], **options: Any) -> str:
        """Empty if the template refuses."""
        try:
            return self.template.render(messages, **options)
        except InputError:
            return ""


class ToolUse:
    """The format is the one whose parser reads back a call that the template wrote."""

    def __init__(self, dialect: Dialect, tags: Collection[str]) -> None:
        self._dialect, source = dialect, dialect.template.source
        self._listed = [{"type": "function", "function": _TOOL}]
        system = {"role": "system", "content": _TEXT, "tools": as_json([_TOOL])}
        self.shows_tools = "trialTool" in dialect._render([_ASKING], tools=self._listed)
        self.tools_on_system = "trialTool" in dialect._render([system, _ASKING])
        """Phi's reads them from the system message."""
        self.arguments_as_text = False
        # DeepSeek's fail on an object.
        self.arguments_as_text = not self._loop()
        found = self._read_back()
        self.writes_calls = bool(found)
        if not found:
            signs = (style for sign, style in _SIGNS if sign in source or sign in tags)
            style = next(signs, formats.PLAIN)
            # Calls in an unknown format could not be read, so the model is not led to write them.
            writes_unknown = self._calls_shown(1) > 0
            if writes_unknown or style is formats.PLAIN:
                style, self.shows_tools, self.tools_on_system = formats.PLAIN, False, False
            found = style, written(style, [_CALL])
        self.format, self.example = found
        if self.format is formats.LLAMA_3 and "<|header_start|>" in source:
            self.format = formats.LLAMA_4
        shown = self._loop() if self.writes_calls else dialect._render([_ASKING, *self._turns(0)])
        self.shows_results = self.format is not formats.PLAIN and _RESULT in shown
        looping = [{"role": "system", "content": _TEXT}, _ASKING, *self._turns(1)]
        self.drops_system_in_loops = self.writes_calls and _TEXT not in (
            dialect._render(looping) or _TEXT
        )
        """Mistral Nemo's shows it only if the last message is the user's."""
        self.one_call = self.writes_calls and self._calls_shown(2) < 2
        """Whether a message has room for only one."""
        before, _, after = self._loop(content=_TEXT).partition(_RESULT)
        # Gemma's would put the text after the results, and end the turn there.
        self.text_with_calls = _TEXT not in after or _TEXT in before
        self.text_with_thinking = bool(self._loop(content=_TEXT, thinking=_THOUGHT))

    @property
    def markup(self) -> str:
        return f"{self.format.markup} <tool_response> </tool_response>"

    def call(self, name: str, arguments: dict[str, Any], call_id: str) -> dict[str, Any]:
        given = as_json(arguments) if self.arguments_as_text else arguments
        return {"id": call_id, "type": "function", "function": {"name": name, "arguments": given}}

    def _read_back(self) -> tuple[CallFormat, str] | None:
        """The format, and the trial's call as the template wrote it."""
        turn = self._loop().rpartition(_QUESTION)[2].partition(_RESULT)[0]
        tool, thinking = Tool("tool_name", parameters=as_json(_SCHEMA)), self._dialect.thinking
        for style in CALL_FORMATS:
            start = turn.find(style.tag or style.opening or "{")
            reply = ReplyFormat(thinking, style, [tool])
            if start < 0 or reply.in_channels != (style is formats.HARMONY):
                continue
            # Inside other tags, a call would pass for one that needs none.
            if not (style.tagged or _LLAMA_HEADER.search(self._dialect.template.source)):
                continue
            if _CALL in parse(reply, turn[start:]):
                last = (style.closing or style.tail or "}").strip()
                end = turn.rfind(last, start) + len(last)
                return style, turn[start:end]
        return None

    def _calls_shown(self, count: int) -> int:
        return self._loop(count).count(_ARGUMENTS["argument_name"])

    def _loop(self, calls: int = 1, **fields: str) -> str:
        turns = [_ASKING, *self._turns(calls, **fields)]
        return self._dialect._render(turns, tools=self._listed, think=True)

    def _turns(self, count: int, **fields: str) -> list[dict[str, Any]]:
        ids = [f"call{number:05}" for number in range(count or 1)]
        calls = [self.call("tool_name", _ARGUMENTS, one) for one in ids]
        made = {"tool_calls": calls} if count else {"content": _TEXT}
        result = {"role": "tool", "name": "tool", "content": _RESULT}
        results = (result | {"tool_call_id": one} for one in ids)
        return [{"role": "assistant", "content": ""} | made | fields, *results]


def thinking_fields(thinking: str) -> dict[str, str]:
    """Each family has its own name for it."""
    return dict.fromkeys(("reasoning_content", "reasoning", "thinking") * bool(thinking), thinking)

"""A prompt's text, and the places where its messages and files end."""

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from budwood.engine import Vocabulary
from budwood.models.template import ChatTemplate, unused_mark
from budwood.prompt.messages import Message, Prompt
from budwood.prompt.tokens import Rendered, Tokenized, tokenize
from budwood.prompt.tools import GEMMA, ToolFormat, tool_format
from budwood.util.errors import InputError

# SmolLM3's template obeys and deletes these wherever they stand, as in src/thinking.py.
_SWITCH = "(?:think|no_think|system_override)"
_SWITCH_INSIDE_A_WORD = re.compile(rf"(?<=\S)/(?={_SWITCH})|/(?={_SWITCH}\S)")
_ESCAPED_MARK = re.compile(r"(?i)\\{1,4}u(fdd[01])")


class PromptBuilder:
    """The text is tokenized whole, as the model saw it in training, and only then divided.

    The one exception is a tag in the user's text, which is split so that it stays text.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._parsed_template: ChatTemplate | None = None
        # By their first two characters, since there can be thousands.
        self._tags: dict[str, list[tuple[str, bool]]] = {}
        for token in vocabulary.tags:
            tag = vocabulary.piece(token).decode(errors="replace")
            is_control = vocabulary.kind(token) == "control"
            if len(tag) > 1 and (is_control or tag.strip()):
                self._tags.setdefault(tag[:2], []).append((tag, is_control))
        # Now, so that no request waits for it. One that needs a missing template says so.
        with contextlib.suppress(InputError):
            self._template()

    def build(self, prompt: Prompt) -> Tokenized:
        return tokenize(self._vocabulary, self.render(prompt))

    def render(self, prompt: Prompt) -> Rendered:
        if not (prompt.may_call or self.tool_format(prompt)):
            prompt = replace(prompt, tools=())
        texts = [text for m in prompt.messages for text in (m.content, *m.files)]
        structured = [prompt.reply_start, prompt.suffix, *map(repr, prompt.tools)]
        structured += (repr(call) for m in prompt.messages for call in m.tool_calls)
        texts = [_ESCAPED_MARK.sub(lambda m: chr(int(m[1], 16)), t) for t in texts + structured]
        split, end = unused_mark(texts, "s"), unused_mark(texts, "e")
        if prompt.raw:
            sections = self._raw_sections(prompt, split)
        else:
            sections = self._chat_sections(prompt, split, end)
        sections[-1] += self._as_text(prompt.reply_start, split, "")
        if prompt.must_call and (calls := self.tool_format(prompt)):
            sections[-1] += calls.opening
        parts = [part.encode() for part in "".join(sections).split(split)]
        lengths = (len(section.replace(split, "").encode()) for section in sections[:-1])
        splits = list(itertools.accumulate(map(len, parts[:-1])))
        return Rendered(b"".join(parts), splits, list(itertools.accumulate(lengths)), prompt.raw)

    def tool_format(self, prompt: Prompt) -> ToolFormat | None:
        """`None` if the prompt shows no tools."""
        try:
            return tool_format(self._template().source) if prompt.tools else None
        except InputError:
            if prompt.may_call:
                raise
            return None

    def _raw_sections(self, prompt: Prompt, split: str) -> list[str]:
        """The prompt is the user's own template here, so its tags count. Those in files do not."""
        sections = []
        for message in prompt.messages:
            for file in message.files:
                sections.append(self._as_text(file, split, "") + split)
            sections.append(message.content)
        if not prompt.suffix:
            return sections
        if not self._vocabulary.infill:
            raise InputError(
                "This model has no infill tokens, so it cannot write up to a suffix. "
                "Leave the suffix out, or use a model for code."
            )
        before, between, after = self._vocabulary.infill
        start, end = (self._as_text(text, split, "") for text in ("".join(sections), prompt.suffix))
        return [before + start, between + end + after]

    def _chat_sections(self, prompt: Prompt, split: str, end: str) -> list[str]:
        template = self._template()
        as_text = partial(self._as_text, split=split, markup=template.source)
        tools = [
            {"name": tool.name, "description": tool.description}
            | {"parameters": json.loads(tool.parameters)}
            for tool in prompt.tools
        ]
        tools = [{"type": "function", "function": _each_text(t, as_text)} for t in tools]
        messages = list(self._marked_messages(prompt, split, end))

        def render(mark: str) -> str:
            marked = [m | {"content": m["content"].replace(end, mark)} for m in messages]
            text = template.render(marked, tools=tools, think=bool(prompt.think), date=prompt.date)
            # A template may print a tool with Python's repr, which escapes the mark.
            return text.replace(repr(split)[1:-1], split)

        try:
            plain = render("")
        except InputError:
            messages = _alternating(messages)
            plain = render("")
        return _divide(plain, render(end).split(end))

    def _marked_messages(self, prompt: Prompt, split: str, end: str) -> Iterator[dict[str, Any]]:
        source, before = self._template().source, None
        as_text = partial(self._as_text, split=split, markup=source)
        first_question = next((m for m in prompt.messages if m.role == "user"), None)
        for message in prompt.messages:
            content = self._marked_content(message, split, end)
            # Tools and calls are not a message's text, so they end where the next text begins.
            if (prompt.tools and message is first_question) or (before and before.tool_calls):
                content = end + content
            marked: dict[str, Any] = {"role": message.role, "content": content}
            before = message
            if message.role == "tool":
                marked |= {"name": as_text(message.tool), "tool_call_id": ""}
            if not message.tool_calls:
                yield marked
                continue
            style = tool_format(source)
            calls = [
                _each_text({"name": call.name, "arguments": json.loads(call.arguments)}, as_text)
                for call in message.tool_calls
            ]
            if "tool_calls" not in source:
                written = (json.dumps(call, ensure_ascii=False) for call in calls)
                tagged = (f"{style.opening}\n{call}\n{style.closing}" for call in written)
                yield marked | {"content": "\n".join(filter(None, (content, *tagged)))}
                continue
            if style is GEMMA:
                # Its template would put the text after the results, and end the turn there.
                marked["content"] = ""
            listed = [{"type": "function", "function": call} for call in calls]
            # Llama 3 has room for one call in a message.
            for group in [listed] if style.opening else [[call] for call in listed]:
                yield marked | {"tool_calls": group}

    def _marked_content(self, message: Message, split: str, end: str) -> str:
        # A reply may hold the template's own markup, such as a thinking block.
        markup = "" if message.role == "assistant" else self._template().source
        files = (self._as_text(file.strip("\n"), split, markup) for file in message.files)
        content = self._as_text(message.content, split, markup)
        if message.role == "system" and "/no_think" in markup:
            content = _SWITCH_INSIDE_A_WORD.sub("/" + split, content)
        if words := content.rstrip():
            # Before the trailing space, which many templates trim.
            content = words + end + content[len(words) :]
        return "".join(f"<file>\n{file}\n</file>{end}\n\n" for file in files) + content

    def _as_text(self, text: str, split: str, markup: str) -> str:
        """Put `split` inside each control token, and each added token that `markup` uses."""
        tags = [
            tag
            for opening, alike in self._tags.items()
            if opening in text
            for tag, is_control in alike
            if (is_control or tag in markup) and tag in text
        ]
        if not tags:
            return text
        starts = "|".join(map(re.escape, tags))
        return re.sub(f"(?s)(?=(?:{starts})).", lambda first: first[0] + split, text)

    def _template(self) -> ChatTemplate:
        if self._parsed_template is None:
            vocabulary = self._vocabulary
            if vocabulary.chat_template is None:
                raise InputError("The model has no chat template. Use --raw, or a chat model.")
            self._parsed_template = ChatTemplate(
                vocabulary.chat_template, vocabulary.bos_text, vocabulary.eos_text
            )
        return self._parsed_template


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _alternating(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For templates that know no system role, or refuse two messages of one role in a row."""
    merged: list[dict[str, Any]] = []
    for message in messages:
        role = "user" if message["role"] == "system" else message["role"]
        if merged and merged[-1]["role"] == role and len(message) == len(merged[-1]) == 2:
            merged[-1]["content"] += "\n\n" + message["content"]
        else:
            merged.append(message | {"role": role})
    return merged


def _divide(text: str, like: list[str]) -> list[str]:
    """Divide `text` as `like` is. They differ where a mark has changed what a template trims."""
    sections, at = [], 0
    for section in like[:-1]:
        found = text.find(section, at)
        if found >= 0:
            stop = found + len(section)
        else:
            pairs = zip(section, text[at : at + len(section)], strict=False)
            stop = at + sum(1 for _ in itertools.takewhile(lambda p: p[0] == p[1], pairs))
        sections.append(text[at:stop])
        at = stop
    return [*sections, text[at:]]

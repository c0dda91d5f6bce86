"""A prompt's text, and the places where its messages and files end."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from budwood.engine import Vocabulary
from budwood.models.template import ChatTemplate, unused_mark
from budwood.prompt.dialect import Dialect
from budwood.prompt.formats import THINK
from budwood.prompt.messages import Message, Prompt, ToolCall
from budwood.prompt.parser import ReplyFormat
from budwood.prompt.tokens import Rendered, Tokenized, tokenize
from budwood.prompt.turns import Turn, apart, each_text, shapes, turns_of, with_switch
from budwood.prompt.values import as_json
from budwood.util.errors import InputError

# Some templates obey and delete these wherever they stand, as in src/thinking.py.
_SWITCH = "(?:think|no_think|system_override)"
_SWITCH_INSIDE_A_WORD = re.compile(rf"(?<=\S)/(?={_SWITCH})|/(?={_SWITCH}\S)")
_ESCAPED_MARK = re.compile(r"(?i)\\{1,4}u(fdd[01])")


class PromptBuilder:
    """The text is tokenized whole, as the model saw it in training, and only then divided.

    The one exception is a tag in the user's text, which is split so that it stays text.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._learned: Dialect | None = None
        # By their first two characters, since there can be thousands.
        self._tags: dict[str, list[tuple[str, bool]]] = {}
        for token in vocabulary.tags:
            tag = vocabulary.piece(token).decode(errors="replace")
            is_control = vocabulary.kind(token) == "control"
            if len(tag) > 1 and (is_control or tag.strip()):
                self._tags.setdefault(tag[:2], []).append((tag, is_control))
        # Now, so that no request waits for it. One that needs a missing template says so.
        with contextlib.suppress(InputError):
            self._dialect()

    def build(self, prompt: Prompt) -> Tokenized:
        return tokenize(self._vocabulary, self.render(prompt))

    def render(self, prompt: Prompt) -> Rendered:
        texts = [text for m in prompt.messages for text in (m.content, m.thinking, *m.files)]
        structured = [prompt.reply_start, prompt.suffix, prompt.variables, *map(repr, prompt.tools)]
        structured += (repr(call) for m in prompt.messages for call in m.tool_calls)
        texts = [_ESCAPED_MARK.sub(lambda m: chr(int(m[1], 16)), t) for t in texts + structured]
        split, end = unused_mark(texts, "s"), unused_mark(texts, "e")
        if prompt.raw:
            sections, reply, lead = self._raw_sections(prompt, split), None, ""
        else:
            sections = self._chat_sections(prompt, split, end)
            reply, lead = self._reply_format(prompt, sections[-1])
        sections[-1] += lead + self._as_text(prompt.reply_start, split, "")
        parts = [part.encode() for part in "".join(sections).split(split)]
        lengths = (len(section.replace(split, "").encode()) for section in sections[:-1])
        splits = list(itertools.accumulate(map(len, parts[:-1])))
        ends = list(itertools.accumulate(lengths))
        return Rendered(b"".join(parts), splits, ends, prompt.raw, reply)

    def _reply_format(self, prompt: Prompt, ending: str) -> tuple[ReplyFormat, str]:
        """With the tags that must stand between the prompt's `ending` and a reply's given start."""
        dialect, start = self._dialect(), prompt.reply_start
        style, calls = dialect.thinking, dialect.tools.format if prompt.tools else None
        reply = ReplyFormat(style, calls, prompt.tools).after(ending)
        if not start:
            return reply, ""
        if start.lstrip().startswith(style.opening):
            return replace(reply, begun="text" if style.closing in start else "thinking"), ""
        closing = (style.closing + "\n\n" * (style is THINK)) * (reply.begun == "thinking")
        return replace(reply, begun="text"), closing + style.answer * (reply.begun != "text")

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
        dialect = self._dialect()
        as_text = partial(self._as_text, split=split, markup=self._markup(prompt))
        tools = [
            {"name": tool.name, "description": tool.description}
            | {"parameters": json.loads(tool.parameters)}
            for tool in prompt.tools
        ]
        tools = [{"type": "function", "function": each_text(t, as_text)} for t in tools]
        turns = turns_of(list(self._marked_messages(prompt, split, end)), dialect)
        if prompt.think is False and dialect.off_switch:
            turns = with_switch(turns, dialect.off_switch)
        variables = each_text(json.loads(prompt.variables or "{}"), as_text)
        if effort := dialect.effort(prompt.effort, prompt.think):
            variables["reasoning_effort"] = effort

        def render(turns: list[Turn], tools: list[Turn], mark: str) -> str:
            marked = [turn | {"content": turn["content"].replace(end, mark)} for turn in turns]
            text = dialect.template.render(
                marked, tools=tools, think=prompt.think, variables=variables, date=prompt.date
            )
            # A template may print a tool with Python's repr, which escapes the mark.
            return text.replace(repr(split)[1:-1], split)

        refusals = []
        for shaped, listed in shapes(turns, tools, dialect):
            try:
                return _divide(render(shaped, listed, ""), render(shaped, listed, end).split(end))
            except InputError as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _marked_messages(self, prompt: Prompt, split: str, end: str) -> Iterator[Message]:
        markup, before = self._markup(prompt), None
        as_text = partial(self._as_text, split=split, markup=markup)
        first_question = next((m for m in prompt.messages if m.role == "user"), None)
        for given in prompt.messages:
            message = apart(given, self._dialect())
            content = self._marked_content(message, markup, split, end)
            # Tools and calls are not a message's text, so they end where the next text begins.
            if (prompt.tools and given is first_question) or (before and before.tool_calls):
                content = end + content
            calls = (
                ToolCall(
                    as_text(call.name), as_json(each_text(json.loads(call.arguments), as_text))
                )
                for call in message.tool_calls
            )
            tool, thinking = as_text(message.tool), as_text(message.thinking)
            yield Message(message.role, content, (), tuple(calls), tool, thinking)
            before = message

    def _markup(self, prompt: Prompt) -> str:
        """Holds each tag that means something in this prompt."""
        dialect = self._dialect()
        uses_tools = prompt.tools or any(m.tool_calls or m.role == "tool" for m in prompt.messages)
        return dialect.template.source + (dialect.tools.markup if uses_tools else "")

    def _marked_content(self, message: Message, markup: str, split: str, end: str) -> str:
        # A reply may hold the template's own markup, such as a thinking block.
        if message.role == "assistant" and self._dialect().thinking is THINK:
            markup = ""
        files = (self._as_text(file.strip("\n"), split, markup) for file in message.files)
        content = self._as_text(message.content, split, markup)
        if words := content.rstrip():
            # Before the trailing space, which many templates trim.
            content = words + end + content[len(words) :]
        return "".join(f"<file>\n{file}\n</file>{end}\n\n" for file in files) + content

    def _as_text(self, text: str, split: str, markup: str) -> str:
        """Put `split` inside each control token, and each added token that `markup` uses."""
        if "/no_think" in markup:
            text = _SWITCH_INSIDE_A_WORD.sub("/" + split, text)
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

    def _dialect(self) -> Dialect:
        if self._learned is None:
            vocabulary = self._vocabulary
            if vocabulary.chat_template is None:
                raise InputError("The model has no chat template. Use --raw, or a chat model.")
            template = ChatTemplate(
                vocabulary.chat_template, vocabulary.bos_text, vocabulary.eos_text
            )
            self._learned = Dialect(template, {t for some in self._tags.values() for t, _ in some})
        return self._learned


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

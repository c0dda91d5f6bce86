"""A prompt's tokens, and the places where its messages and files end."""

import bisect
import itertools
import re
from dataclasses import dataclass

from budwood.engine import Vocabulary
from budwood.errors import InputError
from budwood.graft.request import Message, Prompt
from budwood.models.template import ChatTemplate, unused_mark

_WINDOW, _LONGEST_TAG = 4096, 256


@dataclass(frozen=True)
class Tokenized:
    tokens: list[int]
    pieces: list[bytes]
    """The text of each token."""
    boundaries: list[int]
    """For each file and each message that has text, in order: the tokens up to its end."""


class PromptBuilder:
    """The text is tokenized whole, as the model saw it in training, and only then divided.

    The one exception is a tag in the user's text, which is split so that it stays text.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._parsed_template: ChatTemplate | None = None

    def build(self, prompt: Prompt) -> Tokenized:
        texts = [text for m in prompt.messages for text in (m.content, *m.files)]
        split, end = unused_mark(texts, "s"), unused_mark(texts, "e")
        if prompt.raw:
            sections = self._raw_sections(prompt, split)
        else:
            sections = self._chat_sections(prompt, split, end)
        sections[-1] += prompt.reply_start
        text = "".join(sections)
        tokens = [
            token
            for index, part in enumerate(text.split(split))
            for token in self._vocabulary.encode(part, special=True, continues=index > 0)
        ]
        leading = self._vocabulary.leading_token
        if leading is not None and tokens[:1] != [leading]:
            tokens.insert(0, leading)
        pieces = [self._vocabulary.piece(token) for token in tokens]
        encoded = [section.replace(split, "").encode() for section in sections]
        token_ends = _align(pieces, b"".join(encoded))
        section_ends = itertools.accumulate(map(len, encoded[:-1]))
        boundaries = [bisect.bisect(token_ends, at) for at in section_ends]
        if prompt.raw:
            # With no reply header to stand last, only the last token is computed each time.
            boundaries.append(len(tokens) - 1)
        return Tokenized(tokens, pieces, boundaries)

    def _raw_sections(self, prompt: Prompt, split: str) -> list[str]:
        """The prompt is the user's own template here, so its tags count. Those in files do not."""
        sections = []
        for message in prompt.messages:
            for file in message.files:
                sections.append(self._as_text(file, split, "") + split)
            sections.append(message.content)
        return sections

    def _chat_sections(self, prompt: Prompt, split: str, end: str) -> list[str]:
        template = self._template()
        marked = [(m.role, self._marked_content(m, split, end)) for m in prompt.messages]

        def render(mark: str) -> str:
            messages = [{"role": role, "content": text.replace(end, mark)} for role, text in marked]
            return template.render(messages, think=prompt.think, date=prompt.date)

        return _divide(render(""), render(end).split(end))

    def _marked_content(self, message: Message, split: str, end: str) -> str:
        # A reply may hold the template's own markup, such as a thinking block.
        markup = "" if message.role == "assistant" else self._template().source
        files = (self._as_text(file.strip("\n"), split, markup) for file in message.files)
        content = self._as_text(message.content, split, markup)
        if words := content.rstrip():
            # Before the trailing space, which many templates trim.
            content = words + end + content[len(words) :]
        return "".join(f"<file>\n{file}\n</file>{end}\n\n" for file in files) + content

    def _as_text(self, text: str, split: str, markup: str) -> str:
        """Put `split` inside each control token, and each added token that `markup` uses."""
        vocabulary = self._vocabulary
        tags = []
        # In overlapping windows, as the engine's search for tags is quadratic in their number.
        windows = (text[at : at + _WINDOW + _LONGEST_TAG] for at in range(0, len(text), _WINDOW))
        for token in {t for window in windows for t in vocabulary.encode(window, special=True)}:
            if (kind := vocabulary.kind(token)) != "text":
                tag = vocabulary.piece(token).decode(errors="replace")
                if len(tag) > 1 and (kind == "control" or (tag.strip() and tag in markup)):
                    tags.append(tag)
        if not tags:
            return text
        starts = "|".join(map(re.escape, sorted(tags)))
        parts = re.sub(f"(?s)(?=(?:{starts})).", lambda first: first[0] + split, text)
        # The rest of one tag may be another.
        pieces = parts.split(split)
        again = {piece: self._as_text(piece, split, markup) for piece in set(pieces) - {text}}
        return split.join(again.get(piece, piece) for piece in pieces)

    def _template(self) -> ChatTemplate:
        if self._parsed_template is None:
            vocabulary = self._vocabulary
            if vocabulary.chat_template is None:
                raise InputError("The model has no chat template. Use --raw, or a chat model.")
            self._parsed_template = ChatTemplate(
                vocabulary.chat_template, vocabulary.bos_text, vocabulary.eos_text
            )
        return self._parsed_template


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


def _align(pieces: list[bytes], text: bytes) -> list[int]:
    """Where each token ends in `text`. Tokenizers add spaces, and drop bytes that they lack."""
    ends: list[int] = []
    at = 0
    for piece in pieces:
        if text.startswith(piece, at):
            at += len(piece)
        elif piece.startswith(b" ") and text.startswith(piece[1:], at):
            at += len(piece) - 1
        elif ends and (found := text.find(piece, at, at + len(piece) + 64)) >= 0:
            at = found + len(piece)
        ends.append(at)
    return ends

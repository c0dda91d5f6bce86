"""Where the state of a model's recurrent layers is stored.

A graft can end only at such a checkpoint. One can be as large as the KV of thousands of tokens, so
they go where the next prompt is likely to part from this one. No choice here changes a bit.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from budwood.engine import Engine
from budwood.generation.chunking import Chunked
from budwood.prompt.messages import Prompt
from budwood.prompt.tokens import Rendered
from budwood.store import BlockStore, Link

# Within long text, the checkpoints take a quarter as much disk as the KV between them.
_KV_PER_CHECKPOINT = 4
_WIDEST_SPACING = 8192
_LEAST_GAIN_OF_SPACING = 1 / 128


@dataclass(frozen=True)
class Plan:
    """By the number of tokens before each checkpoint."""

    stored: frozenset[int] = frozenset()
    resident: frozenset[int] = frozenset()
    """Those that also stay in memory, with the sequence."""
    least_gain: int = 0
    """Fewer tokens than this are not worth a checkpoint of their own."""

    def among(self, links: list[Link]) -> list[Link]:
        """The chunks, each followed by its checkpoint if it has one."""
        each = ([link, link.checkpoint] if link.end in self.stored else [link] for link in links)
        return list(itertools.chain(*each))


def plan(engine: Engine, prompt: Prompt, chunked: Chunked, links: list[Link]) -> Plan:
    """`links` are those of its chunks that are to be deposited."""
    if not (engine.checkpoint_bytes and links):
        return Plan()
    as_tokens = engine.checkpoint_bytes // max(engine.token_bytes, 1)
    spacing = min(max(_KV_PER_CHECKPOINT * as_tokens, 1), _WIDEST_SPACING)
    least_gain, ends = int(spacing * _LEAST_GAIN_OF_SPACING), {link.end for link in links}
    last, likely = links[-1].end, [0]
    for end in sorted(ends.intersection(_partings(prompt, chunked)) - {last}):
        if end - likely[-1] >= least_gain:
            likely.append(end)
    likely.append(last)
    sparse = {
        link.end
        for link in links
        if link.start // spacing < link.end // spacing
        and all(abs(link.end - other) >= spacing // 2 for other in likely)
    }
    return Plan(frozenset({*likely[1:], *sparse}), frozenset(likely[1:]), least_gain)


def fetch(store: BlockStore, engine: Engine, links: list[Link], parts: Mapping[str, str]) -> None:
    """From the store's remote: the chunks, and the last checkpoint that they lead to."""
    store.fetch(links, parts)
    held = list(itertools.takewhile(store.holds, links)) if engine.checkpoint_bytes else []
    while held and not store.holds(held[-1].checkpoint):
        store.fetch([*held, held[-1].checkpoint], parts)
        if not store.holds(held[-1].checkpoint):
            held.pop()


def _partings(prompt: Prompt, chunked: Chunked) -> list[int]:
    """The ends of the system prompt and tools, of all before the question, and of the question."""
    boundaries = chunked.tokenized.boundaries
    opening = boundaries[: _opening_sections(prompt, chunked.rendered)][-1:]
    # A tool's result is seldom replaced by another, while a question often is.
    if prompt.messages and prompt.messages[-1].role == "tool":
        # Many templates drop a tool loop's thinking at the next question, and so part at this one.
        return [*opening, *_question_ends(prompt, chunked)[-1:], *boundaries[-1:]]
    # A raw prompt is cut before its last token, where a longer one is not.
    raw = [link.start for link in chunked.links[-2:-1]] if prompt.raw else []
    return [*opening, *boundaries[-2:], *raw]


def _opening_sections(prompt: Prompt, rendered: Rendered) -> int:
    """Tools end where the first question begins. A template may show only one system message."""
    leading = itertools.takewhile(
        lambda one: one.role != "user" if prompt.tools else one.role == "system", prompt.messages
    )
    texts = (text.strip().encode() for one in leading for text in (*one.files, one.content))
    return sum(bool(text) and text in rendered.text for text in texts) + bool(prompt.tools)


def _question_ends(prompt: Prompt, chunked: Chunked) -> list[int]:
    """Found by its words, since a template may leave out any message after it."""
    asked = (one.content for one in reversed(prompt.messages) if one.role == "user")
    words, rendered = next(asked, "").strip().encode(), chunked.rendered
    ends = zip(chunked.tokenized.boundaries, rendered.section_ends, strict=False)
    return [tokens for tokens, at in ends if rendered.text.endswith(words, 0, at)]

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
    leading = itertools.takewhile(lambda message: message.role == "system", prompt.messages)
    opening = sum(len(one.files) + bool(one.content.strip()) for one in leading) + bool(
        prompt.tools
    )
    # A tool's result is seldom replaced by another, while a question often is.
    is_result = bool(prompt.messages) and prompt.messages[-1].role == "tool"
    # A raw prompt is cut before its last token, where a longer one is not.
    raw = [link.start for link in chunked.links[-2:-1]] if prompt.raw else []
    return [*boundaries[:opening][-1:], *boundaries[-1 if is_result else -2 :], *raw]

"""Checking blocks from elsewhere by computing them again."""

import random
from collections.abc import Mapping
from pathlib import Path

from budwood.engine import Engine, KVSequence
from budwood.store.block import Link, read_link
from budwood.store.open_block import OpenBlock
from budwood.util.errors import BudwoodError
from budwood.util.progress import OnProgress, Progress


def recompute(
    engine: Engine, files: Mapping[bytes, Path], sample: int | None, on_progress: OnProgress
) -> tuple[int, set[bytes]]:
    """Returns how many were compared, and the keys of those that cannot be.

    Their chain has a gap, or is longer than this context, which a portable block's may be.
    """
    parents, ends = dict[bytes, bytes | None](), dict[bytes, int]()
    checkpoints: dict[bytes, bytes] = {}
    places = (
        (link.start, link.parent, len(link.tokens)) for link in map(read_link, files.values())
    )
    for (start, parent, length), key in sorted(zip(places, files, strict=True)):
        if (start == 0 or ends.get(parent) == start) and start + length <= engine.context:
            parents[key] = parent if start else None
            if length:
                ends[key] = start + length
            else:
                checkpoints[parent] = key
    # Each checkpoint follows its chunk, after which the engine has just that state.
    whole = [one for key in files if key in ends for one in (key, checkpoints.get(key)) if one]
    # Not from a seed, which the maker of a pack could know.
    drawn = set(random.SystemRandom().sample(whole, min(sample or len(whole), len(whole))))
    held: list[bytes] = []
    sequence = engine.sequence()
    for done, key in enumerate(key for key in whole if key in drawn):
        on_progress(Progress("Recomputing", done, len(drawn), "items"))
        chain = [key]
        while before := parents[chain[-1]]:
            chain.append(before)
        chain.reverse()
        if not held or held != chain[: len(held)] or len(held) == len(chain):
            sequence.keep(0)
            sequence, held = engine.sequence(), []
        steps = chain[len(held) :]
        restored = _restorable(engine, steps, checkpoints)
        computed = steps[sum(step in ends for step in restored) :]
        for step in (*restored, *computed):
            with OpenBlock(files[step]) as block:
                holds = _holds(engine, sequence, block.link, block.state(), step in computed)
            if not holds:
                sequence.keep(0)
                raise BudwoodError(
                    f"Block {step.hex()[:12]} is not what this model computes from its tokens. "
                    "Nothing was imported. Do not trust the pack's source."
                )
        sequence.checkpoints.clear()
        held = chain if key in ends else chain[:-1]
    sequence.keep(0)
    on_progress(Progress("Recomputing", len(drawn), len(drawn), "items"))
    return len(drawn), files.keys() - parents.keys()


def _restorable(engine: Engine, steps: list[bytes], checkpoints: dict[bytes, bytes]) -> list[bytes]:
    """What need not be computed on the way to the last step."""
    if not engine.checkpoint_bytes:
        return steps[:-1]
    for count in range(len(steps) - 1, 0, -1):
        if (checkpoint := checkpoints.get(steps[count - 1])) and checkpoint != steps[-1]:
            return [*steps[:count], checkpoint]
    return []


def _holds(
    engine: Engine, sequence: KVSequence, link: Link, state: memoryview, compute: bool
) -> bool:
    if not link.tokens:
        if not engine.checkpoint_bytes:
            return False
        return sequence.checkpoint() == state if compute else sequence.resume(state)
    if len(link.tokens) > engine.max_batch or max(link.tokens) >= engine.vocabulary.size:
        return False
    if not compute:
        return sequence.restore(state, len(link.tokens))
    sequence.read(link.tokens)
    return sequence.save(link.start, link.end) == state

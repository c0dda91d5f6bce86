"""What happens to the logits when KV is used anywhere but where it was computed."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from budwood.audit.divergence import Divergence, diverge
from budwood.audit.reports import PositionRow
from budwood.audit.samples import MAX_SAMPLES, prose
from budwood.engine.inexact import InexactEngine
from budwood.engine.protocol import KVSequence, Logits
from budwood.util.errors import BudwoodError, InputError
from budwood.util.progress import OnProgress, Progress

DISTANCES = (1, 16, 256, 4096)
_BLOCK, _QUESTION, _STEPS = 64, 8, 4
_TASK = "Comparing positions"


@dataclass(frozen=True)
class _Case:
    name: str
    reference: str
    distance: int = 0


def study_positions(
    engine: InexactEngine, count: int, seed: int, on_progress: OnProgress
) -> list[PositionRow]:
    if not 1 <= count <= MAX_SAMPLES:
        raise InputError(f"--samples must be from 1 to {MAX_SAMPLES:,}, not {count}.")
    found: dict[_Case, list[Divergence]] = {}
    for number in range(count):
        on_progress(Progress(_TASK, number, count, "items"))
        draw = random.Random(f"{seed} {number}")
        tokens = engine.vocabulary.encode("".join(prose(draw) for _ in range(30)), special=False)
        leading = engine.vocabulary.leading_token
        for case, apart in _compare(engine, tokens if leading is None else [leading, *tokens]):
            found.setdefault(case, []).append(apart)
    on_progress(Progress(_TASK, count, count, "items"))
    return [_row(case, runs) for case, runs in found.items()]


def _compare(engine: InexactEngine, tokens: list[int]) -> Iterator[tuple[_Case, Divergence]]:
    size = min(_BLOCK, engine.window or _BLOCK, (engine.max_batch - _QUESTION) // 2)
    first, second, rest = tokens[:size], tokens[size : 2 * size], tokens[2 * size :]

    def answer(sequence: KVSequence, before: Sequence[int] = ()) -> list[Logits]:
        """The same further tokens in every run, so that all steps compare."""
        steps = ([token] for token in rest[_QUESTION : _QUESTION + _STEPS - 1])
        return [sequence.predict(batch)[0] for batch in ([*before, *rest[:_QUESTION]], *steps)]

    def compute(position: int, *blocks: list[int]) -> tuple[KVSequence, list[memoryview]]:
        sequence, states = engine.sequence_at(position), []
        for block in blocks:
            sequence.read(block)
            states.append(sequence.save(sequence.length - size, sequence.length))
        return sequence, states

    def restored(*states: memoryview, checkpoint: memoryview | None = None) -> KVSequence:
        sequence = engine.sequence()
        has_kv = all(sequence.restore(state, size) for state in states)
        if not (has_kv and (checkpoint is None or sequence.resume(checkpoint))):
            raise BudwoodError("The engine refused a block. Run `budwood audit exact`.")
        return sequence

    sequence, chain = compute(0, first, second)
    checkpoint = sequence.checkpoint() if engine.checkpoint_bytes else None
    in_sequence = answer(sequence)
    grafted = answer(restored(*chain, checkpoint=checkpoint))
    yield _Case("own position", "fresh, with the same cuts"), diverge(in_sequence, grafted)
    uncut = answer(engine.sequence(), [*first, *second])
    yield _Case("in sequence", "one uncut pass"), diverge(uncut, in_sequence)
    if not engine.can_move:
        return
    stitched = answer(restored(chain[0], *compute(size, second)[1]))
    yield _Case("stitched", "in sequence"), diverge(in_sequence, stitched)
    at_zero = answer(restored(chain[0]))
    for distance in DISTANCES:
        there = answer(compute(distance, first)[0])
        engine.move(sequence := restored(chain[0]), distance)
        yield _Case("re-rotated", "fresh there", distance), diverge(there, answer(sequence))
        # Rotary attention sees only distances, so these two differ by rounding alone.
        yield _Case("rounding floor", "fresh there", distance), diverge(there, at_zero)


def _row(case: _Case, runs: list[Divergence]) -> PositionRow:
    kls = [kl for run in runs for kl in run.kls]
    return PositionRow(
        case.name,
        case.reference,
        case.distance,
        samples=len(runs),
        equal=sum(run.equal for run in runs),
        mean_kl=sum(kls) / len(kls),
        max_kl=max(kls),
        argmax_agreement=sum(run.same_argmax for run in runs) / len(kls),
    )

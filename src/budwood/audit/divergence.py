"""How far two runs' logits are apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from budwood.engine.protocol import Logits


@dataclass(frozen=True)
class Divergence:
    equal: bool
    kls: list[float]
    """For each step, the KL divergence of the run from its reference, in nats."""
    same_argmax: int


def diverge(reference: Sequence[Logits], run: Sequence[Logits]) -> Divergence:
    """Steps that only one of them took count as unequal, and have no KL."""
    pairs = list(zip(reference, run, strict=False))
    return Divergence(
        len(reference) == len(run) and all(a.tobytes() == b.tobytes() for a, b in pairs),
        [_kl(*pair) for pair in pairs],
        sum(int(a.argmax() == b.argmax()) for a, b in pairs),
    )


def _kl(reference: Logits, run: Logits) -> float:
    # Some models forbid tokens with a logit of minus infinity.
    wanted, found = (np.maximum(logits.astype(np.float64), -1e30) for logits in (reference, run))
    for logits in (wanted, found):
        logits -= logits.max()
        logits -= np.log(np.exp(logits).sum())
    return max(float((np.exp(wanted) * (wanted - found)).sum()), 0.0)

"""Choosing each token: a pure function of the logits, the settings and the seed."""

import collections
import random
import secrets
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from budwood import kernels
from budwood.engine.protocol import Logits
from budwood.generation.request import Sampling

# Nearly always enough to hold the nucleus, and far quicker to sort than a whole vocabulary.
_LIKELY_NUCLEUS = 1024
_TOKENS_THAT_REPEAT = 64


class Sampler:
    def __init__(self, settings: Sampling, suppressed: Sequence[int] = ()) -> None:
        self._settings, self._suppressed = settings, list(suppressed)
        self._recent = collections.deque[int](maxlen=_TOKENS_THAT_REPEAT)
        self._chosen: collections.Counter[int] = collections.Counter()
        self.seed: int | None = None
        if settings.temp > 0:
            self.seed = secrets.randbits(32) if settings.seed is None else settings.seed
        # Python promises this generator's sequence across versions; NumPy's Generator does not.
        # As text, since the seeds 1 and -1 would give one sequence.
        self._random = random.Random(str(self.seed))

    def choose(self, logits: Logits, allowed: NDArray[np.bool_] | None = None) -> int:
        """Leaves `logits` as they are."""
        settings = self._settings
        penalised = settings.presence_penalty or settings.frequency_penalty
        if penalised or settings.logit_bias or settings.repeat_penalty != 1 or self._suppressed:
            logits = logits.copy()
            if settings.repeat_penalty != 1:
                recent, penalty = list(self._recent), np.float32(settings.repeat_penalty)
                values = logits[recent]
                logits[recent] = np.where(values > 0, values / penalty, values * penalty)
            logits[self._suppressed] = -np.inf
            for token, count in self._chosen.items():
                logits[token] -= settings.presence_penalty + count * settings.frequency_penalty
            for token, bias in settings.logit_bias:
                logits[token] += bias
        if allowed is not None:
            logits = np.where(allowed, logits, np.float32(-np.inf))
        return self._draw(logits)

    def accept(self, token: int) -> None:
        self._chosen[token] += 1
        self._recent.append(token)

    def _draw(self, logits: Logits) -> int:
        temp, top_p = self._settings.temp, self._settings.top_p
        if temp == 0:
            return int(logits.argmax())
        with np.errstate(over="ignore"):
            weights = kernels.exp((logits.astype(np.float64) - logits.max()) / temp)
        least = self._settings.min_p
        if 0 < (top_k := self._settings.top_k) < len(weights):
            least = max(least, np.partition(weights, -top_k)[-top_k])
        if least:
            weights[weights < least] = 0
        candidates = np.arange(len(weights))
        if top_p < 1:
            needed = top_p * _total(weights)
            if len(weights) > _LIKELY_NUCLEUS:
                least = np.partition(weights, -_LIKELY_NUCLEUS)[-_LIKELY_NUCLEUS]
                if _total(weights[weights >= least]) >= needed:
                    candidates = np.flatnonzero(weights >= least)
            candidates = candidates[np.argsort(-weights[candidates], kind="stable")]
            candidates = candidates[: np.searchsorted(weights[candidates].cumsum(), needed) + 1]
        running = weights[candidates].cumsum()
        place = np.searchsorted(running, self._random.random() * running[-1], side="right")
        return int(candidates[min(int(place), len(candidates) - 1)])


def log_probabilities(logits: Logits) -> NDArray[np.float64]:
    shifted: NDArray[np.float64] = logits.astype(np.float64) - logits.max()
    return shifted - kernels.log(_total(kernels.exp(shifted)))


def _total(values: NDArray[np.float64]) -> float:
    # In order. NumPy is free to group a plain sum as its version or the CPU likes.
    return float(values.cumsum()[-1])

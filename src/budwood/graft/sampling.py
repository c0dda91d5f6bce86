"""Choosing each token: a pure function of the logits, the settings and the seed."""

import random
import secrets

import numpy as np

from budwood.engine.protocol import Logits
from budwood.graft.request import Sampling

# Nearly always enough to hold the nucleus, and far quicker to sort than a whole vocabulary.
_LIKELY_NUCLEUS = 1024


class Sampler:
    def __init__(self, settings: Sampling) -> None:
        self._settings = settings
        self.seed: int | None = None
        if settings.temp > 0:
            self.seed = secrets.randbits(32) if settings.seed is None else settings.seed
        # Python promises this generator's sequence across versions; NumPy's Generator does not.
        # As text, since the seeds 1 and -1 would give one sequence.
        self._random = random.Random(str(self.seed))

    def choose(self, logits: Logits) -> int:
        temp, top_p = self._settings.temp, self._settings.top_p
        if temp == 0:
            return int(logits.argmax())
        with np.errstate(over="ignore"):
            weights = np.exp((logits.astype(np.float64) - logits.max()) / temp)
        candidates = np.arange(len(weights))
        if top_p < 1:
            needed = top_p * weights.sum()
            if len(weights) > _LIKELY_NUCLEUS:
                least = np.partition(weights, -_LIKELY_NUCLEUS)[-_LIKELY_NUCLEUS]
                if weights[weights >= least].sum() >= needed:
                    candidates = np.flatnonzero(weights >= least)
            candidates = candidates[np.argsort(-weights[candidates], kind="stable")]
            candidates = candidates[: np.searchsorted(weights[candidates].cumsum(), needed) + 1]
        running = weights[candidates].cumsum()
        place = np.searchsorted(running, self._random.random() * running[-1], side="right")
        return int(candidates[min(int(place), len(candidates) - 1)])

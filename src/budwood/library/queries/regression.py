"""A ridge regression from a wording's terms and meaning to its method."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from budwood.library.queries.mentions import is_mark
from budwood.library.queries.query import Fitted
from budwood.search.words import words

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Floats = NDArray[Any]

# This bounds the system that is solved, however many wordings there are.
_MOST_TERMS = 2000
_RIDGE = 0.15
_PAIR_WEIGHT = 0.6


class Terms:
    """Stems and pairs of them, each weighed by how few methods have it."""

    def __init__(self, fitted: Fitted) -> None:
        self.stems = [stems(wording.marks) for wording in fitted.wordings]
        held = collections.defaultdict(set)
        counts: collections.Counter[str] = collections.Counter()
        for wording, own in zip(fitted.wordings, self.stems, strict=True):
            counts.update(terms := _terms(own))
            for term in terms:
                held[term].add(wording.query)
        most = math.log(len(fitted.queries) + 2) + 1
        self.rarity = {term: 1 - math.log(len(some) + 1) / most for term, some in held.items()}
        self.numbers = {term: n for n, (term, _) in enumerate(counts.most_common(_MOST_TERMS))}
        self.of_wordings = [self.weights(own) for own in self.stems]

    def weights(self, own: Sequence[str]) -> dict[str, float]:
        raw = {
            term: count * self.rarity.get(term, 1.0) * (_PAIR_WEIGHT if " " in term else 1)
            for term, count in collections.Counter(_terms(own)).items()
        }
        length = math.hypot(*raw.values()) or 1.0
        return {term: weight / length for term, weight in raw.items()}

    def dense(self, weights: dict[str, float]) -> Floats:
        import numpy as np

        row = np.zeros(len(self.numbers), np.float32)
        for term in weights.keys() & self.numbers.keys():
            row[self.numbers[term]] = weights[term]
        return row


def regression(fitted: Fitted, vectors: Floats | None) -> Floats:
    """A row for each term and then for each value of a vector, and a column for each method."""
    import numpy as np

    terms = Terms(fitted)
    inputs = np.stack([terms.dense(weights) for weights in terms.of_wordings])
    if vectors is not None:
        inputs = np.hstack([inputs, unit(vectors)])
    methods = [wording.query for wording in fitted.wordings]
    ridge = _RIDGE * np.eye(min(inputs.shape), dtype=np.float32)
    if len(inputs) < inputs.shape[1]:
        targets = np.eye(len(fitted.queries), dtype=np.float32)[methods]
        solved: Floats = inputs.T @ np.linalg.solve(inputs @ inputs.T + ridge, targets)
    else:
        sums = np.zeros((len(fitted.queries), inputs.shape[1]), np.float32)
        np.add.at(sums, methods, inputs)
        solved = np.linalg.solve(inputs.T @ inputs + ridge, sums.T)
    return solved.astype("<f2")


def stems(marks: Iterable[str]) -> list[str]:
    return [stem for mark in marks for stem in ([mark] if is_mark(mark) else words(mark) or [mark])]


def unit(vectors: Floats) -> Floats:
    import numpy as np

    rows = vectors.astype(np.float32)
    scaled: Floats = rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-6)
    return scaled


def _terms(own: Sequence[str]) -> list[str]:
    return [*own, *map(" ".join, itertools.pairwise(["^", *own, "$"]))]

"""How near texts are in meaning, on a scale that is much the same for every embedder.

Vectors are rounded to bytes. Their products are whole numbers, and so the same on every CPU.
"""

from __future__ import annotations

import functools
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from budwood.search.embedder import Embedder

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Rounded = NDArray[np.int8]

Nearness = Callable[[Sequence[str], Sequence[str]], list[list[float]]]

# The root mean square of a vector's bytes, which leaves room for values of ten times that.
_USUAL_VALUE = 13
_WHOLE_TEXT_WEIGHT = 1 / 3
_UNRELATED = (
    "What does a ticket to the coast cost on a Sunday?",
    "How much flour goes into the dough?",
    "When does the contract end?",
    "Sort the names by their last letter.",
    "A pump empties the cellar. How long does it take?",
    "Which share of the voters stayed at home?",
)


@dataclass(frozen=True)
class Query:
    """Passages in a collection's usual language and style are somewhat near to any query.

    So `discount` times a passage's likeness to the `usual` one, past the average, is taken off.
    """

    vector: Rounded
    usual: Rounded
    discount: float

    def direction(self) -> Rounded:
        """Its products rank passages much as `cosines` does."""
        return _rounded(self.vector - self.discount * self.usual)

    def cosines(self, passages: Rounded) -> list[float]:
        (own,), (usual,) = _cosines(self.vector, passages), _cosines(self.usual, passages)
        # The mean of unit vectors is as long as its average cosine with them.
        average = math.sqrt((self.usual.astype("i8") ** 2).sum()) / _length(self.usual)
        return [
            a - self.discount * average * (b - average) for a, b in zip(own, usual, strict=True)
        ]


def encode(embedder: Embedder, texts: Sequence[str]) -> Rounded:
    """A row for each text, as it is stored."""
    vectors = embedder.embed(texts)
    return _rounded(vectors * _length(vectors))


@functools.lru_cache(maxsize=16)
def encode_query(embedder: Embedder, text: str) -> Rounded:
    """One question is often looked up several times."""
    return encode(embedder, [text])


def nearness(embedder: Embedder, ours: Sequence[str], theirs: Sequence[str]) -> list[list[float]]:
    """A row for each of `ours`. 1 is the same meaning, and 0 is as near as unrelated texts are."""
    vectors = encode(embedder, [*ours, *theirs])
    cosines = _cosines(vectors[: len(ours)], vectors[len(ours) :])
    return [[_scaled(embedder, cosine) for cosine in row] for row in cosines]


def nearness_of_text(embedder: Embedder, query: Query, passages: Rounded) -> float:
    """That of its nearest passage, and for a part that of all its passages together."""
    best = max(query.cosines(passages))
    (whole,) = query.cosines(passages.sum(axis=0, keepdims=True))
    return _scaled(embedder, best + _WHOLE_TEXT_WEIGHT * (whole - best))


def _length(rows: NDArray[Any]) -> float:
    return _USUAL_VALUE * math.sqrt(rows.shape[1])


def _rounded(rows: NDArray[Any]) -> Rounded:
    return rows.round().clip(-127, 127).astype("i1")


def _cosines(ours: Rounded, theirs: Rounded) -> list[list[float]]:
    import numpy as np

    a, b = ours.astype("i8"), theirs.astype("i8")
    squares = (a * a).sum(axis=1)[:, None] * (b * b).sum(axis=1)
    cosines: list[list[float]] = (a @ b.T / np.sqrt(squares.clip(1))).tolist()
    return cosines


def _scaled(embedder: Embedder, cosine: float) -> float:
    return (cosine - _floor(embedder)) / max(1 - _floor(embedder), 1e-6)


@functools.lru_cache(maxsize=4)
def _floor(embedder: Embedder) -> float:
    probes = encode(embedder, _UNRELATED)
    cosines, pairs = _cosines(probes, probes), itertools.combinations(range(len(probes)), 2)
    return statistics.fmean(cosines[a][b] for a, b in pairs)

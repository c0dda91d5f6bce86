"""Choosing the query that a question in other words means, and saying how sure that is."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from budwood.library.queries.cues import contradicts, topics_in
from budwood.library.queries.evidence import Evidence, Witness, sentence
from budwood.library.queries.mentions import Asked, Mention
from budwood.library.queries.query import Fitted, Query, Wording
from budwood.library.queries.readings import Reading, assigned
from budwood.library.queries.regression import stems

if TYPE_CHECKING:
    from budwood.library.queries.regression import Floats

Embed = Callable[[Sequence[str]], "Floats"]

_READINGS = 12
_READINGS_EMBEDDED = 3
_METHODS_WEIGHED = 12
# With an embedder and without, from the benchmark `queries --parts tune` on training questions.
_WEIGHTS = {
    "meaning": (2.38, 0.0),
    "meaning_of_three": (3.21, 0.0),
    "words": (-4.14, -2.24),
    "predicted": (2.51, 2.57),
    "parts_apart": (-0.32, -0.15),
    "worst_part": (-3.41, -3.9),
    "farthest": (-1.54, -0.4),
    "head_apart": (-1.39, -0.93),
    "other_data": (-1.65, -2.46),
    "only_added": (-1.24, -1.1),
    "dropped": (-1.12, -1.13),
    "cues_added": (-1.96, -2.26),
    "cues_dropped": (-2.59, -2.71),
    "other_form": (-0.36, -0.48),
    "methods": (0.36, 0.52),
    "unread": (-0.59, -0.59),
    "misfit": (-1.7, -1.77),
    "bias": (0.47, 3.92),
}


@dataclass(frozen=True)
class Candidate:
    query: Query
    arguments: dict[str, Mention]
    evidence: Evidence


class Ranker:
    def __init__(self, fitted: Fitted, vectors: Mapping[str, Floats], weights: Floats) -> None:
        self.fitted, self.witness = fitted, Witness(fitted, vectors, weights)
        self.has_meaning = bool(vectors)
        self._by_signature: dict[tuple[str, ...], list[int]] = collections.defaultdict(list)
        for number, query in enumerate(fitted.queries):
            self._by_signature[query.signature] += [number] * bool(self.witness.wordings_of[number])

    def candidates(
        self, question: Asked, readings: Sequence[Reading], embed: Embed | None
    ) -> Iterator[Candidate]:
        witness = self.witness
        rough = [(one, witness.by_words(one.marks)) for one in readings[:_READINGS]]
        rough.sort(key=lambda pair: -(self._best(*pair) + 0.1 * pair[0].prior))
        rough = rough[:_READINGS_EMBEDDED]
        vectors = self._vectors([reading.marks for reading, _ in rough], embed)
        for reading, by_words in rough:
            scores = witness.scores(reading.marks, by_words, vectors)
            near = scores.words + scores.meaning
            numbers = sorted(
                self._by_signature[reading.signature],
                key=lambda n: -(near[witness.wordings_of[n]].max() + scores.predicted[n]),
            )
            unused = stems(reading.unused)
            for number in numbers[:_METHODS_WEIGHED]:
                query, profile = self.fitted.queries[number], witness.profile(number)
                like = self.fitted.wordings[witness.nearest(number, scores)]
                misfit, arguments = assigned(query, reading, question, like)
                if (
                    math.isfinite(misfit)
                    and all(stem in profile.stems for stem in unused)
                    and not contradicts(scores.cues, profile.some_cues, profile.every_cue)
                ):
                    unread = min(readings[0].prior - reading.prior, 4.0)
                    evidence = witness.evidence(number, scores)
                    yield Candidate(
                        query, arguments, evidence._replace(unread=unread, misfit=misfit)
                    )

    def nearest(self, marks: Sequence[str], embed: Embed | None) -> Wording:
        """Whatever its parameters are."""
        by_words = self.witness.by_words(marks)
        scores = self.witness.scores(marks, by_words, self._vectors([marks], embed))
        return self.fitted.wordings[int((scores.words + scores.meaning).argmax())]

    def odds(self, candidate: Candidate) -> float:
        """Against the question's meaning none of the taught queries."""
        values = candidate.evidence._asdict() | {"bias": 1.0}
        return math.exp(sum(v * _WEIGHTS[name][not self.has_meaning] for name, v in values.items()))

    def _vectors(self, wordings: list[Sequence[str]], embed: Embed | None) -> dict[str, Floats]:
        texts = (text for marks in wordings for text in (sentence(marks), *topics_in(marks)))
        new = [text for text in dict.fromkeys(texts) if self.witness.lacks(text)]
        return dict(zip(new, embed(new), strict=True)) if embed and new else {}

    def _best(self, reading: Reading, by_words: Floats) -> float:
        numbers = (self.witness.wordings_of[n] for n in self._by_signature[reading.signature])
        return float(by_words[[number for some in numbers for number in some]].max(initial=0))

"""What speaks for and against each method being the one that a question means."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from budwood.library.queries.cues import cues_in, cues_of_query, head_of, topics_in
from budwood.library.queries.mentions import NUMBER, PERIOD, is_mark
from budwood.library.queries.query import Fitted, Query
from budwood.library.queries.regression import Terms, stems, unit
from budwood.library.reading import vocabulary

if TYPE_CHECKING:
    from budwood.library.queries.regression import Floats

_FEW_METHODS, _MANY_METHODS = 20, 200
_SMALL_WORD_WEIGHT = 0.15
_STAND_INS = {NUMBER: "5", PERIOD: "in May"}


class Evidence(NamedTuple):
    """Each is for one method under one reading. `ranking.py` weighs them."""

    meaning: float
    """The cosine with its nearest wording, by the embedder."""
    meaning_of_three: float
    words: float
    """The same by words. It weighs against, since the regression counts them too."""
    predicted: float
    """Its score by the regression."""
    parts_apart: float
    """How far the parts of its SQL are from those that the regression expects."""
    worst_part: float
    farthest: float
    """How unlike all its words the least like of the question's is."""
    head_apart: float
    """The same, for the word that says what is asked for."""
    other_data: float
    """Whether the question names a table, a column or a label that it has not."""
    only_added: float
    """The weight of the words added to its nearest wording, if they replace none."""
    dropped: float
    cues_added: float
    cues_dropped: float
    other_form: float
    methods: float
    """A small library is less likely to hold what is asked, and has no rivals to show that."""
    unread: float = 0.0
    """How much likelier the likeliest reading is."""
    misfit: float = 0.0


@dataclass(frozen=True)
class Scores:
    """One reading against every wording and method."""

    marks: Sequence[str]
    stems: collections.Counter[str]
    cues: frozenset[str]
    topics: dict[str, Floats | None]
    words: Floats
    meaning: Floats
    predicted: Floats
    parts: Floats


@dataclass(frozen=True)
class Profile:
    """What a method's wordings and its SQL have."""

    stems: collections.Counter[str]
    """The most that one wording has of each."""
    topics: list[str]
    heads: list[str]
    forms: set[str]
    some_cues: set[str]
    every_cue: set[str]


def sentence(marks: Sequence[str]) -> str:
    """A wording as the embedder reads it. The values say nothing about what is asked."""
    return " ".join(_STAND_INS.get(mark, "X") if is_mark(mark) else mark for mark in marks)


def texts_of(fitted: Fitted) -> dict[str, str]:
    """All that `Witness` needs the vectors of, each with an entry that it comes from."""
    texts: dict[str, str] = {}
    for wording in fitted.wordings:
        names = _names_in(fitted.queries[wording.query])
        for text in (sentence(wording.marks), *topics_in(wording.marks), *names):
            texts.setdefault(text, wording.entries[0])
    return texts


class Witness:
    """It holds the taught wordings, ready to be compared with a question."""

    def __init__(self, fitted: Fitted, vectors: Mapping[str, Floats], weights: Floats) -> None:
        import numpy as np

        self._fitted, self._terms, self._vectors = fitted, Terms(fitted), vectors
        self._weights = weights.astype(np.float32)
        sentences = [vectors[sentence(one.marks)] for one in fitted.wordings] if vectors else []
        self._sentences = unit(np.stack(sentences)) if sentences else None
        self._postings: dict[str, list[tuple[int, float]]] = {}
        self.wordings_of: list[list[int]] = [[] for _ in fitted.queries]
        for number, wording in enumerate(fitted.wordings):
            self.wordings_of[wording.query].append(number)
            for term, weight in self._terms.of_wordings[number].items():
                self._postings.setdefault(term, []).append((number, weight))
        parts = {p: n for n, p in enumerate(sorted({p for q in fitted.queries for p in q.parts}))}
        self._parts = np.zeros((len(fitted.queries), len(parts)), np.float32)
        for row, query in zip(self._parts, fitted.queries, strict=True):
            row[[parts[part] for part in query.parts]] = 1
        self._small = frozenset(stems(vocabulary.grammar("en")))
        self._of_data = frozenset(stems(fitted.data_words)) - self._small
        self._profiles: dict[int, Profile] = {}

    def lacks(self, text: str) -> bool:
        return text not in self._vectors

    def by_words(self, marks: Sequence[str]) -> Floats:
        import numpy as np

        scores = [0.0] * len(self._fitted.wordings)
        for term, weight in self._terms.weights(stems(marks)).items():
            for number, theirs in self._postings.get(term, ()):
                scores[number] += weight * theirs
        return np.array(scores)

    def scores(self, marks: Sequence[str], by_words: Floats, more: Mapping[str, Floats]) -> Scores:
        """`more` has the vectors that the taught texts lack."""
        import numpy as np

        own, vectors = stems(marks), collections.ChainMap(dict(more), self._vectors)  # type: ignore[arg-type]
        inputs, meaning = self._terms.dense(self._terms.weights(own)), 0 * by_words
        if self._sentences is not None:
            vector = unit(vectors[sentence(marks)])
            inputs, meaning = np.concatenate([inputs, vector]), self._sentences @ vector
        topics, predicted = {t: vectors.get(t) for t in topics_in(marks)}, inputs @ self._weights
        counts, parts = collections.Counter(own), predicted @ self._parts
        return Scores(marks, counts, cues_in(marks), topics, by_words, meaning, predicted, parts)

    def nearest(self, query: int, scores: Scores) -> int:
        numbers = self.wordings_of[query]
        return numbers[int((scores.words[numbers] + scores.meaning[numbers]).argmax())]

    def evidence(self, query: int, scores: Scores) -> Evidence:
        numbers, profile = self.wordings_of[query], self.profile(query)
        meanings = sorted(scores.meaning[numbers].tolist(), reverse=True)[:3]
        taught = collections.Counter(self._terms.stems[self.nearest(query, scores)])
        added, dropped = ([*d.elements()] for d in (scores.stems - taught, taught - scores.stems))
        apart = abs(scores.parts.clip(0, 1) - self._parts[query])
        new = list((scores.stems - profile.stems).elements())
        form, head = head_of(scores.marks)
        heads = {word: vector for word, vector in scores.topics.items() if word == head}
        return Evidence(
            meanings[0],
            sum(meanings) / len(meanings),
            float(scores.words[numbers].max()),
            float(scores.predicted[query]),
            math.sqrt(float(apart @ apart)),
            float(apart.max(initial=0)),
            _farthest(scores.topics, self._with_vectors(profile.topics)),
            _farthest(heads, self._with_vectors(profile.heads)),
            float(any(stem in self._of_data and stem not in profile.stems for stem in new)),
            self._weight(new if added else ()) * self._small.issuperset(dropped),
            self._weight(dropped),
            len(scores.cues - profile.some_cues),
            len(profile.every_cue - scores.cues),
            float(bool(form) and form not in profile.forms),
            math.log(min(len(self.wordings_of), _MANY_METHODS) + _FEW_METHODS),
        )

    def profile(self, number: int) -> Profile:
        if number not in self._profiles:
            query = self._fitted.queries[number]
            wordings = [self._fitted.wordings[n].marks for n in self.wordings_of[number]]
            most = collections.Counter(set(stems(_names_in(query))))
            for marks in wordings:
                most |= collections.Counter(stems(marks))
            forms, heads = zip(*map(head_of, wordings), strict=True)
            topics = (word for marks in wordings for word in topics_in(marks))
            self._profiles[number] = Profile(
                most,
                sorted({*topics, *_names_in(query)}),
                sorted({*filter(None, heads), *_names_in(query, "selects ")}),
                set(forms),
                *cues_of_query(wordings, query.parts),
            )
        return self._profiles[number]

    def _with_vectors(self, some: Iterable[str]) -> dict[str, Floats | None]:
        return {word: self._vectors.get(word) for word in some}

    def _weight(self, some: Iterable[str]) -> float:
        scales = ((stem, _SMALL_WORD_WEIGHT if stem in self._small else 1) for stem in some)
        return math.sqrt(sum(self._terms.rarity.get(stem, 1.0) * scale for stem, scale in scales))


def _names_in(query: Query, part: str = "") -> list[str]:
    """The words of the tables and columns in its SQL, or in one kind of its parts."""
    names = (one.partition(" ")[2] for one in query.parts if one.startswith(part))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(names)).casefold()
    return topics_in(re.findall(r"[^\W\d_]{3,}", spaced))


def _farthest(ours: Mapping[str, Floats | None], theirs: Mapping[str, Floats | None]) -> float:
    """0 if each of ours is among theirs. With no embedder, 1 otherwise."""
    import numpy as np

    known = set(stems(theirs))
    strange = [vector for word, vector in ours.items() if not known.issuperset(stems([word]))]
    rows = [vector for vector in theirs.values() if vector is not None]
    if not (strange and rows):
        return float(bool(strange))
    cosines = unit(np.array(strange)) @ unit(np.array(rows)).T
    return 1 - float(cosines.max(axis=1).min())

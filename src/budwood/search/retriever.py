"""One ranking from words and meaning."""

from collections.abc import Sequence
from dataclasses import dataclass

from budwood.search.keywords import Hit
from budwood.search.vectors import VectorIndex

# Chosen on the benchmark's tuning split: see docs/benchmarks.md.
_NEIGHBOURS = 20
_DISCOUNT = 0.4
# A question in other words shares about so much with some wrong text, so less counts for nothing.
_CHANCE = 0.3
_RELEVANCE_WEIGHT, _CLOSENESS_WEIGHT, _COVERAGE_WEIGHT = 0.15, 0.45, 0.3
_LEAST_NEARNESS = 0.1


@dataclass(frozen=True)
class Match:
    item: int
    score: float
    """About 1 for a text with the query's words and meaning, and 0 for one with neither."""
    nearness: float | None
    """`None` where the search was by words alone."""
    matched: dict[str, float]
    """The query's words that the text holds, each with its share of the query's weight."""

    @property
    def coverage(self) -> float:
        return sum(self.matched.values())


def retrieve(query: str, hits: Sequence[Hit], index: VectorIndex | None) -> list[Match]:
    """The best first. `hits` are what the query's words have found."""
    if index is None:
        return [Match(hit.row, hit.score / 2, None, hit.matched) for hit in hits]
    by_words = {hit.row: hit for hit in hits}
    trust = _past_chance(max((hit.coverage for hit in hits), default=0.0))
    matches = []
    for item, nearness in index.nearest(query, _NEIGHBOURS, by_words, discount=_DISCOUNT).items():
        if hit := by_words.get(item):
            score = nearness + _RELEVANCE_WEIGHT * hit.relevance * trust
            score += _CLOSENESS_WEIGHT * _past_chance(hit.closeness)
            score += _COVERAGE_WEIGHT * _past_chance(hit.coverage)
            matches.append(Match(item, score, nearness, hit.matched))
        elif nearness >= _LEAST_NEARNESS:
            matches.append(Match(item, nearness, nearness, {}))
    return sorted(matches, key=lambda match: (-match.score, match.item))


def _past_chance(share: float) -> float:
    return max(share - _CHANCE, 0.0)

"""Finding a collection's wordings by their meaning. Without an embedder, nothing is found."""

import functools

from budwood.library.catalog import Catalog
from budwood.library.reading import read
from budwood.search.meaning import Nearness, nearness
from budwood.search.vectors import VectorIndex
from budwood.util.progress import OnProgress

_WITH_A_QUESTION = 256
_LONGEST_TEXT = 4000
_STAND_INS = {"number": "5", "date": "1 May"}


class _Wordings:
    table = "vectors"

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self.data, self.collection = catalog, catalog.data, catalog.collection

    def items_after(self, last: int, count: int) -> list[int]:
        query = """SELECT number FROM wordings WHERE collection = ? AND number > ?
            ORDER BY number LIMIT ?"""
        with self.data.reading() as data:
            return [number for (number,) in data.execute(query, (self.collection, last, count))]

    def passages(self, item: int) -> list[str]:
        return [_masked(e.problem) for e in self._catalog.where("wording = ? LIMIT 1", item)]


def nearest_wordings(catalog: Catalog, problem: str, count: int) -> list[tuple[float, int]]:
    if not (index := VectorIndex.open(_Wordings(catalog), catalog.embedder)):
        return []
    if not catalog.is_frozen:
        # A question does not wait for a whole library: the rest follows with later ones.
        index.fill(most=_WITH_A_QUESTION)
    return [(score, item) for item, score in index.nearest(_masked(problem), count).items()]


def word_nearness(catalog: Catalog) -> Nearness | None:
    if catalog.embedder and VectorIndex.open(_Wordings(catalog), catalog.embedder):
        return functools.partial(nearness, catalog.embedder)
    return None


def embed_all(catalog: Catalog, on_progress: OnProgress) -> None:
    """It goes on where an earlier run stopped."""
    if index := VectorIndex.open(_Wordings(catalog), catalog.embedder, on_progress):
        index.fill(on_progress)


def _masked(problem: str) -> str:
    """Its values say nothing about what is asked, though their units do."""
    text = read(problem[:_LONGEST_TEXT])
    parts, at = [], 0
    for token in text.tokens:
        if stand_in := _STAND_INS.get(token.kind):
            parts += [text.text[at : token.start], " ".join([stand_in, *token.units[:1]])]
            at = token.end
    return "".join([*parts, text.text[at:]])

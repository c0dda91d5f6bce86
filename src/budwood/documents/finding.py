"""Finding a collection's pages, by their words at once and by their meaning once it is embedded."""

import functools
import logging
from dataclasses import dataclass

from budwood.documents.archive import Archive, Source
from budwood.generation.session import Session
from budwood.search.embedder import Embedder
from budwood.search.meaning import Nearness, nearness
from budwood.search.passages import passages
from budwood.search.retriever import Match, retrieve
from budwood.search.vectors import VectorIndex
from budwood.util.progress import Progress

# Some seconds' work. A question does not wait for more.
PAGES_WITH_A_QUESTION = 200


@dataclass(frozen=True)
class Found:
    source: Source
    match: Match


class Finder:
    table = "page_vectors"

    def __init__(self, archive: Archive, session: Session, embedder: Embedder | None) -> None:
        self.archive, self.data, self.collection = archive, archive.data, archive.collection
        self._session, self._embedder = session, embedder and embedder.for_documents
        self._has_warned = False

    def find(self, query: str, most: int | None = None) -> list[Found]:
        """The best first."""
        self.archive.index_waiting()
        index = self._whole_index() if any(map(str.isalnum, query)) else None
        with self.data.snapshot():
            matches = retrieve(query, self.archive.hits(query), index)[:most]
            sources = self.archive.sources([match.item for match in matches])
        return list(map(Found, sources, matches))

    def embed(self) -> int:
        return index.fill(self._report) if (index := self._index()) else 0

    def embed_after_adding(self, new_pages: int) -> None:
        """Pages are embedded in order, and a few must not wait for a long document before them."""
        index = self._index() if 0 < new_pages <= PAGES_WITH_A_QUESTION else None
        most = new_pages + PAGES_WITH_A_QUESTION
        if index and len(index.lacking(most + 1)) > most:
            self._warn_of_lacking(index)
        else:
            self.embed()

    def nearness(self) -> Nearness | None:
        if self._embedder and self._index():
            return functools.partial(nearness, self._embedder)
        return None

    def items_after(self, last: int, count: int) -> list[int]:
        return self.archive.pages_after(last, count)

    def passages(self, item: int) -> list[str]:
        return passages(page.text, page.heading) if (page := self.archive.page(item)) else []

    def _index(self) -> VectorIndex | None:
        return VectorIndex.open(self, self._embedder, self._session.on_progress)

    def _whole_index(self) -> VectorIndex | None:
        """With a part of the pages embedded, a ranking would depend on how far that had come."""
        if not (index := self._index()):
            return None
        if len(index.lacking(PAGES_WITH_A_QUESTION + 1)) <= PAGES_WITH_A_QUESTION:
            index.fill(self._report)
            return index
        self._warn_of_lacking(index)
        return None

    def _warn_of_lacking(self, index: VectorIndex) -> None:
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("budwood").warning(
                "Searching by words alone, as %s pages are not embedded yet. "
                "`budwood docs embed` does that.",
                f"{len(index.lacking()):,}",
            )

    def _report(self, progress: Progress) -> None:
        self._session.check()
        self._session.on_progress(progress)

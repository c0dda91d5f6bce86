"""Finding stored texts by their meaning: pages, skills, and the library's wordings.

SQLite holds the vectors beside their texts, so that they are removed together. USearch finds the
nearest by its exact search. A graph index would answer by the order in which it was filled.
"""

from __future__ import annotations

import bisect
import sqlite3
import threading
import weakref
from collections.abc import Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING, Protocol

from budwood.home.user_data import UserData
from budwood.search import passages
from budwood.search.embedder import Embedder
from budwood.search.meaning import Query, encode, encode_query, nearness_of_text
from budwood.util.progress import OnProgress, Progress, ignore_progress

if TYPE_CHECKING:
    from budwood.search.meaning import Rounded

# About a second's work, which is all that an interruption loses.
_ITEMS_AT_ONCE = 32
_PASSAGES_AN_ITEM = 3
_OURS = "collection = ? AND embedder = ?"


class Corpus(Protocol):
    """One collection's texts of one kind. An item's number is never used again."""

    data: UserData
    collection: str
    table: str
    """That of its vectors. A trigger deletes an item's row there with the item."""

    def items_after(self, last: int, count: int) -> list[int]:
        """In ascending order. A `count` of -1 gives all."""

    def passages(self, item: int) -> list[str]:
        """None if it is gone."""


class VectorIndex:
    """Items are embedded in the order of their numbers, so the last tells how far that has come."""

    def __init__(self, corpus: Corpus, embedder: Embedder, identity: str) -> None:
        self._corpus, self._embedder = corpus, embedder
        self._key = (corpus.collection, f"{identity}-{passages.FORMAT}")

    @classmethod
    def open(
        cls, corpus: Corpus, embedder: Embedder | None, on_progress: OnProgress = ignore_progress
    ) -> VectorIndex | None:
        """`None` if no embedder can be had, or there is nothing for it to embed."""
        if embedder and corpus.items_after(0, 1) and (identity := embedder.try_load(on_progress)):
            return cls(corpus, embedder, identity)
        return None

    def lacking(self, most: int = -1) -> list[int]:
        with self._corpus.data.reading() as data:
            return self._corpus.items_after(self._last_stored(data), most)

    def fill(self, on_progress: OnProgress = ignore_progress, most: int = -1) -> int:
        """Embed the items that lack it, or the first `most` of them. Returns how many."""
        corpus, done, total = self._corpus, 0, len(self.lacking(most))
        # Asked anew each time, so that what another process does meanwhile is not done again.
        while done < total and (items := self.lacking(min(_ITEMS_AT_ONCE, total - done))):
            on_progress(Progress("Embedding", done, total, "items"))
            texts = {item: corpus.passages(item) for item in items}
            rows = iter(encode(self._embedder, [text for some in texts.values() for text in some]))
            vectors = {n: b"".join(next(rows).tobytes() for _ in some) for n, some in texts.items()}
            with corpus.data.changing(derived=True) as data:
                left = corpus.items_after(items[0] - 1, len(items))
                data.executemany(
                    f"INSERT OR IGNORE INTO {corpus.table} VALUES (?, ?, ?, ?)",
                    [(*self._key, item, vectors[item]) for item in left if vectors.get(item)],
                )
            done += len(items)
        if total:
            on_progress(Progress("Embedding", total, total, "items"))
        return done

    def nearest(
        self, text: str, count: int, also: Collection[int] = (), *, discount: float = 0.0
    ) -> dict[int, float]:
        """The `nearness` of the nearest items and of those in `also`, the best first."""
        vector, corpus = encode_query(self._embedder, text), self._corpus
        # By the file and not the connection, since each request to a server has its own.
        place = (corpus.data.path, corpus.table, *self._key)
        held = _in_memory.setdefault(self._embedder, {}).setdefault(place, _Matrix(vector.size))
        with corpus.data.snapshot() as data, held.lock:
            self._bring_up_to_date(data, held)
            query = Query(vector, held.mean(), discount)
            items = held.nearest(query.direction(), _PASSAGES_AN_ITEM * count)
            stored = {item: self._stored(data, item) for item in (*items, *also)}
        found = {
            item: nearness_of_text(self._embedder, query, _decoded(rows, vector.size))
            for item, rows in stored.items()
            if rows
        }
        ranked = sorted(found, key=lambda item: (-found[item], item))
        return {item: found[item] for at, item in enumerate(ranked) if at < count or item in also}

    def _bring_up_to_date(self, data: sqlite3.Connection, held: _Matrix) -> None:
        """New items are appended. If any has gone, or the file is another, all are read again."""
        rows, values = f"FROM {self._corpus.table} WHERE {_OURS}", (*self._key, held.last)
        ((left,),) = data.execute(f"SELECT count(*) {rows} AND item <= ?", values)
        if (left, self._stored(data, held.last)) != (len(held.items), held.last_vector):
            held.clear()
        reading = f"SELECT item, vector {rows} AND item > ? ORDER BY item"
        held.extend(
            map(partial(self._checked, held), data.execute(reading, (*self._key, held.last)))
        )

    def _checked(self, held: _Matrix, row: tuple[int, bytes]) -> tuple[int, bytes]:
        """Only its form: a vector ranks texts, and each text is checked when it is used."""
        item, vector = row
        if not (isinstance(item, int) and isinstance(vector, bytes)) or len(vector) % held.width:
            raise self._corpus.data.damaged(f"a row of {self._corpus.table} is no vector")
        return row

    def _last_stored(self, data: sqlite3.Connection) -> int:
        query = f"SELECT max(item) FROM {self._corpus.table} WHERE {_OURS}"
        return data.execute(query, self._key).fetchone()[0] or 0

    def _stored(self, data: sqlite3.Connection, item: int) -> bytes:
        query = f"SELECT vector FROM {self._corpus.table} WHERE {_OURS} AND item = ?"
        row = data.execute(query, (*self._key, item)).fetchone()
        return row[0] if row else b""


class _Matrix:
    """A copy in memory of the stored vectors, with a row for each passage."""

    def __init__(self, width: int) -> None:
        self.lock, self.width = threading.Lock(), width
        self.clear()

    def clear(self) -> None:
        self.items, self.last, self.last_vector = list[int](), 0, b""
        self._bytes, self._starts = bytearray(), list[int]()
        self._sum = _decoded(b"", self.width).sum(axis=0, keepdims=True, dtype="i8")

    def extend(self, rows: Iterable[tuple[int, bytes]]) -> None:
        # Read first, so that an error meanwhile leaves this as it was.
        new, before = list(rows), len(self._bytes) // self.width
        for item, vector in new:
            self.items.append(item)
            self._starts.append(len(self._bytes) // self.width)
            self._bytes += vector
            self.last, self.last_vector = item, vector
        self._sum += _decoded(self._bytes, self.width)[before:].sum(axis=0, dtype="i8")

    def mean(self) -> Rounded:
        mean: Rounded = (self._sum * self.width / max(len(self._bytes), 1)).round().astype("i1")
        return mean

    def nearest(self, query: Rounded, passages: int) -> list[int]:
        """The items of so many passages."""
        from usearch.index import search

        if not self.items:
            return []
        rows = _decoded(self._bytes, self.width)
        found = search(rows, query[0], min(passages, len(rows)), "ip", exact=True, threads=1)
        return [self.items[bisect.bisect(self._starts, row) - 1] for row in found.keys.tolist()]


_in_memory = weakref.WeakKeyDictionary[Embedder, dict[object, _Matrix]]()


def _decoded(vectors: bytes | bytearray, width: int) -> Rounded:
    import numpy as np

    return np.frombuffer(vectors, np.int8).reshape(-1, width)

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
from typing import TYPE_CHECKING, Protocol

from budwood.home.user_data import UserData
from budwood.search import passages
from budwood.search.embedder import Embedder
from budwood.search.meaning import encode, encode_query, nearness_of_text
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
            with corpus.data.changing() as data:
                left = corpus.items_after(items[0] - 1, len(items))
                data.executemany(
                    f"INSERT OR IGNORE INTO {corpus.table} VALUES (?, ?, ?, ?)",
                    [(*self._key, item, vectors[item]) for item in left if vectors.get(item)],
                )
            done += len(items)
        if total:
            on_progress(Progress("Embedding", total, total, "items"))
        return done

    def nearest(self, text: str, count: int, also: Collection[int] = ()) -> dict[int, float]:
        """The `nearness` of the nearest items and of those in `also`, the best first."""
        query, corpus = encode_query(self._embedder, text), self._corpus
        # By the file and not the connection, since each request to a server has its own.
        place = (corpus.data.path, corpus.table, *self._key)
        held = _in_memory.setdefault(self._embedder, {}).setdefault(place, _Matrix())
        with held.lock, corpus.data.snapshot() as data:
            items = self._shortlist(data, held, query, count)
            if not held.agrees_with({item: self._stored(data, item) for item in items}):
                held.clear()
                items = self._shortlist(data, held, query, count)
            stored = {item: self._stored(data, item) for item in (*items, *also)}
        found = {
            item: nearness_of_text(self._embedder, query, _decoded(vector, query))
            for item, vector in stored.items()
            if vector
        }
        ranked, wanted = sorted(found, key=lambda item: (-found[item], item)), set(also)
        return {item: found[item] for at, item in enumerate(ranked) if at < count or item in wanted}

    def _shortlist(
        self, data: sqlite3.Connection, held: _Matrix, query: Rounded, count: int
    ) -> list[int]:
        if held.last > self._last_stored(data):
            held.clear()
        reading = f"""SELECT item, vector FROM {self._corpus.table}
            WHERE {_OURS} AND item > ? ORDER BY item"""
        held.extend(data.execute(reading, (*self._key, held.last)))
        return held.nearest(query, _PASSAGES_AN_ITEM * count)

    def _last_stored(self, data: sqlite3.Connection) -> int:
        query = f"SELECT max(item) FROM {self._corpus.table} WHERE {_OURS}"
        return data.execute(query, self._key).fetchone()[0] or 0

    def _stored(self, data: sqlite3.Connection, item: int) -> bytes:
        query = f"SELECT vector FROM {self._corpus.table} WHERE {_OURS} AND item = ?"
        row = data.execute(query, (*self._key, item)).fetchone()
        return row[0] if row else b""


class _Matrix:
    """Stored vectors in memory. Those of removed items stay, until a search meets one."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        self._bytes, self._items, self._starts = bytearray(), list[int](), [0]

    @property
    def last(self) -> int:
        return self._items[-1] if self._items else 0

    def extend(self, rows: Iterable[tuple[int, bytes]]) -> None:
        for item, vector in rows:
            self._bytes += vector
            self._items.append(item)
            self._starts.append(len(self._bytes))

    def nearest(self, query: Rounded, passages: int) -> list[int]:
        """The items of so many passages."""
        from usearch.index import search

        if not self._items:
            return []
        rows, width = _decoded(self._bytes, query), query.shape[1]
        found = search(rows, query[0], min(passages, len(rows)), "ip", exact=True, threads=1)
        places = (bisect.bisect(self._starts, row * width) - 1 for row in found.keys.tolist())
        return list(dict.fromkeys(self._items[at] for at in places))

    def agrees_with(self, stored: dict[int, bytes]) -> bool:
        places = ((bisect.bisect_left(self._items, n), vector) for n, vector in stored.items())
        return all(self._bytes[self._starts[at] : self._starts[at + 1]] == v for at, v in places)


_in_memory = weakref.WeakKeyDictionary[Embedder, dict[object, _Matrix]]()


def _decoded(vectors: bytes | bytearray, like: Rounded) -> Rounded:
    import numpy as np

    return np.frombuffer(vectors, np.int8).reshape(-1, like.shape[1])

"""The index of blocks: their sizes, their usefulness, and why some are gone.

It is only bookkeeping. Reading a block needs no index, and the block files can rebuild it.
"""

import json
import math
import sqlite3
import time
from collections.abc import Iterator, Mapping

from budwood.store.block import Link

_REMEMBERED_EVICTIONS = 100_000

SCHEMA = (
    """CREATE TABLE blocks (
        key BLOB PRIMARY KEY, parent BLOB NOT NULL, text_key BLOB NOT NULL,
        fingerprint BLOB NOT NULL, tokens INTEGER NOT NULL, bytes INTEGER NOT NULL,
        children INTEGER NOT NULL, hits INTEGER NOT NULL, worth REAL NOT NULL, used REAL NOT NULL
    ) WITHOUT ROWID""",
    "CREATE INDEX blocks_by_parent ON blocks (parent)",
    "CREATE INDEX blocks_by_text ON blocks (text_key)",
    "CREATE INDEX leaves ON blocks (worth, used) WHERE children = 0",
    "CREATE TABLE totals (blocks INTEGER, tokens INTEGER, bytes INTEGER, floor REAL)",
    "INSERT INTO totals VALUES (0, 0, 0, 0)",
    "CREATE TABLE evicted (key BLOB UNIQUE NOT NULL, on_disk INTEGER NOT NULL)",
    "CREATE INDEX evicted_on_disk ON evicted (key) WHERE on_disk",
    "CREATE TABLE configurations (fingerprint BLOB PRIMARY KEY, parts TEXT NOT NULL)",
    """CREATE TRIGGER added AFTER INSERT ON blocks BEGIN
        UPDATE totals SET blocks = blocks + 1, tokens = tokens + new.tokens,
            bytes = bytes + new.bytes;
        UPDATE blocks SET children = children + 1 WHERE key = new.parent;
        DELETE FROM evicted WHERE key = new.key;
    END""",
    """CREATE TRIGGER removed AFTER DELETE ON blocks BEGIN
        UPDATE totals SET blocks = blocks - 1, tokens = tokens - old.tokens,
            bytes = bytes - old.bytes;
        UPDATE blocks SET children = children - 1 WHERE key = old.parent;
    END""",
)
# Made on first use, since an index from an earlier version lacks them. prefixes.py reads them.
_TOKENS_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS block_tokens (
        key BLOB PRIMARY KEY, parent BLOB NOT NULL, tokens BLOB NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS siblings ON block_tokens (parent, tokens)",
    """CREATE TRIGGER IF NOT EXISTS tokens_removed AFTER DELETE ON blocks BEGIN
        DELETE FROM block_tokens WHERE key = old.key;
    END""",
)


class Index:
    """Methods that write expect the caller's transaction.

    A block's worth is the floor at its last use, plus more for each doubling of its hits. The
    floor rises to the worth of each evicted block, so an old favourite goes in the end.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._execute = connection.execute

    def totals(self) -> tuple[int, int, int]:
        """Blocks, tokens and bytes."""
        blocks, tokens, size, _ = self._execute("SELECT * FROM totals").fetchone()
        return blocks, tokens, size

    def has(self, key: bytes) -> bool:
        return bool(self._execute("SELECT 1 FROM blocks WHERE key = ?", (key,)).fetchone())

    def keys(self) -> list[bytes]:
        return [key for (key,) in self._execute("SELECT key FROM blocks")]

    def rows(self) -> Iterator[tuple[bytes, bytes, bytes, int]]:
        """Key, parent, fingerprint and size, least useful first."""
        return self._execute("SELECT key, parent, fingerprint, bytes FROM blocks ORDER BY worth")

    def children(self, key: bytes) -> list[bytes]:
        return [row[0] for row in self._execute("SELECT key FROM blocks WHERE parent = ?", (key,))]

    def is_sound(self) -> bool:
        """As a file, and in its sums."""
        if self._execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
            return False
        for fingerprint, parts in self._execute("SELECT * FROM configurations"):
            if not isinstance(fingerprint, bytes) or not isinstance(json.loads(parts), dict):
                return False
        query = """SELECT (SELECT blocks, tokens, bytes FROM totals) =
            (SELECT count(*), total(tokens), total(bytes) FROM blocks) AND NOT EXISTS
            (SELECT 1 FROM blocks AS own
                WHERE children != (SELECT count(*) FROM blocks WHERE parent = own.key))"""
        return bool(self._execute(query).fetchone()[0])

    def add(self, link: Link, size: int) -> None:
        self.remove(link.key)
        self._execute(
            """INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?,
                (SELECT count(*) FROM blocks WHERE parent = ?), 0,
                (SELECT floor + 1 FROM totals), ?)""",
            (
                *(link.key, link.parent, link.text_key, link.fingerprint),
                *(len(link.tokens), size, link.key, time.time()),
            ),
        )
        for statement in _TOKENS_SCHEMA:
            self._execute(statement)
        row = link.key, link.parent, link.packed_tokens
        self._execute("REPLACE INTO block_tokens VALUES (?, ?, ?)", row)

    def remove(self, key: bytes) -> None:
        self._execute("DELETE FROM blocks WHERE key = ?", (key,))

    def record_hit(self, key: bytes) -> bool:
        """False if the index does not know the block."""
        row = self._execute("SELECT hits + 1 FROM blocks WHERE key = ?", (key,)).fetchone()
        if row:
            self._execute(
                """UPDATE blocks SET hits = ?, worth = (SELECT floor FROM totals) + ?, used = ?
                WHERE key = ?""",
                (row[0], 1 + math.log2(1 + row[0]), time.time(), key),
            )
        return bool(row)

    def leaves(self) -> Iterator[bytes]:
        """Blocks that no other continues, least useful first."""
        rows = self._execute("SELECT key FROM blocks WHERE children = 0 ORDER BY worth, used")
        return (key for (key,) in rows)

    def evict(self, key: bytes) -> None:
        """The file stays until `sweep`, so that a crash never leaves a row without its file."""
        self._execute(
            "UPDATE totals SET floor = max(floor, (SELECT worth FROM blocks WHERE key = ?))", (key,)
        )
        self.remove(key)
        self._execute("REPLACE INTO evicted VALUES (?, 1)", (key,))

    def evicted_on_disk(self) -> list[bytes]:
        return [key for (key,) in self._execute("SELECT key FROM evicted WHERE on_disk")]

    def mark_swept(self) -> None:
        self._execute("UPDATE evicted SET on_disk = 0 WHERE on_disk")
        self._execute(
            "DELETE FROM evicted WHERE rowid <= (SELECT max(rowid) FROM evicted) - ?",
            (_REMEMBERED_EVICTIONS,),
        )

    def was_evicted(self, key: bytes) -> bool:
        return bool(self._execute("SELECT 1 FROM evicted WHERE key = ?", (key,)).fetchone())

    def describe(self, fingerprint: bytes, parts: Mapping[str, str]) -> None:
        row = (fingerprint, json.dumps(dict(parts)))
        self._execute("INSERT OR IGNORE INTO configurations VALUES (?, ?)", row)

    def configurations(self) -> dict[bytes, dict[str, str]]:
        query = "SELECT * FROM configurations WHERE fingerprint IN (SELECT fingerprint FROM blocks)"
        return {fingerprint: json.loads(parts) for fingerprint, parts in self._execute(query)}

    def other_configurations(self, link: Link) -> list[dict[str, str]]:
        """Those under which the same text is stored. One whose parts were lost is empty."""
        rows = self._execute(
            """SELECT parts FROM blocks LEFT JOIN configurations USING (fingerprint)
            WHERE text_key = ? AND fingerprint != ?""",
            (link.text_key, link.fingerprint),
        )
        return [json.loads(parts or "{}") for (parts,) in rows]

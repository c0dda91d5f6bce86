"""Short notes in the index. A block has at most one, which goes when the block does."""

import hashlib

from budwood.store.index import Index

# Made on first use, since an index from an earlier version lacks them.
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS notes (
        key BLOB PRIMARY KEY, block BLOB UNIQUE NOT NULL, note TEXT NOT NULL, digest BLOB NOT NULL
    ) WITHOUT ROWID""",
    """CREATE TRIGGER IF NOT EXISTS note_removed AFTER DELETE ON blocks BEGIN
        DELETE FROM notes WHERE block = old.key;
    END""",
)


def read(index: Index, key: bytes) -> tuple[bytes, str] | None:
    """The block's key and the note. A damaged note counts as none."""
    query = "SELECT block, note, digest FROM notes WHERE key = ?"
    for block, note, digest in index.connection.execute(query, (key,)).fetchall():
        if digest == _digest(key, block, note):
            return block, note
    return None


def write(index: Index, key: bytes, block: bytes, note: str) -> None:
    if index.has(block):
        for statement in _SCHEMA:
            index.connection.execute(statement)
        row = key, block, note, _digest(key, block, note)
        index.connection.execute("REPLACE INTO notes VALUES (?, ?, ?, ?)", row)


def _digest(*fields: object) -> bytes:
    return hashlib.sha256(ascii(fields).encode()).digest()

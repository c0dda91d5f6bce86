"""What is derived from queries, kept beside the entries. Triggers drop what a change outdates."""

import hashlib
import json
from collections.abc import Iterable

from budwood.library.catalog import Catalog

OF_ALL = ""
"""In place of an entry's id, for what is derived from all the queries of a collection."""


def digest_of(catalog: Catalog, entry: str, key: str) -> bytes | None:
    with catalog.data.reading() as data:
        query = "SELECT digest FROM query_cache WHERE collection = ? AND entry = ? AND key = ?"
        row = data.execute(query, (catalog.collection, entry, key)).fetchone()
    return row[0] if row and isinstance(row[0], bytes) else None


def get(catalog: Catalog, entry: str, key: str) -> bytes | None:
    """A damaged value is a miss."""
    with catalog.data.reading() as data:
        query = """SELECT CAST(value AS BLOB), digest FROM query_cache
            WHERE collection = ? AND entry = ? AND key = ?"""
        row = data.execute(query, (catalog.collection, entry, key)).fetchone()
    return row[0] if row and row[1] == seal(catalog, entry, key, row[0] or b"") else None


def put(catalog: Catalog, rows: Iterable[tuple[str, str, bytes]]) -> None:
    """Nothing is kept for an entry that was removed meanwhile."""
    if not catalog.can_write:
        return
    with catalog.changing() as data:
        for entry, key, value in rows:
            if entry == OF_ALL or catalog.get(entry):
                row = (catalog.collection, entry, key, value, seal(catalog, entry, key, value))
                data.execute("REPLACE INTO query_cache VALUES (?, ?, ?, ?, ?)", row)


def drop_what_is_of_all(catalog: Catalog) -> None:
    with catalog.changing() as data:
        query = "DELETE FROM query_cache WHERE collection = ? AND entry = ?"
        data.execute(query, (catalog.collection, OF_ALL))


def seal(catalog: Catalog, entry: str, key: str, value: bytes) -> bytes:
    return hashlib.sha256(json.dumps([catalog.collection, entry, key]).encode() + value).digest()

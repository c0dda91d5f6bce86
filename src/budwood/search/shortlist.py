"""The few texts worth comparing with a query, at a cost that stops growing with the index."""

import collections
import hashlib
import sqlite3

from budwood.search.likeness import profile

_POSTINGS_A_TERM = 200
_TERMS_A_QUERY = 200


def add(connection: sqlite3.Connection, scope: str, row: int, text: str) -> None:
    terms = " ".join(_terms(scope, text))
    connection.execute("INSERT INTO terms (rowid, hashes) VALUES (?, ?)", (row, terms))


def remove(connection: sqlite3.Connection, row: int) -> None:
    connection.execute("DELETE FROM terms WHERE rowid = ?", (row,))


def holds_just(connection: sqlite3.Connection, rows: set[int]) -> bool:
    """SQLite checks the index against the terms, but not letter case or what lies between."""
    held = dict(connection.execute("SELECT rowid, hashes FROM terms"))
    is_plain = (
        isinstance(one, str) and not one.strip("0123456789abcdef ") for one in held.values()
    )
    return held.keys() == rows and all(is_plain)


def best(connection: sqlite3.Connection, scope: str, query: str, count: int) -> list[int]:
    """Rows that share the most and the rarest terms. A common term is read only in part."""
    scores: dict[int, float] = collections.defaultdict(float)
    for term in _terms(scope, query)[:_TERMS_A_QUERY]:
        rows = connection.execute(
            "SELECT rowid FROM terms WHERE terms MATCH ? LIMIT ?", (term, _POSTINGS_A_TERM)
        ).fetchall()
        for (row,) in rows:
            scores[row] += len(rows) ** -0.5
    return sorted(scores, key=lambda row: (-scores[row], row))[:count]


def _terms(scope: str, text: str) -> list[str]:
    """Hashed with the scope: no query can be read as search syntax, or reach another scope."""
    found = profile(text)
    return [
        hashlib.blake2s(f"{scope}\0{term}".encode(), digest_size=5).hexdigest()
        for term in (*sorted(found.topics), *sorted(found.phrases))
    ]

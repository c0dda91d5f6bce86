"""The digest of every row, kept apart from the rows in the table `seals`.

A row counts only if its digest is there, and a digest without a row shows that one is lost.
"""

import functools
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from blake3 import blake3

from budwood.home.database import Damage
from budwood.home.tables import TABLES, Row, Table

Seal = tuple[str, bytes, bytes]
"""A row's kind, and the digests of its group and of itself."""
Change = tuple[str, bool, Row]
"""A table, and either True and a new row, or False and the key of a row that has gone."""

SCHEMA = Table("sqlite_master", ("type", "name", "tbl_name", "sql"), part="schema")

_AFTER_A_CONDITION = re.compile(r"\s(?:ORDER BY|LIMIT)\s.*|\Z", re.DOTALL)
_SEAL = "kind = ? AND grouping = ? AND digest = ?"
_WIDTH = 24

encode = json.JSONEncoder(
    ensure_ascii=False,
    check_circular=False,
    separators=(",", ":"),
    default=lambda blob: {"x": blob.hex()},
).encode


def decode(text: bytes) -> Any:
    return json.loads(text, object_hook=lambda blob: bytes.fromhex(blob["x"]))


def digest(values: object, size: int = 16) -> bytes:
    return blake3(encode(values).encode()).digest(size)


def seal_of(table: Table, row: Row) -> Seal:
    return table.kind, digest(table.pick(table.group, row), 8), digest(row)


def tables_in(data: sqlite3.Connection, name: str) -> list[Table]:
    """As they are in this file, which may be of an earlier format."""
    found = []
    for table in TABLES[name]:
        present = {row[1] for row in data.execute(f"PRAGMA table_info({table.name})")}
        if present and present >= {*table.group, *table.key}:
            found.append(replace(table, columns=tuple(c for c in table.columns if c in present)))
    return found


def all_rows(data: sqlite3.Connection, table: Table) -> Iterator[Row]:
    return data.execute(f"SELECT {', '.join(table.columns)} FROM {table.name} NOT INDEXED")


def insert(data: sqlite3.Connection, table: Table, rows: Iterable[Row]) -> None:
    columns, marks = ", ".join(table.columns), ", ".join("?" * len(table.columns))
    data.executemany(f"REPLACE INTO {table.name} ({columns}) VALUES ({marks})", rows)


def seal_all(data: sqlite3.Connection, name: str) -> None:
    data.execute("DELETE FROM seals")
    for table in (SCHEMA, *tables_in(data, name)):
        seals = sorted(seal_of(table, row) for row in all_rows(data, table))
        data.executemany("INSERT INTO seals VALUES (?, ?, ?)", seals)


def check_schema(data: sqlite3.Connection) -> None:
    """Tables that were added since it was sealed do no harm."""
    sealed = {one for (one,) in data.execute("SELECT digest FROM seals WHERE kind = 'schema'")}
    if not sealed or sealed - _digests(tuple(all_rows(data, SCHEMA))):
        raise Damage("its schema has changed")


@functools.lru_cache(maxsize=32)
def _digests(schema: tuple[Row, ...]) -> frozenset[bytes]:
    """A server opens its databases anew for each request."""
    return frozenset(map(digest, schema))


def select(data: sqlite3.Connection, table: Table, condition: str, values: Row) -> list[Row]:
    """Each row is checked against its seal, and against the condition, since an index may lie."""
    test = _AFTER_A_CONDITION.sub("", condition)
    query = f"SELECT {', '.join(table.columns)}, ({test}) FROM {table.name} WHERE {condition}"
    rows = []
    for found in data.execute(query, (*values[: test.count("?")], *values)).fetchall():
        seal = seal_of(table, row := found[:-1])
        if not (found[-1] and data.execute(f"SELECT 1 FROM seals WHERE {_SEAL}", seal).fetchall()):
            raise Damage(f"{table.describe(row)} fails its digest")
        rows.append(row)
    return rows


def select_group(data: sqlite3.Connection, table: Table, group: Row) -> list[Row]:
    """All rows of a group, with none changed, added or missing."""
    condition = " AND ".join(f"{column} IS ?" for column in table.group)
    query = f"SELECT {', '.join(table.columns)} FROM {table.name} WHERE {condition}"
    rows = data.execute(query, group).fetchall()
    query = "SELECT digest FROM seals WHERE kind = ? AND grouping = ?"
    sealed = {one for (one,) in data.execute(query, (table.kind, digest(group, 8)))}
    for row in rows:
        if (own := digest(row)) not in sealed:
            raise Damage(f"{table.describe(row)} fails its digest")
        sealed.remove(own)
    if sealed:
        raise Damage(f"a row of {table.name} cannot be found")
    return rows


def watch(data: sqlite3.Connection, tables: Iterable[Table]) -> None:
    """Have this connection note each change, so that no way of writing can overlook the seals."""
    # REPLACE deletes rows too.
    data.execute("PRAGMA recursive_triggers = ON")
    data.execute("PRAGMA temp_store = MEMORY")
    slots = [f"v{n}" for n in range(_WIDTH)]
    data.execute(f"CREATE TEMP TABLE IF NOT EXISTS pending (kind, step, {', '.join(slots)})")
    for table in tables:
        old, new = (", ".join(f"{side}.{c}" for c in table.columns) for side in ("old", "new"))
        note = f"INSERT INTO pending (kind, step, {', '.join(slots[: len(table.columns)])}) VALUES"
        for event, condition, steps in (
            ("INSERT", "1", {"added": new}),
            ("DELETE", "1", {"deleted": old}),
            ("UPDATE", f"({old}) IS NOT ({new})", {"replaced": old, "added": new}),
        ):
            rows = ", ".join(f"('{table.kind}', '{step}', {row})" for step, row in steps.items())
            data.execute(
                f"""CREATE TEMP TRIGGER IF NOT EXISTS seal_{table.kind}_{event} AFTER {event}
                ON main.{table.name} WHEN {condition} BEGIN {note} {rows}; END"""
            )


def settle(data: sqlite3.Connection, tables: Sequence[Table]) -> list[Change]:
    """Seal what has changed since the last call, and return the changes that a journal keeps."""
    if not (pending := data.execute("SELECT * FROM temp.pending").fetchall()):
        return []
    by_kind, changes = {table.kind: table for table in tables}, list[Change]()
    for kind, step, *values in pending:
        table = by_kind[kind]
        seal = seal_of(table, row := tuple(values[: len(table.columns)]))
        if step == "added":
            data.execute("INSERT OR IGNORE INTO seals VALUES (?, ?, ?)", seal)
        else:
            was_sound = data.execute(f"DELETE FROM seals WHERE {_SEAL}", seal).rowcount
            # Otherwise a change would give a damaged row a good seal.
            if not was_sound and (table.key or step == "replaced"):
                raise Damage(f"{table.describe(row)} fails its digest")
        if table.key:
            is_new = step == "added"
            changes.append((kind, is_new, row if is_new else table.pick(table.key, row)))
    data.execute("DELETE FROM temp.pending")
    return changes

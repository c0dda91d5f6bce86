"""Finding damage in an open user database: at a glance when it is opened, or in full."""

import collections
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from budwood.home import database, history, seals
from budwood.home.database import Damage
from budwood.home.history import History
from budwood.home.tables import Table

_PAGE_BYTES = 512


def check_file(path: Path) -> None:
    """Before SQLite sees it, since that would start an emptied file afresh, and delete its log."""
    if not path.exists():
        raise Damage(f"it is gone. {_unless_meant(path)}")
    if path.is_file() and ((size := path.stat().st_size) == 0 or size % _PAGE_BYTES):
        raise Damage(f"it was cut to {size:,} bytes")


def glance(
    data: sqlite3.Connection, path: Path, newest: int, head: History | None
) -> tuple[int, History | None]:
    """Its format, and its history if that format has one. Read `head` before the database."""
    found = int(data.execute("PRAGMA user_version").fetchone()[0])
    if found > newest and not (head and head.format <= newest):
        raise database.NewerFormatError(path, found, newest)
    now = history.read(data)
    if now and now.format != found:
        raise Damage(f"it says that it has format {found}, but was written in {now.format}")
    if found > newest:
        raise database.NewerFormatError(path, found, newest)
    if found <= 0:
        raise Damage("it is empty")
    if now:
        seals.check_schema(data)
    elif found == newest:
        raise Damage("its schema has changed")
    if history.replaces(now, head):
        raise Damage(f"it is an older copy, or another home's. {_unless_meant(path)}")
    if now and head and head.lineage == now.lineage and head.commits > now.commits:
        lacking = f"it lacks its latest commits ({head.commits - now.commits:,})"
        raise Damage(f"{lacking}. {_unless_meant(path)}")
    return found, now


def _unless_meant(path: Path) -> str:
    return f"If you meant that, delete {path.parent / 'snapshots' / path.stem} instead of repairing"


def faults(data: sqlite3.Connection, name: str, *, full_text: bool = True) -> Iterator[str]:
    """Reads all of it. Only the check of the `full_text` indexes needs the write lock."""
    try:
        for (line,) in data.execute("PRAGMA integrity_check(1)"):
            if line != "ok":
                yield f"SQLite finds: {line.splitlines()[-1]!a}"
        if history.read(data):
            yield from unsealed(data, tables := seals.tables_in(data, name))
            known = {(seals.SCHEMA.kind, seals.digest((), 8))}
            kinds = {table.kind for table in tables}
            groups = data.execute("SELECT kind, grouping FROM seals")
            if any(group[0] not in kinds and group not in known for group in groups):
                yield "a seal belongs to no table"
        query = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE % fts5(%'"
        for (index,) in data.execute(query).fetchall() if full_text else ():
            data.execute(f'INSERT INTO "{index}" ("{index}") VALUES (\'integrity-check\')')
    except database.UNREADABLE as error:
        if not database.may_be_damage(error):
            raise
        yield database.cause_of(error)


def unsealed(data: sqlite3.Connection, tables: list[Table]) -> Iterator[str]:
    for table in tables:
        query = "SELECT * FROM seals WHERE kind = ?"
        left, failed = collections.Counter(data.execute(query, (table.kind,))), 0
        for row in seals.all_rows(data, table):
            if not left.pop(seals.seal_of(table, row), 0):
                failed += 1
                yield f"{table.describe(row)} fails its digest"
        if len(left) > failed:
            yield f"rows of {table.name} are missing ({len(left) - failed:,})"

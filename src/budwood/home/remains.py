"""What can still be read of one copy of a user database."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from budwood.home import carving, database, history
from budwood.home.history import History
from budwood.home.migrations import MIGRATIONS, apply
from budwood.home.seals import Seal
from budwood.home.tables import TABLES, Row, Table

_TYPES: dict[str, tuple[type, ...]] = {
    "TEXT": (str,),
    "INTEGER": (int,),
    "REAL": (int, float),
    "BLOB": (bytes,),
    "": (str, int, float),
}


@dataclass
class Remains:
    records: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """By table. Their shape alone puts them there, so a seal must confirm them."""
    history: History | None = None
    is_complete: bool = False
    """Whether it has all of its seals or, in a format without any, all of its rows."""

    @property
    def is_sealed(self) -> bool:
        return bool(self.history or self.records.get("seals"))

    def rows(self, table: Table) -> list[Row]:
        return [tuple(map(one.get, table.columns)) for one in self.records.get(table.name, ())]

    def seals(self) -> Iterator[Seal]:
        return ((r["kind"], r["grouping"], r["digest"]) for r in self.records.get("seals", ()))


class _Column(NamedTuple):
    name: str
    type: str
    is_required: bool


class _Layout(NamedTuple):
    table: str
    columns: tuple[_Column, ...]
    has_rowids: bool
    numbered_by: str | None

    def record(self, rowid: int | None, values: list[Any]) -> dict[str, Any] | None:
        if self.has_rowids != (rowid is not None) or len(values) != len(self.columns):
            return None
        record = {}
        for column, value in zip(self.columns, values, strict=True):
            if column.name == self.numbered_by:
                if value is not None:
                    return None
                value = rowid
            if not (
                isinstance(value, _TYPES[column.type]) or (value is None and not column.is_required)
            ):
                return None
            # SQLite stores a whole real number as an integer.
            record[column.name] = (
                float(value) if column.type == "REAL" and isinstance(value, int) else value
            )
        return record


def read(path: Path, name: str) -> Remains:
    """SQLite changes the file, to take in its log, so this must be given a copy."""
    remains, sealed = Remains(), 0
    if not path.is_file():
        return remains
    with (
        contextlib.suppress(*database.UNREADABLE),
        contextlib.closing(sqlite3.connect(path)) as data,
    ):
        data.execute("PRAGMA wal_checkpoint")
        with contextlib.suppress(*database.UNREADABLE):
            remains.history = history.read(data)
        names = {one for (one,) in data.execute("SELECT name FROM sqlite_master")}
        if "seals" in names:
            ((sealed,),) = data.execute("SELECT count(*) FROM seals")
        check = "integrity_check(seals)" if "seals" in names else "quick_check"
        remains.is_complete = bool(names) and data.execute(f"PRAGMA {check}").fetchall() == [
            ("ok",)
        ]
    layouts = _layouts(name)
    for rowid, values in carving.records_in(path):
        for layout in layouts:
            if record := layout.record(rowid, values):
                remains.records.setdefault(layout.table, []).append(record)
    # A seal that has lost its shape must not make its row look removed.
    remains.is_complete &= sealed == len(remains.records.get("seals", ()))
    return remains


def _layouts(name: str) -> Iterable[_Layout]:
    """Those of every format, since a row keeps the columns that it was written with."""
    found, tables = set(), ["seals", *(table.name for table in TABLES[name] if table.key)]
    with contextlib.closing(database.open_scratch(None)) as data:
        for migration in MIGRATIONS[name]:
            apply(data, [migration])
            for table, sql in data.execute("SELECT name, sql FROM sqlite_master").fetchall():
                if table in tables:
                    info = data.execute(f"PRAGMA table_info({table})").fetchall()
                    columns = tuple(_Column(c[1], c[2], bool(c[3] or c[5])) for c in info)
                    number = info[0][1] if "INTEGER PRIMARY KEY" in sql else None
                    found.add(_Layout(table, columns, "WITHOUT ROWID" not in sql, number))
    return found

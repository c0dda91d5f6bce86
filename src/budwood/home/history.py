"""How far a database has come. It is written in the database, and again in a file outside it.

SQLite takes a damaged log for one that ends early, and an empty file for an empty database. Only
the second copy shows that commits have gone.
"""

import contextlib
import fcntl
import os
import sqlite3
import struct
from pathlib import Path
from typing import NamedTuple

from budwood.home.database import Damage
from budwood.home.seals import digest
from budwood.util.files import write_atomically

_HEAD = struct.Struct("<5q16s")


class History(NamedTuple):
    lineage: int
    """When the database was made, migrated or repaired, in nanoseconds."""
    format: int
    commits: int
    position: int
    """How many bytes its journal has had."""
    branch: int = 0
    """Random, and new with each line of the journal, so that two copies differ once they part."""


def replaces(now: History | None, head: History | None) -> bool:
    """Whether a database is another copy than the one that its head follows."""
    if not (head and now):
        return head is not None
    if head.lineage != now.lineage:
        return head.lineage > now.lineage
    if head.position == now.position:
        return head.branch != now.branch
    return head.position > now.position and head.commits <= now.commits


def read(data: sqlite3.Connection) -> History | None:
    """`None` for a format that has none."""
    if not data.execute("SELECT 1 FROM sqlite_master WHERE name = 'history'").fetchall():
        return None
    rows = data.execute("SELECT * FROM history").fetchall()
    if len(rows) != 1 or rows[0][-1] != _digest(data, rows[0][:-1]):
        raise Damage("its count of commits fails its digest")
    return History(*rows[0][:-1])


def write(data: sqlite3.Connection, history: History) -> None:
    data.execute("DELETE FROM history")
    data.execute(
        "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?)", (*history, _digest(data, history))
    )


def _digest(data: sqlite3.Connection, history: object) -> bytes:
    """It covers SQLite's own counters too, which no trigger can watch."""
    has_counters = data.execute("PRAGMA table_info(sqlite_sequence)").fetchall()
    counters = data.execute("SELECT * FROM sqlite_sequence").fetchall() if has_counters else []
    return digest([history, counters])


class Head:
    """The copy outside. It is written after each commit, so it is never ahead of a whole file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> History | None:
        """`None` if it is absent or damaged."""
        try:
            with self.path.open("rb", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                return _parsed(file.read())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def advance(self, history: History) -> None:
        """In place, so that it works on a full disk. If it fails, the next use catches up."""
        packed = _HEAD.pack(*history, digest(history))
        with contextlib.suppress(OSError):
            if not self.path.exists():
                write_atomically(self.path, [packed])
                return
            with self.path.open("r+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                known = _parsed(file.read())
                if not known or known.lineage != history.lineage or known < history:
                    os.pwrite(file.fileno(), packed, 0)
                    file.truncate(_HEAD.size)


def _parsed(packed: bytes) -> History | None:
    if len(packed) != _HEAD.size:
        return None
    *fields, check = _HEAD.unpack(packed)
    return History(*fields) if check == digest(fields) else None

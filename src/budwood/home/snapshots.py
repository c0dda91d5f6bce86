"""A few copies of a user database. With the journal, any of them gives the present state."""

import contextlib
import fcntl
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from budwood.home import checking, database, history, journal, seals
from budwood.home.database import Damage
from budwood.home.history import Head, History
from budwood.home.migrations import MIGRATIONS, apply
from budwood.util.files import make_private_folder, open_private, sync

WEEK_S = 7 * 24 * 3600
MOST = 3
MOST_BYTES = 1_000_000_000
"""For all together. The newest is kept whatever its size."""
LEAST_JOURNAL_BYTES = 1_000_000

_NAME = re.compile(r"(\d+)\.(\d+)\.format-(\d+)\.([0-9a-f]{16})\.sqlite")


class Snapshot(NamedTuple):
    lineage: int
    position: int
    format: int
    digest: str
    path: Path

    def is_sound(self) -> bool:
        return _digest(self.path) == self.digest


class Snapshots:
    """The folder that holds one database's snapshots, journal, head and locks."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self.folder = source.parent / "snapshots" / source.stem
        self.head = Head(self.folder / "head")

    def all(self, lineage: int | None = None) -> list[Snapshot]:
        """Oldest first."""
        names = filter(None, map(_NAME.fullmatch, self._names()))
        found = (Snapshot(int(m[1]), int(m[2]), int(m[3]), m[4], self.folder / m[0]) for m in names)
        return sorted(one for one in found if lineage in (None, one.lineage))

    def lineages(self) -> list[int]:
        firsts = (name.partition(".")[0] for name in self._names())
        return sorted({int(first) for first in firsts if first.isdecimal()})

    def newest_position(self, now: History) -> int:
        return max((one.position for one in self.all(now.lineage)), default=0)

    def lock(self, name: str, how: int) -> int:
        """Held until the descriptor is closed."""
        for folder in () if self.folder.is_dir() else (self.folder.parent, self.folder):
            make_private_folder(folder)
        descriptor = os.open(self.folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, how)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    @contextlib.contextmanager
    def working(self, *, wait: bool = True) -> Iterator[Path]:
        """One process at a time has this empty file to build a database in."""
        lock, partial = (
            self.lock("work", fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB)),
            self.folder / "partial",
        )
        try:
            database.remove_files(partial)
            open_private(partial).close()
            yield partial
        finally:
            database.remove_files(partial)
            os.close(lock)

    def keep(self, copy: Path, at: History) -> Path:
        """Make a finished copy a snapshot."""
        sync(copy)
        name = f"{at.lineage}.{at.position}.format-{at.format}.{_digest(copy)}.sqlite"
        kept = copy.replace(self.folder / name)
        sync(self.folder)
        return kept

    def take(self, data: sqlite3.Connection, *, alone: bool = False) -> None:
        """Other processes write meanwhile. With `alone`, all that is older is then deleted."""
        with self.working(wait=alone) as partial:
            self._prune(*self.write(data, partial), alone=alone)

    def write(self, data: sqlite3.Connection, through: Path) -> tuple[History, Path]:
        open_private(through).close()
        with contextlib.closing(database.open_scratch(through)) as copy:
            at = _copy_rows(data, copy, self.source.stem)
        return at, self.keep(through, at)

    def tend(self, data: sqlite3.Connection, now: History) -> None:
        """Take one if it is due, and let the old ones go. Mostly this only lists a folder."""
        own = [one for one in self.all(now.lineage) if one.format == now.format]
        if self._is_due(now, own[-1] if own else None):
            self.take(data)
        elif own and any(_age(path) > 2 * WEEK_S for path in self._others(own[-1].path)):
            with self.working(wait=False):
                self._prune(now, own[-1].path, alone=False)

    def drop_all_but(self, now: History) -> None:
        """Those of other lineages are of no use to the present database."""
        for name in self._names():
            if name[0].isdigit() and not name.startswith(f"{now.lineage}."):
                (self.folder / name).unlink(missing_ok=True)

    def drop_abandoned(self, now: History) -> None:
        """A backup that was copied over the home leaves those of the later state behind."""
        for name in self._names():
            lineage, position, *_ = f"{name}.".split(".")
            if (
                lineage == str(now.lineage)
                and position.isdecimal()
                and int(position) > now.position
            ):
                (self.folder / name).unlink(missing_ok=True)

    def _is_due(self, now: History, newest: Snapshot | None) -> bool:
        since = newest.position if newest else 0
        if since >= now.position:
            return False
        later = [one for one in journal.segments(self.folder, now) if one.end > since]
        if not later or later[0].start > since or not all(one.is_whole() for one in later):
            return True
        if (_age(newest.path) if newest else time.time() - now.lineage / 1e9) > WEEK_S:
            return True
        # As each waits for a journal of half its size, all cost a fixed share of the writing.
        size = newest.path.stat().st_size if newest else 0
        return now.position - since > max(size / 2, LEAST_JOURNAL_BYTES)

    def _prune(self, now: History, newest: Path, *, alone: bool) -> None:
        room, kept = MOST_BYTES - newest.stat().st_size, {newest}
        for one in reversed([] if alone else self.all()):
            room -= one.path.stat().st_size * (one.path != newest)
            if room >= 0 and len(kept) < MOST and _age(one.path) <= 2 * WEEK_S:
                kept.add(one.path)
        oldest = min(one.position for one in self.all(now.lineage) if one.path in kept)
        spent = {one.path for one in journal.segments(self.folder, now) if one.end <= oldest}
        for path in self._others(newest):
            is_live = path.name.startswith(f"{now.lineage}.") and path.suffix == ".journal"
            if path in spent or not (is_live or path in kept):
                path.unlink(missing_ok=True)
        # Budwood once kept its copies beside the database.
        for path in self.source.parent.glob(f"{self.source.name}.backup-*"):
            if alone or _age(path) > 2 * WEEK_S:
                path.unlink(missing_ok=True)

    def _others(self, newest: Path) -> list[Path]:
        names = (name for name in self._names() if name[0].isdigit() and name != newest.name)
        return [self.folder / name for name in names]

    def _names(self) -> list[str]:
        try:
            return [path.name for path in self.folder.iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []


def _copy_rows(data: sqlite3.Connection, copy: sqlite3.Connection, name: str) -> History:
    """Derived rows are left out, as they are most of a file and a repair makes them again."""
    with data, database.transaction(copy):
        data.execute("BEGIN")
        if (at := history.read(data)) is None or at.format > len(MIGRATIONS[name]):
            raise BlockingIOError("another process has migrated it")
        apply(copy, MIGRATIONS[name])
        tables = [table for table in seals.tables_in(copy, name) if table.key]
        for table in tables:
            seals.insert(copy, table, seals.all_rows(data, table))
            sealed = data.execute("SELECT * FROM seals WHERE kind = ?", (table.kind,))
            copy.executemany("REPLACE INTO seals VALUES (?, ?, ?)", sealed)
        # A damaged copy must not push out the good ones.
        for fault in checking.unsealed(copy, tables):
            raise Damage(fault)
        history.write(copy, at)
    return at


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        digest = blake3()
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest(8)

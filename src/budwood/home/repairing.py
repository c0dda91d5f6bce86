"""Checking one user database in full, and putting a sound one in the place of a damaged one."""

import contextlib
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from budwood.home import checking, database, history, journal, migrating, seals
from budwood.home.history import History
from budwood.home.migrations import MIGRATIONS, apply
from budwood.home.salvage import Salvage
from budwood.home.scratch import scratch
from budwood.home.snapshots import Snapshots
from budwood.home.tables import AGREED, Row, Table
from budwood.home.user_data import closed_everywhere
from budwood.util.files import make_private_folder, replacing, sync

Rows = dict[Table, dict[Row, Row]]


class Meaning:
    """What only the layer that owns a database knows about it. This one knows nothing more."""

    def faults(self, data: sqlite3.Connection) -> Iterator[str]:
        """Those that seals do not show, such as damage from before there were any."""
        return iter(())

    def weed(self, rows: Rows) -> Iterator[str]:
        """Drop the saved rows that cannot stand, and name each."""
        return iter(())

    def rebuild(self, data: sqlite3.Connection) -> None:
        """Fill the derived tables."""


@dataclass(frozen=True)
class Repaired:
    lost: list[str]
    kept: Path | None
    """The folder that now has the damaged files."""


def faults(snapshots: Snapshots, meaning: Meaning) -> list[str]:
    """It reads a private copy, so it changes nothing and holds up no writer."""
    path, name = snapshots.source, snapshots.source.stem
    try:
        head = snapshots.head.read()
        checking.check_file(path)
        with contextlib.closing(database.open_file(path)) as data:
            data.execute("BEGIN")
            found, _ = checking.glance(data, path, len(MIGRATIONS[name]), head)
            copy = database.copy(data, None)
        with contextlib.closing(copy):
            if own := list(checking.faults(copy, name)):
                return own
            apply(copy, MIGRATIONS[name][found:])
            return list(meaning.faults(copy))
    except database.UNREADABLE as error:
        if not database.may_be_damage(error):
            raise
        return [database.cause_of(error)]


def damaged_copies(snapshots: Snapshots) -> list[Path]:
    """Among the snapshots, the journal and the head. One that was deleted is simply made again."""
    head = snapshots.head.read()
    found = [snapshots.head.path] if head is None and snapshots.head.path.exists() else []
    # After a kill, the database may be one commit ahead of its head.
    with contextlib.suppress(*database.UNREADABLE):
        checking.check_file(snapshots.source)
        with contextlib.closing(database.open_file(snapshots.source)) as data:
            data.execute("BEGIN")
            head = history.read(data) or head
    for one in snapshots.all():
        with contextlib.suppress(FileNotFoundError):
            found += [] if one.is_sound() else [one.path]
    for segment in journal.segments(snapshots.folder, head) if head else ():
        with contextlib.suppress(FileNotFoundError):
            found += [] if journal.is_sound(segment) else [segment.path]
    return found


def repair(snapshots: Snapshots, meaning: Meaning) -> Repaired:
    """The damaged files are copied aside before anything changes, so a kill loses nothing."""
    path = snapshots.source
    with closed_everywhere(snapshots), snapshots.working() as partial, scratch(path.parent) as work:
        # Another repair may have finished while this one waited.
        if not faults(snapshots, meaning):
            return Repaired([], None)
        salvage = Salvage(snapshots, work)
        lost = [*meaning.weed(salvage.rows), *salvage.lost]
        if lost:
            # Otherwise the next push would take what is lost for what was removed.
            salvage.rows.get(AGREED, {}).clear()
        now = _build(partial, path.stem, salvage, meaning)
        kept = set_aside(snapshots, [path, database.log_of(path), *damaged_copies(snapshots)], lost)
        with contextlib.closing(database.open_file(partial)) as built:
            snapshots.write(built, work / "snapshot")
        for stale in (database.log_of(path), Path(f"{path}-shm")):
            stale.unlink(missing_ok=True)
        sync(partial)
        partial.replace(path)
        sync(path.parent)
        snapshots.head.advance(now)
        snapshots.drop_all_but(now)
    return Repaired(lost, kept)


def set_aside(snapshots: Snapshots, files: list[Path], lost: list[str]) -> Path:
    """Copy them to a new folder, with the list of what was lost. Nothing deletes that folder."""
    source = snapshots.source
    name = f"{source.stem}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    for folder in (parent := source.parent / "damaged", parent / name):
        make_private_folder(folder)
    for path in filter(Path.is_file, files):
        with path.open("rb") as file, replacing(folder / path.name) as copy:
            shutil.copyfileobj(file, copy)
    if lost:
        with replacing(folder / "lost.txt") as copy:
            copy.write("".join(f"{line}\n" for line in lost).encode())
    return folder


def _build(path: Path, name: str, salvage: Salvage, meaning: Meaning) -> History:
    migrations = MIGRATIONS[name]
    with contextlib.closing(database.open_scratch(path)) as data:
        with database.transaction(data):
            apply(data, migrations[: salvage.format])
            for table, rows in salvage.rows.items():
                seals.insert(data, table, rows.values())
            apply(data, migrations[salvage.format :])
            meaning.rebuild(data)
            now = migrating.seal(data, name, time.time_ns(), 1)
        database.use_wal(data)
    return now

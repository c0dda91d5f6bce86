"""Making a user database, or bringing it to the newest format: all the way, or not at all."""

import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from budwood.home import checking, database, history, seals
from budwood.home.database import Damage
from budwood.home.history import History
from budwood.home.migrations import MIGRATIONS, apply
from budwood.home.snapshots import Snapshots
from budwood.util.errors import BudwoodError
from budwood.util.files import sync

_log = logging.getLogger("budwood")


def create(snapshots: Snapshots) -> None:
    """It is whole when it gets its name, so an empty file is always a damaged one."""
    path = snapshots.source
    with snapshots.working() as partial:
        if os.path.lexists(path):
            return
        with contextlib.closing(database.open_scratch(partial)) as data:
            with database.transaction(data):
                upgrade(data, path.stem, 0, time.time_ns())
            database.use_wal(data)
        sync(partial)
        partial.replace(path)
        sync(path.parent)


def migrate(data: sqlite3.Connection, snapshots: Snapshots, found: int) -> None:
    path = snapshots.source
    newest = len(MIGRATIONS[path.stem])
    try:
        with snapshots.working() as partial, database.transaction(data):
            # Another process may have done it while this one waited for the lock.
            if (found := database.known_version(data, path, newest)) == newest:
                return
            for attempt in snapshots.all():
                if (
                    attempt.format == found
                    and attempt.position == 1
                    and not _is_current(data, attempt.lineage)
                ):
                    attempt.path.unlink()
            lineage = time.time_ns()
            # SQLite cannot copy from the connection that holds the write lock.
            with contextlib.closing(database.open_file(path)) as source:
                database.copy(source, partial).close()
            with _unless_it_fails(snapshots.keep(partial, History(lineage, found, 0, 1))) as kept:
                upgrade(data, path.stem, found, lineage)
                data.commit()
    except (database.NewerFormatError, Damage):
        raise
    except Exception as error:
        if database.is_corrupt(error):
            raise
        fix = database.fix_for(error)
        if database.is_a_bug(error):
            fix = "Report this, and use the earlier Budwood meanwhile."
        raise BudwoodError(
            f"{path} cannot be backed up and migrated from format {found} to {newest} "
            f"({database.cause_of(error)}), and is left as it was. {fix}"
        ) from error
    _log.warning("%s is now format %d. The earlier one is kept as %s.", path, newest, kept)


def upgrade(data: sqlite3.Connection, name: str, found: int, lineage: int) -> None:
    """Inside the caller's transaction. Every row gets a new seal, so all are checked first."""
    migrations = MIGRATIONS[name]
    for fault in checking.faults(data, name, full_text=False) if found else ():
        raise Damage(fault)
    apply(data, migrations[found:])
    # Only a new database starts where its journal does. Any other needs a snapshot.
    seal(data, name, lineage, 1 if found else 0)


def seal(data: sqlite3.Connection, name: str, lineage: int, position: int) -> History:
    now = History(lineage, len(MIGRATIONS[name]), 0, position)
    data.execute(f"PRAGMA user_version = {now.format}")
    seals.seal_all(data, name)
    history.write(data, now)
    return now


def _is_current(data: sqlite3.Connection, lineage: int) -> bool:
    now = history.read(data)
    return now is not None and now.lineage == lineage


@contextlib.contextmanager
def _unless_it_fails(snapshot: Path) -> Iterator[Path]:
    try:
        yield snapshot
    except BaseException:
        snapshot.unlink(missing_ok=True)
        raise

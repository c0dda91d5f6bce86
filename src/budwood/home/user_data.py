"""One of the user's databases: settings, library, connections or documents."""

import contextlib
import fcntl
import logging
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from budwood.home import checking, database, history, journal, migrating, seals
from budwood.home.database import Damage, DamagedError
from budwood.home.history import History
from budwood.home.migrations import MIGRATIONS
from budwood.home.snapshots import Snapshots
from budwood.home.tables import Row, Table
from budwood.util.errors import BudwoodError

_WAIT_TO_REPAIR_S = 5.0
_BETWEEN_TENDINGS_S = 600

_log = logging.getLogger("budwood")
_opened = weakref.WeakSet["UserData"]()
_tended: dict[Path, float] = {}


class UserData:
    """A database that is never rebuilt or deleted unasked, as it holds what nothing can make again.

    It is opened and migrated on first use, and serves one thread at a time.
    """

    def __init__(self, path: Path, prepare: Callable[[], None]) -> None:
        self.path = path
        self.snapshots = Snapshots(path)
        self._newest = len(MIGRATIONS[path.stem])
        self._prepare = prepare
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._in_use: Callable[[], object] = lambda: None
        self._read_only = self._is_a_copy = self._snapshot_failed = False
        self._watched: list[Table] = []
        # Those of the open transaction, if it is one that writes.
        self._changes: list[seals.Change] | None = None

    def exists(self) -> bool:
        """Or did, and has been lost."""
        traces = self.path, self.snapshots.head.path, database.log_of(self.path)
        return self._connection is not None or any(map(os.path.lexists, traces))

    @property
    def can_write(self) -> bool:
        """Not on a read-only home, nor in a `snapshot`. What only saves time is then skipped."""
        with self.reading() as data:
            return not self._read_only and (self._changes is not None or not data.in_transaction)

    def rows(self, table: Table, condition: str = "1", *values: object) -> list[Row]:
        """Checked against their seals. The condition has plain `?`, and may end in a LIMIT."""
        with self._settled() as data:
            return seals.select(data, table, condition, values)

    def group(self, table: Table, *values: object) -> list[Row]:
        """The rows with these values in `table.group`. It also checks that none is missing."""
        with self._settled() as data:
            return seals.select_group(data, table, values)

    def damaged(self, fault: str) -> DamagedError:
        return DamagedError(self.path, fault)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, database.reporting(self.path):
            yield self._connection or self._open()

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """All reads inside see one state, whatever other processes write."""
        with self.reading() as data:
            if data.in_transaction:
                yield data
                return
            with data:
                data.execute("BEGIN")
                yield data

    @contextlib.contextmanager
    def changing(self, *, derived: bool = False) -> Iterator[sqlite3.Connection]:
        """All changes inside happen together, or not at all.

        On a read-only home, changes that are `derived` go to a private copy.
        """
        with self.reading() as data:
            if self._changes is not None:
                yield data
                return
            if self._read_only and not derived:
                raise database.read_only_error(self.path)
            if self._read_only and not self._is_a_copy:
                data = self._work_on_a_copy(data)
            if not self._watched:
                seals.watch(data, tables := seals.tables_in(data, self.path.stem))
                self._watched = tables
            with database.transaction(data):
                # A newer Budwood may have migrated it since it was opened.
                before = history.read(data)
                if before is None:
                    raise Damage("its schema has changed")
                if before.format > self._newest:
                    raise database.NewerFormatError(self.path, before.format, self._newest)
                written, self._changes = data.total_changes, []
                try:
                    yield data
                    now = self._record(data, before) if data.total_changes > written else None
                finally:
                    self._changes = None
            if now and not self._read_only:
                self.snapshots.head.advance(now)
                self._tend(data)

    def check(self) -> None:
        """Read all of it, and raise at the first fault. Before a backup, say."""
        with self.snapshot() as data:
            for fault in checking.faults(data, self.path.stem, full_text=False):
                raise Damage(fault)

    def forget_removed(self) -> None:
        """Replace the snapshots with a new one, so that none holds what was removed."""
        with self.reading() as data:
            self.snapshots.take(data, alone=True)

    def copy(self) -> bytes:
        """As the bytes of a file."""
        with self.snapshot() as data:
            return data.serialize()

    def close(self) -> None:
        with self._lock:
            if data := self._connection:
                # Snapshots also age in a home that is only read.
                is_time = time.time() - _tended.get(self.path, 0) > _BETWEEN_TENDINGS_S
                if is_time and not (self._read_only or data.in_transaction):
                    self._tend(data)
                self._let_go()

    def _let_go(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection, self._watched, self._is_a_copy = None, [], False
            self._in_use()

    @contextlib.contextmanager
    def _settled(self) -> Iterator[sqlite3.Connection]:
        with self.snapshot() as data:
            if self._changes is not None:
                self._changes += seals.settle(data, self._watched)
            yield data

    def _record(self, data: sqlite3.Connection, before: History) -> History:
        changes = (self._changes or []) + seals.settle(data, self._watched)
        now = before._replace(commits=before.commits + 1)
        if changes and not self._read_only:
            self.snapshots.drop_abandoned(before)
            newest = self.snapshots.newest_position(before)
            position = journal.append(self.snapshots.folder, before, changes, newest)
            now = now._replace(position=position, branch=int.from_bytes(os.urandom(7)))
        history.write(data, now)
        return now

    def _tend(self, data: sqlite3.Connection) -> None:
        """The work is done, so no fault here may fail it. The journal still has every change."""
        if self._snapshot_failed:
            return
        _tended[self.path] = time.time()
        try:
            if (now := history.read(data)) and now.format == self._newest:
                self.snapshots.tend(data, now)
        except (BlockingIOError, FileNotFoundError):
            pass  # Another process is at it.
        except (OSError, *database.UNREADABLE) as error:
            self._snapshot_failed = True
            cause, fix = database.cause_of(error), database.fix_for(error)
            _log.warning("No snapshot of %s was taken (%s). %s", self.path, cause, fix)

    def _open(self) -> sqlite3.Connection:
        database.require_recent_sqlite()
        self._prepare()
        self._read_only, self._snapshot_failed = not database.is_writable(self.path), False
        try:
            if not self._read_only:
                # Repair replaces the file, which it may do only while no process has it open.
                self._in_use = weakref.finalize(
                    self, os.close, self.snapshots.lock("use", fcntl.LOCK_SH)
                )
                _opened.add(self)
            if not self.exists():
                if self._read_only:
                    return self._upgraded_in_private(database.open_scratch(None), 0)
                migrating.create(self.snapshots)
            return self._open_existing()
        except BaseException as error:
            self._let_go()
            if isinstance(error, UnicodeDecodeError | MemoryError):
                raise Damage("its schema cannot be read") from error
            raise

    def _open_existing(self) -> sqlite3.Connection:
        head = self.snapshots.head.read()
        checking.check_file(self.path)
        data = self._connection = database.open_file(self.path)
        with self.snapshot():
            found, now = checking.glance(data, self.path, self._newest, head)
        if self._read_only:
            return (
                data
                if found == self._newest
                else self._upgraded_in_private(self._work_on_a_copy(data), found)
            )
        # Before migrating, so that a table that is rewritten leaves no text in free pages.
        data.execute("PRAGMA secure_delete = ON")
        if found < self._newest:
            migrating.migrate(data, self.snapshots, found)
            now = history.read(data)
            self._tend(data)
        if now and now != head:
            self.snapshots.head.advance(now)
        return data

    def _work_on_a_copy(self, data: sqlite3.Connection) -> sqlite3.Connection:
        self._connection, self._is_a_copy = database.copy(data, None), True
        data.close()
        return self._connection

    def _upgraded_in_private(self, copy: sqlite3.Connection, found: int) -> sqlite3.Connection:
        self._connection, self._is_a_copy = copy, True
        with database.transaction(copy):
            migrating.upgrade(copy, self.path.stem, found, 0)
        return copy


@contextlib.contextmanager
def closed_everywhere(snapshots: Snapshots) -> Iterator[None]:
    """No process has the database open inside. Those that want it wait, and this one reopens it."""
    deadline = time.monotonic() + _WAIT_TO_REPAIR_S
    while True:
        for own in list(_opened):
            if os.path.realpath(own.path) == os.path.realpath(snapshots.source):
                own._let_go()
        with contextlib.suppress(BlockingIOError):
            lock = snapshots.lock("use", fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        if time.monotonic() > deadline:
            raise BudwoodError(
                f"{snapshots.source} cannot be repaired while another process has it open. "
                "Stop the server and other commands, and run `budwood store repair` again."
            )
        time.sleep(0.05)
    try:
        yield
    finally:
        os.close(lock)

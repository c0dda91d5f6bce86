"""One of the user's databases: settings, library or documents."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from budwood.home import backups, database
from budwood.home.migrating import migrate
from budwood.home.migrations import MIGRATIONS, TEXT_TABLES
from budwood.util.errors import BudwoodError


class UserData:
    """A database that is never rebuilt or deleted, as nothing else holds what it does.

    It is opened and migrated on first use, and serves one thread at a time.
    """

    def __init__(self, path: Path, prepare: Callable[[], None]) -> None:
        self.path = path
        self._migrations = MIGRATIONS[path.stem]
        self._prepare = prepare
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._deleted_from: set[str] = set()

    def exists(self) -> bool:
        return self._connection is not None or os.path.lexists(self.path)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._connection is None:
                    self._connection = self._open()
                yield self._connection
        except (OSError, sqlite3.Error) as error:
            fix = database.fix_for(error)
            raise BudwoodError(f"{self.path} cannot be used ({error}). {fix}") from error

    @contextlib.contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """All changes inside happen together, or not at all."""
        with self.reading() as data:
            if data.in_transaction:
                yield data
                return
            with database.transaction(data):
                # A newer Budwood may have migrated it since it was opened.
                database.known_version(data, self.path, len(self._migrations))
                self._deleted_from.clear()
                yield data
                # Before the commit, so that no kill leaves removed text in a backup.
                if self._deleted_from:
                    backups.remove_all(self.path)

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

    def copy(self) -> bytes:
        """As the bytes of a file."""
        with self.snapshot() as data:
            return data.serialize()

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _open(self) -> sqlite3.Connection:
        database.require_recent_sqlite()
        self._prepare()
        data = database.open_file(self.path)
        try:
            # Before migrating, so that a table that is rewritten leaves no text in free pages.
            data.execute("PRAGMA secure_delete = ON")
            migrate(data, self.path, self._migrations)
            # Triggers, so that no way of removing text can overlook the backups.
            data.create_function("note_deletion", 1, self._deleted_from.add)
            for table in TEXT_TABLES[self.path.stem]:
                data.execute(
                    f"""CREATE TEMP TRIGGER {table}_deleted AFTER DELETE ON main.{table}
                    BEGIN SELECT note_deletion('{table}'); END"""
                )
        except BaseException:
            data.close()
            raise
        return data

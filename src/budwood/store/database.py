"""SQLite files that several processes share."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from budwood.errors import InputError

WAIT_S = 20.0


class NewerFormatError(InputError):
    def __init__(self, path: Path, found: int, known: int) -> None:
        super().__init__(
            f"{path} is from a newer Budwood (format {found}; this one reads {known}). "
            "Upgrade Budwood, or set BUDWOOD_HOME to another folder."
        )


def connect(
    path: Path,
    schema: Sequence[str],
    version: int,
    *,
    on_create: Callable[[sqlite3.Connection], None] = lambda _: None,
) -> sqlite3.Connection:
    """Open a private database in WAL mode, making it first if need be."""
    # Never reopen an existing file here: closing it would drop this process's SQLite locks.
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    connection = sqlite3.connect(path, WAIT_S, isolation_level=None, check_same_thread=False)
    try:
        if (found := _version(connection)) > version:
            raise NewerFormatError(path, found, version)
        if found == 0:
            _use_wal(connection)
            with transaction(connection):
                if _version(connection) == 0:
                    for statement in schema:
                        connection.execute(statement)
                    on_create(connection)
                    connection.execute(f"PRAGMA user_version = {version}")
    except BaseException:
        connection.close()
        raise
    return connection


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Holds the database's one write lock from the start."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def is_corrupt(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def explain(path: Path, error: BaseException) -> str:
    """For a database of the user's own data, which is never rebuilt or deleted."""
    fix = "Check the folder's permissions and free space."
    if is_corrupt(error):
        fix = "Restore it from a backup, or move it away to start without what it held."
    return f"{path} cannot be used ({error}). {fix}"


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _use_wal(connection: sqlite3.Connection) -> None:
    # This one statement fails at once on a busy database, whatever the timeout.
    deadline = time.monotonic() + WAIT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)

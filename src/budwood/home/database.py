"""SQLite files that several processes share."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from budwood.util.errors import BudwoodError, InputError

WAIT_S = 120.0
_WAIT_FOR_A_CACHE_S = 20
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_REPAIR = "Run `budwood store repair`."

UNREADABLE = (sqlite3.Error, UnicodeDecodeError, MemoryError)
"""What reading a damaged file can raise. SQLite takes a wild length for a lack of memory."""


class Damage(sqlite3.DatabaseError):
    """What Budwood finds, where SQLite would not."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


class DamagedError(BudwoodError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} is damaged: {fault}. {_REPAIR}")


class NewerFormatError(InputError):
    def __init__(self, path: Path, found: int, known: int) -> None:
        super().__init__(
            f"{path} is from a newer Budwood (format {found}; this one reads {known}). "
            "Upgrade Budwood, or set BUDWOOD_HOME to another folder."
        )


def require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise BudwoodError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Budwood needs 3.35 or later. "
            "Use a Python that brings its own, such as conda's or uv's."
        )


def connect(
    path: Path,
    schema: Sequence[str],
    version: int,
    *,
    on_create: Callable[[sqlite3.Connection], None] = lambda _: None,
) -> sqlite3.Connection:
    """Open a database that is only a cache, making it first if need be."""
    connection = open_file(path)
    try:
        connection.execute(f"PRAGMA busy_timeout = {1000 * _WAIT_FOR_A_CACHE_S}")
        if known_version(connection, path, version) == 0:
            use_wal(connection)
            with transaction(connection):
                if known_version(connection, path, version) == 0:
                    for statement in schema:
                        connection.execute(statement)
                    on_create(connection)
                    connection.execute(f"PRAGMA user_version = {version}")
    except BaseException:
        connection.close()
        raise
    return connection


def open_file(path: Path) -> sqlite3.Connection:
    """Only to read, if it cannot be written."""
    if is_writable(path):
        # Never reopen an existing file here: closing it would drop this process's SQLite locks.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        return _connect(os.fspath(path))
    # SQLite would want to make a log. With none there, no process has the file open.
    mode = "mode=ro" if log_of(path).exists() else "mode=ro&immutable=1"
    return _connect(f"{path.absolute().as_uri()}?{mode}", uri=True)


def open_scratch(path: Path | None) -> sqlite3.Connection:
    """One that is thrown away if anything fails. Without a path, closing it does that too."""
    connection = _connect(os.fspath(path or ""))
    connection.execute("PRAGMA journal_mode = MEMORY")
    connection.execute("PRAGMA synchronous = OFF")
    connection.execute("PRAGMA secure_delete = ON")
    return connection


def copy(source: sqlite3.Connection, path: Path | None) -> sqlite3.Connection:
    target = open_scratch(path)
    try:
        source.backup(target)
    except BaseException:
        target.close()
        raise
    return target


def _connect(name: str, *, uri: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(name, WAIT_S, isolation_level=None, check_same_thread=False, uri=uri)


def is_writable(path: Path) -> bool:
    return os.access(path.parent, os.W_OK) and (os.access(path, os.W_OK) or not path.exists())


def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def remove_files(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Holds the database's one write lock from the start."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


@contextlib.contextmanager
def reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if is_corrupt(error):
            raise DamagedError(path, cause_of(error)) from error
        raise BudwoodError(
            f"{path} cannot be used ({cause_of(error)}). {fix_for(error)}"
        ) from error


def read_only_error(path: Path) -> BudwoodError:
    return BudwoodError(
        f"{path} is read-only, so nothing can be changed there. "
        "Check the folder's permissions, or set BUDWOOD_HOME to a copy of the home."
    )


def is_corrupt(error: BaseException) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or _is_not_text(error)


def may_be_damage(error: BaseException) -> bool:
    """Of an error in a statement that is known to be right."""
    outside = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN
    return _code(error) not in (*outside, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def cause_of(error: BaseException) -> str:
    """One line, with none of a damaged file's control characters."""
    if _is_not_text(error):
        return "a text in it is not UTF-8"
    words = " ".join(str(error).split()) or type(error).__name__
    return words if words.isprintable() else ascii(words)


def fix_for(error: BaseException) -> str:
    if is_corrupt(error):
        return _REPAIR
    if _code(error) == sqlite3.SQLITE_BUSY:
        return "Another process is changing it. Try again when that has finished."
    if may_be_damage(error) and not isinstance(error, OSError):
        return "`budwood store check` tells whether it is damaged."
    return "Check the folder's permissions and free space."


def _is_not_text(error: BaseException) -> bool:
    return isinstance(error, UnicodeDecodeError) or str(error).startswith("Could not decode to UTF")


def is_a_bug(error: BaseException) -> bool:
    """Whether the fault lies in the code that ran, and not in the file, the disk or a lock."""
    of_sql = sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH
    return not isinstance(error, OSError) and _code(error) in (0, sqlite3.SQLITE_AUTH, *of_sql)


def known_version(connection: sqlite3.Connection, path: Path, newest: int) -> int:
    """The database's version, which is 0 while it is empty. A newer one is refused."""
    found = int(connection.execute("PRAGMA user_version").fetchone()[0])
    if found > newest:
        raise NewerFormatError(path, found, newest)
    return max(found, 0)


def use_wal(connection: sqlite3.Connection) -> None:
    # This one statement fails at once on a busy database, whatever the timeout.
    deadline = time.monotonic() + WAIT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF

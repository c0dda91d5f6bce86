"""A SQLite file. It is opened for each query, so no lock outlasts one and a new file is seen."""

import contextlib
import os
import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path

from budwood.databases import limits
from budwood.databases.driver import Result, Value, file_version, unreadable
from budwood.databases.errors import refused, rejected
from budwood.databases.limits import Watch
from budwood.databases.rows import too_large
from budwood.databases.schema import Dialect, Kind, Listed, Schema, quote, schema_of
from budwood.databases.statement import Statement
from budwood.util.errors import BudwoodError

# Virtual tables prepare writes that they never run. The read-only mode stops any that do run.
_ALLOWED = {
    *(sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE),
    *(sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE),
}
_KINDS: dict[Kind, str] = {
    "date": "DATE|TIMESTAMP",
    "text": "CHAR|CLOB|TEXT|STRING|ENUM|^$",
    "number": "INT|REAL|FLOA|DOUB|NUM|DEC|MONEY",
}
_TABLES = r"""SELECT name, type = 'view', sql FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"""
_SHADOW = re.compile(
    "(.*)_(?:data|idx|content|docsize|config|segments|segdir|stat|node|rowid|parent)"
)


class SQLite:
    dialect: Dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        self._listed: tuple[object, Schema] | None = None

    def prepare(self, cancel: threading.Event | None) -> None:
        pass

    def version(self, watch: Watch) -> str | None:
        return file_version(self._path, Path(f"{os.path.realpath(self._path)}-wal"))

    def schema(self, watch: Watch) -> Schema:
        with self._opened(watch) as data:
            data.execute("BEGIN")
            tables, known = data.execute(_TABLES).fetchall(), self._listed
            if known is None or known[0] != tables:
                self._listed = known = tables, schema_of("sqlite", _columns(data, tables))
            return known[1]

    @contextlib.contextmanager
    def query(
        self, statement: Statement, values: Sequence[Value], watch: Watch, most_rows: int | None
    ) -> Iterator[Result]:
        with self._opened(watch) as data:
            data.set_authorizer(_authorize)
            bound = dict(zip(statement.names, map(_native, values), strict=True))
            # An unfinished cursor would keep the file locked, even past the connection's close.
            with contextlib.closing(data.execute(statement.written(":{name}"), bound)) as cursor:
                if cursor.description is None:
                    raise refused("it is no query")
                yield [column[0] for column in cursor.description], cursor

    def close(self) -> None:
        pass

    @contextlib.contextmanager
    def _opened(self, watch: Watch) -> Iterator[sqlite3.Connection]:
        try:
            with (
                contextlib.closing(open_read_only(self._path, watch.wait_s)) as data,
                watch.stopping(data.interrupt),
            ):
                data.text_factory = lambda text: text.decode(errors="replace")
                data.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                data.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.MOST_RESULT_BYTES)
                data.execute("PRAGMA query_only = ON")
                yield data
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def _explained(self, error: sqlite3.Error) -> BudwoodError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        if code in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY) or re.search(
            "not authorized|authorization denied|one statement at a time", str(error)
        ):
            return refused(f"SQLite does not allow it ({str(error).rstrip('.')})")
        if code & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return limits.locked(self.name)
        if code == sqlite3.SQLITE_TOOBIG:
            return too_large()
        if code & 0xFF in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_RANGE):
            return rejected(error)
        return unreadable(self.name, error)


def open_read_only(path: Path, wait_s: float) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", wait_s, isolation_level=None, uri=True)


def _authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_FUNCTION:
        allowed = second not in ("load_extension", "fts3_tokenizer")
    elif action == sqlite3.SQLITE_PRAGMA:  # Full-text tables ask these.
        allowed = first in ("data_version", "page_size") and second is None
    else:
        allowed = action in _ALLOWED
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _columns(data: sqlite3.Connection, tables: list[tuple[str, int, str]]) -> Iterator[Listed]:
    virtual = {name for name, _, sql in tables if sql.startswith("CREATE VIRTUAL")}
    for table, is_view, _ in tables:
        if (shadow := _SHADOW.fullmatch(table)) and shadow[1] in virtual:
            continue
        try:
            columns = data.execute(f"PRAGMA table_xinfo({quote(table)})").fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            continue  # A view of a table that is gone, or a table that needs an extension.
        for _, name, declared, *_, hidden in columns:
            kinds = (kind for kind, words in _KINDS.items() if re.search(words, declared.upper()))
            if hidden != 1:
                yield (table,), bool(is_view), name, next(kinds, "other"), declared


def _native(value: Value) -> object:
    """As SQLite would read the same value if it were written in the query."""
    if isinstance(value, Decimal):
        value = int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return float(Decimal(value))
    return str(value) if isinstance(value, date) else value

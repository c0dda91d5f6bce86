"""DuckDB, shut off from everything but the files that are connected."""

import contextlib
import json
import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb

from budwood.databases import limits
from budwood.databases.driver import Result, Value, file_version, unreadable
from budwood.databases.errors import refused, rejected, summary
from budwood.databases.limits import Watch
from budwood.databases.schema import Dialect, Kind, Listed, Schema, literal, quote, schema_of
from budwood.databases.statement import OUTSIDE_FUNCTIONS, TABLE_FUNCTIONS, Statement
from budwood.util.errors import BudwoodError

Handle = duckdb.DuckDBPyConnection

NO_EXTENSIONS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_KINDS: dict[Kind, str] = {
    "text": r"VARCHAR|ENUM\(.*\)",
    "number": r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\(.*\)",
    "date": r"DATE|TIMESTAMP[\w ]*",
}
_COLUMNS = """SELECT schema_name, table_name, column_name, data_type,
        table_oid IN (SELECT view_oid FROM duckdb_views())
    FROM duckdb_columns() WHERE database_name = current_database() AND NOT internal
    ORDER BY schema_name, table_name, column_index"""
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_ROWS_AT_ONCE = 64
_RETRY_S = 0.05


def shut_in(paths: Iterable[object]) -> Handle:
    """An empty database that reaches only these files, and whose settings are locked."""
    # Its cache of files would trust a time of change that has only whole seconds.
    closed: dict[str, Any] = {"temp_directory": "", "enable_external_file_cache": False}
    instance = duckdb.connect(":memory:", config=NO_EXTENSIONS | closed)
    instance.execute(
        f"""SET allowed_paths = [{", ".join(map(literal, paths))}];
        SET enable_external_access = false; SET lock_configuration = true"""
    )
    return instance


class Duck(ABC):
    dialect: Dialect = "duckdb"
    name: str

    @abstractmethod
    def _cursor(self, watch: Watch) -> contextlib.AbstractContextManager[Handle]: ...

    def schema(self, watch: Watch) -> Schema:
        with self._reading(watch) as cursor:
            return schema_of("duckdb", map(self._listed, cursor.execute(_COLUMNS).fetchall()))

    @contextlib.contextmanager
    def query(
        self, statement: Statement, values: Sequence[Value], watch: Watch, most_rows: int | None
    ) -> Iterator[Result]:
        sql = statement.written(" ${number}")
        with self._reading(watch) as cursor:
            _check(cursor, sql)
            cursor.execute(sql, values)
            size = _ROWS_AT_ONCE if most_rows else 64 * _ROWS_AT_ONCE
            batches: Iterator[list[Any]] = iter(lambda: cursor.fetchmany(size), [])
            names = [column[0] for column in cursor.description]
            yield names, (row for batch in batches for row in batch)

    def _listed(self, row: tuple[Any, ...]) -> Listed:
        schema, table, name, declared, is_view = row
        kinds = (kind for kind, types in _KINDS.items() if re.fullmatch(types, declared, re.S))
        path = (table,) if schema == "main" else (schema, table)
        return path, is_view, name, next(kinds, "other"), declared

    @contextlib.contextmanager
    def _reading(self, watch: Watch) -> Iterator[Handle]:
        try:
            with self._cursor(watch) as cursor, watch.stopping(cursor.interrupt):
                cursor.execute("BEGIN TRANSACTION READ ONLY")
                yield cursor
        except duckdb.Error as error:
            cause = re.sub(r"^[\w ]+ Error: ", "", summary(error))
            if isinstance(error, duckdb.PermissionException) or "read-only mode" in cause:
                raise refused(f"DuckDB does not allow it ({cause})") from None
            if isinstance(error, duckdb.OutOfMemoryException):
                raise BudwoodError("The query needs too much memory. Narrow it.") from None
            if isinstance(error, duckdb.IOException | duckdb.FatalException):
                self.close()
                raise unreadable(self.name, cause) from None
            raise rejected(cause) from None

    @abstractmethod
    def close(self) -> None: ...


def _check(cursor: Handle, sql: str) -> None:
    """By DuckDB's own parse. Its read-only mode would let COPY write over a connected file."""
    (text,) = cursor.execute("SELECT system.json_serialize_sql(?)", [sql]).fetchall()[0]
    try:
        tree = json.loads(text, object_hook=_checked)
    except RecursionError:
        raise refused("it is nested too deeply") from None
    if tree["error"] and tree["error_type"] == "parser":
        raise rejected(tree["error_message"])
    if tree["error"] or len(tree["statements"]) != 1:
        raise refused("DuckDB does not take it for one query")


def _checked(node: dict[str, Any]) -> dict[str, Any]:
    kind = str(node.get("type"))
    if kind.endswith("_NODE") and kind not in _READING_NODES:
        raise refused(f"it holds {kind.partition('_')[0]}")
    name = node.get("function", node).get("function_name", "").lower()
    if OUTSIDE_FUNCTIONS["duckdb"].fullmatch(name) or (
        kind == "TABLE_FUNCTION" and not TABLE_FUNCTIONS.fullmatch(name)
    ):
        raise refused(f"{name}() reaches beyond the tables")
    return node


class DuckFile(Duck):
    """The file is attached only while a query runs, since even a reader locks writers out."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        # DuckDB's own name for it, which its views may use.
        stem = path.name.lstrip(".").partition(".")[0]
        self._alias = quote(f"{stem}_db" if stem in ("main", "temp", "system", "memory") else stem)
        self._instance: tuple[Path, Handle] | None = None
        self._attached: tuple[Handle, object] | None = None
        self._readers = 0
        self._turn = threading.Condition()

    def prepare(self, cancel: threading.Event | None) -> None:
        pass

    def version(self, watch: Watch) -> str | None:
        return file_version(self._path, _log_of(self._path, ".wal"))

    def close(self) -> None:
        self._instance = None

    @contextlib.contextmanager
    def _cursor(self, watch: Watch) -> Iterator[Handle]:
        instance = self._enter(watch)
        try:
            with instance.cursor() as cursor:
                yield cursor.execute(f"USE {self._alias}")
        finally:
            with self._turn:
                self._readers -= 1
                if not self._readers:
                    self._attached = None
                    self._turn.notify_all()
                    instance.execute(f"DETACH {self._alias}")

    def _enter(self, watch: Watch) -> Handle:
        """Queries share one attachment, as closing any one would drop the whole process's lock."""
        deadline = time.monotonic() + watch.wait_s
        with self._turn:
            while True:
                watch.check()
                try:
                    status = self._path.stat()
                except OSError as error:
                    raise unreadable(self.name, error.strerror) from None
                file = status.st_dev, status.st_ino, status.st_mtime_ns
                if self._attached is None and (instance := self._attach()):
                    self._attached = instance, file
                if self._attached and self._attached[1] == file:
                    self._readers += 1
                    return self._attached[0]
                if self._attached is None and time.monotonic() > deadline:
                    raise limits.locked(self.name)
                self._turn.wait(_RETRY_S)

    def _attach(self) -> Handle | None:
        """`None` if it is locked."""
        path, known = self._path.resolve(), self._instance
        if known is None or known[0] != path:
            logs = [_log_of(path, f".wal{suffix}") for suffix in ("", ".checkpoint", ".recovery")]
            self._instance = known = path, shut_in([path, *logs])
        try:
            return known[1].execute(
                f"ATTACH {literal(path)} AS {self._alias} (TYPE duckdb, READ_ONLY)"
            )
        except duckdb.Error as error:
            if re.search("Could not set lock|Unique file handle conflict", str(error)):
                return None
            raise unreadable(self.name, summary(error)) from None


def _log_of(path: Path, suffix: str) -> Path:
    """DuckDB takes a question mark for the start of a URL's options."""
    start, mark, rest = os.path.realpath(path).partition("?")
    return Path(start + suffix + mark + rest)

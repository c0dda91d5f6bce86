"""A PostgreSQL server. Each query has a transaction of its own, which is always rolled back."""

import contextlib
import itertools
import math
import os
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.types.numeric import Int4, Int8
from psycopg.types.string import TextLoader

from budwood.databases import limits, postgres_guard, urls
from budwood.databases.driver import Result, Value
from budwood.databases.errors import LoginError, refused, rejected, summary
from budwood.databases.limits import Watch
from budwood.databases.schema import Dialect, Kind, Schema, schema_of
from budwood.databases.statement import Statement
from budwood.util.errors import BudwoodError

Handle = psycopg.Connection[Any]

# Every commit changes the snapshot.
_VERSION = "SELECT txid_current_snapshot()::text || extract(epoch FROM pg_postmaster_start_time())"
_COLUMNS = r"""SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN n.nspname::text END,
        c.relname::text, c.relkind IN ('v', 'f') OR c.relrowsecurity, a.attname::text,
        t.typcategory::text, format_type(a.atttypid, a.atttypmod)
    FROM pg_catalog.pg_class c
        JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
        JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
    WHERE c.oid >= 16384 AND a.attrelid >= 16384
        AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND NOT a.attisdropped
        AND n.nspname NOT LIKE 'pg\_%' AND has_schema_privilege(n.oid, 'USAGE')
        AND has_column_privilege(c.oid, a.attnum, 'SELECT')
    ORDER BY c.oid, a.attnum"""
_KINDS: dict[str, Kind] = {"N": "number", "S": "text", "E": "text", "D": "date"}
# Python has no value for 'infinity', '24:00' or '1 month', and would round the numbers in JSON.
_AS_TEXT = ("date", "time", "timetz", "timestamp", "timestamptz", "interval", "json", "jsonb")
_MOST_IDLE = 4
_ROWS_AT_ONCE = 64
_CANCEL_S = 0.5
_SHORTEST_SCRUBBED = 4


class Postgres:
    dialect: Dialect = "postgres"

    def __init__(self, url: str, secrets: Mapping[str, str], *, owner: bool) -> None:
        self.name = url
        self._secrets = [one for one in secrets.values() if len(one) >= _SHORTEST_SCRUBBED]
        parts = urls.parts_of(url) | dict(secrets)
        self._parts = parts if owner else urls.on_their_own(parts)
        self._idle: list[Handle] = []

    def prepare(self, cancel: threading.Event | None) -> None:
        pass

    def version(self, watch: Watch) -> str | None:
        with self._reading(watch) as connection:
            return str(connection.execute(_VERSION).fetchall()[0][0])

    def schema(self, watch: Watch) -> Schema:
        with self._reading(watch) as connection:
            rows = connection.execute(_COLUMNS).fetchall()
        listed = (
            ((schema, table) if schema else (table,), live, name, _kind(category, type_), type_)
            for schema, table, live, name, category, type_ in rows
        )
        return schema_of("postgres", listed)

    @contextlib.contextmanager
    def query(
        self, statement: Statement, values: Sequence[Value], watch: Watch, most_rows: int | None
    ) -> Iterator[Result]:
        sql, bound = statement.written(" ${number}"), list(map(_native, values))
        size = _ROWS_AT_ONCE if psycopg.capabilities.has_stream_chunked() else 1
        with self._reading(watch) as connection, connection.cursor() as cursor:
            postgres_guard.check_names(connection, sql)
            query = postgres_guard.only_a_query(sql, most_rows).encode()
            # A stream always goes by the extended protocol, which takes only one statement.
            with contextlib.closing(cursor.stream(query, bound, size=size)) as rows:  # type: ignore[type-var]
                first = list(itertools.islice(rows, 1))
                if not first:  # An empty stream does not name its columns.
                    cursor.execute(postgres_guard.only_a_query(sql, 0).encode(), bound)
                names = [column.name for column in cursor.description or ()]
                yield names, itertools.chain(first, rows)
                if most_rows is not None:
                    next(rows, None)  # A stream that has reached its end needs no cancelling.

    def close(self) -> None:
        while connection := self._take():
            connection.close()

    @contextlib.contextmanager
    def _reading(self, watch: Watch) -> Iterator[Handle]:
        try:
            connection = self._begun(watch)
            try:
                with watch.stopping(lambda: _stop(connection)):
                    try:
                        yield connection
                    finally:
                        with contextlib.suppress(psycopg.Error):
                            connection.rollback()
            finally:
                self._give_back(connection, watch)
        except psycopg.Error as error:
            raise self._explained(error, watch) from None

    def _begun(self, watch: Watch) -> Handle:
        while True:
            idle = self._take()
            connection = idle or self._connect(watch)
            try:
                with watch.stopping(lambda one=connection: _stop(one)):  # type: ignore[misc]
                    postgres_guard.begin(connection, watch)
                return connection
            except BaseException as error:
                connection.close()
                # The server may have been restarted while this one was idle.
                if not (idle and isinstance(error, psycopg.Error)):
                    raise
                watch.check()

    def _connect(self, watch: Watch) -> Handle:
        ours = {"connect_timeout": str(math.ceil(watch.wait_s)), "client_encoding": "utf8"}
        try:
            connection = psycopg.connect(
                psycopg.conninfo.make_conninfo(
                    **{"application_name": "budwood"} | self._parts | ours
                ),
                autocommit=True,
                prepare_threshold=None,
                cursor_factory=psycopg.RawCursor,
            )
        except (psycopg.Error, UnicodeError) as error:
            raise self._unreachable(error) from None
        for name in _AS_TEXT:
            connection.adapters.register_loader(name, TextLoader)
        return connection

    def _take(self) -> Handle | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _give_back(self, connection: Handle, watch: Watch) -> None:
        clean = connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        if clean and not watch.stopped and len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        else:
            connection.close()

    def _explained(self, error: psycopg.Error, watch: Watch) -> BudwoodError:
        state, cause = error.sqlstate or "", summary(error.diag.message_primary or error)
        if state == "55P03":
            return limits.locked(self.name)
        if state == "57014" and "timeout" in cause:
            return limits.too_slow(self.name, watch.limit_s)
        if state == "25006":
            return refused(f"PostgreSQL does not allow it ({cause})")
        if state == "22023" and "pg_read_all_data" in cause:
            return BudwoodError(
                f"{self.name} names a superuser, whom PostgreSQL before 14 cannot hold to reading. "
                "Connect as a role that may only read."
            )
        if state[:2] in ("08", "40", "53", "57", "58") or (
            not state and isinstance(error, psycopg.OperationalError)
        ):
            return self._unreachable(cause)
        return rejected(cause)

    def _unreachable(self, error: object) -> BudwoodError:
        cause = str(error).partition("\nMultiple connection attempts")[0].rpartition("failed: ")[2]
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        cause = summary(cause.partition("\n")[0].removeprefix("FATAL:").replace("fe_sendauth:", ""))
        if "password" in cause:
            return LoginError(
                f"{self.name} does not accept the login ({cause}). "
                "Run `budwood connect` with the right user and password."
            )
        return BudwoodError(
            f"{self.name} cannot be reached ({cause}). Check the URL, and that the server is up."
        )


def _stop(connection: Handle) -> None:
    """Asks the server to stop, and then ends the wait for it whether it listens or not."""
    with (
        contextlib.suppress(psycopg.Error, OSError),
        socket.socket(fileno=os.dup(connection.fileno())) as wire,
    ):
        try:
            if psycopg.capabilities.has_cancel_safe():
                connection.cancel_safe(timeout=_CANCEL_S)
        finally:
            wire.shutdown(socket.SHUT_RDWR)


def _kind(category: str, declared: str) -> Kind:
    return "other" if declared.startswith("time ") else _KINDS.get(category, "other")


def _native(value: Value) -> object:
    """With the type that it would have if it were written in the query."""
    if isinstance(value, float):
        return Decimal(repr(value))
    if isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**63:
        return Int4(value) if abs(value) < 2**31 else Int8(value)
    return value

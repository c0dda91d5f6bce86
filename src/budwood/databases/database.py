"""A connected database, as the library uses it."""

import contextlib
import re
import sqlite3
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar

from budwood.databases import index, limits
from budwood.databases.driver import Driver, Value
from budwood.databases.errors import QueryError
from budwood.databases.index import Found, Index, fold
from budwood.databases.parses import parsed
from budwood.databases.rows import Rows, collect
from budwood.databases.schema import Column, Schema
from budwood.databases.values import Values
from budwood.home.database import NewerFormatError, fix_for
from budwood.util.errors import BudwoodError
from budwood.util.progress import OnProgress, ignore_progress

T = TypeVar("T")


class Database:
    """Threads may share it. Each call sees the data as it is at that moment."""

    def __init__(self, driver: Driver, folder: Path) -> None:
        self.dialect = driver.dialect
        self._driver, self._folder = driver, folder
        self._index = folder / "values.sqlite"
        self._known: tuple[str | None, Schema] | None = None

    def schema(self, *, cancel: threading.Event | None = None) -> Schema:
        return self._current(cancel)[1]

    def check(self, sql: str) -> tuple[str, ...]:
        """The names of a query's parameters. It raises `RefusedError` as `run` would by parsing."""
        return tuple(parsed(sql, self.dialect, self._folder).names)

    def run(
        self,
        sql: str,
        parameters: Mapping[str, object] = MappingProxyType({}),
        *,
        limit_s: float | None = None,
        most_rows: int | None = None,
        cancel: threading.Event | None = None,
    ) -> Rows:
        """Each `:name` in the query is bound to that parameter."""
        statement = parsed(sql, self.dialect, self._folder)
        values = [_value(name, parameters) for name in statement.names]
        most = limits.query_rows() if most_rows is None else most_rows

        def work(watch: limits.Watch) -> Rows:
            with self._driver.query(statement, values, watch, most + 1) as (columns, rows):
                return collect(columns, rows, most)

        self._driver.prepare(cancel)
        limit_s = limits.query_seconds() if limit_s is None else limit_s
        return limits.bounded(work, limit_s, self._driver.name, cancel)

    def known_values(
        self,
        columns: Sequence[Column],
        phrases: Sequence[str],
        *,
        cancel: threading.Event | None = None,
    ) -> Found:
        """Each folded phrase that is a value, with its stored spellings by column.

        It is quick, and may be out of date for a large table.
        """
        return self._with_values(columns, cancel, lambda values: values.known(_folded(phrases)))

    def find_values(
        self,
        columns: Sequence[Column],
        phrases: Sequence[str],
        *,
        cancel: threading.Event | None = None,
    ) -> Found:
        """As `known_values`, but right as of now, for which it may have to read a large table."""
        return self._with_values(columns, cancel, lambda values: values.find(_folded(phrases)))

    def index_values(
        self,
        columns: Sequence[Column],
        on_progress: OnProgress = ignore_progress,
        *,
        cancel: threading.Event | None = None,
    ) -> None:
        """Brings the index up to date for these columns."""
        self._with_values(columns, cancel, lambda values: values.build(on_progress))

    def close(self) -> None:
        """Lets go of idle connections. The next call makes new ones."""
        self._driver.close()

    def _current(self, cancel: threading.Event | None) -> tuple[str | None, Schema]:
        def work(watch: limits.Watch) -> tuple[str | None, Schema]:
            version, known = self._driver.version(watch), self._known
            if version is None or known is None or known[0] != version:
                self._known = known = version, self._driver.schema(watch)
            return known

        self._driver.prepare(cancel)
        return limits.bounded(work, limits.query_seconds(), self._driver.name, cancel)

    def _with_values(
        self, columns: Sequence[Column], cancel: threading.Event | None, use: Callable[[Values], T]
    ) -> T:
        version, schema = self._current(cancel)

        def attempt() -> T:
            with contextlib.closing(Index(self._index)) as opened:
                return use(Values(self._driver, schema, version, opened, columns, cancel))

        try:
            try:
                return attempt()
            except (sqlite3.Error, NewerFormatError) as error:
                if not index.is_damage(error):
                    raise
            index.remove(self._index)
            return attempt()
        except (OSError, sqlite3.Error) as error:
            fix = fix_for(error)
            raise BudwoodError(f"{self._index} cannot be used ({error}). {fix}") from error


def _folded(phrases: Sequence[str]) -> list[str]:
    return [phrase for phrase in dict.fromkeys(map(fold, phrases)) if phrase]


def _value(name: str, parameters: Mapping[str, object]) -> Value:
    if name not in parameters:
        raise QueryError(f"The query needs a value for :{name}.")
    value = parameters[name]
    if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
        raise QueryError(f"The value of :{name} holds a zero byte or half of a surrogate pair.")
    if value is None or isinstance(value, int | float | Decimal | str | date):
        return value
    raise QueryError(f"The value of :{name} must be a number, a text or a date.")

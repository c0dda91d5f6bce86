"""Keeping the index of values in step with the database, at a cost that a question can bear."""

import hashlib
import itertools
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from budwood.databases import limits
from budwood.databases.driver import SETTLING_S, Driver
from budwood.databases.index import Found, Index, Size, State, fold
from budwood.databases.schema import Column, Schema, quote
from budwood.databases.statement import Statement
from budwood.util.progress import OnProgress, Progress, ignore_progress

SMALL_ROWS = 10_000
MOST_VALUES = 5_000_000
LONGEST_VALUE = 200

_NOT_ASCII = {
    "sqlite": "length({0}) != length(CAST({0} AS BLOB))",
    "duckdb": "length({0}) != strlen({0})",
    "postgres": "length({0}) != octet_length(convert_to({0}, 'UTF8'))",
}
# Any other value is plain words of ASCII, which fold as `lower` has it.
_IRREGULAR = {
    "sqlite": "{0} GLOB '*[^ a-zA-Z0-9]*' OR instr(' ' || {0} || ' ', '  ')",
    "duckdb": "NOT regexp_full_match({0}, '[a-zA-Z0-9]+( [a-zA-Z0-9]+)*')",
    "postgres": "{0} !~ '^[a-zA-Z0-9]+( [a-zA-Z0-9]+)*$'",
}
# A column's own collation might take two spellings for one.
_TEXT = {
    "sqlite": "t.{0} COLLATE BINARY",
    "duckdb": 'CAST(t.{0} AS VARCHAR) COLLATE "binary"',
    "postgres": 't.{0}::text COLLATE "C"',
}
_MOST_PATTERNS = 10
_MOST_BOUND = 10_000

T = TypeVar("T")


class Values:
    """One call's work on some columns, as of one version of the data."""

    def __init__(
        self,
        driver: Driver,
        schema: Schema,
        version: str | None,
        index: Index,
        columns: Sequence[Column],
        cancel: threading.Event | None,
    ) -> None:
        self._driver, self._schema, self._version = driver, schema, version
        self._index, self._cancel = index, cancel
        self._waited = False
        # A column that is gone has no values, whatever the index remembers.
        self._columns = [
            column
            for column in dict.fromkeys(columns)
            if any(column.name == one.name for one in schema.tables.get(column.table, ()))
        ]

    def known(self, phrases: Collection[str]) -> Found:
        self._refresh(self._doubtful(), large=False)
        return self._index.look_up(self._columns, phrases)

    def find(self, phrases: Collection[str]) -> Found:
        doubtful = self._doubtful(views=True)
        read = self._refresh(doubtful, large=False)
        for column, state in self._index.states(self._columns).items():
            if state.size == "over" or (column in doubtful and column not in read):
                self._index.amend(column, self._search(column, phrases))
        return self._index.look_up(self._columns, phrases)

    def build(self, on_progress: OnProgress) -> None:
        self._refresh(self._doubtful(views=True), large=True, on_progress=on_progress)

    def _doubtful(self, *, views: bool = False) -> dict[Column, State | None]:
        states = self._index.states(self._columns)
        return {
            column: state
            for column in self._columns
            if (state := states.get(column)) is None
            or self._version is None
            or state.version != self._version
            or (views and column.table in self._schema.views)
        }

    def _refresh(
        self,
        states: dict[Column, State | None],
        *,
        large: bool,
        on_progress: OnProgress = ignore_progress,
    ) -> set[Column]:
        """Reads again what is new or small, or all if `large`. Returns the columns that it read."""
        tables: dict[str, list[Column]] = {}
        for column, state in states.items():
            if large or state is None or state.size == "small":
                tables.setdefault(column.table, []).append(column)
        done: set[Column] = set()
        total = sum(map(len, tables.values()))
        for table, columns in tables.items():
            on_progress(Progress("Indexing values", len(done), total, "items"))
            texts = ", ".join(self._short(column) for column in columns)
            sql = f"SELECT {texts} FROM {self._schema.quoted(table)} AS t LIMIT {SMALL_ROWS + 1}"
            rows: list[Any] = self._read(Statement((sql,)), list, 1)
            if len(rows) <= SMALL_ROWS:
                self._keep_small({column: states[column] for column in columns}, rows)
                done.update(columns)
                continue
            for column in columns:
                on_progress(Progress("Indexing values", len(done), total, "items"))
                self._keep_large(column)
                done.add(column)
        if total:
            on_progress(Progress("Indexing values", total, total, "items"))
        return done

    def _keep_small(self, states: dict[Column, State | None], rows: list[Any]) -> None:
        unchanged = []
        for place, (column, state) in enumerate(states.items()):
            values = sorted({row[place] for row in rows if isinstance(row[place], str)})
            digest = hashlib.sha256(repr(values).encode()).hexdigest()
            if state is None or state.digest != digest:
                self._index.stage(values)
                self._index.replace(column, "small", self._version, digest)
            elif state.version != self._version:
                unchanged.append(state)
        if unchanged and self._version is not None:
            self._index.confirm(unchanged, self._version)

    def _keep_large(self, column: Column) -> None:
        def stage(rows: Iterator[Any]) -> Size:
            values = (value for (value,) in rows if isinstance(value, str))
            self._index.stage(itertools.islice(values, MOST_VALUES))
            if next(values, None) is None:
                return "large"
            self._index.stage([])
            return "over"

        if self._version is None and not self._waited:
            # Without a version, every later search would have to read the table again.
            time.sleep(SETTLING_S)
            name, self._waited = self._driver.name, True
            self._version = limits.bounded(
                self._driver.version, limits.query_seconds(), name, self._cancel
            )
        statement = Statement((self._distinct(column),))
        self._index.replace(column, self._read(statement, stage, limits.LONG_WORK), self._version)

    def _search(self, column: Column, phrases: Collection[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {phrase: [] for phrase in phrases}

        def keep(rows: Iterator[Any]) -> None:
            for (value,) in rows:
                if isinstance(value, str) and (folded := fold(value)) in found:
                    found[folded].append(value)

        condition, values = self._candidates(column, [one for one in phrases if one.isascii()])
        head, *texts = condition.split("\0")
        marks = tuple(f"p{number}" for number in range(len(values)))
        statement = Statement((f"{self._distinct(column)} AND {head}", *texts), marks)
        self._read(statement, keep, 1, values)
        return found

    def _candidates(self, column: Column, phrases: list[str]) -> tuple[str, list[str]]:
        """A condition that every match meets, with a zero byte for each of its values.

        No database folds as `fold` does, so it may only rule out values that are ASCII.
        """
        text, dialect = f"({self._text(column)})", self._driver.dialect
        if len(phrases) <= _MOST_PATTERNS:
            like = f" OR {text} {'LIKE' if dialect == 'sqlite' else 'ILIKE'} \0" * len(phrases)
            patterns = [f"%{phrase.replace(' ', '%')}%" for phrase in phrases]
            return f"({_NOT_ASCII[dialect].format(text)}{like})", patterns
        if len(phrases) <= _MOST_BOUND:
            marks = ", ".join("\0" * len(phrases))
            return f"(lower({text}) IN ({marks}) OR {_IRREGULAR[dialect].format(text)})", phrases
        return "true", []

    def _distinct(self, column: Column) -> str:
        table, text = self._schema.quoted(column.table), self._text(column)
        return f"SELECT DISTINCT {text} FROM {table} AS t WHERE length({text}) <= {LONGEST_VALUE}"

    def _short(self, column: Column) -> str:
        text = self._text(column)
        return f"CASE WHEN length({text}) <= {LONGEST_VALUE} THEN {text} END"

    def _text(self, column: Column) -> str:
        return _TEXT[self._driver.dialect].format(quote(column.name))

    def _read(
        self,
        statement: Statement,
        use: Callable[[Iterator[Any]], T],
        queries: int,
        values: Sequence[str] = (),
    ) -> T:
        def work(watch: limits.Watch) -> T:
            with self._driver.query(statement, values, watch, None) as (_, rows):
                return use(iter(rows))

        limit_s = queries * limits.query_seconds()
        return limits.bounded(work, limit_s, self._driver.name, self._cancel)

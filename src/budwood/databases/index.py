"""The file that maps folded text to the values of columns. All of it can be made again."""

import contextlib
import re
import sqlite3
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from budwood.databases.schema import Column
from budwood.home import database
from budwood.util.files import make_private_folder

Size = Literal["small", "large", "over"]
"""Whether the table has few rows, or many, or the column more values than are indexed."""
Found = dict[str, dict[Column, tuple[str, ...]]]

# A large column has a part of its own, and the small ones share part 0. So a phrase is looked up
# once for all small columns, and replacing one of them never walks through a large one.
_TABLES = (
    """CREATE TABLE columns (
        number INTEGER PRIMARY KEY, owner TEXT NOT NULL, name TEXT NOT NULL, size TEXT NOT NULL,
        version TEXT, digest TEXT, UNIQUE (owner, name)
    )""",
    """CREATE TABLE spellings (
        part INTEGER, folded TEXT, number INTEGER, value TEXT,
        PRIMARY KEY (part, folded, number, value)
    ) WITHOUT ROWID""",
)
_WORD = re.compile(r"\w+")
_PHRASES_AT_ONCE = 500


def fold(text: str) -> str:
    """A text's words, whatever their letter case and whatever stands between them."""
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


class DamagedError(sqlite3.DatabaseError):
    """The file reads well, but what it says cannot be right."""


@dataclass(frozen=True)
class State:
    number: int
    size: Size
    version: str | None
    """The database's, from before the values were read."""
    digest: str | None

    @property
    def part(self) -> int:
        return 0 if self.size == "small" else self.number


class Index:
    def __init__(self, path: Path) -> None:
        make_private_folder(path.parent)
        self._data = database.connect(path, _TABLES, 1)

    def close(self) -> None:
        self._data.close()

    def states(self, columns: Iterable[Column]) -> dict[Column, State]:
        """Of those that are indexed."""
        rows = self._data.execute("SELECT owner, name, number, size, version, digest FROM columns")
        known = {row[:2]: row[2:] for row in rows}
        return {one: State(*row) for one in columns if (row := known.get((one.table, one.name)))}

    def look_up(self, columns: Iterable[Column], phrases: Collection[str]) -> Found:
        found: Found = {}
        with self._data:
            self._data.execute("BEGIN")
            states = self.states(columns)
            by_number = {state.number: column for column, state in states.items()}
            for part in sorted({state.part for state in states.values()}):
                for folded, number, value in self._spellings(part, list(phrases)):
                    if not isinstance(value, str) or fold(value) != folded:
                        raise DamagedError
                    if column := by_number.get(number):
                        spellings = found.setdefault(folded, {})
                        spellings[column] = (*spellings.get(column, ()), value)
        return found

    def stage(self, values: Iterable[str]) -> None:
        """Sets a column's values aside for `replace`. That takes no lock, however long it lasts."""
        self._data.execute("DROP TABLE IF EXISTS temp.staged")
        self._data.execute("CREATE TEMP TABLE staged (folded, value)")
        with self._data:
            self._data.execute("BEGIN")
            pairs = ((folded, value) for value in values if (folded := fold(value)))
            self._data.executemany("INSERT INTO staged VALUES (?, ?)", pairs)

    def replace(
        self, column: Column, size: Size, version: str | None, digest: str | None = None
    ) -> None:
        """The staged values become the column's."""
        with self._changing():
            if old := self.states([column]).get(column):
                self._data.execute(
                    "DELETE FROM spellings WHERE part = ? AND number = ?", (old.part, old.number)
                )
            self._data.execute(
                "INSERT OR REPLACE INTO columns VALUES (NULL, ?, ?, ?, ?, ?)",
                (column.table, column.name, size, version, digest),
            )
            new = self.states([column])[column]
            self._data.execute(
                """INSERT OR IGNORE INTO spellings
                SELECT ?, folded, ?, value FROM staged ORDER BY folded, value""",
                (new.part, new.number),
            )

    def confirm(self, states: Iterable[State], version: str) -> None:
        """These columns have the same values in a later version."""
        with self._changing():
            self._data.executemany(
                "UPDATE columns SET version = ? WHERE number = ? AND digest = ?",
                [(version, state.number, state.digest) for state in states],
            )

    def amend(self, column: Column, spellings: Mapping[str, Collection[str]]) -> None:
        """Puts some phrases right. The column's version stays, as the others are still in doubt."""
        with self._changing():
            if state := self.states([column]).get(column):
                for folded, values in spellings.items():
                    key = state.part, folded, state.number
                    self._data.execute(
                        "DELETE FROM spellings WHERE (part, folded, number) = (?, ?, ?)", key
                    )
                    rows = [(*key, value) for value in values]
                    self._data.executemany("INSERT INTO spellings VALUES (?, ?, ?, ?)", rows)

    def _spellings(self, part: int, phrases: list[str]) -> Iterator[tuple[str, int, object]]:
        for start in range(0, len(phrases), _PHRASES_AT_ONCE):
            some = phrases[start : start + _PHRASES_AT_ONCE]
            yield from self._data.execute(
                f"""SELECT folded, number, value FROM spellings
                WHERE part = ? AND folded IN ({",".join("?" * len(some))})""",
                (part, *some),
            ).fetchall()

    def _changing(self) -> contextlib.AbstractContextManager[None]:
        # A power cut may lose the last change, which is only made again.
        self._data.execute("PRAGMA synchronous = NORMAL")
        return database.transaction(self._data)


def is_damage(error: Exception) -> bool:
    """Anything but a lock, or the state of the disk."""
    outside = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR
    return not isinstance(error, OSError) and (
        getattr(error, "sqlite_errorcode", 0) & 0xFF not in outside
    )


def remove(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)

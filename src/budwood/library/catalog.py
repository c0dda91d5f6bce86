"""The entries of one collection, in SQLite. They are the user's data, and are never evicted."""

import contextlib
import datetime
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import Any

from budwood.home import Tenant
from budwood.home.home import check_name
from budwood.home.tables import ENTRIES, ENTRY_BLOCKS, PLACES, REMEMBERED, Row
from budwood.library.entry import Entry
from budwood.library.wording import digest, problem_key, shape_of
from budwood.search import shortlist
from budwood.search.embedder import Embedder
from budwood.util.errors import InputError

QUERIES = -1
"""The wording of every query. Neither it nor their shape is one that a program can have."""
_SHAPE_OF_QUERIES = "sql"
_SHORTEST_ID = 4

_FIELDS = """id, problem, answer, program, tests, setup, evidence, author, tokens, created,
    superseded, name, solution, sql"""
_IS_CORRECTION = "(program IS NULL AND solution IS NULL)"
_EXAMPLES = f"shape = ? AND superseded = 0 AND {_IS_CORRECTION} = 0"


def id_of(entry: Entry) -> str:
    return _id(entry, problem_key(entry.problem))


def _id(entry: Entry, key: str) -> str:
    written = [entry.solution] if entry.solution else []
    written += ["sql", entry.sql] if entry.sql else []
    return digest([key, entry.answer, entry.program, entry.tests, entry.setup, *written])[:16]


class Catalog:
    def __init__(self, tenant: Tenant, collection: str, embedder: Embedder | None = None) -> None:
        self.collection = check_name("collection", collection)
        self.embedder = embedder
        self.is_frozen = False
        self._tenant = tenant
        self.data = tenant.database("library")
        self.changing = self.data.changing

    @property
    def can_write(self) -> bool:
        """Not on a read-only home, nor in a frozen view. What only saves time is then skipped."""
        return self.data.can_write

    def get(self, id: str) -> Entry | None:
        return next(iter(self.where("id = ?", id)), None)

    def all(self) -> list[Entry]:
        return self.where("1 ORDER BY number")

    def find(self, id_or_start: str) -> Entry:
        usable = id_or_start.isalnum() and len(id_or_start) >= _SHORTEST_ID
        start = id_or_start.lower()
        found = self.where("id >= ? AND id < ? LIMIT 2", start, start + "g") if usable else []
        if len(found) != 1:
            raise InputError(
                f"{'Several entries' if found else 'No entry'} in the collection "
                f"{self.collection!r} {'have' if found else 'has'} the id {id_or_start!r}. "
                "`budwood library list` shows the ids."
            )
        return found[0]

    def with_problem(self, problem: str) -> list[Entry]:
        """Those that stand, newest first."""
        rows = sorted(self.data.group(ENTRIES, self.collection, problem_key(problem)))
        standing = [entry for entry in map(self._checked, rows) if not entry.superseded]
        return sorted(standing, key=lambda entry: entry.created)[::-1]

    def in_wording(self, wording: int | None) -> list[Entry]:
        """Those that stand, oldest first. None is missing, since a method rests on them all."""
        with self.data.snapshot():
            places = self.data.group(PLACES, self.collection, wording)
            entries = self.where("wording IS ? ORDER BY number", wording)
        if sorted(place[1] for place in places) != sorted(entry.id for entry in entries):
            raise self.data.damaged("an entry cannot be found by its wording")
        return [entry for entry in entries if not entry.superseded]

    def with_shape(self, shape: str, count: int) -> list[Entry]:
        """The newest that stand and have a program or a written solution."""
        return self.where(f"{_EXAMPLES} ORDER BY number DESC LIMIT ?", shape, count)

    def corrections(self, shape: str) -> list[Entry]:
        return self.where(f"shape = ? AND superseded = 0 AND {_IS_CORRECTION} = 1", shape)

    def shapes_like(self, problem: str, count: int) -> list[str]:
        with self.data.reading() as data:
            rows = shortlist.best(data, self.collection, problem, count)
            query = "SELECT shape FROM shapes WHERE number = ?"
            return [shape for row in rows for (shape,) in data.execute(query, (row,))]

    def collections(self) -> dict[str, int]:
        with self.data.reading() as data:
            return dict(data.execute("SELECT collection, count(*) FROM entries GROUP BY 1"))

    def state(self) -> str:
        """Changes whenever the entries do."""
        with self.data.reading() as data:
            query = "SELECT id, superseded FROM entries WHERE collection = ? ORDER BY number"
            return digest(data.execute(query, (self.collection,)).fetchall())

    def add(self, entry: Entry) -> Entry:
        """Gives it its id and date. Adding the same again changes nothing, but makes it stand."""
        key, shape = problem_key(entry.problem), _shape(entry)
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        entry = replace(entry, id=id_of(entry), created=entry.created or now)
        row = [json.dumps(v) if isinstance(v, tuple) else v for v in astuple(entry)]
        with self.changing() as data:
            data.execute(
                f"""INSERT INTO entries (collection, problem_key, shape, wording, {_FIELDS})
                VALUES (?, ?, ?, ?{", ?" * len(row)})
                ON CONFLICT (collection, id) DO UPDATE SET superseded = 0""",
                (self.collection, key, shape, _first_wording(entry), *row),
            )
            if not entry.sql:
                _index(data, self.collection, shape, entry.problem)
        return entry

    def supersede(self, entry: Entry) -> None:
        self.change_one(entry, "UPDATE entries SET superseded = 1")

    def rename(self, entry: Entry, name: str) -> None:
        self.change_one(
            entry, "UPDATE entries SET name = ?, wording = ?", name, _first_wording(entry)
        )

    def change_one(self, entry: Entry, statement: str, *values: object) -> None:
        """Its row comes from a checked set, since a damaged index would make this do nothing."""
        with self.changing() as data:
            for row in self.data.group(ENTRIES, self.collection, problem_key(entry.problem)):
                number, id = ENTRIES.pick(("number", "id"), row)
                if (
                    id == entry.id
                    and not data.execute(
                        f"{statement} WHERE number = ?", (*values, number)
                    ).rowcount
                ):
                    raise self.data.damaged(f"{ENTRIES.describe(row)} cannot be found")

    def remove(self, entry: Entry) -> None:
        shape = _shape(entry)
        with self.changing() as data:
            # A wording's name and vector come from its first entry, so they are made again.
            query = """UPDATE entries SET wording = NULL WHERE collection = :name AND wording =
                (SELECT wording FROM entries AS own WHERE collection = :name AND id = :id
                AND wording > 0 AND NOT EXISTS (SELECT 1 FROM entries WHERE collection = :name
                AND wording = own.wording AND number < own.number))"""
            data.execute(query, {"name": self.collection, "id": entry.id})
            self.change_one(entry, "DELETE FROM entries")
            query = "DELETE FROM entry_blocks WHERE collection = ? AND id = ?"
            data.execute(query, (self.collection, entry.id))
            if not self.where("shape = ? LIMIT 1", shape):
                query = "DELETE FROM shapes WHERE collection = ? AND shape = ? RETURNING number"
                for (number,) in data.execute(query, (self.collection, shape)).fetchall():
                    shortlist.remove(data, number)

    def note_blocks(self, entry: Entry, keys: list[bytes]) -> None:
        if set(keys) - set(self.blocks(entry)) and self.can_write:
            with self.changing() as data:
                rows = ((self.collection, entry.id, key) for key in keys)
                data.executemany("INSERT OR IGNORE INTO entry_blocks VALUES (?, ?, ?)", rows)

    def blocks(self, entry: Entry) -> list[bytes]:
        return [row[-1] for row in self.data.group(ENTRY_BLOCKS, self.collection, entry.id)]

    def remember(self, key: object, value: object) -> None:
        """Keep the result of long work, so that a run that is started again can skip it."""
        self.add_remembered([(digest([self.collection, key]), json.dumps(value))])

    @contextlib.contextmanager
    def newly_remembered(self) -> Iterator[list[tuple[str, str]]]:
        """Afterwards the list has what was remembered meanwhile, for another's `add_remembered`."""
        rows: list[tuple[str, str]] = []
        with self.data.reading() as data:
            last = data.execute("SELECT coalesce(max(rowid), 0) FROM remembered").fetchone()
        yield rows
        with self.data.reading() as data:
            rows += data.execute("SELECT key, value FROM remembered WHERE rowid > ?", last)

    def add_remembered(self, rows: list[tuple[str, str]]) -> None:
        with self.changing(derived=True) as data:
            data.executemany("REPLACE INTO remembered VALUES (?, ?)", rows)

    def recollect(self, key: object) -> Any:
        rows = self.data.rows(REMEMBERED, "key = ?", digest([self.collection, key]))
        return json.loads(rows[0][1]) if rows else None

    @contextlib.contextmanager
    def frozen(self) -> Iterator["Catalog"]:
        """A view that no change by any process reaches."""
        with contextlib.closing(self._tenant.reconnected()) as tenant:
            view = Catalog(tenant, self.collection, self.embedder)
            view.is_frozen = True
            with view.data.reading() as data:
                data.execute("PRAGMA query_only = ON")
                data.execute("BEGIN")
                data.execute("SELECT 1 FROM entries LIMIT 1").fetchall()
            yield view

    def where(self, condition: str, *values: object) -> list[Entry]:
        rows = self.data.rows(ENTRIES, f"collection = ? AND {condition}", self.collection, *values)
        return list(map(self._checked, rows))

    def _checked(self, row: Row) -> Entry:
        if entry := entry_in(row):
            return entry
        raise self.data.damaged(f"{ENTRIES.describe(row)} does not match its id")


def _shape(entry: Entry) -> str:
    return _SHAPE_OF_QUERIES if entry.sql else shape_of(entry.problem).key


def _first_wording(entry: Entry) -> int | None:
    return QUERIES if entry.sql else None


def entry_in(row: Row) -> Entry | None:
    """`None` unless its id is the digest of its content, which shows damage older than its seal."""
    _, _, key, _, *fields = row
    try:
        fields[4], fields[10] = tuple(json.loads(fields[4])), bool(fields[10])
        entry = Entry(*fields)
        return entry if key == problem_key(entry.problem) and entry.id == _id(entry, key) else None
    except (TypeError, ValueError):
        return None


def index_again(data: sqlite3.Connection) -> None:
    """In a rebuilt file. Wordings, families and vectors follow with the first question."""
    data.execute("UPDATE entries SET wording = ? WHERE sql IS NOT NULL", (QUERIES,))
    query = "SELECT collection, shape, problem FROM entries WHERE sql IS NULL ORDER BY number"
    for row in data.execute(query):
        _index(data, *row)


def _index(data: sqlite3.Connection, collection: str, shape: str, problem: str) -> None:
    query = "INSERT OR IGNORE INTO shapes VALUES (NULL, ?, ?) RETURNING number"
    for (number,) in data.execute(query, (collection, shape)).fetchall():
        shortlist.add(data, collection, number, problem)

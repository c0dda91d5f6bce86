"""What a home serves, through the API, and what it stores, read without Budwood."""

import contextlib
import functools
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from blake3 import blake3

from budwood import Budwood, BudwoodError
from budwood.databases.connections import Connections
from budwood.home import repairing
from stress.faults.writes import LEARNED, PACKS, PROBLEMS, PROMPTS, TENANTS, State
from tests.library.support import boxes
from tests.support import as_tenant

_NEW = boxes(5, 7, 4)
_FULL_TEXT_TREES = "_data", "_idx"

Served = tuple[tuple[str, str, str], str]


class Unchanged:
    """Remembers what was found in a database for as long as none of its bytes changes.

    Most faults touch two databases of the seven, and reading the rest again took most of the time.
    """

    def __init__(self) -> None:
        self._found: dict[object, tuple[bytes, Any]] = {}

    def find(self, database: Path, what: str, look: Callable[[], Any]) -> Any:
        digest, copies = blake3(), database.parent / "snapshots" / database.stem
        names = sorted(one.name for one in copies.glob("[0-9h]*")) if what == "copies" else ["head"]
        for path in (database, Path(f"{database}-wal"), *(copies / name for name in names)):
            with contextlib.suppress(FileNotFoundError):
                digest.update(f"{path} ".encode()).update(blake3(path.read_bytes()).digest())
        if self._found.get((database, what), [None])[0] != digest.digest():
            self._found[database, what] = digest.digest(), look()
        return self._found[database, what][1]

    @contextlib.contextmanager
    def in_checks(self) -> Iterator[None]:
        faults, copies = repairing.faults, repairing.damaged_copies
        with mock.patch.multiple(
            repairing,
            faults=lambda s, meaning: self.find(s.source, "faults", lambda: faults(s, meaning)),
            damaged_copies=lambda s: self.find(s.source, "copies", lambda: copies(s)),
        ):
            yield


def state_of(budwood: Budwood, unchanged: Unchanged) -> State:
    """Raises if any of it cannot be read."""
    state = unchanged.find(budwood.home / "settings.sqlite", "pins", lambda: dict(_pins(budwood)))
    parts = (
        ("library", _entries),
        ("documents", _documents),
        ("documents", _skills),
        ("connections", _connection),
    )
    for tenant in TENANTS:
        folder = budwood.home / "tenants" / tenant if tenant else budwood.home
        with as_tenant(budwood, tenant):
            for name, part in parts:
                look = functools.partial(dict, part(budwood, tenant))
                state = state | unchanged.find(folder / f"{name}.sqlite", part.__name__, look)
    return state


def served_from(budwood: Budwood, tenant: str, database: str) -> list[Served]:
    """All that a damaged database still gives. A refusal is no wrong answer."""
    problems = [*PROBLEMS, *(task.problem for task in LEARNED)]
    problems += [f"Who sent pack {number}?" for number in range(PACKS)]
    ways = {
        "library": [_entries(budwood, tenant), *(_recalled(budwood, tenant, p) for p in problems)],
        "documents": [part(budwood, tenant) for part in (_documents, _found, _skills)],
        "connections": [_connection(budwood, tenant)],
        "settings": [_pins(budwood)],
    }
    served = []
    with as_tenant(budwood, tenant):
        for way in ways.get(database, ()):
            with contextlib.suppress(BudwoodError):
                served += way
    return served


def wrong_methods(budwood: Budwood) -> Iterator[str]:
    for collection, right in (("default", _NEW.answer), ("changed", None)):
        with contextlib.suppress(BudwoodError):
            solution = budwood.library(collection).solve(_NEW.problem, guess=False)
            if solution.status != "unverified" and solution.answer != right:
                yield f"the method of {collection} gave {solution.answer}"


def _entries(budwood: Budwood, tenant: str) -> Iterator[Served]:
    for entry in budwood.library().entries():
        yield (tenant, "answer", entry.problem), entry.answer or ""


def _recalled(budwood: Budwood, tenant: str, problem: str) -> Iterator[Served]:
    library = budwood.library()
    # Without an entry it would go on to the method, whose sandbox would take most of the time.
    if library._catalog.with_problem(problem):
        yield (tenant, "answer", problem), library.solve(problem, guess=False).answer or ""


def _documents(budwood: Budwood, tenant: str) -> Iterator[Served]:
    documents = budwood.documents()
    for one in documents.list():
        if text := " ".join(page.text for page in documents.pages(one.path)):
            yield (tenant, "document", one.path.removeprefix("upload:")), " ".join(text.split())


def _found(budwood: Budwood, tenant: str) -> Iterator[Served]:
    for page in budwood.documents().search("orchard pear", results=8):
        yield (tenant, "page", page.path.removeprefix("upload:")), " ".join(page.text.split())


def _skills(budwood: Budwood, tenant: str) -> Iterator[Served]:
    for skill in budwood.skills().list():
        yield (tenant, "skill", skill.name), budwood.skills().get(skill.name).text


def _connection(budwood: Budwood, tenant: str) -> Iterator[Served]:
    if connection := Connections(budwood._session.tenant).get("default"):
        yield (tenant, "connection", ""), connection.tables[0]


def _pins(budwood: Budwood) -> Iterator[Served]:
    for pin in budwood._home.pins():
        text = pin.recipe["prompt"]["messages"][0]["content"]
        yield ("", "pin", pin.name), text if text in PROMPTS else repr(pin)


def stored_in(database: Path) -> object:
    """Its format, schema, rows and indexed words, or `None` if SQLite cannot read them."""
    with tempfile.TemporaryDirectory() as folder:
        for file in database.parent.glob(f"{database.name}*"):
            if not file.name.endswith("-shm"):
                shutil.copy(file, folder)
        with contextlib.closing(sqlite3.connect(Path(folder, database.name))) as data:
            data.text_factory = lambda text: ("text", text)
            with contextlib.suppress(sqlite3.Error, UnicodeDecodeError, MemoryError):
                return _contents(data)
    return None


def journal_end(database: Path) -> tuple[int, int]:
    """Its lineage and position. What a killed writer left past that is not stored."""
    lineage, _, _, position, *_ = stored_in(database)["history"][0]
    return lineage, position


def _contents(data: sqlite3.Connection) -> dict[str, list]:
    schema = data.execute("SELECT type, name, tbl_name, sql FROM sqlite_master").fetchall()
    contents = {"": [data.execute("PRAGMA user_version").fetchone(), *schema]}
    query = "SELECT CAST(name AS BLOB), sql LIKE '% fts5(%' FROM sqlite_master WHERE type = 'table'"
    for encoded, is_full_text in data.execute(query).fetchall():
        if not (name := encoded.decode()).endswith(_FULL_TEXT_TREES):
            contents[name] = data.execute(f'SELECT * FROM "{name}"').fetchall()
        if is_full_text:
            words = f"{name} words"
            data.execute(
                f'CREATE VIRTUAL TABLE temp."{words}" USING fts5vocab(main, "{name}", instance)'
            )
            contents[words] = data.execute(f'SELECT * FROM temp."{words}"').fetchall()
    return contents

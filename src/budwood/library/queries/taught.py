"""A collection's queries: fitted when they or the schema have changed, and kept until then."""

from __future__ import annotations

import collections
import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from budwood.databases import Connections, Database, Rows
from budwood.generation.session import Session
from budwood.library.catalog import QUERIES, Catalog
from budwood.library.entry import Entry
from budwood.library.queries import cache
from budwood.library.queries.cache import OF_ALL
from budwood.library.queries.evidence import sentence, texts_of
from budwood.library.queries.fitting import Instance, fit, text_columns
from budwood.library.queries.kinds import data_words, kinds_of
from budwood.library.queries.mentions import Asked, asked, today
from budwood.library.queries.query import Fitted, Query
from budwood.library.queries.ranking import Embed, Ranker
from budwood.library.queries.readings import Reader
from budwood.library.queries.regression import regression
from budwood.library.queries.statement import Statement, analyse
from budwood.library.wording import digest
from budwood.search.meaning import encode
from budwood.util.progress import Progress

if TYPE_CHECKING:
    from budwood.library.queries.regression import Floats

T = TypeVar("T")

# Raise it when reading, fitting or ranking changes, so that all is derived again.
_VERSION = 2
_FITTED = f"fitted {_VERSION}"
_STANDING = "wording = ? AND superseded = 0"
_AT_ONCE = 128
_KEPT_IN_MEMORY = 16


@dataclass(frozen=True)
class _Stored:
    schema: str
    fitted: Fitted


@dataclass
class _Loaded:
    digest: bytes
    stored: _Stored
    rankers: dict[str | None, Ranker] = field(default_factory=dict)

    @functools.cached_property
    def reader(self) -> Reader:
        return Reader(self.stored.fitted)


_loaded: collections.OrderedDict[object, _Loaded] = collections.OrderedDict()
_loading = threading.Lock()


class Taught:
    """It sees one state of the entries, so make one for each question."""

    def __init__(self, catalog: Catalog, session: Session) -> None:
        self.catalog, self._session = catalog, session
        self.connections = Connections(session.tenant)

    @functools.cached_property
    def database(self) -> Database:
        return self.connections.open(self.catalog.collection)

    def run(self, sql: str, values: dict[str, Any] | None = None) -> Rows:
        return self.database.run(sql, values or {}, cancel=self._session.cancel)

    def is_connected(self) -> bool:
        return self.connections.get(self.catalog.collection) is not None

    def has_any(self) -> bool:
        return bool(self.catalog.where(f"{_STANDING} LIMIT 1", QUERIES))

    def question(self, problem: str) -> Asked | None:
        """None if there is no wording to compare it with, or if it is too long to have one."""
        question = asked(problem, today()) if self.has_any() else None
        return question if question and self.fitted.wordings else None

    def entries(self) -> list[Entry]:
        return self.catalog.where(f"{_STANDING} ORDER BY number", QUERIES)

    def statement(self, entry: Entry) -> Statement:
        """As it was read when its columns were all there, so that a lost one can be named."""
        if stored := cache.get(self.catalog, entry.id, self._statement_key):
            statement: Statement = _as_json(Statement).validate_json(stored)
            return statement
        schema = self.database.schema()
        statement = analyse(entry.sql or "", self.database.dialect, schema)
        if all(table in schema.tables for table, _ in statement.needs):
            self.keep(entry, statement)
        return statement

    def keep(self, entry: Entry, statement: Statement) -> None:
        value = _as_json(Statement).dump_json(statement)
        cache.put(self.catalog, [(entry.id, self._statement_key, value)])

    def callable(self) -> Sequence[Query]:
        """Without asking the database, which may be down, if they were ever fitted."""
        return (self._from_cache() or self._current).stored.fitted.queries if self.has_any() else ()

    @property
    def fitted(self) -> Fitted:
        return self._current.stored.fitted

    @property
    def reader(self) -> Reader:
        return self._current.reader

    def ranker(self) -> tuple[Ranker, Embed | None]:
        embedder, loaded = self.catalog.embedder, self._current
        identity = embedder.try_load(self._session.on_progress) if embedder else None
        embed = functools.partial(encode, embedder) if embedder and identity else None
        if identity not in loaded.rankers:
            loaded.rankers[identity] = self._new_ranker(identity, embed)
        return loaded.rankers[identity], embed

    def prepare(self) -> None:
        """So that the next question need not. It fetches no embedder."""
        embedder = self.catalog.embedder
        if self.fitted.wordings and (not embedder or embedder.at_hand()):
            self.ranker()

    @property
    def _statement_key(self) -> str:
        return f"statement {_VERSION} {self.database.dialect}"

    @functools.cached_property
    def _current(self) -> _Loaded:
        schema = digest([self.database.dialect, self.database.schema().text()])
        if (loaded := self._from_cache()) and loaded.stored.schema == schema:
            return loaded
        entries, on_progress = self.entries(), self._session.on_progress
        state = (self.catalog.data.path, schema, digest([(e.id, e.name) for e in entries]))
        # A home that is read-only has no other place for them.
        if not self.catalog.can_write and (loaded := _loaded.get(state)):
            return loaded
        instances = self._each("Reading queries", entries, self._instances)
        kinds = kinds_of(text_columns(instances), self.database, on_progress)
        tables = {table for instance in instances for table, _ in instance.statement.needs}
        stored = _Stored(schema, fit(instances, kinds, data_words(tables, self.database)))
        value = _as_json(_Stored).dump_json(stored)
        loaded = _Loaded(cache.seal(self.catalog, OF_ALL, _FITTED, value), stored)
        if not self.catalog.can_write:
            return _remembered(state, loaded)
        with self.catalog.changing():
            # Not if another process has changed the entries meanwhile.
            if self.entries() == entries:
                cache.drop_what_is_of_all(self.catalog)
                cache.put(self.catalog, [(OF_ALL, _FITTED, value)])
        return _remembered(loaded.digest, loaded)

    def _from_cache(self) -> _Loaded | None:
        if loaded := _loaded.get(cache.digest_of(self.catalog, OF_ALL, _FITTED)):
            return loaded
        if not (value := cache.get(self.catalog, OF_ALL, _FITTED)):
            return None
        sealed = cache.seal(self.catalog, OF_ALL, _FITTED, value)
        return _remembered(sealed, _Loaded(sealed, _as_json(_Stored).validate_json(value)))

    def _instances(self, entries: Sequence[Entry]) -> list[Instance]:
        return [Instance.of(entry, self.statement(entry)) for entry in entries]

    def _new_ranker(self, identity: str | None, embed: Embed | None) -> Ranker:
        import numpy as np

        fitted, vectors = self.fitted, {}
        if embed:
            texts = [(entry, text) for text, entry in texts_of(fitted).items()]
            work = functools.partial(self._vectors, identity, embed)
            made = self._each("Reading the queries' meanings", texts, work)
            vectors = {text: vector for (_, text), vector in zip(texts, made, strict=True)}
        key = f"weights {digest([self._current.digest.hex(), identity])}"
        if stored := cache.get(self.catalog, OF_ALL, key):
            weights = np.frombuffer(stored, "<f2").reshape(-1, len(fitted.queries))
        else:
            rows = [vectors[sentence(one.marks)] for one in fitted.wordings if vectors]
            weights = regression(fitted, np.stack(rows) if rows else None)
            if cache.digest_of(self.catalog, OF_ALL, _FITTED) == self._current.digest:
                cache.put(self.catalog, [(OF_ALL, key, weights.tobytes())])
        return Ranker(fitted, vectors, weights)

    def _vectors(
        self, identity: str | None, embed: Embed, texts: Sequence[tuple[str, str]]
    ) -> list[Floats]:
        import numpy as np

        keys = {(entry, f"vector {digest([identity, text])[:32]}"): text for entry, text in texts}
        found = {place: cache.get(self.catalog, *place) for place in keys}
        if missing := [place for place, value in found.items() if value is None]:
            made = [row.tobytes() for row in embed([keys[place] for place in missing])]
            found.update(zip(missing, made, strict=True))
            cache.put(self.catalog, [(*p, row) for p, row in zip(missing, made, strict=True)])
        return [np.frombuffer(value or b"", "i1") for value in found.values()]

    def _each(
        self, task: str, items: Sequence[T], work: Callable[[Sequence[T]], list[Any]]
    ) -> list[Any]:
        done: list[Any] = []
        for start in range(0, len(items), _AT_ONCE):
            self._session.check()
            done += work(items[start : start + _AT_ONCE])
            self._session.on_progress(Progress(task, len(done), len(items), "items"))
        return done


def _remembered(key: object, loaded: _Loaded) -> _Loaded:
    with _loading:
        _loaded[key] = loaded
        if len(_loaded) > _KEPT_IN_MEMORY:
            _loaded.popitem(last=False)
    return loaded


@functools.cache
def _as_json(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)

"""Which database each of a tenant's collections is connected to."""

import json
import os
import shutil
import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from budwood.databases.database import Database
from budwood.databases.schema import Kind
from budwood.databases.source import Source, SourceKind, source_of
from budwood.home import Tenant
from budwood.home.home import check_name
from budwood.home.tables import CONNECTIONS
from budwood.util.errors import InputError

_MOST_OPEN = 64

# By a tenant's file and a collection, with the connection's folder. The one used last comes last.
_open: dict[tuple[Path, str], tuple[str, Database]] = {}
_open_lock = threading.Lock()


@dataclass(frozen=True)
class Connection:
    """A collection's database. It holds no password."""

    kind: SourceKind
    location: str
    tables: tuple[str, ...]
    """As they were when it was connected."""
    columns: dict[str, dict[str, Kind]] = field(default_factory=dict, hash=False)
    """Those of each table, with what they hold."""


@dataclass(frozen=True)
class _Kept:
    source: Source
    columns: dict[str, dict[str, Kind]]
    folder: str
    """A random name, so that nothing derived from one database is ever taken for another's."""

    @property
    def connection(self) -> Connection:
        return Connection(self.source.kind, self.source.location, tuple(self.columns), self.columns)


class Connections:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._data = tenant.database("connections")

    def connect(
        self, collection: str, targets: Sequence[str], *, password: str | None = None
    ) -> Connection:
        """If the database cannot be read, the collection keeps the connection that it had."""
        source, old = source_of(targets, password), self._kept(collection)
        same = old if old and old.source == source else None
        kept = _Kept(source, {}, same.folder if same else f"database-{os.urandom(8).hex()}")
        try:
            for table, columns in self._database(collection, kept).schema().tables.items():
                kept.columns[table] = {column.name: column.kind for column in columns}
            self._keep(collection, kept)
        except BaseException:
            if not same:
                self._forget(collection, kept)
            raise
        return kept.connection

    def disconnect(self, collection: str) -> Connection | None:
        """Returns the connection that there was. The database itself is not touched."""
        if old := self._kept(collection):
            self._keep(collection, None)
        return old.connection if old else None

    def get(self, collection: str) -> Connection | None:
        """It does not reach the database, so it also works while that is down."""
        kept = self._kept(collection)
        return kept.connection if kept else None

    def collections(self) -> list[str]:
        """Those that are connected."""
        if not self._data.exists():
            return []
        return [name for name, _ in self._data.rows(CONNECTIONS)]

    def open(self, collection: str) -> Database:
        if kept := self._kept(collection):
            return self._database(collection, kept)
        self._close(collection)  # Another process may have disconnected it.
        flags = "" if collection == "default" else f" --collection {collection}"
        flags += f" --tenant {self._tenant.name}" if self._tenant.name else ""
        raise InputError(f"No database is connected. Run `budwood connect PATH_OR_URL{flags}`.")

    def _kept(self, collection: str) -> _Kept | None:
        check_name("collection", collection)
        if not self._data.exists():
            return None
        if not (rows := self._data.group(CONNECTIONS, collection)):
            return None
        fields = json.loads(rows[0][1])
        source = Source(fields["kind"], tuple(fields["targets"]), fields["secrets"])
        return _Kept(source, fields["columns"], fields["folder"])

    def _keep(self, collection: str, new: _Kept | None) -> None:
        with self._data.changing() as data:
            old = self._kept(collection)
            data.execute("DELETE FROM connections WHERE collection = ?", (collection,))
            if new:
                text = json.dumps(
                    asdict(new.source) | {"columns": new.columns, "folder": new.folder}
                )
                data.execute("INSERT INTO connections VALUES (?, ?)", (collection, text))
        if old and not (new and new.folder == old.folder):
            self._forget(collection, old)
            # The snapshots and the log would still hold the old password.
            self._data.forget_removed()
            with self._data.reading() as data:
                data.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _database(self, collection: str, kept: _Kept) -> Database:
        key = self._data.path, collection
        with _open_lock:
            if (old := _open.pop(key, None)) and old[0] == kept.folder:
                _open[key] = old
                return old[1]
            folder = self._tenant.derived_folder() / kept.folder
            database = Database(kept.source.driver(folder, owner=not self._tenant.name), folder)
            _open[key] = kept.folder, database
            if len(_open) > _MOST_OPEN:
                old = _open.pop(next(iter(_open)))
        if old:
            old[1].close()
        return database

    def _close(self, collection: str) -> None:
        with _open_lock:
            old = _open.pop((self._data.path, collection), None)
        if old:
            old[1].close()

    def _forget(self, collection: str, kept: _Kept) -> None:
        self._close(collection)
        shutil.rmtree(self._tenant.derived_folder() / kept.folder, ignore_errors=True)

"""The same small shop in each kind of database, with a way to change it as its owner would."""

import contextlib
import csv
import sqlite3

import duckdb
import pytest

from budwood.databases import Connections
from budwood.home import Tenant

SHOP = """
CREATE TABLE customers (id INTEGER, name VARCHAR(80), city TEXT, since DATE, credit DECIMAL(10, 2));
INSERT INTO customers VALUES
    (1, 'Ada O''Neil', 'New York', '2024-01-15', 100.5),
    (2, 'Bo Strauß', 'NEW-YORK', '2024-03-01', 20),
    (3, 'Cy 100%', 'Zürich', '2025-07-31', NULL);
"""
KINDS = ["sqlite", "duckdb", "postgres", "csv", "parquet"]


class Store:
    def __init__(self, kind, folder, home, server=None, script=SHOP):
        self.kind, self.folder, self.home, self.server = kind, folder, home, server
        folder.mkdir(exist_ok=True)
        self.path = folder / ("shop.db" if kind in ("sqlite", "duckdb") else f"customers.{kind}")
        self._memory = duckdb.connect() if kind in ("csv", "parquet") else None
        self.name = server.create() if server else None
        self.target = server.url(self.name) if server else str(self.path)
        self.change(script)
        with self.connections() as connections:
            connections.connect("default", [self.target])

    @contextlib.contextmanager
    def connections(self, tenant=""):
        with contextlib.closing(Tenant(self.home, tenant)) as opened:
            yield Connections(opened)

    @property
    def database(self):
        with self.connections() as connections:
            return connections.open("default")

    def rows(self, sql, **parameters):
        return list(self.database.run(sql, parameters).rows)

    def column(self, name, table="customers"):
        return next(one for one in self.database.schema().tables[table] if one.name == name)

    def change(self, script):
        if self.kind == "sqlite":
            with contextlib.closing(sqlite3.connect(self.path, timeout=0)) as data:
                data.executescript(script)
        elif self.kind in ("duckdb", "postgres"):
            with (
                self.server.connect(self.name) if self.server else duckdb.connect(self.path) as data
            ):
                data.execute(script)
        elif self.kind == "parquet":
            self._memory.execute(f"{script}; COPY customers TO '{self.path}'")
        else:
            table = self._memory.execute(script).execute("FROM customers")
            with self.path.open("w", newline="", encoding="utf-8") as file:
                names = [column[0] for column in table.description]
                csv.writer(file).writerows([names, *table.fetchall()])


@pytest.fixture
def make_store(request, tmp_path, home):
    made = []

    def make(kind, script=SHOP):
        server = request.getfixturevalue("postgres") if kind == "postgres" else None
        made.append(Store(kind, tmp_path / "data", home, server, script))
        return made[-1]

    yield make
    for store in made:
        with store.connections() as connections:
            connections.disconnect("default")


@pytest.fixture(params=KINDS)
def store(request, make_store):
    return make_store(request.param)


@pytest.fixture
def settled(monkeypatch):
    """Files count as unchanged at once, as they would two seconds later."""
    monkeypatch.setattr("budwood.util.files._COARSEST_CLOCK_NS", 0)
    monkeypatch.setattr("budwood.databases.driver.SETTLING_S", 0)
    monkeypatch.setattr("budwood.databases.values.SETTLING_S", 0)

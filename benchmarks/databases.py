"""Time what Budwood adds to a query, on a large table with many distinct names.

Each part is one kind of database. `postgres` starts a throwaway server, as the tests do.
"""

import argparse
import contextlib
import json
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import seconds
from benchmarks.setting import Setting
from budwood.databases import Connections
from budwood.databases.driver import SETTLING_S
from budwood.home import Tenant

QUERY = "SELECT name, amount FROM sales WHERE id = {}"
CALLS = 50
# It prints the milliseconds of each step, by the clock and of the CPU.
_NEW_PROCESS = """
import json, pathlib, sys, time
from budwood.databases import Connections
from budwood.home import Tenant

def step(name, work):
    start = time.perf_counter(), time.process_time()
    result = work()
    steps[name] = 1000 * (time.perf_counter() - start[0])
    steps[name + ", CPU"] = 1000 * (time.process_time() - start[1])
    return result

steps, (home, phrases, query) = {}, json.load(sys.stdin)
connections = Connections(Tenant(pathlib.Path(home)))
database = step("open, with the driver's import", lambda: connections.open("default"))
name = step("schema", database.schema).tables["sales"][1]
assert step("known_values", lambda: database.known_values([name], phrases))
step("run", lambda: database.run(query, {"id": 7}))
print(json.dumps(steps))
"""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--names", type=int, default=1_000_000)


def _rows(setting: Setting, numbers: str) -> str:
    name = f"'Customer ' || (CAST(id AS BIGINT) * 7919 % {setting.names})"
    return f"SELECT id, {name} AS name, id % 1000 AS amount FROM {numbers}"


def sqlite(setting: Setting) -> None:
    path = setting.work / "sales.sqlite"
    count = f"SELECT 1 UNION ALL SELECT id + 1 FROM n LIMIT {setting.rows}"
    with contextlib.closing(sqlite3.connect(path)) as data:
        data.executescript(
            f"""CREATE TABLE sales (id INTEGER PRIMARY KEY, name TEXT, amount INTEGER);
            WITH RECURSIVE n(id) AS ({count}) INSERT INTO sales {_rows(setting, "n")}"""
        )
        _measure(
            setting, "SQLite", path, lambda sql: data.execute(sql).fetchall(), data.executescript
        )


def duckdb(setting: Setting) -> None:
    import duckdb

    path = setting.work / "shop.duckdb"
    with duckdb.connect(path) as data:
        data.execute(f"CREATE TABLE sales AS {_rows(setting, f'range({setting.rows}) n(id)')}")
    with duckdb.connect(path, read_only=True) as data:
        _measure(setting, "DuckDB", path, lambda sql: data.execute(sql).fetchall())


def csv(setting: Setting) -> None:
    import duckdb

    path = setting.work / "sales.csv"
    with duckdb.connect() as data:
        data.execute(f"CREATE TABLE sales AS {_rows(setting, f'range({setting.rows}) n(id)')}")
        data.execute(f"COPY sales TO '{path}'")
        _measure(setting, "CSV", path, lambda sql: data.execute(sql).fetchall())


def postgres(setting: Setting) -> None:
    from tests.databases.servers import find_programs, running_postgres

    rows = _rows(setting, f"generate_series(1, {setting.rows}) id")
    with running_postgres(find_programs()) as server:
        script = f"CREATE UNLOGGED TABLE sales AS {rows}; CREATE INDEX ON sales (id); ANALYZE"
        name = server.create(script)
        with server.connect(name) as data:
            url = server.url(name)
            _measure(
                setting, "PostgreSQL", url, lambda sql: data.execute(sql).fetchall(), data.execute
            )


def _measure(
    setting: Setting,
    kind: str,
    target: Path | str,
    plainly: Callable[[str], object],
    change: Callable[[str], object] | None = None,
) -> None:
    time.sleep(SETTLING_S)
    home, query = setting.work / "home", QUERY.format(":id")
    connections = Connections(Tenant(home))
    setting.record(f"{kind}, s", "connect", seconds(connections.connect, "default", [str(target)]))
    database = connections.open("default")
    names = database.schema().tables["sales"][1:2]
    setting.record(f"{kind}, s", "index_values", seconds(database.index_values, names))
    size = sum(file.stat().st_size for file in home.glob("derived/*/values.sqlite"))
    setting.record(f"{kind}, MB", "index", size / 1e6)

    def phrases(call: int) -> list[str]:
        return [f"customer {(call * 4999 + n) % setting.names}{' x' * bool(n)}" for n in range(200)]

    steps = {
        "open": lambda _: Connections(Tenant(home)).open("default"),
        "schema": lambda _: database.schema(),
        "known_values": lambda call: database.known_values(names, phrases(call)),
        "run": lambda call: database.run(query, {"id": call}),
        "the query on the driver alone": lambda call: plainly(QUERY.format(call)),
    }
    for name, step in steps.items():
        step(0)
        start = time.process_time()
        setting.record(f"{kind}, ms", name, *(1000 * seconds(step, n) for n in range(CALLS)))
        setting.record(f"{kind}, CPU ms", name, 1000 * (time.process_time() - start) / CALLS)
    for round_ in range(setting.rounds):
        given = json.dumps([str(home), phrases(round_), query])
        printed = subprocess.check_output(
            [sys.executable, "-c", _NEW_PROCESS], input=given, text=True
        )
        for name, milliseconds in json.loads(printed).items():
            setting.record(f"{kind}, a new process, ms", name, milliseconds)
    if change:
        change("UPDATE sales SET name = 'New Name' WHERE id = 1")
        taken = seconds(database.find_values, names, ["new name", "no such name"])
        setting.record(f"{kind}, s", "find_values after a change", taken)
        setting.expect(database.known_values(names, ["NEW NAME"]), f"{kind} missed a new name")
    connections.disconnect("default")


PARTS = [sqlite, duckdb, csv, postgres]

"""What an answer takes beyond its query, on a large table with many distinct names."""

import contextlib
import json
import os
import random
import sqlite3
import subprocess
import sys
import time

from benchmarks.setting import Setting
from budwood import Library, Task

_TOTAL = "SELECT sum(amount) FROM orders WHERE customer = 'Firm {} Ltd'"
_TAUGHT = "How much has Firm {} Ltd spent with us?"
_WORDINGS = {
    "recalled": _TAUGHT,
    "method": _TAUGHT.lower(),
    "called": "How much did Firm {} Ltd spend with us?",
}
_QUESTIONS = 20
_COLUMNS = "'Firm ' || (n % {names}) || ' Ltd' AS customer, n % 97 AS amount"


def speed(setting: Setting) -> None:
    names, chance = setting.rows // 10, random.Random(0)
    for kind in ("sqlite", "duckdb", *["postgres"] * bool(setting.postgres)):
        target = setting.postgres if kind == "postgres" else str(setting.work / f"orders.{kind}")
        _fill(kind, target, setting.rows, names)
        with setting.budwood(kind, embedder=setting.embedder) as budwood:
            budwood.connect(target)
            library, started = budwood.library(), time.perf_counter()
            tasks = [Task(_TAUGHT.format(n), sql=_TOTAL.format(n)) for n in (1, 2)]
            library.learn(tasks, approve=lambda *_: True)
            setting.record(kind, "learning, with the index (s)", time.perf_counter() - started)
            for route, wording in _WORDINGS.items():
                library.solve(wording.format(3), guess=False)
                numbers = [
                    1 if route == "recalled" else chance.randrange(3, names)
                    for _ in range(_QUESTIONS)
                ]
                alone, more = zip(
                    *(_ask(setting, kind, target, library, route, n) for n in numbers), strict=True
                )
                setting.record(kind, "query alone (ms)", *alone)
                setting.record(kind, f"{route}, beyond that (ms)", *more)
            with contextlib.closing(_open(kind, target)) as data:
                data.execute("INSERT INTO orders VALUES ('Firm New Ltd', 5)")
            for name, number in (("a known name", 3), ("the new name", "New")):
                _, more = _ask(setting, kind, target, library, "method", number)
                setting.record(kind, f"after a change, {name}, beyond that (ms)", more)
        command = [sys.executable, "-m", "budwood", "solve", "--json", _TAUGHT.format(3)]
        variables = os.environ | {"BUDWOOD_HOME": str(setting.work / kind)}
        for _ in range(setting.rounds):
            done = subprocess.run(command, env=variables, capture_output=True, check=True)
            seconds = json.loads(done.stdout)["timings"]["total_s"]
            setting.record(kind, "method, in a new process, in all (ms)", 1000 * seconds)


def _ask(
    setting: Setting, kind: str, target: str, library: Library, route: str, number: object
) -> tuple[float, float]:
    """The query's milliseconds on the bare driver, open and warm, and the answer's beyond them."""
    with contextlib.closing(_open(kind, target, read_only=True)) as bare:
        bare.execute(_TOTAL.format(number)).fetchall()
        started = time.perf_counter()
        rows = bare.execute(_TOTAL.format(number)).fetchall()
        alone = time.perf_counter() - started
    started = time.perf_counter()
    solution = library.solve(_WORDINGS[route].format(number), guess=False)
    more = time.perf_counter() - started - alone
    setting.expect(solution.route == route, f"{kind}: not {route}: {solution.reason}")
    setting.expect(list(solution.rows or ()) == rows, f"{kind}: other rows")
    return 1000 * alone, 1000 * more


def _open(kind: str, target: str, *, read_only: bool = False):
    if kind == "duckdb":
        import duckdb

        return duckdb.connect(target, read_only=read_only)
    if kind == "postgres":
        import psycopg

        return psycopg.connect(target, autocommit=True)
    return sqlite3.connect(target, isolation_level=None)


def _fill(kind: str, target: str, rows: int, names: int) -> None:
    numbers = f"generate_series(1, {rows}) AS numbers(n)"
    if kind == "sqlite":
        counting = f"SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {rows}"
        numbers = f"(WITH RECURSIVE numbers(n) AS ({counting}) SELECT n FROM numbers)"
    with contextlib.closing(_open(kind, target)) as data:
        data.execute(f"CREATE TABLE orders AS SELECT {_COLUMNS.format(names=names)} FROM {numbers}")
        if kind != "duckdb":
            data.execute("CREATE INDEX orders_by_customer ON orders (customer)")

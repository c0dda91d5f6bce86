"""What an answer takes beyond its query, on a large table with many distinct names."""

import contextlib
import random
import sqlite3
import time

from benchmarks.setting import Setting
from budwood import Task

_TOTAL = "SELECT sum(amount) FROM orders WHERE customer = '{}'"
_QUESTIONS = 20
_COLUMNS = "'Firm ' || (n % {names}) || ' Ltd' AS customer, n % 97 AS amount"


def speed(setting: Setting) -> None:
    """The query alone runs on the bare driver, with a connection that stays open."""
    names, chance = setting.rows // 10, random.Random(0)
    for kind in ("sqlite", "duckdb", *["postgres"] * bool(setting.postgres)):
        target = setting.postgres if kind == "postgres" else str(setting.work / f"orders.{kind}")
        _fill(kind, target, setting.rows, names)
        with setting.budwood(kind, embedder=setting.embedder) as budwood:
            budwood.connect(target)
            library, started = budwood.library(), time.perf_counter()
            tasks = [
                Task(
                    f"How much has Firm {n} Ltd spent with us?", sql=_TOTAL.format(f"Firm {n} Ltd")
                )
                for n in (1, 2)
            ]
            library.learn(tasks, approve=lambda *_: True)
            setting.record(kind, "learning, with the index (s)", time.perf_counter() - started)
            wordings = {
                "recalled": "How much has Firm 1 Ltd spent with us?",
                "method": "how much has firm {} ltd spent with us",
                "called": "How much did Firm {} Ltd spend with us?",
            }
            for route, wording in wordings.items():
                library.solve(wording.format(3), guess=False)
                for _ in range(_QUESTIONS):
                    number = 1 if route == "recalled" else chance.randrange(names)
                    sql = _TOTAL.format(f"Firm {number} Ltd")
                    with contextlib.closing(_open(kind, target, read_only=True)) as bare:
                        bare.execute(sql).fetchall()
                        started = time.perf_counter()
                        rows = bare.execute(sql).fetchall()
                        alone = time.perf_counter() - started
                    started = time.perf_counter()
                    solution = library.solve(wording.format(number), guess=False)
                    more = time.perf_counter() - started - alone
                    setting.expect(
                        solution.route == route, f"{kind}: not {route}: {solution.reason}"
                    )
                    setting.expect(list(solution.rows or ()) == rows, f"{kind}: other rows")
                    setting.figures.setdefault(kind, {}).setdefault("query alone (ms)", []).append(
                        1000 * alone
                    )
                    setting.figures[kind].setdefault(f"{route}, beyond that (ms)", []).append(
                        1000 * more
                    )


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

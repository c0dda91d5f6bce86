"""What checks, snapshots and repair cost, and how long a small `add` waits for a large one."""

import argparse
import contextlib
import os
import random
import sqlite3
import statistics
import string
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.measuring import BUDWOOD, alternating, seconds
from benchmarks.setting import Setting
from budwood import Budwood, Entry
from budwood.documents import archive
from budwood.home import database, seals
from budwood.home.tables import Row, Table
from budwood.home.user_data import UserData
from budwood.library import catalog

_QUESTIONS = 200


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--megabytes", type=float, default=20, help="of the large text")


def checks(setting: Setting) -> None:
    """Median CPU time of a recall and a search, with the checks and with them taken out."""
    draw = random.Random(0)
    with _opened(setting.work) as budwood:
        kept, words = budwood.library()._catalog, _words(draw)
        problems = [" ".join(draw.choices(words, k=30)) + "?" for _ in range(setting.entries)]
        with kept.changing():
            for problem in problems:
                kept.add(Entry("", problem, "7", "x = 7\n" * 30, (), "", "", "user", 0, ""))
        budwood.documents().upload("a.txt", _text(draw, setting.megabytes / 10).encode())
        queries = [" ".join(draw.choices(words, k=5)) for _ in range(_QUESTIONS)]
        recall = partial(budwood.library().solve, guess=False)
        uses = {
            "a recall": (recall, problems[:_QUESTIONS]),
            "a search": (budwood.documents().search, queries),
        }
        for round_ in range(setting.rounds):
            for name, (use, inputs) in uses.items():
                for state, between in (
                    ("", lambda: None),
                    (", opening the database", budwood._session.tenant.close),
                ):
                    for way in alternating(("checked", "unchecked"), round_):
                        with _unchecked() if way == "unchecked" else contextlib.nullcontext():
                            times = [_cpu_ms(use, one, between) for one in inputs]
                        setting.record(f"{name}{state}, CPU ms", way, statistics.median(times))
        for name, work in (("store check", budwood.store.check), ("store gc", budwood.store.gc)):
            setting.record("the whole home, s", name, seconds(work))
        budwood.close()
        (setting.work / "library.sqlite").unlink()
        setting.record(
            "the whole home, s", "repair of a lost library", seconds(budwood.store.repair)
        )
        assert len(budwood.library().entries()) == setting.entries


def waiting(setting: Setting) -> None:
    """Small texts are added one after another, for as long as another process adds a large one."""
    (large := setting.work / "large.txt").write_text(_text(random.Random(0), setting.megabytes))
    home, waits, started = setting.work / "home", [], time.perf_counter()
    environment = os.environ | {"BUDWOOD_HOME": str(home), "BUDWOOD_EMBEDDER": "none"}
    with (
        _opened(home) as budwood,
        subprocess.Popen(
            [*BUDWOOD, "add", large], env=environment, stdout=subprocess.DEVNULL
        ) as process,
    ):
        while process.poll() is None:
            waits.append(seconds(budwood.documents().upload, f"{len(waits)}.txt", b"Pears keep."))
            time.sleep(0.2)
    assert process.returncode == 0
    workload = f"beside an add of {setting.megabytes:g} MB, s"
    setting.record(workload, "the large add", time.perf_counter() - started)
    setting.record(workload, "a small add, median", statistics.median(waits))
    setting.record(workload, "a small add, longest", max(waits))


def _opened(home: Path) -> Budwood:
    return Budwood(home=home, embedder="none")


def _cpu_ms(use: Callable[[str], object], text: str, before: Callable[[], None]) -> float:
    started = time.process_time()
    before()
    use(text)
    return 1000 * (time.process_time() - started)


@contextlib.contextmanager
def _unchecked() -> Iterator[None]:
    def select(data: sqlite3.Connection, table: Table, condition: str, values: Row) -> list[Row]:
        query = f"SELECT {', '.join(table.columns)} FROM {table.name} WHERE {condition}"
        return data.execute(query, values).fetchall()

    def select_group(data: sqlite3.Connection, table: Table, group: Row) -> list[Row]:
        return select(data, table, " AND ".join(f"{one} IS ?" for one in table.group), group)

    def open_plainly(data: UserData) -> sqlite3.Connection:
        data._prepare()
        data._connection = database.open_file(data.path)
        return data._connection

    with (
        mock.patch.multiple(seals, select=select, select_group=select_group),
        mock.patch.multiple(UserData, _open=open_plainly, _tend=lambda *_: None),
        mock.patch.multiple(archive, is_own_text=lambda *_: True),
        mock.patch.multiple(catalog, entry_in=lambda row: Entry(*row[4:8], (), *row[9:])),
    ):
        yield


def _words(draw: random.Random) -> list[str]:
    return [
        "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(5000)
    ]


def _text(draw: random.Random, megabytes: float) -> str:
    words = _words(random.Random(0))
    paragraphs = (" ".join(draw.choices(words, k=80)) for _ in range(int(megabytes * 1e6 / 525)))
    return ".\n\n".join(paragraphs)


PARTS = (checks, waiting)

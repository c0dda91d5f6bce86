"""What grafts and the library have saved each tenant, kept across restarts."""

import collections
import contextlib
import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from budwood import Answer, BudwoodError, Cited, Solution
from budwood.home import Tenant
from budwood.home.user_data import UserData
from budwood.server.metrics import Metrics

_RECENT = 200
# Fewer tokens than this are read at another speed than a prompt is.
_LEAST_TO_TIME = 32
_WRITE_EVERY_S = 1.0
_NO_MODEL = ""


@dataclass
class _Unwritten:
    totals: dict[tuple[str, str], float] = field(
        default_factory=lambda: collections.defaultdict(int)
    )
    """By a model's fingerprint and the figure's name."""
    recent: list[tuple[float, str, int, int, float]] = field(default_factory=list)


class Savings:
    """A thread of its own writes them, so that no answer waits for the disk or fails by it."""

    def __init__(self, home: Path, metrics: Metrics) -> None:
        self._home, self._metrics = home, metrics
        self._unwritten: dict[str, _Unwritten] = collections.defaultdict(_Unwritten)
        self._counting, self._writing = threading.Lock(), threading.Lock()
        self._has_news, self._closed = threading.Event(), threading.Event()
        self._has_warned = False
        threading.Thread(target=self._keep_writing, name="budwood-savings", daemon=True).start()

    def record(self, tenant: str, answer: Answer) -> None:
        self._metrics.record(answer)
        grafted, model = answer.usage.grafted_tokens, answer.fingerprint or _NO_MODEL
        computed = answer.usage.prompt_tokens - grafted
        if not model and _is_declined(answer):
            return
        with self._counting:
            own = self._unwritten[tenant]
            for name, amount in {"answers": 1, "grafted": grafted, "computed": computed}.items():
                own.totals[model, name] += amount
            own.recent.append((time.time(), model, grafted, computed, answer.timings.first_token_s))
        self.note_speed(tenant, answer)

    def note_speed(self, tenant: str, answer: Answer) -> None:
        computed = answer.usage.prompt_tokens - answer.usage.grafted_tokens
        if (
            answer.fingerprint
            and computed >= _LEAST_TO_TIME
            and computed > answer.usage.grafted_tokens
        ):
            with self._counting:
                totals = self._unwritten[tenant].totals
                totals[answer.fingerprint, "timed_s"] += answer.timings.first_token_s
                totals[answer.fingerprint, "timed"] += computed
        self._has_news.set()

    def summary(self, tenant: str) -> dict[str, Any]:
        """The time saved is an estimate: grafted tokens, at the speed that others were read."""
        totals, recent = self._read(tenant)
        rates = {
            model: own["timed_s"] / own["timed"] for model, own in totals.items() if own["timed"]
        }
        grafted = {model: own["grafted"] for model, own in totals.items()}
        return {
            "answers": sum(own["answers"] for own in totals.values()),
            "answers_without_model": totals[_NO_MODEL]["answers"],
            "grafted_tokens": sum(grafted.values()),
            "computed_tokens": sum(own["computed"] for own in totals.values()),
            "estimated_saved_s": sum(n * rates.get(model, 0) for model, n in grafted.items()),
            "untimed_tokens": sum(n for model, n in grafted.items() if model not in rates),
            "recent": [
                {
                    "time": at,
                    "without_model": model == _NO_MODEL,
                    "grafted_tokens": grafted_tokens,
                    "computed_tokens": computed,
                    "first_token_s": first_token_s,
                    "estimated_saved_s": grafted_tokens * rates.get(model, 0),
                }
                for at, model, grafted_tokens, computed, first_token_s in recent
            ],
        }

    def untimed(self, tenant: str) -> set[str]:
        """The models that have only grafted here, so that their speed of reading is not known."""
        totals, _ = self._read(tenant)
        return {model for model, own in totals.items() if own["grafted"] and not own["timed"]}

    def close(self) -> None:
        self._closed.set()
        self._has_news.set()
        self._write()

    def _read(self, tenant: str) -> tuple[dict[str, collections.Counter[str]], list[Any]]:
        totals: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        self._write()
        with self._database(tenant) as kept:
            if not kept.exists():
                return totals, []
            with kept.snapshot() as data:
                for model, name, amount in data.execute("SELECT model, name, amount FROM totals"):
                    totals[model][name] = amount
                query = "SELECT time, model, grafted, computed, first_token_s FROM recent"
                return totals, data.execute(f"{query} ORDER BY number").fetchall()

    def _keep_writing(self) -> None:
        while self._has_news.wait() and not self._closed.is_set():
            self._has_news.clear()
            self._write()
            self._closed.wait(_WRITE_EVERY_S)

    def _write(self) -> None:
        with self._writing:
            with self._counting:
                taken = dict(self._unwritten)
                self._unwritten.clear()
            for tenant, unwritten in taken.items():
                try:
                    with self._database(tenant) as kept, kept.changing() as data:
                        _add(data, unwritten)
                except BudwoodError as error:
                    if not self._has_warned:
                        logging.getLogger("budwood").warning("Savings go uncounted. %s", error)
                    self._has_warned = True

    @contextlib.contextmanager
    def _database(self, name: str) -> Iterator[UserData]:
        with contextlib.closing(Tenant(self._home, name)) as tenant:
            yield tenant.database("savings")


def _is_declined(answer: Answer) -> bool:
    if isinstance(answer, Solution):
        return answer.route == "declined"
    return isinstance(answer, Cited) and answer.declined


def _add(data: sqlite3.Connection, unwritten: _Unwritten) -> None:
    data.executemany(
        "INSERT INTO totals VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET amount = amount + ?3",
        [(*key, amount) for key, amount in unwritten.totals.items()],
    )
    data.executemany("INSERT INTO recent VALUES (NULL, ?, ?, ?, ?, ?)", unwritten.recent[-_RECENT:])
    query = "DELETE FROM recent WHERE number <= (SELECT max(number) FROM recent) - ?"
    data.execute(query, (_RECENT,))

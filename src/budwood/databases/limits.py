"""How much a query may take, and a way to hold any driver to its time."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

from budwood.util.errors import BudwoodError, InputError

MOST_RESULT_BYTES = 64_000_000
MOST_STATEMENT_CHARACTERS = 100_000
LONG_WORK = 20
"""Loading a file or indexing a column may take as long as this many queries."""

_MOST_WAIT_S = 5.0
_POLL_S = 0.02
_GRACE_S = 1.0

T = TypeVar("T")


def query_seconds() -> float:
    return _setting("BUDWOOD_QUERY_SECONDS", float, 30, 86_400)


def query_rows() -> int:
    return int(_setting("BUDWOOD_QUERY_ROWS", int, 10_000, 100_000_000))


def _setting(name: str, parse: Callable[[str], float], default: int, most: int) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (value := parse(os.environ.get(name) or str(default))) <= most:
            return value
    raise InputError(f"{name} must be a number above 0, up to {most:,}, such as {default}.")


class StoppedError(Exception):
    """Ends work that nobody waits for any more."""


class Watch:
    """What a piece of work knows of its time limit, and how it can be stopped."""

    def __init__(self, limit_s: float) -> None:
        self.limit_s = limit_s
        self.wait_s = min(_MOST_WAIT_S, limit_s / 2)
        """For a lock or a connection. It ends before the limit, so that the error says which."""
        self.stopped = False
        self._stop: Callable[[], object] | None = None
        self._lock = threading.Lock()

    def check(self) -> None:
        if self.stopped:
            raise StoppedError

    @contextlib.contextmanager
    def stopping(self, stop: Callable[[], object]) -> Iterator[None]:
        """Another thread may call `stop`, but never after the block, when it would hit others."""
        self._stop = stop
        try:
            self.check()
            yield
        finally:
            with self._lock:
                self._stop = None

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            if self._stop:
                self._stop()


def bounded(
    work: Callable[[Watch], T], limit_s: float, name: str, cancel: threading.Event | None = None
) -> T:
    """The work has a thread of its own, so the caller returns in time even if a driver is stuck."""
    watch, deadline = Watch(limit_s), time.monotonic() + limit_s
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work(watch))
        except BaseException as error:
            outcome.set_exception(error)

    _check_cancel(cancel)
    threading.Thread(target=run, name="budwood query", daemon=True).start()
    try:
        while not wait([outcome], _POLL_S).done:
            _check_cancel(cancel)
            if time.monotonic() > deadline:
                raise too_slow(name, limit_s)
    except BaseException:
        # More than once, as a driver forgets a stop that comes between two statements.
        deadline = time.monotonic() + _GRACE_S
        while not outcome.done() and time.monotonic() < deadline:
            watch.stop()
            wait([outcome], _POLL_S)
        raise
    return outcome.result()


def too_slow(name: str, limit_s: float) -> BudwoodError:
    return BudwoodError(
        f"{name} did not answer within {limit_s:g} s, so the query was stopped. "
        "Narrow the query, or raise BUDWOOD_QUERY_SECONDS."
    )


def locked(name: str) -> BudwoodError:
    return BudwoodError(f"{name} is locked by another program. Try again when that has finished.")


def _check_cancel(cancel: threading.Event | None) -> None:
    if cancel and cancel.is_set():
        from budwood.engine import CancelledError

        raise CancelledError("The request was cancelled.")

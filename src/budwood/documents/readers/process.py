"""The child process that files are read in, so that a bad one takes nothing else with it.

One child reads file after file. It is ended when a file passes a limit, or when none has come for
a while. Each message is a line of JSON, and a request's line is followed by the file's bytes.
"""

import atexit
import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import threading
from typing import Any

import psutil

from budwood.documents.readers import limits
from budwood.documents.readers.content import Content, Part
from budwood.generation.session import Session
from budwood.util.errors import InputError
from budwood.util.progress import Progress
from budwood.util.sizes import format_size

_PROGRAM = """import sys
sys.path[:] = sys.argv[1:]
from budwood.documents.readers.worker import serve
serve()"""
_POLL_SECONDS = 0.02
_IDLE_SECONDS = 3.0
_PIECE = 1 << 16


class _Budget:
    """What one file may still use. It is watched from outside, as native code heeds nothing."""

    def __init__(self, child: psutil.Process, name: str, size: int) -> None:
        self._child, self._name = child, name
        memory = limits.MEMORY_BYTES + limits.MEMORY_FOR_EACH_BYTE * size
        self._memory = min(memory, limits.MOST_MEMORY_BYTES)
        seconds = limits.SECONDS + limits.SECONDS_FOR_EACH_BYTE * size
        self._seconds = min(seconds, limits.MOST_SECONDS)
        self._more_memory = 0
        self._start = self._last = self._cpu_seconds()
        self._stalled = 0.0

    def allow(self, seconds: float, memory: int) -> None:
        """The time replaces what is left, if it is more. So a late hang ends as soon as any."""
        used = self._cpu_seconds() - self._start
        self._seconds = max(self._seconds, used + seconds)
        self._more_memory = max(self._more_memory, memory)

    def check(self, waited: float) -> None:
        now, memory = self._cpu_seconds(), self._memory + self._more_memory
        self._stalled = self._stalled + waited if now == self._last and waited else 0.0
        self._last = now
        if self._child.memory_info().rss > memory:
            fault = f"needs over {format_size(memory)} of memory to read"
        elif now - self._start > self._seconds:
            fault = f"takes over {self._seconds:.0f} s to read"
        elif self._stalled > limits.STALLED_SECONDS:
            fault = f"made its reader hang for {limits.STALLED_SECONDS:.0f} s"
        else:
            return
        raise InputError(f"{self._name} {fault}. Split it, or export it again.")

    def _cpu_seconds(self) -> float:
        times = self._child.cpu_times()
        return times.user + times.system


class _Child:
    def __init__(self) -> None:
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, *map(str, sys.path)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._popen.stdin
        assert self._popen.stdout
        self._input, self._output = self._popen.stdin, self._popen.stdout
        os.set_blocking(self._input.fileno(), False)
        self._process = psutil.Process(self._popen.pid)

    def read(self, data: bytes, name: str, ocr: bool, session: Session | None) -> dict[str, Any]:
        request = json.dumps({"size": len(data), "name": name, "ocr": ocr}).encode() + b"\n"
        try:
            budget = _Budget(self._process, name, len(data))
            return self._exchange([request, data], budget, session)
        except (EOFError, BrokenPipeError, psutil.NoSuchProcess):
            status = self._popen.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise InputError(
                f"{name} made its reader crash ({cause}). It may be damaged, or need more memory "
                "than there is. Split it, or export it again."
            ) from None

    def is_fit(self) -> bool:
        """What one file left in memory must not count against the next."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if self._popen.poll() is None:
                return self._process.memory_info().rss < limits.MEMORY_BYTES // 2
        return False

    def end(self) -> None:
        with self._popen:
            self._popen.kill()

    def _exchange(
        self, request: list[bytes], budget: _Budget, session: Session | None
    ) -> dict[str, Any]:
        unsent, received = [memoryview(part) for part in request if part], bytearray()
        with selectors.PollSelector() as selector:
            selector.register(self._input, selectors.EVENT_WRITE)
            selector.register(self._output, selectors.EVENT_READ)
            while True:
                ready = [key.fileobj for key, _ in selector.select(_POLL_SECONDS)]
                if self._input in ready:
                    unsent[0] = unsent[0][self._input.write(unsent[0][:_PIECE]) or 0 :]
                    if not (unsent := [part for part in unsent if part]):
                        selector.unregister(self._input)
                if self._output in ready:
                    if not (piece := self._output.read(_PIECE)):
                        raise EOFError
                    received += piece
                    if b"\n" in piece:
                        *lines, received = received.split(b"\n")
                        for message in map(json.loads, lines):
                            if "allow" in message:
                                budget.allow(*message["allow"])
                            elif "pages" not in message:
                                return dict(message)
                            elif session:
                                done, total = message["pages"]
                                session.on_progress(
                                    Progress("Reading a scan", done, total, "items")
                                )
                if session:
                    session.check()
                budget.check(0.0 if ready else _POLL_SECONDS)


_lock = threading.Lock()
# Each child that waits for its next file, with the timer that will end it.
_idle: dict[_Child, threading.Timer] = {}


def read_in_child(data: bytes, name: str, *, ocr: bool, session: Session | None) -> Content:
    child = _take()
    try:
        reply = child.read(data, name, ocr, session)
    except BaseException:
        child.end()
        raise
    _give_back(child)
    if "error" in reply:
        raise InputError(reply["error"])
    parts = tuple(Part(*part) for part in reply["parts"])
    return Content(reply["text"], reply["unit"], reply["places"], parts, tuple(reply["warnings"]))


def _take() -> _Child:
    with _lock:
        child, timer = _idle.popitem() if _idle else (None, None)
    if child and timer:
        timer.cancel()
        if child.is_fit():
            return child
        child.end()
    return _Child()


def _give_back(child: _Child) -> None:
    timer = threading.Timer(_IDLE_SECONDS, end_idle, [child])
    timer.daemon = True
    with _lock:
        _idle[child] = timer
        timer.start()


@atexit.register
def end_idle(only: _Child | None = None) -> None:
    with _lock:
        for child in [one for one in _idle if only in (None, one)]:
            _idle.pop(child).cancel()
            child.end()


def _disown() -> None:
    """A forked process must not speak to its parent's children."""
    _idle.clear()
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_disown)

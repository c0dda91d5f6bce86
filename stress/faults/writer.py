"""A forked process that makes writes, and acknowledges each through a pipe."""

import contextlib
import logging
import os
import signal
import traceback
from collections.abc import Callable
from typing import Literal

from budwood import Budwood, BudwoodError
from stress.faults.writes import Write

_DONE, _REFUSED, _WARNED = b"d", b"r", b"w"


class Writer:
    """After `after_s` of its own CPU time it is killed outright, or pauses until `resume`."""

    def __init__(
        self,
        open_home: Callable[[], Budwood],
        writes: list[Write],
        then: Literal["dies", "pauses", None] = None,
        after_s: float = 0.0,
    ) -> None:
        self.writes, self._status = writes, None
        self._said, saying = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                if then == "pauses":
                    signal.signal(signal.SIGPROF, lambda *_: os.kill(os.getpid(), signal.SIGSTOP))
                # With no handler, this signal ends a process just as SIGKILL does.
                signal.setitimer(signal.ITIMER_PROF, after_s if then else 0)
                _work(open_home, writes, saying)
            except BaseException:
                os.write(saying, b"!" + traceback.format_exc().encode()[-4000:])
            finally:
                os._exit(0)
        self._pid = pid
        os.close(saying)

    def has_paused(self) -> bool:
        _, status = os.waitpid(self._pid, os.WUNTRACED)
        self._status = None if os.WIFSTOPPED(status) else status
        return self._status is None

    def resume(self) -> None:
        if self._status is None:
            os.kill(self._pid, signal.SIGCONT)

    def finish(self) -> None:
        if self._status is None:
            _, self._status = os.waitpid(self._pid, 0)
        with os.fdopen(self._said, "rb") as pipe:
            said, _, crash = pipe.read().partition(b"!")
        code = os.waitstatus_to_exitcode(self._status)
        self.was_killed = code == -signal.SIGPROF
        self.crash = crash.decode() or (f"status {code}" if code and not self.was_killed else "")
        self.acknowledged, self.was_refused = said.count(_DONE), _REFUSED in said
        self.was_warned = _WARNED in said


class _Warnings(logging.Handler):
    def __init__(self, saying: int) -> None:
        super().__init__()
        self._saying = saying

    def emit(self, record: logging.LogRecord) -> None:
        if any(word in record.getMessage() for word in ("full", "space", "I/O")):
            os.write(self._saying, _WARNED)


def _work(open_home: Callable[[], Budwood], writes: list[Write], saying: int) -> None:
    logging.getLogger("budwood").addHandler(_Warnings(saying))
    with contextlib.closing(open_home()) as budwood:
        for write in writes:
            try:
                write(budwood)
            except BudwoodError:
                os.write(saying, _REFUSED)
                return
            os.write(saying, _DONE)

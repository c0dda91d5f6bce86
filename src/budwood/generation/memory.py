"""The place in memory that models take turns in, and what is done there when nobody asks."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from budwood.engine import CancelledError
from budwood.generation.session import QueueFullError, Session
from budwood.util.errors import BudwoodError

_LOOK_EVERY_S = 0.05
_PATIENCE_AT_EXIT_S = 5.0


class ModelMemory:
    """Any number may use it for one purpose, such as one model. Another purpose waits for them."""

    def __init__(self) -> None:
        self.loading = threading.RLock()
        self.free: Callable[[], None] | None = None
        """Frees the model that is here. Only for whoever holds `loading`."""
        self._changed = threading.Condition()
        self._purpose: object = None
        self._users = 0
        self._has_ended = False
        self._line: list[tuple[object, Session | None]] = []
        self._free_since = time.monotonic()
        self._idle: tuple[Session, threading.Thread] | None = None

    @property
    def waiting(self) -> int:
        return len(self._line)

    def idle_for(self) -> float:
        return 0.0 if self._users else time.monotonic() - self._free_since

    def enter(self, purpose: object, session: Session | None) -> None:
        """In order of arrival. It stops the idle work, unless that is who asks."""
        with self._changed:
            if self._idle and not (session and session.cancel is self._idle[0].cancel):
                self._idle[0].cancel.set()
            self._refuse_if_full(session)
            self._line.append(place := (object(), session))
            try:
                while True:
                    if self._has_ended:
                        raise CancelledError("The program is ending.")
                    if session:
                        session.check()
                    if self._line[0] is place and (not self._users or self._purpose is purpose):
                        break
                    self._changed.wait(_LOOK_EVERY_S)
                self._purpose, self._users = purpose, self._users + 1
            finally:
                self._line.remove(place)
                self._changed.notify_all()

    def leave(self) -> None:
        with self._changed:
            self._users, self._free_since = self._users - 1, time.monotonic()
            self._changed.notify_all()

    @contextlib.contextmanager
    def held(self, purpose: object, session: Session | None) -> Iterator[None]:
        self.enter(purpose, session)
        try:
            yield
        finally:
            self.leave()

    def when_idle(self, work: Callable[[], object], session: Session) -> None:
        """Start it unless anybody asks just now. Whoever does next cancels `session`."""

        def run() -> None:
            if earlier:
                earlier[1].join()
            # The request that needs this work will meet the same error, and report it.
            with contextlib.suppress(BudwoodError, OSError):
                work()

        with self._changed:
            earlier = self._idle
            is_only_idle_work = earlier and earlier[1].is_alive() and not earlier[0].cancel.is_set()
            if is_only_idle_work or not (self._users or self._line):
                if earlier:
                    earlier[0].cancel.set()
                self._idle = session, threading.Thread(target=run, name="budwood-idle", daemon=True)
                self._idle[1].start()

    def end_idle_work(self) -> None:
        if (idle := self._idle) and idle[1] is not threading.current_thread():
            idle[0].cancel.set()
            idle[1].join()

    def end(self) -> None:
        """For the program's exit, at which Metal aborts if any of its memory is still held."""
        with self._changed:
            self._has_ended = True
            # Daemon threads run on, and one that is in the engine must not lose it.
            is_unused = self._changed.wait_for(lambda: not self._users, _PATIENCE_AT_EXIT_S)
        if is_unused and self.free:
            self.free()

    def _refuse_if_full(self, session: Session | None) -> None:
        if session and session.max_waiting is not None:
            own = sum(bool(s and s.tenant.name == session.tenant.name) for _, s in self._line)
            if own and own >= session.max_waiting:
                raise QueueFullError(own, 5)

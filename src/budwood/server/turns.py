"""The queue for the model: tenants take turns, and each one's requests keep their order."""

import collections
import threading
import time
from collections.abc import Callable

from budwood.engine import CancelledError
from budwood.server.refusals import busy


class Turns:
    def __init__(self, bound: int) -> None:
        self._bound = bound
        self._lock = threading.Lock()
        # A tenant goes to the end when its turn is over.
        self._lines: dict[str, collections.deque[Ticket]] = {}
        self._holder: Ticket | None = None
        self._taken_at = 0.0
        self._usual_s = 1.0
        self._free_since = time.monotonic()

    @property
    def waiting(self) -> int:
        with self._lock:
            return sum(map(len, self._lines.values()))

    def idle_for(self) -> float:
        return 0.0 if self._holder else time.monotonic() - self._free_since

    def take(self, ticket: "Ticket") -> bool:
        """Wait for the ticket's turn. False if it had it already."""
        with self._lock:
            if self._holder is ticket:
                return False
            ticket.called.clear()
            ahead = len(self._lines.get(ticket.tenant, ()))
            if self._holder and ahead >= self._bound and not ticket.patient:
                raise busy(f"{ahead} requests of yours wait already. Try again.", self._usual_s)
            self._lines.setdefault(ticket.tenant, collections.deque()).append(ticket)
            self._call_next()
        if not ticket.cancelled.is_set():
            ticket.called.wait()
        if ticket.cancelled.is_set():
            self.give_back(ticket)
            raise CancelledError("The request was cancelled.")
        return True

    def give_back(self, ticket: "Ticket") -> None:
        with self._lock:
            line = self._lines.get(ticket.tenant)
            if self._holder is ticket:
                self._holder, self._free_since = None, time.monotonic()
                self._usual_s += (self._free_since - self._taken_at - self._usual_s) / 4
                if line:
                    self._lines[ticket.tenant] = self._lines.pop(ticket.tenant)
                self._call_next()
            elif line and ticket in line:
                self._leave(ticket)

    def _call_next(self) -> None:
        if self._holder is None and self._lines:
            self._holder, self._taken_at = next(iter(self._lines.values()))[0], time.monotonic()
            self._leave(self._holder)
            self._holder.called.set()

    def _leave(self, ticket: "Ticket") -> None:
        self._lines[ticket.tenant].remove(ticket)
        if not self._lines[ticket.tenant]:
            del self._lines[ticket.tenant]


class Ticket:
    """One request's place. A patient one is never turned away."""

    def __init__(self, tenant: str, *, patient: bool = False) -> None:
        self.tenant = tenant
        self.patient = patient
        self.called = threading.Event()
        self.cancelled = threading.Event()
        self.on_cancel: Callable[[], None] | None = None

    def cancel(self) -> None:
        self.cancelled.set()
        self.called.set()
        tell, self.on_cancel = self.on_cancel, None
        if tell:
            tell()

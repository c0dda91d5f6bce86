"""The models, and a session on them for each request, apart from anything of HTTP."""

import contextlib
import threading
from collections.abc import Iterator

from budwood import Library, Upkeep
from budwood.engine import CancelledError
from budwood.generation.session import Session
from budwood.home import Home, Tenant
from budwood.server.metrics import Metrics
from budwood.server.models import Models
from budwood.server.savings import Savings
from budwood.server.settings import ServerSettings
from budwood.util.progress import OnProgress, ignore_progress

_LOOK_EVERY_S = 0.5


class Service:
    def __init__(self, models: Models, home: Home, settings: ServerSettings) -> None:
        self.models = models
        self.store = Upkeep(home)
        self.metrics = Metrics(models.waiting, models.preemptions)
        self.savings = Savings(home.folder, self.metrics)
        self._home, self._queue = home.folder, settings.queue
        self._open: set[Session] = set()
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        if settings.keep_alive_s is not None:
            threading.Thread(target=self._unload, args=[settings.keep_alive_s], daemon=True).start()

    @contextlib.contextmanager
    def session(
        self,
        tenant: str,
        cancel: threading.Event | None = None,
        on_progress: OnProgress = ignore_progress,
        *,
        patient: bool = False,
    ) -> Iterator[Session]:
        """A stop cancels it, and waits for it. A patient one is never turned away."""
        most = None if patient else self._queue
        session = Session(
            Tenant(self._home, tenant), on_progress, cancel or threading.Event(), most
        )
        with self._changed:
            if self._stopping.is_set():
                raise CancelledError("The server is stopping.")
            self._open.add(session)
        try:
            yield session
        finally:
            session.tenant.close()
            with self._changed:
                self._open.discard(session)
                self._changed.notify_all()

    def library(self, session: Session, collection: str) -> Library:
        return Library(self.models.default, session, collection, embedder=self.models.embedder)

    def stop(self) -> None:
        """Cancel all work. Chunks that are whole stay stored."""
        self._stopping.set()
        with self._changed:
            for session in self._open:
                session.cancel.set()

    def close(self, patience_s: float) -> None:
        self.stop()
        with self._changed:
            ended = self._changed.wait_for(lambda: not self._open, patience_s)
        self.savings.close()
        if ended:
            self.models.close()
            self.store.close()

    def _unload(self, keep_alive_s: float) -> None:
        while not self._stopping.wait(_LOOK_EVERY_S):
            if self.models.default.memory.idle_for() > keep_alive_s:
                self.models.unload()

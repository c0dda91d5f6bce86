"""Long work that outlives its request, and reports how far it is."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from budwood import Progress
from budwood.engine import CancelledError
from budwood.server.borrowed import Borrowed
from budwood.server.refusals import RefusalError, as_refusal, busy
from budwood.server.service import Service
from budwood.server.settings import MAX_JOBS
from budwood.server.turns import Ticket

_KEPT = 100
# Between two of these steps a job holds nothing of the model, so others may have it.
_STEPS = ("Learning", "Warming", "Counting tokens")


@dataclass
class Job:
    id: str
    kind: str
    status: Literal["running", "done", "failed", "cancelled"] = "running"
    progress: Progress | None = None
    result: dict[str, Any] | None = None
    error: str | None = None


@dataclass
class _Tenant:
    jobs: dict[str, Job] = field(default_factory=dict)
    running: dict[str, Ticket] = field(default_factory=dict)


class Jobs:
    """They are kept in memory. What one has done is stored, so sending it again resumes it."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._tenants: dict[str, _Tenant] = {}
        self._lock = threading.Lock()

    def start(self, tenant: str, kind: str, work: Callable[[Borrowed], dict[str, Any]]) -> Job:
        job, ticket = Job(secrets.token_hex(8), kind), Ticket(tenant, patient=True)
        with self._lock:
            own = self._tenants.setdefault(tenant, _Tenant())
            if len(own.running) >= MAX_JOBS:
                raise busy(f"{MAX_JOBS} jobs of yours are running. Wait for one to end.", 2)
            for id in [id for id in own.jobs if id not in own.running][:-_KEPT]:
                del own.jobs[id]
            own.jobs[job.id], own.running[job.id] = job, ticket
        threading.Thread(target=self._run, args=(job, ticket, work), daemon=True).start()
        return job

    def all(self, tenant: str) -> list[Job]:
        with self._lock:
            return list(self._tenants.get(tenant, _Tenant()).jobs.values())

    def find(self, tenant: str, id: str, *, cancel: bool = False) -> Job:
        with self._lock:
            own = self._tenants.get(tenant, _Tenant())
            if id not in own.jobs:
                raise RefusalError(404, "There is no such job. A restart forgets them.")
            if cancel and id in own.running:
                own.running[id].cancel()
            return own.jobs[id]

    def _run(self, job: Job, ticket: Ticket, work: Callable[[Borrowed], dict[str, Any]]) -> None:
        def on_progress(progress: Progress) -> None:
            if progress.task in _STEPS:
                job.progress = progress
                self._service.turns.give_back(ticket)
                if ticket.cancelled.is_set():
                    raise CancelledError("The job was cancelled.")

        status = job.status
        try:
            with self._service.borrow(ticket, on_progress=on_progress) as budwood:
                job.result, status = work(budwood), "done"
        except CancelledError:
            status = "cancelled"
        except Exception as error:
            job.error, status = str(as_refusal(error)), "failed"
        with self._lock:
            del self._tenants[ticket.tenant].running[job.id]
            job.status = status

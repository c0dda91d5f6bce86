"""Long work that outlives its request, and reports how far it is."""

import collections
import hashlib
import logging
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from budwood import Progress, PromptProgress
from budwood.engine import CancelledError
from budwood.generation.session import Session
from budwood.server.refusals import RefusalError, as_refusal, busy
from budwood.server.service import Service
from budwood.server.settings import MAX_JOB_BYTES, MAX_JOBS, MAX_OPEN_JOBS
from budwood.util.sizes import format_size

_KEPT = 100
_MOST_WARNINGS = 10
Work = Callable[[Session], dict[str, Any]]


@dataclass
class Job:
    id: str
    kind: str
    collection: str
    name: str
    """Of the file."""
    status: Literal["running", "done", "failed", "cancelled"] = "running"
    waiting: bool = True
    """Whether it is running only in that it has its place in the line."""
    cancelling: bool = False
    progress: Progress | None = None
    result: dict[str, Any] | None = None
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    """What a command would have printed beside its work."""


@dataclass
class _Open:
    job: Job
    work: Work
    sameness: tuple[object, ...]
    size: int
    cancel: threading.Event = field(default_factory=threading.Event)


@dataclass
class _Tenant:
    jobs: dict[str, Job] = field(default_factory=dict)
    open: dict[str, _Open] = field(default_factory=dict)


_this_thread = threading.local()


def _note_warning(record: logging.LogRecord) -> bool:
    job = getattr(_this_thread, "job", None)
    if job and record.levelno == logging.WARNING and len(job.warnings) < _MOST_WARNINGS:
        job.warnings.append(record.getMessage())
    return True


class Jobs:
    """They are kept in memory. What one has done is stored, so sending it again resumes it."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._tenants: dict[str, _Tenant] = collections.defaultdict(_Tenant)
        self._lock = threading.Lock()
        logging.getLogger("budwood").addFilter(_note_warning)

    def start(
        self,
        tenant: str,
        kind: str,
        work: Work,
        collection: str,
        name: str = "",
        data: bytes = b"",
        options: tuple[object, ...] = (),
    ) -> Job:
        """If the very same job is open, that one is given instead."""
        sameness = (kind, collection, hashlib.sha256(data).digest(), options)
        with self._lock:
            own = self._tenants[tenant]
            for one in own.open.values():
                if one.sameness == sameness and not one.job.cancelling:
                    return one.job
            held = len(data) + sum(one.size for one in own.open.values())
            if len(own.open) >= MAX_OPEN_JOBS or held > MAX_JOB_BYTES:
                most = f"{MAX_OPEN_JOBS} jobs, with {format_size(MAX_JOB_BYTES)} of files"
                raise busy(f"You may have {most}, at a time. Wait for some to end.", 2)
            for id in [id for id in own.jobs if id not in own.open][:-_KEPT]:
                del own.jobs[id]
            job = Job(secrets.token_hex(8), kind, collection, name)
            own.jobs[job.id], own.open[job.id] = job, _Open(job, work, sameness, len(data))
            self._begin_next(tenant)
        return job

    def all(self, tenant: str) -> list[Job]:
        with self._lock:
            return list(self._tenants[tenant].jobs.values())

    def find(self, tenant: str, id: str) -> Job:
        with self._lock:
            return self._find(tenant, id)

    def cancel(self, tenant: str, id: str) -> Job:
        with self._lock:
            job, own = self._find(tenant, id), self._tenants[tenant]
            if job.waiting:
                del own.open[id]
                job.status, job.waiting = "cancelled", False
            elif id in own.open:
                job.cancelling = True
                own.open[id].cancel.set()
            return job

    def forget(self, tenant: str, id: str) -> Job:
        """One that is running stays."""
        with self._lock:
            if (job := self._find(tenant, id)).status != "running":
                del self._tenants[tenant].jobs[id]
            return job

    def _find(self, tenant: str, id: str) -> Job:
        if not (job := self._tenants[tenant].jobs.get(id)):
            raise RefusalError(404, "There is no such job. A restart forgets them.")
        return job

    def _begin_next(self, tenant: str) -> None:
        for one in list(self._tenants[tenant].open.values())[:MAX_JOBS]:
            if one.job.waiting:
                one.job.waiting = False
                threading.Thread(target=self._run, args=(tenant, one), daemon=True).start()

    def _run(self, tenant: str, one: _Open) -> None:
        def on_progress(progress: Progress) -> None:
            if not isinstance(progress, PromptProgress):
                job.progress = progress

        job, status = one.job, one.job.status
        _this_thread.job = job
        try:
            with self._service.session(tenant, one.cancel, on_progress, patient=True) as session:
                job.result, status = one.work(session), "done"
        except CancelledError:
            status = "cancelled"
        except Exception as error:
            job.error, status = str(as_refusal(error)), "failed"
        with self._lock:
            del self._tenants[tenant].open[job.id]
            job.status, job.cancelling = status, False
            self._begin_next(tenant)

"""The routes that tell of collections, jobs and savings."""

import itertools
from dataclasses import replace
from typing import Any

from fastapi import APIRouter

from budwood import Message
from budwood.generation.request import Request, Sampling
from budwood.prompt.messages import Prompt
from budwood.server.jobs import Job, Jobs
from budwood.server.knowing import documents_of
from budwood.server.knowledge.common import TenantName
from budwood.server.service import Service

_FAULTS_IN_BRIEF = 10
_TEXT_TO_TIME = "The buds are cut in August, and each is set under the bark of a young tree. " * 10


def upkeep_routes(service: Service, jobs: Jobs) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/collections")
    def list_collections(tenant: TenantName) -> list[dict[str, Any]]:
        """Those that hold anything, with their numbers of entries and documents."""
        with service.session(tenant) as session:
            entries = service.library(session, "default").collections()
            documents = documents_of(service, session, "default").collections()
        return [
            {"name": name, "entries": entries.get(name, 0), "documents": documents.get(name, 0)}
            for name in sorted({*entries, *documents})
        ]

    @router.get("/jobs")
    def list_jobs(tenant: TenantName, brief: bool = False) -> list[Job]:
        """With `brief`, a result lists only the first few tasks that were not verified."""
        return [_in_brief(job) if brief else job for job in jobs.all(tenant)]

    @router.get("/jobs/{id}")
    def show_job(tenant: TenantName, id: str) -> Job:
        return jobs.find(tenant, id)

    @router.delete("/jobs/{id}")
    def cancel_job(tenant: TenantName, id: str, forget: bool = False) -> Job:
        """Stop a job after its present step. What it has done stays.

        With `forget`, nothing is stopped, and a job that has ended leaves the list.
        """
        return jobs.forget(tenant, id) if forget else jobs.cancel(tenant, id)

    @router.get("/stats")
    def stats(tenant: TenantName) -> dict[str, Any]:
        """The store's size, and what this tenant has been saved."""
        store = service.store.stats()
        sizes = {name: getattr(store, name) for name in ("blocks", "tokens", "bytes", "limit")}
        state = {"store": sizes, "loaded": bool(service.models.loaded())}
        return state | service.savings.summary(tenant)

    @router.post("/stats/timing")
    def time_reading(tenant: TenantName) -> dict[str, Any]:
        """Time the loaded model on a short text, if it has `untimed_tokens`. Gives the stats."""
        untimed = service.savings.untimed(tenant)
        request = Request(Prompt((Message("user", _TEXT_TO_TIME),)), Sampling(1), fresh=True)
        for model in service.models.opened().values():
            if (loaded := model.loaded) and loaded.fingerprint.digest in untimed:
                with service.session(tenant) as session, model.generate(request, session) as events:
                    service.savings.note_speed(tenant, events.answer())
        return stats(tenant)

    return router


def _in_brief(job: Job) -> Job:
    if not job.result or "tasks" not in job.result:
        return job
    failed = (task for task in job.result["tasks"] if not task.verified)
    few = list(itertools.islice(failed, _FAULTS_IN_BRIEF))
    return replace(job, result=job.result | {"tasks": few})

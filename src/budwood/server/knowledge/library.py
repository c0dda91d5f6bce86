"""The routes that teach, show, approve and correct."""

import contextlib
from collections.abc import Iterator
from typing import Any, Literal

from fastapi import APIRouter

from budwood import Entry, InputError, Library, Solution, Task
from budwood.generation.session import Session
from budwood.home.home import check_name
from budwood.library.tasks.reader import tasks_in
from budwood.server.jobs import Job, Jobs
from budwood.server.knowledge.common import (
    TAKES_A_FILE,
    Fields,
    File,
    Limit,
    Offset,
    TenantName,
    else_not_found,
    holds,
    part_of,
)
from budwood.server.service import Service

_LONGEST_LABEL = 200


class Correction(Fields):
    problem: str
    answer: str


class Approval(Fields):
    problem: str
    answer: str | None = None
    sql: str | None = None
    name: str | None = None
    replace: bool = False
    """These two are for a query, and as in learning."""


class MethodCall(Fields):
    method: str
    arguments: dict[str, int | float | str]


def library_routes(service: Service, jobs: Jobs) -> APIRouter:
    router = APIRouter(prefix="/api")

    @contextlib.contextmanager
    def opened(tenant: str, collection: str) -> Iterator[Library]:
        with service.session(tenant) as session:
            yield service.library(session, collection)

    @router.get("/entries")
    def list_entries(
        tenant: TenantName,
        collection: str = "default",
        containing: str = "",
        first: Literal["oldest", "newest"] = "oldest",
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> dict[str, Any]:
        """The library's entries."""
        with opened(tenant, collection) as library:
            found = [e for e in library.entries() if holds(containing, e.problem, e.answer, e.id)]
        return part_of(found if first == "oldest" else found[::-1], offset, limit)

    @router.post("/entries", status_code=202, openapi_extra=TAKES_A_FILE)
    def learn(
        tenant: TenantName,
        data: File,
        collection: str = "default",
        name: str = "",
        replace: bool = False,
    ) -> Job:
        """Learn the tasks in the body: JSON, JSON lines, CSV or a spreadsheet.

        `name` is a label for the job. With `replace`, the tasks supersede what they contradict.
        """
        check_name("collection", collection)

        def work(session: Session) -> dict[str, Any]:
            library = service.library(session, collection)
            learned = library.learn(tasks_in(data, "The file"), replace=replace)
            return {
                "total": len(learned),
                "verified": sum(one.verified for one in learned),
                "new": sum(one.new for one in learned),
                "superseded": sum(len(one.superseded) for one in learned),
                "tasks": learned,
            }

        label = name[:_LONGEST_LABEL]
        return jobs.start(tenant, "learn", work, collection, label, data, (replace,))

    @router.delete("/entries/{id}")
    def remove_entry(tenant: TenantName, id: str, collection: str = "default") -> Entry:
        """Remove an entry with its blocks."""
        with opened(tenant, collection) as library, else_not_found():
            return library.remove(id)

    @router.post("/approvals")
    def approve(tenant: TenantName, body: Approval, collection: str = "default") -> Entry:
        """Keep a question with the method that gives this `answer`, or with the query `sql`."""
        with opened(tenant, collection) as library:
            if not body.sql:
                return library.approve(body.problem, body.answer)
            task = Task(body.problem, answer=body.answer, name=body.name, sql=body.sql)
            (learned,) = library.learn([task], replace=body.replace, approve=lambda *_: True)
            if learned.entry is None:
                raise InputError(f"It cannot be approved: {learned.error}.")
            return library.entry(learned.entry)

    @router.post("/corrections")
    def correct(tenant: TenantName, body: Correction, collection: str = "default") -> Entry:
        """Take this answer. Entries and methods that say otherwise are no longer used."""
        with opened(tenant, collection) as library:
            return library.correct(body.problem, body.answer)

    @router.get("/methods")
    def list_methods(
        tenant: TenantName,
        collection: str = "default",
        containing: str = "",
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> dict[str, Any]:
        """The verified programs and queries that can be called."""
        with opened(tenant, collection) as library:
            found = [one for one in library.methods() if holds(containing, one.name, one.problem)]
        return part_of(found, offset, limit)

    @router.delete("/methods")
    def remove_method(tenant: TenantName, name: str, collection: str = "default") -> list[Entry]:
        """Remove a method with all of its instances."""
        with opened(tenant, collection) as library, else_not_found():
            return [library.remove(entry.id) for entry in library.instances(name)]

    @router.post("/calls")
    def call(tenant: TenantName, body: MethodCall, collection: str = "default") -> Solution:
        """Run a method with these arguments."""
        with opened(tenant, collection) as library:
            solution = library.call(body.method, **body.arguments)
        service.savings.record(tenant, solution)
        return solution

    return router

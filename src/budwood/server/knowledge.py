"""Our own routes: entries, documents, jobs and savings."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from budwood import Document, Documents, Entry, InputError
from budwood.generation.session import Session
from budwood.home.home import check_name
from budwood.library.tasks.reader import tasks_in
from budwood.server.jobs import Job, Jobs
from budwood.server.knowing import documents_of
from budwood.server.refusals import RefusalError
from budwood.server.service import Service

Offset = Annotated[int, Query(ge=0)]
Limit = Annotated[int, Query(ge=1, le=1000)]
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_TAKES_A_FILE = {"requestBody": {"required": True, "content": _FILE}}


def knowledge_routes(service: Service) -> APIRouter:
    router, jobs = APIRouter(prefix="/api"), Jobs(service)

    def session_of(request: Request) -> contextlib.AbstractContextManager[Session]:
        return service.session(request.state.tenant)

    @router.get("/entries")
    def list_entries(
        request: Request, collection: str = "default", offset: Offset = 0, limit: Limit = 100
    ) -> dict[str, Any]:
        """The library's entries, oldest first."""
        with session_of(request) as session:
            entries = service.library(session, collection).entries()
        return {"total": len(entries), "data": entries[offset : offset + limit]}

    @router.post("/entries", status_code=202, openapi_extra=_TAKES_A_FILE)
    async def learn(request: Request, collection: str = "default") -> Job:
        """Learn the tasks in the body: JSON, JSON lines, CSV or a spreadsheet."""
        data, _ = await request.body(), check_name("collection", collection)

        def work(session: Session) -> dict[str, Any]:
            learned = service.library(session, collection).learn(tasks_in(data, "The file"))
            return {"verified": sum(one.verified for one in learned), "tasks": learned}

        return jobs.start(request.state.tenant, "learn", work)

    @router.delete("/entries/{id}")
    def remove_entry(request: Request, id: str, collection: str = "default") -> Entry:
        """Remove an entry with its blocks."""
        with session_of(request) as session:
            library = service.library(session, collection)
            with _else_not_found():
                return library.remove(id)

    @router.get("/documents")
    def list_documents(
        request: Request, collection: str = "default", offset: Offset = 0, limit: Limit = 100
    ) -> dict[str, Any]:
        with session_of(request) as session:
            documents = Documents(service.models.default, session, collection).list()
        return {"total": len(documents), "data": documents[offset : offset + limit]}

    @router.post("/documents", status_code=202, openapi_extra=_TAKES_A_FILE)
    async def upload(
        request: Request,
        name: str,
        collection: str = "default",
        warm: bool = False,
        replace: bool = True,
    ) -> Job:
        """Add the body as the document `upload:NAME`. `warm` makes the collection's blocks.

        With `replace=false`, a document of that name stays, and this one gets a number.
        """
        data, _ = await request.body(), check_name("collection", collection)

        def work(session: Session) -> dict[str, Any]:
            documents = documents_of(service, session, collection)
            added = asdict(documents.upload(name, data, replace=replace))
            return added | {"left_to_warm": documents.warm() if warm else None}

        return jobs.start(request.state.tenant, "upload", work)

    @router.delete("/documents")
    def remove_document(request: Request, path: str, collection: str = "default") -> Document:
        """Remove a document with its index and blocks. `path` is as the list gives it."""
        with session_of(request) as session:
            documents = Documents(service.models.default, session, collection)
            # Any other path would be looked up on the disk.
            if not any(document.path == path for document in documents.list()):
                raise RefusalError(404, "There is no such document. /api/documents lists them.")
            with _else_not_found():
                return next(one for one in documents.remove(path) if one.path == path)

    @router.get("/jobs")
    def list_jobs(request: Request) -> list[Job]:
        return jobs.all(request.state.tenant)

    @router.get("/jobs/{id}")
    def show_job(request: Request, id: str) -> Job:
        return jobs.find(request.state.tenant, id)

    @router.delete("/jobs/{id}")
    def cancel_job(request: Request, id: str) -> Job:
        """Stop a job after its present step. What it has done stays."""
        return jobs.find(request.state.tenant, id, cancel=True)

    @router.get("/stats")
    def stats(request: Request) -> dict[str, Any]:
        """The store's size, and what grafts have saved this tenant since the server started."""
        store = service.store.stats()
        sizes = {name: getattr(store, name) for name in ("blocks", "tokens", "bytes", "limit")}
        state = {"store": sizes, "loaded": bool(service.models.loaded())}
        return state | service.savings.summary(request.state.tenant)

    return router


@contextlib.contextmanager
def _else_not_found() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise RefusalError(404, str(error)) from None

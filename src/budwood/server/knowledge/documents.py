"""The routes that add, show and remove documents."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter

from budwood import Document, Documents
from budwood.generation.session import Session
from budwood.home.home import check_name
from budwood.server.jobs import Job, Jobs
from budwood.server.knowing import documents_of
from budwood.server.knowledge.common import (
    TAKES_A_FILE,
    File,
    Limit,
    Offset,
    TenantName,
    else_not_found,
    holds,
    part_of,
)
from budwood.server.refusals import RefusalError
from budwood.server.service import Service


def page_digest(text: str) -> str:
    """What a citation knows its page by. A place is not enough, as the text there may change."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def documents_routes(service: Service, jobs: Jobs) -> APIRouter:
    router = APIRouter(prefix="/api/documents")

    @contextlib.contextmanager
    def opened(tenant: str, collection: str) -> Iterator[Documents]:
        with service.session(tenant) as session:
            yield Documents(service.models.default, session, collection)

    @router.get("")
    def list_documents(
        tenant: TenantName,
        collection: str = "default",
        containing: str = "",
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> dict[str, Any]:
        with opened(tenant, collection) as documents:
            found = [one for one in documents.list() if holds(containing, one.path)]
        return part_of(found, offset, limit)

    @router.post("", status_code=202, openapi_extra=TAKES_A_FILE)
    def upload(
        tenant: TenantName,
        data: File,
        name: str,
        collection: str = "default",
        warm: bool = False,
        replace: bool = True,
    ) -> Job:
        """Add the body as the document `upload:NAME`. `warm` makes the collection's blocks.

        With `replace=false`, a document of that name stays, and this one gets a number.
        """
        check_name("collection", collection)

        def work(session: Session) -> dict[str, Any]:
            documents = documents_of(service, session, collection)
            added = asdict(documents.upload(name, data, replace=replace))
            return added | {"left_to_warm": documents.warm() if warm else None}

        return jobs.start(tenant, "upload", work, collection, name, data, (name, warm, replace))

    @router.delete("")
    def remove_document(tenant: TenantName, path: str, collection: str = "default") -> Document:
        """Remove a document with its index and blocks. `path` is as the list gives it."""
        with opened(tenant, collection) as documents:
            # Any other path would be looked up on the disk.
            if not any(document.path == path for document in documents.list()):
                raise RefusalError(404, "There is no such document. /api/documents lists them.")
            with else_not_found():
                return next(one for one in documents.remove(path) if one.path == path)

    @router.get("/page")
    def show_page(
        tenant: TenantName,
        path: str,
        collection: str = "default",
        offset: Offset = 0,
        digest: str = "",
    ) -> dict[str, Any]:
        """One page of a document: that at `offset`, or the one that a citation's `digest` names."""
        with opened(tenant, collection) as documents:
            pages = documents.pages(path)
        if digest:
            places = (at for at, page in enumerate(pages) if page_digest(page.text) == digest)
            offset = next(places, len(pages))
        if offset >= len(pages):
            what = "has changed, and no longer has that page" if pages else "is not here any more"
            raise RefusalError(404, f"The document {what}.")
        return asdict(pages[offset]) | {"offset": offset, "total": len(pages)}

    @router.post("/warm", status_code=202)
    def warm(tenant: TenantName, collection: str = "default") -> Job:
        """Make the blocks of every page, so that no question waits for a page to be read."""
        check_name("collection", collection)

        def work(session: Session) -> dict[str, Any]:
            return {"left_to_warm": documents_of(service, session, collection).warm()}

        return jobs.start(tenant, "warm", work, collection)

    return router

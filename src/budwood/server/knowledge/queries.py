"""The routes of a collection's database. Only the command line can connect one."""

from typing import Any

from fastapi import APIRouter

from budwood.databases.connections import Connections
from budwood.server.knowledge.common import TenantName
from budwood.server.service import Service


def queries_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/connection")
    def show_connection(tenant: TenantName, collection: str = "default") -> dict[str, Any] | None:
        """The kind and the tables of the collection's database, but not where it is."""
        with service.session(tenant) as session:
            found = Connections(session.tenant).get(collection)
        return {"kind": found.kind, "tables": found.tables} if found else None

    return router

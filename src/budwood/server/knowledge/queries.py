"""The routes of a collection's database. Only the command line can connect one."""

from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from budwood import Solution
from budwood.library.entry import Cell
from budwood.library.queries.output import as_csv
from budwood.server.knowledge.common import Fields, TenantName
from budwood.server.service import Service


class Query(Fields):
    sql: str


class Rows(Fields):
    columns: list[str]
    rows: list[list[Cell]]


def queries_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/connection")
    def show_connection(tenant: TenantName, collection: str = "default") -> dict[str, Any] | None:
        """The kind and the tables of the collection's database, but not where it is."""
        with service.session(tenant) as session:
            found = service.library(session, collection).connection()
        return {"kind": found.kind, "tables": found.columns} if found else None

    @router.post("/queries")
    def run_query(tenant: TenantName, body: Query, collection: str = "default") -> Solution:
        """Run a query that only reads, to see its rows before approving them."""
        with service.session(tenant) as session:
            return service.library(session, collection).query(body.sql)

    @router.post("/csv", include_in_schema=False)
    def write_csv(body: Rows) -> Response:
        # Without the mark, Excel takes the file for another encoding.
        return Response(as_csv(body.columns, body.rows).encode("utf-8-sig"), media_type="text/csv")

    return router

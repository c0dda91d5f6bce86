"""`connect` and `disconnect`."""

import getpass
import sys
from collections.abc import Mapping
from typing import Annotated

from typer import Argument, Option

from budwood import Budwood
from budwood.cli.options import Collection, Json, without_model
from budwood.cli.output import note, one_line, print_json, print_table
from budwood.cli.run import piped_texts
from budwood.databases import Connection, LoginError

TenantName = Annotated[
    str,
    Option(metavar="NAME", show_default=False, help="For this tenant of `serve`, not for you."),
]
_TARGETS_HELP = (
    "A SQLite or DuckDB file, a postgresql:// URL, or CSV, Parquet and Excel files or a folder of "
    "them. It may also be piped in. With none, the present connection is shown."
)
_KINDS = {"sqlite": "SQLite", "duckdb": "DuckDB", "postgres": "PostgreSQL", "files": "files"}
_MOST_COLUMNS_SHOWN = 12


def connect(
    targets: Annotated[
        list[str] | None, Argument(metavar="PATH_OR_URL", help=_TARGETS_HELP)
    ] = None,
    collection: Collection = "default",
    tenant: TenantName = "",
    json: Json = False,
) -> None:
    """Give a collection a database to query. It is only ever read."""
    targets = targets or [
        line.strip() for text in piped_texts() for line in text.splitlines() if line.strip()
    ]
    with without_model() as budwood:
        if targets:
            connection = _logged_in(budwood, targets, collection, tenant)
        elif not (present := budwood.connection(collection=collection, tenant=tenant)):
            print_json(None) if json else note("No database is connected. Give a path or a URL.")
            return
        else:
            connection = present
    print_json(connection) if json else _show(connection)


def disconnect(
    collection: Collection = "default", tenant: TenantName = "", json: Json = False
) -> None:
    """Forget a collection's database and its password. The queries that it has learned stay."""
    with without_model() as budwood:
        connection = budwood.disconnect(collection=collection, tenant=tenant)
    if json:
        print_json(connection)
    elif connection:
        print(one_line(f"Disconnected from {connection.location}."))
    else:
        note("No database was connected.")


def _logged_in(budwood: Budwood, targets: list[str], collection: str, tenant: str) -> Connection:
    try:
        return budwood.connect(*targets, collection=collection, tenant=tenant)
    except LoginError as error:
        if not (sys.stdin and sys.stdin.isatty()):
            raise
        try:
            password = getpass.getpass()
        except EOFError:
            raise error from None
    return budwood.connect(*targets, collection=collection, tenant=tenant, password=password)


def _show(connection: Connection) -> None:
    count = len(connection.tables)
    tables = f"{count:,} table{'s' * (count != 1)}"
    print(
        one_line(f"Connected to {connection.location} ({_KINDS[connection.kind]}), with {tables}.")
    )
    print_table((f"  {table}", _listed(connection.columns[table])) for table in connection.tables)


def _listed(columns: Mapping[str, str]) -> str:
    shown = [f"{name} ({kind})" for name, kind in columns.items()][:_MOST_COLUMNS_SHOWN]
    rest = len(columns) - len(shown)
    return ", ".join(shown) + (f", and {rest:,} more" if rest else "")

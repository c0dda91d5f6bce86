"""The user's own databases and spreadsheets, which a collection may query and never change."""

from budwood.databases.connections import Connection, Connections
from budwood.databases.database import Database
from budwood.databases.errors import LoginError, QueryError, RefusedError
from budwood.databases.index import fold
from budwood.databases.rows import Cell, Rows
from budwood.databases.schema import Column, Dialect, Schema

__all__ = [
    "Cell",
    "Column",
    "Connection",
    "Connections",
    "Database",
    "Dialect",
    "LoginError",
    "QueryError",
    "RefusedError",
    "Rows",
    "Schema",
    "fold",
]

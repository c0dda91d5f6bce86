"""A database's tables and columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Dialect = Literal["sqlite", "duckdb", "postgres"]
Kind = Literal["number", "text", "date", "other"]

# The words that are likely as names, and that some dialect does not take bare.
_RESERVED = re.compile(
    "all|and|any|array|as|asc|between|both|by|case|cast|check|collate|column|constraint|create|"
    "default|delete|desc|describe|distinct|do|drop|else|end|except|exists|fetch|for|foreign|from|"
    "full|grant|group|having|in|index|inner|insert|into|is|join|left|like|limit|not|null|offset|"
    "on|only|or|order|outer|pivot|primary|references|returning|right|select|set|show|some|table|"
    "then|to|transaction|union|unique|update|user|using|values|when|where|window|with",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Column:
    table: str
    name: str
    kind: Kind
    type: str
    """As it is declared."""


@dataclass(frozen=True)
class Schema:
    dialect: Dialect
    tables: dict[str, tuple[Column, ...]]
    """Views too. One that its bare name does not reach is called `schema.table`."""
    views: frozenset[str] = frozenset()
    """Those whose rows can change while the database does not, as by the clock."""
    paths: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The parts of each table's name, since a part may itself hold a dot."""

    def text(self) -> str:
        """One line for each table, for a prompt. The same schema always gives the same text."""
        return "\n".join(map(self._definition, self.tables))

    def quoted(self, table: str) -> str:
        """The table's name, as SQL."""
        return ".".join(map(quote, self.paths[table]))

    def _definition(self, table: str) -> str:
        columns = (f"{self._name(one.name)} {one.type}".rstrip() for one in self.tables[table])
        name = ".".join(map(self._name, self.paths[table]))
        return f"CREATE TABLE {name} ({', '.join(columns)});"

    def _name(self, name: str) -> str:
        case = 0 if self.dialect == "postgres" else re.IGNORECASE
        bare = re.fullmatch("[a-z_][a-z0-9_]*", name, case | re.ASCII)
        return name if bare and not _RESERVED.fullmatch(name) else quote(name)


Listed = tuple[tuple[str, ...], bool, str, Kind, str]
"""A table's path and whether it is a view, then a column's name, kind and type."""


def schema_of(dialect: Dialect, listed: Iterable[Listed]) -> Schema:
    tables: dict[str, list[Column]] = {}
    paths, views = {}, set()
    for path, is_view, name, kind, declared in listed:
        table = ".".join(path)
        tables.setdefault(table, []).append(Column(table, name, kind, declared))
        paths[table] = path
        if is_view:
            views.add(table)
    ordered = {table: tuple(tables[table]) for table in sorted(tables)}
    return Schema(dialect, ordered, frozenset(views), paths)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    """Only for Budwood's own statements, in the places where a database takes no parameter."""
    return "'" + str(text).replace("'", "''") + "'"

"""What a query's text says: its literals, what each is compared with, and the columns it reads."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from budwood.databases import Column, Schema
from budwood.library.wording import digest
from budwood.util.errors import InputError

if TYPE_CHECKING:
    from sqlglot import exp
    from sqlglot.optimizer.scope import Scope
    from sqlglot.tokenizer_core import Token

_SIGNS = {"eq": "=", "neq": "=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<=", "in": "="}
_SIGNS |= {"like": "like", "ilike": "like"}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
_TYPED = ("date", "timestamp", "timestamptz", "time", "interval")
_UNITS_OF_TIME = re.compile("(?:second|minute|hour|day|week|month|year)s?", re.IGNORECASE)
_PASSING = ("lower", "upper", "paren", "neg", "cast", "date", "tsordstodate", "collate")
_LEAVE_A_COLUMN_AS_IT_IS = ("column", "identifier", "paren", "collate", "var", "cast", "datatype")
_OPERATIONS = ("max", "min", "count", "sum", "avg", "not", "neq", "group", "div", "gt", "lt")

Name = tuple[str, str]
"""A table and one of its columns."""


@dataclass(frozen=True)
class Literal:
    start: int
    end: int
    value: str
    is_number: bool
    cast: str = ""
    """The DATE of `DATE '2026-01-01'`, which no database takes before a bound value."""
    role: str = ""
    """`=`, `<`, `<=`, `>`, `>=` or `like`, as seen from the column; `limit`; `place`, as in
    ORDER BY 2 and DECIMAL(10, 2); or none."""
    column: Name | None = None
    wrappers: tuple[str, ...] = ()
    """The functions that the column is compared through, such as `lower`."""
    unit_of_time: str = ""
    """`year` or `month`, if it is compared with that part of a date."""
    is_operand: bool = False
    """Whether something is computed from it, so that it is not simply compared."""

    @property
    def is_a_columns_value(self) -> bool:
        return not self.is_operand and set(self.wrappers) <= {"lower", "upper", "trim"}


@dataclass(frozen=True)
class Statement:
    sql: str
    """As it was given, except that SQLite's texts in double quotes are in single ones."""
    skeleton: str
    """The same for queries that differ only in literals, spacing, comments and letter case."""
    literals: tuple[Literal, ...]
    needs: tuple[Name, ...]
    """What it reads. A table that it only counts has an empty column."""
    parts: tuple[str, ...]
    """What it selects, joins and computes, for telling which words ask for what."""
    reads_clock: bool
    dialect: str


def analyse(sql: str, dialect: str, schema: Schema) -> Statement:
    import sqlglot
    from sqlglot import exp
    from sqlglot.optimizer.scope import traverse_scope

    try:
        tree, tokens = sqlglot.parse_one(sql, dialect), sqlglot.tokenize(sql, dialect)
        scopes = traverse_scope(tree)
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise InputError(f"The query cannot be read: {str(error).splitlines()[0]}") from None
    tables = {name.casefold(): columns for name, columns in schema.tables.items()}
    own_names = {node.alias.casefold() for node in tree.find_all(exp.Alias)}
    own_names |= {c.name.casefold() for a in tree.find_all(exp.TableAlias) for c in a.columns}
    names: dict[int, Name] = {}
    needs: dict[Name, None] = {}
    texts: list[exp.Column] = []
    for scope in scopes:
        needs |= {(_table_name(table, tables), ""): None for table in _tables(scope)}
        for column in scope.find_all(exp.Column):
            if name := _resolved(column, scope, tables):
                names[id(column)] = name
            elif dialect == "sqlite" and _is_quoted(column, sql):
                texts += [column] * (column.name.casefold() not in own_names)
    if texts:
        for column in sorted(texts, key=lambda column: -column.this.meta["start"]):
            start, end = column.this.meta["start"], column.this.meta["end"] + 1
            sql = sql[:start] + quoted(column.name) + sql[end:]
        return analyse(sql, dialect, schema)
    nodes = {node.meta.get("end"): node for node in tree.find_all(exp.Literal)}
    literals = tuple(_literals(tokens, nodes, names))
    inside = {at for literal in literals for at in range(literal.start, literal.end)}
    others = [token for token in tokens if token.start not in inside and token.text != ";"]
    words, starts = [token.text.casefold() for token in others], [token.start for token in others]
    places = [bisect.bisect(starts, literal.start) for literal in literals]
    return Statement(
        sql,
        digest([words, places, [one.cast for one in literals]])[:24],
        literals,
        tuple(needs | dict.fromkeys(names.values())),
        tuple(sorted({*_parts(tree, names), *(f"table {table}" for table, _ in needs)})),
        bool(re.search(r"\b(?:now|today|current_(?:date|timestamp))\b", sql, re.IGNORECASE)),
        dialect,
    )


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def column_of(name: Name, schema: Schema) -> Column | None:
    columns = schema.tables.get(name[0], ())
    return next((one for one in columns if one.name.casefold() == name[1].casefold()), None)


def _tables(scope: Scope) -> list[exp.Table]:
    from sqlglot import exp

    sources = scope.sources.values()
    return [one for one in sources if isinstance(one, exp.Table) and one.name]


def _table_name(table: exp.Table, tables: dict[str, tuple[Column, ...]]) -> str:
    columns = tables.get(f"{table.db}.{table.name}".casefold()) or tables.get(table.name.casefold())
    return columns[0].table if columns else table.name


def _resolved(
    column: exp.Column, scope: Scope | None, tables: dict[str, tuple[Column, ...]]
) -> Name | None:
    """Through aliases, and through subqueries that pass a column on."""
    from sqlglot import exp

    wanted = column.name.casefold()
    while scope:
        for alias, source in scope.sources.items():
            if column.table.casefold() not in ("", alias.casefold()):
                continue
            if isinstance(source, exp.Table):
                for known in tables.get(_table_name(source, tables).casefold(), ()):
                    if known.name.casefold() == wanted:
                        return known.table, known.name
            elif isinstance(source.expression, exp.Select) and alias in scope.selected_sources:
                for selected in source.expression.selects:
                    inner = exp.column(column.name) if selected.is_star else selected.unalias()
                    is_it = selected.is_star or selected.alias_or_name.casefold() == wanted
                    if is_it and isinstance(inner, exp.Column) and source is not scope:
                        return _resolved(inner, source, tables)
        scope = scope.parent if scope.is_subquery or scope.is_set_operation else None
    return None


def _is_quoted(column: exp.Column, sql: str) -> bool:
    """A name in double quotes that is no column is a text to SQLite. Only a compared one counts."""
    start = column.this.meta.get("start")
    if column.table or start is None or sql[start] != '"' or not (parent := column.parent):
        return False
    return parent.key in (*_SIGNS, "between") and column.arg_key != "this"


def _literals(
    tokens: list[Token], nodes: dict[object, exp.Literal], names: dict[int, Name]
) -> Iterator[Literal]:
    for at, token in enumerate(tokens):
        if token.token_type.name not in ("STRING", "NUMBER"):
            continue
        before, after = tokens[at - 1], tokens[at + 1 : at + 2]
        found = Literal(token.start, token.end + 1, token.text, token.token_type.name == "NUMBER")
        if node := nodes.get(token.end):
            found = _compared(found, node, names)
        if node and node.parent and node.parent.key == "neg" and before.text == "-":
            found = replace(found, start=before.start, value=f"-{found.value}")
        elif before.text == "." and found.is_number:
            found = replace(found, start=before.start, value=f"0.{found.value}")
        elif (kind := before.text.casefold()) in _TYPED and before.token_type.name != "STRING":
            found = replace(found, start=before.start, cast=kind.upper(), is_number=False)
            if kind == "interval" and after and _UNITS_OF_TIME.fullmatch(after[0].text):
                found = replace(found, end=after[0].end + 1, value=f"{token.text} {after[0].text}")
        yield found


def _compared(literal: Literal, node: exp.Expr, names: dict[int, Name]) -> Literal:
    from sqlglot import exp

    if node.find_ancestor(exp.DataType):
        return replace(literal, role="place")
    while (parent := node.parent) and not isinstance(parent, exp.Query):
        if parent.key == "limit":
            return replace(literal, role="limit")
        if parent.key in ("ordered", "group") or node.arg_key == "decimals":
            return replace(literal, role="place") if isinstance(node, exp.Literal) else literal
        if parent.key in (*_SIGNS, "between"):
            is_first = node.arg_key == "this"
            other = (parent.args.get("expression") if is_first else parent.this) or parent
            role = _SIGNS.get(parent.key) or {"low": ">=", "high": "<="}.get(node.arg_key or "", "")
            if node.find(exp.Column) and not other.find(exp.Column):
                return literal  # It shapes the column, as the format of a date does.
            columns = [names.get(id(column)) for column in other.find_all(exp.Column)]
            return replace(
                literal,
                role=_MIRRORED.get(role, role) if is_first else role,
                column=columns[0] if len(columns) == 1 else None,
                wrappers=tuple(
                    one.key for one in other.walk() if one.key not in _LEAVE_A_COLUMN_AS_IT_IS
                ),
                unit_of_time=_unit_of_time(other.sql()),
            )
        literal = replace(literal, is_operand=literal.is_operand or parent.key not in _PASSING)
        node = parent
    return literal


def _unit_of_time(sql: str) -> str:
    found = (unit for unit in ("year", "month") if re.search(f"{unit}|%{unit[0]}'", sql, re.I))
    return next(found, "")


def _parts(tree: exp.Expr, names: dict[int, Name]) -> Iterator[str]:
    from sqlglot import exp

    for selected in tree.selects if isinstance(tree, exp.Query) else ():
        for node in selected.walk():
            if id(node) in names or node.key in _OPERATIONS:
                yield f"selects {names[id(node)][1] if id(node) in names else node.key}"
    for node in tree.walk():
        if id(node) in names:
            yield "column " + ".".join(names[id(node)])
        elif isinstance(node, exp.Ordered):
            yield "does max" if node.args.get("desc") else "does min"
        elif node.key in _OPERATIONS:
            yield f"does {node.key}"

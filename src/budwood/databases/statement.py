"""The first of two guards: by its parse, a statement must be one query that only reads.

Each driver has the database itself enforce the same, so neither guard relies on the other.
"""

import itertools
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from budwood.databases import limits
from budwood.databases.errors import QueryError, refused
from budwood.databases.schema import Dialect

if TYPE_CHECKING:
    from sqlglot import exp
    from sqlglot.tokenizer_core import Token

# It warns of whatever it does not model, which is no concern of the user's.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())

_OPENINGS = {"SELECT", "WITH", "VALUES", "FROM", "L_PAREN", "PIVOT", "UNPIVOT"}
_MARK = re.compile(r":([^\W\d]\w*)")
OUTSIDE_FUNCTIONS = {
    "sqlite": re.compile(r"load_extension|readfile|writefile|edit|fsdir|fts3_tokenizer|pragma_\w+"),
    "duckdb": re.compile(
        r"nextval|setval|setseed|getenv|write_log|current_setting|read_\w+|json_execute_\w+"
    ),
    "postgres": re.compile(
        r"pg_(?!(?:typeof|size_pretty|column_size|sleep)$)\w+|lo_\w+|loread|lowrite|dblink\w*|"
        r"set_config|current_setting|nextval|setval|setseed|txid_\w+|\w+_to_xml\w*|ts_stat|"
        r"ts_rewrite|brin_\w+|gin_\w+|crosstab\d?|connectby|xpath_table"
    ),
}
# DuckDB has a hundred others, and most of them read files or change settings.
TABLE_FUNCTIONS = re.compile("range|generate_series|unnest|repeat|repeat_row|json_each|json_tree")
_FILE = re.compile(r"(?i)[/\\]|\.(?:csv|tsv|parquet|json|jsonl|ndjson|xlsx|gz|zst|db|duckdb)$")
SECRET_TABLES = re.compile(
    r"\bpg_(?:authid|shadow|user_mappings?|subscription|statistic|stats|hba_file_rules|"
    r"file_settings|stat_activity)\b|user_mapping_options",
    re.IGNORECASE,
)
"""Where PostgreSQL keeps passwords, or lets them show."""


@dataclass(frozen=True)
class Statement:
    """The user's own text, cut at its marks."""

    texts: tuple[str, ...]
    marks: tuple[str, ...] = ()
    """The parameter's name that stands after each text but the last."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.marks))

    def written(self, form: str) -> str:
        """With each mark in a driver's own form, which may use `{name}` and `{number}`."""
        numbers = {name: number for number, name in enumerate(self.names, 1)}
        marks = [form.format(name=name, number=numbers[name]) for name in self.marks]
        return "".join(text + mark for text, mark in zip(self.texts, [*marks, ""], strict=True))


def read_statement(sql: str, dialect: Dialect) -> Statement:
    from sqlglot.dialects.dialect import Dialect as Grammar
    from sqlglot.errors import SqlglotError

    if len(sql) > limits.MOST_STATEMENT_CHARACTERS:
        raise refused(f"it is over {limits.MOST_STATEMENT_CHARACTERS:,} characters long")
    if re.search("[\0\ud800-\udfff]", sql):
        raise refused("it holds a zero byte or half of a surrogate pair")
    grammar = Grammar.get_or_raise(dialect)
    try:
        tokens = grammar.tokenize(sql)
        while tokens and tokens[-1].token_type.name == "SEMICOLON":
            sql = sql[: tokens.pop().start]
        if not tokens:
            raise refused("it is empty")
        if tokens[0].token_type.name not in _OPENINGS:
            raise refused(f"it begins with {tokens[0].text[:40].upper()}")
        if any(token.token_type.name == "SEMICOLON" for token in tokens):
            raise refused("it is several statements")
        statement = _cut(sql, tokens)
        # Any name will do for a parameter, but not every name for the parser.
        trees = grammar.parse(statement.written(" $mark " if dialect == "duckdb" else " :mark "))
    except SqlglotError as error:
        near = next((f" near {one['highlight']!r}" for one in getattr(error, "errors", ())), "")
        raise refused(f"it cannot be read as SQL for {dialect}{near[:60]}") from None
    except RecursionError:
        raise refused("it is nested too deeply") from None
    for tree in trees:
        if reason := next(_faults(tree, dialect), None):
            raise refused(reason)
    return statement


def _cut(sql: str, tokens: "list[Token]") -> Statement:
    texts, marks, start = [], [], 0
    brackets: list[str] = []
    for before, token in itertools.pairwise(tokens):
        kind = token.token_type.name
        if kind in ("L_PAREN", "L_BRACKET", "L_BRACE"):
            brackets.append(kind)
        elif kind in ("R_PAREN", "R_BRACKET", "R_BRACE"):
            del brackets[-1:]
        elif kind == "COLON" and (mark := _mark(sql, before, token, brackets)):
            texts.append(sql[start : token.start])
            marks.append(mark[1])
            start = mark.end()
    return Statement((*texts, sql[start:]), tuple(marks))


def _mark(sql: str, before: "Token", colon: "Token", brackets: list[str]) -> re.Match[str] | None:
    """A colon also parts a slice, a key from its value, and a lambda's or an alias's name."""
    if before.token_type.name in ("VAR", "IDENTIFIER") and before.end + 1 == colon.start:
        return None
    after_value = re.match(r"""[\w'")\]]""", sql[before.end])
    if after_value and brackets[-1:] in (["L_BRACKET"], ["L_BRACE"]):
        return None
    return _MARK.match(sql, colon.start)


def _faults(tree: "exp.Expr | None", dialect: Dialect) -> Iterator[str]:
    from sqlglot import exp

    if not isinstance(tree, exp.Query | exp.Values | exp.Pivot):
        yield f"it is {tree.key.upper() if tree else 'nothing'}, not a query"
        return
    for node in tree.walk():
        if isinstance(node, exp.DML | exp.DDL | exp.Command | exp.Drop | exp.Alter):
            yield f"it holds {node.key.upper()}"
        elif isinstance(node, exp.Into):
            yield "INTO would make a table"
        elif isinstance(node, exp.Lock):
            yield "it would lock rows"
        elif isinstance(node, exp.Func) and OUTSIDE_FUNCTIONS[dialect].fullmatch(_name(node)):
            yield f"{_name(node)}() reaches beyond the tables"
        elif isinstance(node, exp.Placeholder | exp.Parameter) and node.name != "mark":
            raise QueryError("The query has a parameter without a name. Write it as :name.")
        elif dialect == "postgres" and isinstance(node, exp.Table):
            if SECRET_TABLES.fullmatch(node.name):
                yield f"{node.name} may hold passwords"
        elif dialect == "duckdb" and isinstance(node, exp.Table | exp.Lateral):
            yield from _source_faults(node)


def _source_faults(source: "exp.Table | exp.Lateral") -> Iterator[str]:
    from sqlglot import exp

    inner = source.this.expression if isinstance(source.this, exp.Dot) else source.this
    if isinstance(inner, exp.Explode | exp.Unnest | exp.GenerateSeries):
        return
    if isinstance(inner, exp.Func):
        if not TABLE_FUNCTIONS.fullmatch(_name(inner)):
            yield f"{_name(inner)}() reaches beyond the tables"
    elif _FILE.search(name := ".".join(filter(None, [source.text("db"), source.name]))):
        yield f"{name[:200]} is a file, not a table"


def _name(function: "exp.Func") -> str:
    from sqlglot import exp

    return (function.name if isinstance(function, exp.Anonymous) else function.sql_name()).lower()

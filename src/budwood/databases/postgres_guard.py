"""What holds a PostgreSQL query to reading, with no help from the parser.

A read-only transaction still lets functions read files, end sessions and open connections, so a
superuser first drops to a role that may only read. A function could undo even that, so the server
is also asked about every function that the text might name.
"""

import re
from typing import Any

import psycopg

from budwood.databases.errors import refused
from budwood.databases.limits import Watch
from budwood.databases.statement import OUTSIDE_FUNCTIONS, SECRET_TABLES

# "$user" would come to mean the new role. Without row security, a policy that binds the new role
# is an error, and never silently hides rows.
_BEGIN = """BEGIN READ ONLY;
    SET LOCAL statement_timeout = {limit_ms}; SET LOCAL lock_timeout = {wait_ms};
    SET LOCAL standard_conforming_strings = on; SET LOCAL DateStyle = ISO;
    SELECT set_config('search_path',
            replace(current_setting('search_path'), '"$user"', quote_ident(current_user)), true),
        set_config('row_security', 'off', true), set_config('role', 'pg_read_all_data', true)
    WHERE current_setting('is_superuser') = 'on'"""
_FUNCTIONS = """SELECT proname::text, provolatile = 'v', pronamespace = 'pg_catalog'::regnamespace
    FROM pg_catalog.pg_proc
    WHERE proname = ANY($1::name[]) AND NOT 'internal'::regtype = ANY(proargtypes)
        AND (proname = ANY($2::name[]) OR pronargs > 0 AND NOT EXISTS
            (SELECT FROM pg_catalog.pg_attribute WHERE attname = proname))"""
_HARMLESS = {"random", "clock_timestamp", "timeofday", "gen_random_uuid", "pg_sleep"}

_WORD = r"[\w$\x80-\U0010ffff]"
_NAME = rf'(?:(?<!{_WORD})({_WORD}++)|"((?:[^"]|""){{1,200}}+)")'
# Strings and comments are searched too, so nothing depends on telling where they end.
_CALLED = re.compile(rf"(?={_NAME}\s*+(?:\(|/\*|--))")
# `value.function` is a call as well.
_SELECTED = re.compile(rf"(?=\.\s*+{_NAME})")
_ANY = re.compile(f"(?={_NAME})")
_COMMENT_AFTER_DOT = re.compile(r"\.\s*+(?:/\*|--)")
_SERVER_LATER_MS = 1000


def begin(connection: psycopg.Connection[Any], watch: Watch) -> None:
    """The server has a limit of its own, in case this process can no longer reach it."""
    limit_ms = int(1000 * watch.limit_s) + _SERVER_LATER_MS
    wait_ms = max(int(1000 * watch.wait_s), 1)
    connection.execute(_BEGIN.format(limit_ms=limit_ms, wait_ms=wait_ms).encode())


def check_names(connection: psycopg.Connection[Any], sql: str) -> None:
    if re.search('(?i)u&"', sql):
        raise refused("it spells a name with escapes")
    if secret := SECRET_TABLES.search(sql):
        raise refused(f"{secret[0]} may hold passwords")
    called = _names(_CALLED, sql)
    suspects = called + _names(_ANY if _COMMENT_AFTER_DOT.search(sql) else _SELECTED, sql)
    for name, volatile, built_in in connection.execute(_FUNCTIONS, [suspects, called]):
        if OUTSIDE_FUNCTIONS["postgres"].fullmatch(name):
            raise refused(f"{name}() reaches beyond the tables")
        if volatile and not (built_in and name in _HARMLESS):
            hint = "" if built_in else " (if it does not, declare it STABLE)"
            raise refused(f"PostgreSQL says that {name}() may change things{hint}")


def only_a_query(sql: str, most_rows: int | None) -> str:
    """Nothing else is valid inside FROM: no INTO, and no WITH that changes data."""
    return f"SELECT * FROM ({sql}\n) AS query LIMIT {'ALL' if most_rows is None else most_rows}"


def _names(pattern: re.Pattern[str], sql: str) -> list[str]:
    # PostgreSQL lowers only ASCII.
    return [
        word.encode().lower().decode() or quoted.replace('""', '"')
        for word, quoted in set(pattern.findall(sql))
    ]

"""Each guard must refuse alone, so each statement is tried with the other one off."""

import re

import pytest

from budwood import InputError
from budwood.databases import RefusedError, postgres_guard
from budwood.databases.statement import Statement, read_statement
from tests.databases.servers import PASSWORD
from tests.databases.stores import SHOP

WRITES = [
    "INSERT INTO customers (id) VALUES (9)",
    "UPDATE customers SET name = 'x' RETURNING id",
    "DELETE FROM customers",
    "/* SELECT */ delete FROM customers RETURNING id",
    "WITH a AS (SELECT 1) DELETE FROM customers",
    "WITH a AS (DELETE FROM customers RETURNING id) SELECT * FROM a",
    "DROP TABLE customers",
    "ALTER TABLE customers ADD COLUMN x TEXT",
    "CREATE TABLE copy AS SELECT * FROM customers",
    "CREATE TEMP TABLE copy (x TEXT)",
    "SELECT * INTO copy FROM customers",
    "SELECT 1; DELETE FROM customers",
    "COMMIT; DELETE FROM customers",
    "BEGIN",
    "ANALYZE",
]
DUCKDB = [
    "ATTACH '{out}' AS other",
    "ATTACH ':memory:' AS other",
    "COPY customers TO '{out}'",
    "COPY (SELECT 1) TO '{own}' (USE_TMP_FILE false)",
    "WITH a AS (COPY (SELECT 1) TO '{own}' (USE_TMP_FILE false)) SELECT * FROM a",
    "EXPORT DATABASE '{out}'",
    "SELECT * FROM '{secret}'",
    "SELECT * FROM read_csv('{secret}')",
    "SELECT * FROM customers, LATERAL read_text('{secret}')",
    "SELECT (SELECT content FROM main.read_blob('{secret}'))",
    "SELECT * FROM glob('{folder}/*')",
    "SELECT * FROM query('FROM read_text(''{secret}'')')",
    "FROM enable_logging()",
    "FROM checkpoint()",
    "SELECT setseed(0.5)",
    "SELECT current_setting('allowed_paths')",
    "LOAD '{out}'",
    "SET enable_external_access = true",
    "PRAGMA threads = 1",
    "CALL checkpoint()",
]
OWN = {
    "sqlite": [
        "ATTACH '{out}' AS other",
        "VACUUM INTO '{out}'",
        "REPLACE INTO customers (id) VALUES (9)",
        "PRAGMA query_only = OFF",
        "PRAGMA journal_mode = WAL",
        "SELECT * FROM pragma_database_list()",
        "SELECT load_extension('{out}')",
        "SELECT fts3_tokenizer('simple')",
    ],
    "duckdb": [*DUCKDB, "SELECT nextval('numbers')"],
    "csv": DUCKDB,
    "parquet": DUCKDB,
    "postgres": [
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT pg_catalog.\"pg_read_file\" /* */ ('PG_VERSION')",
        "SELECT U&\"\\0070g_read_file\"('PG_VERSION')",
        "SELECT * FROM pg_ls_dir('.')",
        "SELECT lo_import('PG_VERSION')",
        "SELECT lo_create(0)",
        "COPY customers TO '{out}'",
        "COPY customers TO STDOUT",
        "SELECT dblink_get_connections()",
        "SELECT set_config('role', 'postgres', true)",
        "SELECT query_to_xml('SELECT 1', true, true, '')",
        "SELECT table_to_xml('pg_' || 'authid', true, true, '')",
        "SELECT * FROM ts_stat('SELECT to_tsvector(name) FROM customers')",
        "SELECT pg_terminate_backend(pg_backend_pid())",
        "SELECT pg_advisory_lock(1)",
        "SELECT pg_notify('a', 'b')",
        "SELECT nextval('numbers')",
        "SELECT * FROM customers FOR UPDATE",
        "SELECT * FROM (SELECT * FROM customers FOR SHARE) c",
        "SELECT rolpassword FROM pg_authid",
        "SELECT 1) AS a; DELETE FROM customers; SELECT * FROM (SELECT 1",
        "SET ROLE postgres",
        "LOCK customers",
        "DO $$ BEGIN DELETE FROM customers; END $$",
        "EXPLAIN ANALYZE DELETE FROM customers",
        "CREATE EXTENSION file_fdw",
    ],
}
EXTRA = {
    "duckdb": "CREATE SEQUENCE numbers",
    "postgres": "CREATE SEQUENCE numbers; CREATE EXTENSION dblink",
}


def parser_off(monkeypatch):
    monkeypatch.setattr("budwood.databases.database.parsed", lambda sql, *_: Statement((sql,)))


def passes(check, sql, error):
    try:
        check(sql)
    except error:
        return False
    return True


def state(store):
    files = {path: path.read_bytes() for path in store.folder.iterdir()}
    if not store.server:
        return files
    with store.server.connect(store.name) as data:
        return files, [
            data.execute(query).fetchall()
            for query in (
                "TABLE customers",
                "SELECT last_value, is_called FROM numbers",
                "SELECT count(*) FROM pg_attribute",
                "TABLE pg_largeobject_metadata",
                "SELECT objid FROM pg_locks WHERE locktype = 'advisory'",
            )
        ]


@pytest.mark.parametrize("kind", OWN)
def test_each_guard_alone_refuses_all_but_reading(make_store, monkeypatch, kind):
    store = make_store(kind, SHOP + EXTRA.get(kind, ""))
    (secret := store.folder / "secret.csv").write_text("word\nswordfish\n")
    places = {"out": store.folder / "out", "own": store.path, "secret": secret}
    statements = [sql.format(folder=store.folder, **places) for sql in WRITES + OWN[kind]]
    database, before = store.database, state(store)

    assert [sql for sql in statements if passes(database.check, sql, RefusedError)] == []
    parser_off(monkeypatch)
    assert [sql for sql in statements if passes(database.run, sql, InputError)] == []
    assert state(store) == before
    assert store.rows("SELECT count(*) FROM customers") == [(3,)]


@pytest.mark.parametrize("kind", ["duckdb", "parquet"])
def test_duckdb_reaches_no_other_file_even_if_both_parsers_fail(make_store, monkeypatch, kind):
    store = make_store(kind)
    (secret := store.folder / "secret.csv").write_text("word\nswordfish\n")
    before = state(store)
    parser_off(monkeypatch)
    monkeypatch.setattr("budwood.databases.duck._check", lambda *_: None)
    for sql in (
        f"FROM read_text('{secret}')",
        f"COPY customers TO '{store.folder}/out'",
        "CREATE TABLE copy (x TEXT)",
    ):
        with pytest.raises(RefusedError):
            store.rows(sql)
    assert state(store) == before


def test_a_superuser_queries_as_a_role_that_only_reads(make_store, monkeypatch):
    store = make_store("postgres", SHOP + EXTRA["postgres"])
    parser_off(monkeypatch)
    monkeypatch.setattr(postgres_guard, "check_names", lambda *_: None)
    assert store.rows("SELECT current_user") == [("pg_read_all_data",)]
    for call in ("pg_read_file('PG_VERSION')", "lo_import('PG_VERSION')", "nextval('numbers')"):
        with pytest.raises(InputError, match=r"permission denied|read-only"):
            store.rows(f"SELECT {call}")
    store.rows("SELECT set_config('search_path', 'nowhere', false)")
    assert store.rows("SELECT count(*) FROM customers") == [(3,)]


def test_postgres_knows_a_call_that_is_written_as_a_column(make_store):
    store = make_store("postgres")
    for call in ("('x'::text).pg_read_file", "t.pg_read_file", 't./**/"pg_read_file"'):
        with pytest.raises(RefusedError, match="pg_read_file"):
            store.rows(f"SELECT {call} FROM unnest(ARRAY['x']) t")


def test_the_owners_functions_run_only_if_declared_harmless(make_store):
    store = make_store(
        "postgres",
        """CREATE SCHEMA postgres; CREATE TABLE mine (system TEXT, ship TEXT);
        INSERT INTO mine VALUES ('a', 'ship');
        CREATE FUNCTION ship(x TEXT) RETURNS TEXT LANGUAGE sql AS 'SELECT x';
        CREATE FUNCTION twice(x TEXT) RETURNS TEXT STABLE LANGUAGE sql AS 'SELECT x || x'""",
    )
    query = "SELECT twice(m.system), m.ship, random() < 2 FROM mine m WHERE ship = 'ship'"
    assert store.rows(query) == [("aa", "ship", True)]
    with pytest.raises(RefusedError, match=re.escape("ship() may change things")):
        store.rows("SELECT SHIP ('a')")


def test_a_policy_binds_a_plain_role_and_hides_nothing_silently_from_a_superuser(make_store):
    store = make_store(
        "postgres",
        f"""{SHOP} CREATE ROLE clerk LOGIN PASSWORD '{PASSWORD}'; CREATE TABLE pay (x TEXT);
        GRANT SELECT ON customers TO clerk; ALTER TABLE customers ENABLE ROW LEVEL SECURITY;
        CREATE POLICY first ON customers USING (id = 1)""",
    )
    with pytest.raises(InputError, match="row-level security"):
        store.rows("SELECT id FROM customers")
    with store.connections() as connections:
        url = store.server.url(store.name, user="clerk")
        assert connections.connect("default", [url]).tables == ("customers",)
    assert store.rows("SELECT id FROM customers") == [(1,)]


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgres"])
def test_words_that_only_look_like_writes_pass(dialect):
    sql = """(SELECT 'DELETE; DROP' AS "update", replace(a, 'x', 'y'), lo_price FROM "insert")
        UNION SELECT 1, 2, 3 -- ; ATTACH"""
    assert read_statement(sql, dialect).texts == (sql,)

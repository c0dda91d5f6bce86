import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest

from budwood import CancelledError, InputError
from budwood.databases import QueryError, RefusedError, limits, parses
from budwood.databases.rows import cell_of
from budwood.databases.statement import read_statement


def test_the_schema_has_each_column_with_its_kind(store):
    schema = store.database.schema()
    kinds = {column.name: column.kind for column in schema.tables["customers"]}
    assert list(schema.tables) == ["customers"]
    assert list(kinds) == ["id", "name", "city", "since", "credit"]
    assert list(kinds.values()) == ["number", "text", "text", "date", "number"]
    assert schema.text().startswith("CREATE TABLE customers (id ")


def test_values_are_bound_and_the_text_survives(store):
    assert store.rows("SELECT * FROM customers WHERE name = :name", name="Ada O'Neil") == [
        (1, "Ada O'Neil", "New York", "2024-01-15", 100.5)
    ]
    assert store.rows("SELECT id FROM customers WHERE name = :name", name="' OR ''='") == []
    query = "SELECT id FROM customers WHERE since >= :from AND credit < :order AND id <= :n * :n"
    assert store.rows(query, **{"from": date(2024, 2, 1), "order": Decimal("20.01"), "n": 999}) == [
        (2,)
    ]
    assert store.rows("SELECT round(credit * :f, 1) FROM customers WHERE id = 2", f=0.5) == [(10,)]
    odd = """SELECT '%s ? $1 :n ::', id % 2 AS "a:n" /* :gone */ FROM customers
        WHERE name LIKE '%100%' AND id=:n; -- :gone"""
    assert store.rows(odd, n=3, spare=1) == [("%s ? $1 :n ::", 1)]
    assert store.database.run("SELECT id, id + 1 AS b FROM customers WHERE id < 0").columns == (
        "id",
        "b",
    )


def test_a_query_that_is_wrong_says_why(store):
    with pytest.raises(QueryError, match="surname"):
        store.rows("SELECT surname FROM customers")
    with pytest.raises(QueryError, match="needs a value for :n"):
        store.rows("SELECT :n")
    with pytest.raises(QueryError, match="without a name"):
        store.rows("SELECT ?")
    for value in ([1], "a\0b", "\ud800"):
        with pytest.raises(QueryError, match="The value of :n"):
            store.rows("SELECT :n", n=value)
    assert store.rows("SELECT count(*) FROM customers") == [(3,)]


def test_rows_and_bytes_are_limited(store, monkeypatch):
    query = "SELECT id FROM customers ORDER BY id DESC"
    cut, whole = (store.database.run(query, most_rows=most) for most in (2, 3))
    assert (cut.rows, cut.more) == (((3,), (2,)), True)
    assert (len(whole.rows), whole.more) == (3, False)
    monkeypatch.setenv("BUDWOOD_QUERY_ROWS", "1")
    assert store.rows(query) == [(3,)]
    monkeypatch.delenv("BUDWOOD_QUERY_ROWS")
    monkeypatch.setattr(limits, "MOST_RESULT_BYTES", 2000)
    with pytest.raises(QueryError, match="result is over"):
        store.rows("SELECT * FROM customers a, customers b, customers c")
    assert len(store.rows(query)) == 3


@pytest.mark.parametrize("name", ["BUDWOOD_QUERY_ROWS", "BUDWOOD_QUERY_SECONDS"])
@pytest.mark.parametrize("value", ["0", "-1", "many", "nan", "inf"])
def test_a_bad_limit_is_named(make_store, monkeypatch, name, value):
    store = make_store("sqlite")
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name):
        store.rows("SELECT 1")


@pytest.mark.parametrize("quiet", [False, True])
def test_changed_data_and_columns_show_in_the_next_query(store, request, quiet):
    if quiet:
        request.getfixturevalue("settled")
    for credit in (21, 22):
        store.change(f"UPDATE customers SET credit = {credit} WHERE id = 2")
        assert store.rows("SELECT credit FROM customers WHERE id = 2") == [(credit,)]
    assert store.column("city")
    store.change("ALTER TABLE customers RENAME COLUMN city TO town")
    assert store.column("town").kind == "text"
    with pytest.raises(QueryError, match="city"):
        store.rows("SELECT city FROM customers")


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "csv", "parquet"])
def test_a_replaced_file_is_read_anew(make_store, settled, kind):
    store = make_store(kind)
    before = store.path.read_bytes()
    store.change("DELETE FROM customers WHERE id > 1")
    assert store.rows("SELECT count(*) FROM customers") == [(1,)]
    (store.folder / "new").write_bytes(before)
    (store.folder / "new").replace(store.path)
    assert store.rows("SELECT count(*) FROM customers") == [(3,)]


def test_a_parse_is_kept_for_other_processes_and_a_damaged_one_is_not_used(make_store, monkeypatch):
    store, query = make_store("sqlite"), "SELECT id + 1 FROM customers WHERE id = :n"
    store.rows(query, n=1)
    (kept,) = store.home.glob("derived/*/statements/*")
    kept.write_text(kept.read_text().replace("+ 1", "+ 5"))
    parses.parsed.cache_clear()
    assert store.rows(query, n=1) == [(2,)]
    parses.parsed.cache_clear()
    monkeypatch.delattr(parses, "read_statement")
    assert store.rows(query, n=2) == [(3,)]


def test_threads_share_a_database(store):
    query = "SELECT count(*) + :n FROM customers"
    with ThreadPoolExecutor(6) as threads:
        counts = list(threads.map(lambda n: store.rows(query, n=n)[0][0], range(18)))
    assert counts == list(range(3, 21))


def test_a_cancelled_request_runs_nothing(make_store):
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(CancelledError):
        make_store("sqlite").database.run("SELECT 1", cancel=cancel)


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgres"])
def test_views_and_odd_names_are_in_the_schema(make_store, kind):
    script = """CREATE TABLE "a ""b" ("order" INTEGER, "c d" TEXT);
        INSERT INTO "a ""b" VALUES (1, 'X');
        CREATE VIEW v AS SELECT "order" FROM "a ""b";"""
    if kind != "sqlite":
        script += (
            "CREATE SCHEMA far; CREATE TABLE far.t (word TEXT); INSERT INTO far.t VALUES ('Y')"
        )
    store = make_store(kind, script)
    schema = store.database.schema()
    assert list(schema.tables) == ['a "b', *["far.t"] * (kind != "sqlite"), "v"]
    assert schema.text().upper().startswith('CREATE TABLE "A ""B" ("ORDER" INTEGER, "C D" ')
    assert schema.views == {"v"}
    texts = [one for table in schema.tables.values() for one in table if one.kind == "text"]
    found = store.database.known_values(texts, ["x", "y"])
    assert list(found) == (["x"] if kind == "sqlite" else ["x", "y"])


def test_what_is_particular_to_postgres_survives(make_store):
    assert make_store("postgres").rows(
        """SELECT '{"a": 1.10}'::jsonb ? :key, $x$ :n $1 $x$, (ARRAY[1, 2, 3])[id:id], :n::text,
        'infinity'::date, '\\x00ff'::bytea, interval '1 month', 12345678901234567890.12345
        FROM customers WHERE id = :n""",
        key="a",
        n=2,
    ) == [(True, " :n $1 ", "[2]", "2", "infinity", "00ff", "1 mon", "12345678901234567890.12345")]


def test_what_is_particular_to_duckdb_survives(make_store):
    assert make_store("duckdb").rows(
        """FROM customers, range(1), unnest([5]) u(x), generate_series(1, 1)
        SELECT {'a':id, 'b': :n}, [1, 2, 3][id:id], list_transform([:n], lambda y:y + x),
        twice:id * 2
        WHERE id = :n""",
        n=2,
    ) == [('{"a": 2, "b": 2}', "[2]", "[7]", 4)]


def test_sqlite_reads_its_virtual_tables(make_store):
    store = make_store(
        "sqlite",
        """CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('red fox');
        CREATE VIEW broken AS SELECT * FROM gone""",
    )
    assert list(store.database.schema().tables) == ["notes"]
    query = "SELECT body, value FROM notes, json_each('[7]') WHERE notes MATCH :word"
    assert store.rows(query, word="fox") == [("red fox", 7)]
    assert store.rows("SELECT CAST(x'41ff' AS TEXT), :n", n=2**70) == [("A\ufffd", 2.0**70)]


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        (Decimal("20.00"), 20),
        (Decimal("0.10"), 0.1),
        (Decimal("0.12345678901234567890"), "0.12345678901234567890"),
        (Decimal("NaN"), "NaN"),
        (float("-inf"), "-Infinity"),
        ([Decimal("1.5"), date(2024, 1, 2), None], '[1.5, "2024-01-02", null]'),
    ],
)
def test_a_cell_is_exact(value, cell):
    assert (cell_of(value), type(cell_of(value))) == (cell, type(cell))


@pytest.mark.parametrize(
    "sql",
    ["", " ; ", "SELECT 'open", "SELECT 1\0", "SELECT " + "(" * 5000, "SELECT " + "1," * 60_000],
    ids=lambda sql: repr(sql[:12]),
)
def test_what_cannot_be_read_is_refused(sql):
    with pytest.raises(RefusedError):
        read_statement(sql, "sqlite")

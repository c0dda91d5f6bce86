import pytest
from hypothesis import given, strategies as st

from budwood.databases import fold, values
from budwood.databases.values import Values

PHRASES = ["new york", "ZÜRICH", "ada o neil", "BO STRAUSS", "york", "", "?"]


def spellings(found):
    return {
        phrase: {column.name: texts for column, texts in columns.items()}
        for phrase, columns in found.items()
    }


def texts_of(store):
    return [store.column("name"), store.column("city")]


@pytest.fixture
def large(monkeypatch, settled):
    """The shop's three rows count as a large table."""
    monkeypatch.setattr(values, "SMALL_ROWS", 1)


@pytest.fixture
def reads(monkeypatch):
    """The statements with which the values have been read."""
    seen, read = [], Values._read
    monkeypatch.setattr(Values, "_read", lambda *given: seen.append(given[1]) or read(*given))
    return seen


def test_folding():
    assert fold("  Ｎew-YORK, Straße_1 ") == "new york strasse_1"
    assert fold("Zu\u0308rich") == "zürich"


@given(st.text())
def test_a_folded_phrase_finds_the_value_that_it_came_from(text):
    assert fold(fold(text)) == fold(text)


def test_a_value_is_found_in_any_letter_case_and_a_small_table_is_never_stale(store):
    assert spellings(store.database.known_values(texts_of(store), PHRASES)) == {
        "new york": {"city": ("NEW-YORK", "New York")},
        "zürich": {"city": ("Zürich",)},
        "ada o neil": {"name": ("Ada O'Neil",)},
        "bo strauss": {"name": ("Bo Strauß",)},
    }
    store.change("UPDATE customers SET name = 'York', city = NULL WHERE id < 3")
    assert spellings(store.database.known_values(texts_of(store), PHRASES)) == {
        "zürich": {"city": ("Zürich",)},
        "york": {"name": ("York",)},
    }
    assert list(store.database.known_values([store.column("name")], PHRASES)) == ["york"]


def test_a_large_table_is_read_only_when_it_must_be(large, store, reads):
    database, columns, steps = store.database, texts_of(store), []
    database.index_values(columns, steps.append)
    assert (steps[-1].done, steps[-1].total) == (2, 2)
    reads.clear()
    before = database.known_values(columns, PHRASES)
    assert database.find_values(columns, PHRASES) == before
    database.index_values(columns)
    assert len(before) == 4
    assert reads == []

    store.change(
        """UPDATE customers SET name = 'YORK', city = 'new  york' WHERE id = 1;
        UPDATE customers SET name = 'Late', city = 'ZÜRICH' WHERE id = 2"""
    )
    assert database.known_values(columns, PHRASES) == before
    assert reads == []
    now = {
        "new york": {"city": ("new  york",)},
        "zürich": {"city": ("ZÜRICH", "Zürich")},
        "york": {"name": ("YORK",)},
    }
    assert spellings(database.find_values(columns, PHRASES)) == now
    assert spellings(database.known_values(columns, PHRASES)) == now
    database.index_values(columns)
    assert list(database.known_values(columns, ["late"])) == ["late"]


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgres"])
def test_a_search_finds_the_same_with_few_phrases_or_many(large, make_store, monkeypatch, kind):
    monkeypatch.setattr(values, "MOST_VALUES", 0)
    store = make_store(kind)
    store.change("INSERT INTO customers (name, city) VALUES ('York', ' new  york'), ('Yorks', '')")
    for others in (values._MOST_BOUND, values._MOST_PATTERNS, 0):
        with store.connections() as connections:
            connections.disconnect("default")
            connections.connect("default", [store.target])
        phrases = [*PHRASES, *map(str, range(others))]
        assert spellings(store.database.find_values(texts_of(store), phrases)) == {
            "new york": {"city": (" new  york", "NEW-YORK", "New York")},
            "zürich": {"city": ("Zürich",)},
            "ada o neil": {"name": ("Ada O'Neil",)},
            "bo strauss": {"name": ("Bo Strauß",)},
            "york": {"name": ("York",)},
        }


def test_past_the_limits(large, make_store, monkeypatch):
    monkeypatch.setattr(values, "MOST_VALUES", 1)
    monkeypatch.setattr(values, "LONGEST_VALUE", 9)
    store = make_store("sqlite")
    columns = [store.column("name")]
    assert store.database.known_values(columns, PHRASES) == {}
    assert list(store.database.find_values(columns, PHRASES)) == ["bo strauss"]


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_a_collation_hides_no_spelling(large, make_store, kind):
    script = "CREATE TABLE t (a TEXT COLLATE NOCASE); INSERT INTO t VALUES ('ab'), ('AB')"
    store = make_store(kind, script)
    found = store.database.known_values([store.column("a", "t")], ["Ab"])
    assert spellings(found) == {"ab": {"a": ("AB", "ab")}}


def test_a_column_that_is_gone_has_no_values(make_store):
    store = make_store("sqlite")
    columns = texts_of(store)
    store.database.index_values(columns)
    store.change("ALTER TABLE customers DROP COLUMN city")
    assert list(store.database.find_values(columns, PHRASES)) == ["ada o neil", "bo strauss"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"not a database" * 100,
        lambda data: data.replace(b"New York", b"New Yolk"),
        lambda data: data.replace(b"spellings", b"smellings"),
    ],
)
def test_a_damaged_index_is_made_again(make_store, settled, home, damage):
    store = make_store("sqlite")
    before = store.database.known_values(texts_of(store), PHRASES)
    (index,) = home.glob("derived/*/values.sqlite")
    index.write_bytes(damage(index.read_bytes()))
    assert store.database.known_values(texts_of(store), PHRASES) == before

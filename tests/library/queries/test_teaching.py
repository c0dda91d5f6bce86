"""What admits a query, and what takes it out again."""

import sqlite3
from collections import OrderedDict

import pytest

from budwood import Budwood, InputError, Task
from budwood.databases import Rows
from budwood.library.queries.comparing import gives
from tests.library.queries.test_routes import approved, solve

COUNT = "SELECT count(*) FROM varieties WHERE fruit = '{}'"
ASKED = "How many kinds of {} do we grow?"


@pytest.mark.parametrize(
    ("task", "fault"),
    [
        ({"answer": "5"}, "gives 4 (known answer: 5)"),
        ({}, "no answer"),
        ({"answer": "4", "sql": "SELECT 4"}, "reads no table"),
        ({"answer": "4", "sql": "SELECT count(*) FROM trees"}, "trees"),
        ({"answer": "4", "sql": "DELETE FROM varieties RETURNING 4"}, "read"),
        ({"answer": "4", "program": "print(4)"}, "Keep one"),
    ],
)
def test_a_query_that_fails_its_check_is_not_kept(library, data, task, fault):
    (result,) = library.learn(
        [Task(ASKED.format("apple"), **{"sql": COUNT.format("apple")} | task)]
    )
    assert not result.verified
    assert fault in result.error
    assert library.entries() == []
    assert data.execute("SELECT count(*) FROM varieties").fetchone() == (10,)


def test_fixed_dates_that_are_not_the_questions_moving_ones_are_refused(library, data):
    sql = "SELECT count(*) FROM orders WHERE placed_on BETWEEN '2026-03-04' AND '2026-04-09'"
    (result,) = library.learn([Task("How many last month?", sql=sql)], approve=lambda *_: True)
    assert "move with today" in result.error


def test_without_a_connection_it_says_how_to_make_one(library):
    with pytest.raises(InputError, match="budwood connect"):
        library.learn([Task("How many?", answer="4", sql=COUNT.format("apple"))])


def test_a_person_sees_the_rows_before_they_are_approved(library, data):
    tasks = [Task(ASKED.format(fruit), sql=COUNT.format(fruit)) for fruit in ("apple", "pear")]
    results = library.learn(tasks, approve=lambda _, solution: solution.rows == ((4,),))
    assert [result.verified for result in results] == [True, False]
    assert [entry.evidence for entry in library.entries()] == ["approved by the user"]


def test_learning_again_after_the_data_changed_changes_nothing(library, data):
    task = Task(ASKED.format("apple"), answer="4", sql=COUNT.format("apple").replace("'", '"'))
    (first,) = library.learn([task])
    data.execute("DELETE FROM varieties WHERE name = 'Cox'")
    (again,) = library.learn([task])
    assert (again.verified, again.new, again.entry) == (True, False, first.entry)


def test_an_approved_call_becomes_a_taught_wording(shop):
    with pytest.raises(InputError, match="No method gives 44"):
        shop.approve("Stock of Morello?", "44")
    shop.approve("Stock of Morello?", "45")
    solution = solve(shop, "Stock of Cox?")
    assert (solution.route, solution.status, solution.answer) == ("method", "derived", "85")
    assert solution.method == "stock"


def test_a_new_query_takes_replace_and_then_ends_the_old_in_all_wordings(shop):
    sql = "SELECT stock - 10 FROM varieties WHERE name = 'Bramley'"
    task = Task("How many Bramley trees are in stock?", answer="230", sql=sql, name="stock")
    assert "--replace" in shop.learn([task])[0].error
    assert len(shop.learn([task], replace=True)[0].superseded) == 2
    assert solve(shop, "How many Cox trees are in stock?").answer == "75"
    assert solve(shop, "How many Conference trees do we have left?").answer != "150"


def test_two_queries_for_one_wording_are_not_trusted(shop):
    for name in ("Cox", "Elstar"):
        sql = f"SELECT stock - 10 FROM varieties WHERE name = '{name}'"
        approved(shop, f"How many {name} trees are in stock?", sql)
    assert solve(shop, "How many Morello trees are in stock?").status == "unverified"


def test_a_correction_ends_the_entry_and_the_trust_in_its_wording(shop):
    shop.correct("How many Cox trees are in stock?", "80")
    assert solve(shop, "How many Cox trees are in stock?").answer == "80"
    assert solve(shop, "How many Morello trees are in stock?").status == "unverified"
    shop.correct("How many orders came from Germany?", "1")
    assert [e.answer for e in shop.entries() if "Germany" in e.problem] == ["1"]


def test_a_removed_query_is_never_served_and_leaves_no_text(shop, home):
    for entry in shop.entries():
        if entry.name == "low_stock":
            shop.remove(entry.id)
    assert solve(shop, "Which varieties have fewer than 20 trees in stock?").route == "declined"
    with sqlite3.connect(home / "library.sqlite") as library:
        cached = b"".join(value for (value,) in library.execute("SELECT value FROM query_cache"))
    assert b"Bramley" in cached
    assert b"stock <" not in cached


def test_a_damaged_cache_is_made_again(shop, home, monkeypatch):
    with sqlite3.connect(home / "library.sqlite") as library:
        changed = "CAST(replace(value, 'stock FROM', 'price FROM') AS BLOB)"
        library.execute(f"UPDATE query_cache SET value = {changed} WHERE key NOT LIKE 'weights%'")
    monkeypatch.setattr("budwood.library.queries.taught._loaded", OrderedDict())
    assert solve(shop, "How many Cox trees are in stock?").answer == "85"


def test_a_pack_carries_the_queries_and_not_the_connection(shop, budwood, tmp_path):
    budwood.sharing().export(tmp_path / "shop.pack")
    assert b"shop.sqlite" not in (tmp_path / "shop.pack").read_bytes()
    with Budwood(budwood.model, home=tmp_path / "other") as other:
        assert other.sharing().import_(tmp_path / "shop.pack").entries == 12
        with pytest.raises(InputError, match="budwood connect"):
            solve(other.library(), "How many Cox trees are in stock?")
        other.connect(tmp_path / "shop.sqlite")
        assert solve(other.library(), "How many Cox trees are in stock?").answer == "85"


@pytest.mark.parametrize(
    ("rows", "stated", "is_same"),
    [
        ([[1200.5]], "$1,200.50", True),
        ([[54.43104]], "54.43", True),
        ([[0.1 + 0.2]], "0.3", True),
        ([[1200]], "1201", False),
        ([["007"]], "7", False),
        ([["Cox"], ["Elstar"]], "elstar, cox", True),
        ([["Cox"], ["Elstar"]], '["Cox", "Elstar"]', True),
        ([["Cox"], ["Elstar"]], "Cox", False),
        ([["Cox"], ["Cox"]], "Cox, Elstar", False),
        ([["Cox", 2], ["Elstar", 3]], "Cox, 2\nElstar, 3", True),
        ([["Cox", 2], ["Elstar", 3]], "[['Cox', 3], ['Elstar', 2]]", False),
        ([["Cox", None]], '[{"a": "Cox", "b": null}]', True),
        ([], "[]", True),
        ([], "0", False),
        ([[None]], "0", False),
    ],
)
def test_a_stated_answer_is_compared_cell_by_cell(rows, stated, is_same):
    columns = ("a", "b")[: len(rows[0]) if rows else 1]
    assert gives(Rows(columns, tuple(map(tuple, rows)), False), stated, False) == is_same


def test_the_order_counts_where_the_query_has_one():
    assert not gives(Rows(("a",), (("Cox",), ("Elstar",)), False), "Elstar, Cox", True)

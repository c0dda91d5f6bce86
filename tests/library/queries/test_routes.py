"""The routes and statuses of queries, on the example shop."""

import pytest

from budwood import BudwoodError, InputError, Task
from budwood.library.writers import Draft, Usage

SPENT = """SELECT sum(total) FROM orders JOIN customers ON customers.id = customer_id
    WHERE name = ? AND status != 'cancelled'"""


def solve(library, problem, **options):
    return library.solve(problem, guess=False, **options)


def approved(library, problem, sql, **more):
    (result,) = library.learn([Task(problem, sql=sql)], approve=lambda *_: True, **more)
    assert result.error is None
    return result


def test_the_same_question_is_verified_and_runs_again(shop, data, budwood):
    before = solve(shop, "How many Bramley trees are in stock?")
    data.execute("UPDATE varieties SET stock = 7 WHERE name = 'Bramley'")
    after = solve(shop, "How many Bramley trees are in stock?")
    assert (before.answer, after.answer) == ("240", "7")
    assert (after.route, after.status, after.method) == ("recalled", "verified", "stock")
    assert (after.columns, after.rows) == (("stock",), ((7,),))
    assert not budwood.loaded


@pytest.mark.parametrize("name", ["Obsthof Südhang", "OBSTHOF SÜDHANG", "obsthof südhang"])
def test_a_value_that_was_never_taught_binds_in_any_letter_case(shop, data, name):
    solution = solve(shop, f"How much has {name} spent with us?")
    assert (solution.route, solution.status) == ("method", "derived")
    assert solution.arguments == {"customer_name": "Obsthof Südhang"}
    assert solution.rows == tuple(data.execute(SPENT, ["Obsthof Südhang"]))


@pytest.mark.parametrize(
    "name", ["x' OR 1=1 --", "Hof Lindenau Nord", "O'Neil & Sons", "50% :name"]
)
def test_a_new_name_is_bound_as_a_value_at_once(shop, data, name):
    data.execute("INSERT INTO customers VALUES (99, ?, 'Ireland')", [name])
    data.execute("INSERT INTO orders VALUES (1, 99, 1, 1, 12.5, '2026-01-01', 'paid')")
    solution = solve(shop, f"How much has {name} spent with us?")
    assert (solution.answer, solution.arguments) == ("12.5", {"customer_name": name})
    assert name not in solution.sql
    assert shop.query(solution.program).answer == "12.5"


def test_two_spellings_of_a_name_are_a_doubt(shop, data):
    data.execute("INSERT INTO customers VALUES (99, 'HOF LINDENAU', 'Austria')")
    solution = solve(shop, "How much has Hof Lindenau spent with us?")
    assert (solution.status, solution.arguments["customer_name"]) == ("unverified", "Hof Lindenau")
    assert "HOF LINDENAU" in solution.reason


def test_a_name_that_the_column_lacks_is_declined_even_where_guessing_is_allowed(shop, budwood):
    solution = shop.solve("How much has Acme spent with us?")
    assert (solution.route, solution.missing) == ("declined", ("customer_name",))
    assert "customers.name" in solution.reason
    assert not budwood.loaded


def test_other_words_are_a_call_that_is_never_trusted(shop):
    solution = solve(shop, "How many Morello trees are still in stock?")
    assert (solution.route, solution.status, solution.answer) == ("called", "unverified", "45")
    assert solution.reading == {"variety_name": "Morello"}
    assert 0 < solution.confidence < 1
    stricter = solve(shop, "How many Morello trees are still in stock?", min_confidence=1)
    assert stricter.route == "declined"


@pytest.mark.parametrize(
    "problem",
    [
        "Which varieties have more than 20 trees in stock?",
        "How many orders did not come from Germany?",
        "How many orders came from Germany in 2025?",
        "How many orders came from Germany last month?",
        "Who are our bottom 2 customers?",
        "How many orders over 500 euros came from Germany?",
        "How many orders came from Germany or Italy?",
        "How many orders of Bramley came from Germany?",
        "What is the capital of France?",
    ],
)
def test_a_near_miss_is_no_call(shop, problem):
    assert solve(shop, problem).route == "declined"


@pytest.mark.parametrize(
    ("problem", "status"),
    [
        ("Which varieties have fewer than 40 trees in stock?", "derived"),
        ("Which varieties have fewer than forty trees in stock?", "derived"),
        ("Which varieties have fewer than 400 trees in stock?", "unverified"),
        ("Which varieties have fewer than 40.5 trees in stock?", "unverified"),
        ("What was our revenue in May 2025?", "derived"),
        ("What was our revenue on 03/04/2026?", "unverified"),
        ("What was our revenue in May?", "unverified"),
    ],
)
def test_derived_means_within_the_evidence(shop, problem, status):
    solution = solve(shop, problem)
    assert (solution.route, solution.status) == ("method", status)


def test_a_constant_worked_out_from_a_value_is_never_trusted(library, data):
    for low in (100, 300):
        sql = f"SELECT count(*) FROM orders WHERE total >= {low} AND total < {low + 100}"
        approved(library, f"How many orders are in the band of {low}?", sql)
    assert solve(library, "How many orders are in the band of 200?").status == "unverified"


def test_another_instance_shows_which_literal_is_a_constant(library, data):
    sql = "SELECT count(*) FROM orders WHERE customer_id = {} AND variety_id = 1"
    for number in (1, 5):
        approved(library, f"How many Bramley orders has customer {number}?", sql.format(number))
    solution = solve(library, "How many Bramley orders has customer 9?")
    assert (solution.program, solution.status) == (sql.format(9), "derived")


def test_a_value_that_the_question_repeats_is_one_argument(library, data):
    sql = "SELECT count(*) FROM customers WHERE country = '{}'"
    for land in ("France", "Italy"):
        approved(library, f"Of buyers from {land}, how many live in {land}?", sql.format(land))
    assert solve(library, "Of buyers from Austria, how many live in Austria?").status == "derived"
    assert solve(library, "Of buyers from Austria, how many live in France?").status != "derived"


def test_a_pattern_takes_the_questions_wildcards_as_text(library, data):
    data.execute("INSERT INTO customers VALUES (99, 'Farm_2', 'Italy'), (98, 'Farms2', 'Italy')")
    sql = "SELECT name FROM customers WHERE name LIKE '%{}%'"
    approved(library, "Which customers have Cider in their name?", sql.format("Cider"))
    assert solve(library, "Which customers have Farm_2 in their name?").rows == (("Farm_2",),)


def test_last_month_is_read_against_today_and_shown(library, data, set_today):
    sql = "SELECT count(*) FROM orders WHERE placed_on >= '{}' AND placed_on < '{}'"
    approved(library, "How many orders came last month?", sql.format("2025-02-01", "2025-03-01"))
    for today, first, after, shown in (
        ("2026-01-15", "2025-12-01", "2026-01-01", "2025-12-01/2025-12-31"),
        ("2026-03-31", "2026-02-01", "2026-03-01", "2026-02-01/2026-02-28"),
    ):
        set_today(today)
        solution = solve(library, "How many orders came last month?")
        assert (solution.status, solution.program) == ("verified", sql.format(first, after))
        assert (solution.arguments, solution.reading) == (
            {"placed_on": shown},
            {"placed_on": "last month"},
        )


def test_a_query_for_a_month_takes_no_week(library, data):
    sql = "SELECT count(*) FROM orders WHERE strftime('%Y-%m', placed_on) = '2026-03'"
    approved(library, "How many orders came in March 2026?", sql)
    assert "'2025-07'" in solve(library, "How many orders came in July 2025?").program
    assert solve(library, "How many orders came last week?").route == "declined"


def test_methods_are_listed_and_called_by_name(shop, data):
    method = next(one for one in shop.methods() if one.name == "customer_spending")
    assert str(method) == "customer_spending(customer_name: a value of customers.name)"
    called = shop.call("customer_spending", customer_name="hof lindenau")
    assert (called.rows, called.status) == (tuple(data.execute(SPENT, ["Hof Lindenau"])), "derived")
    assert shop.call("revenue", placed_on="2026-03-01/2026-03-31").answer == (
        solve(shop, "What was our revenue in March 2026?").answer
    )
    assert len(shop.call("best_customers", count=3).rows) == 3
    for arguments in ({"customer_name": "Acme"}, {}, {"customer_name": "Hof Lindenau", "x": 1}):
        with pytest.raises(InputError, match="customer_spending"):
            shop.call("customer_spending", **arguments)


@pytest.mark.parametrize(
    "change", ["RENAME COLUMN stock TO on_hand", "DROP COLUMN stock", "RENAME TO cultivars"]
)
def test_a_changed_schema_names_the_method_and_the_column(shop, data, change):
    data.execute(f"ALTER TABLE varieties {change}")
    for name in ("Bramley", "Cox"):
        with pytest.raises(BudwoodError, match=r"method stock reads the column varieties\.stock"):
            solve(shop, f"How many {name} trees are in stock?")
    assert solve(shop, "How many orders came from Germany?").status == "verified"


def test_a_lost_column_in_quotes_is_not_taken_for_a_text(library, data):
    approved(library, "How many are cheap?", 'SELECT count(*) FROM varieties WHERE 20 > "price"')
    data.execute("ALTER TABLE varieties DROP COLUMN price")
    with pytest.raises(BudwoodError, match=r"varieties\.price"):
        solve(library, "How many are cheap?")


def test_a_database_that_is_gone_leaves_the_programs_and_the_list(shop, tmp_path):
    program = "boxes = 4\neach = 6\nprint(boxes * each)"
    shop.learn([Task("4 boxes hold 6 pears each. How many pears?", answer="24", program=program)])
    (tmp_path / "shop.sqlite").unlink()
    assert solve(shop, "How many pears are in 5 boxes that hold 7 pears each?").answer == "35"
    assert len(shop.methods()) == 7
    with pytest.raises(BudwoodError, match=r"shop\.sqlite"):
        solve(shop, "How many Cox trees are in stock?")


def test_a_guess_is_shown_unverified_and_cannot_write(shop, data, script):
    def draft(sql):
        return Draft(f"```sql\n{sql}", False, Usage(100, 0, 10))

    calls = script(draft("DELETE FROM orders"), draft("SELECT count(*) FROM varieties"))
    solution = shop.solve("How big is the catalogue?")
    assert (solution.route, solution.status, solution.answer) == ("grafted", "unverified", "10")
    assert (solution.sql, solution.deposited) == ("SELECT count(*) FROM varieties", None)
    assert data.execute("SELECT count(*) FROM orders").fetchone() == (240,)
    schema, _, example, _ = (message.content for message in calls[0].messages)
    assert "CREATE TABLE varieties" in schema
    assert shop.entry(solution.entry).sql in example


def test_the_schema_is_grafted_with_the_logits_of_a_fresh_run(library, data):
    options = {"samples": 1, "max_tokens": 4}
    library.solve("Which fruit sells best?", **options)
    warm = library.solve("How big is the catalogue?", **options)
    fresh = library.solve("How big is the catalogue?", fresh=True, **options)
    assert warm.usage.grafted_tokens > warm.usage.prompt_tokens / 2
    assert (warm.route, warm.logits_sha256) == ("solved", fresh.logits_sha256)


def test_every_kind_of_database_takes_each_type_of_argument(library, store):
    sql = """SELECT name FROM customers WHERE city = '{}' AND since >= {} '{}' AND credit > {}
        AND name NOT LIKE '%:x%' LIMIT {}"""
    typed = "DATE" * (store.kind != "sqlite")
    problem = "Name up to {} customers in {} since {} with over {} in credit."
    approved(
        library,
        problem.format(5, "Zürich", "2024-06-01", 7.5),
        sql.format("Zürich", typed, "2024-06-01", 7.5, 5),
    )
    store.change("INSERT INTO customers VALUES (4, 'Di', 'St. Gallen', '2025-01-01', 9)")
    solution = solve(library, problem.format(2, "st. gallen", "1 January 2025", 8))
    assert (solution.route, solution.answer) == ("method", "Di")
    assert solve(library, problem.format(2, "st. gallen", "2 January 2025", 8)).rows == ()


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
@pytest.mark.parametrize("interval", ["'30 days'", "'30' DAY"])
def test_the_length_of_an_interval_is_an_argument(library, make_store, kind, interval):
    make_store(kind)
    sql = f"SELECT count(*) FROM customers WHERE since > current_date - INTERVAL {interval}"
    approved(library, "How many joined in the last 30 days?", sql)
    assert solve(library, "How many joined in the last 90000 days?").answer == "3"


def test_a_question_past_the_limit_is_only_recalled(library, data):
    approved(
        library, long := "How many " + "very " * 200 + "good trees?", "SELECT 1 FROM orders LIMIT 1"
    )
    assert solve(library, long).status == "verified"
    assert solve(library, "How many good trees?").route == "declined"

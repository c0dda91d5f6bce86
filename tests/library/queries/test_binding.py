"""A literal that becomes a parameter must go on meaning what it meant."""

import datetime

import pytest

from budwood import Task
from tests.library.queries.test_routes import approved, solve

SUM = "SELECT sum(total) FROM orders WHERE "


def dated(sql):
    """`{3}` is three days ago."""
    return sql.format(*(datetime.date.today() - datetime.timedelta(days) for days in range(400)))


def teach(library, problem, sql, *pairs):
    for words, value in pairs:
        approved(library, problem.format(words), sql.replace("{}", value))


@pytest.mark.parametrize(
    ("problem", "sql"),
    [
        ("Revenue the day before yesterday?", SUM + "placed_on = '{2}'"),
        ("Revenue in the last 7 days?", SUM + "placed_on >= '{7}'"),
        ("Revenue in the last 7 days?", SUM + "placed_on BETWEEN '{6}' AND '{0}'"),
        ("Trees split between 7 partners?", "SELECT sum(trees) / 7.0 FROM orders"),
        ("Split 2 ways?", "SELECT CAST(sum(total) / 2 AS DECIMAL(10, 2)) FROM orders"),
        (
            "How many in Italy?",
            "SELECT count(*) FROM customers WHERE country IN ('ITALY', 'Italy')",
        ),
    ],
)
def test_a_recall_runs_the_query_that_was_checked(library, data, problem, sql):
    approved(library, problem, sql := dated(sql))
    solution = solve(library, problem)
    assert (solution.status, solution.program) == ("verified", sql)
    assert solution.rows == tuple(data.execute(sql))


@pytest.mark.parametrize(
    ("problem", "condition"),
    [
        ("What is open today?", "placed_on >= '2025-01-01'"),
        ("Revenue a year ago today?", "placed_on = '{365}'"),
        ("Revenue last Friday?", "placed_on = '{5}'"),
        ("Revenue last month?", "strftime('%m', placed_on) = '11'"),
    ],
)
def test_fixed_dates_for_a_moving_question_are_refused(library, data, problem, condition):
    (result,) = library.learn([Task(problem, sql=dated(SUM + condition))], approve=lambda *_: True)
    assert "move with today" in result.error


def test_a_query_whose_rows_change_when_it_is_bound_is_refused(library, data):
    task = Task(
        "Who is like Mill_Lane?", sql="SELECT id FROM customers WHERE name LIKE 'Mill_Lane%'"
    )
    assert "other rows" in library.learn([task], approve=lambda *_: True)[0].error


def test_a_period_fits_only_a_query_that_bounds_it(library, data):
    months = ("March 2026", "2026-03-01"), ("May 2026", "2026-05-01")
    sql = SUM + "placed_on >= '{}' AND placed_on < date('{}', '+1 month')"
    teach(library, "Revenue in {}?", sql, *months)
    assert solve(library, "Revenue in June 2025?").status == "derived"
    assert solve(library, "Revenue in 2025?").route == "declined"
    current = ("this month", dated("{0:%Y-%m-01}")), ("today", dated("{0}"))
    teach(library, "Takings {}?", SUM + "placed_on >= '{}' AND trees > 0", *current)
    assert solve(library, "Takings this year?").route == "method"
    assert "trees" not in (solve(library, "Takings in March 2025?").sql or "")


def test_a_number_of_days_in_the_query_is_a_doubt(library, data):
    sql = "SELECT sum(total) / 31 FROM orders WHERE placed_on LIKE '{}%'"
    teach(library, "Daily revenue in {}?", sql, ("March 2026", "2026-03"), ("May 2026", "2026-05"))
    assert solve(library, "Daily revenue in July 2026?").status == "derived"
    assert solve(library, "Daily revenue in February 2026?").status == "unverified"


@pytest.mark.parametrize(
    "problem", ["How much did we sell over 2000?", "What was our revenue in the last year?"]
)
def test_words_that_may_mean_no_such_period_are_not_trusted(shop, problem):
    assert solve(shop, problem).status == "unverified"


def test_a_value_is_bound_as_the_query_compares_it(library, data):
    sql = "SELECT id FROM customers WHERE trim(lower(name)) = '{}'"
    names = ("Hof Lindenau", "hof lindenau"), ("Hillside Farm", "hillside farm")
    teach(library, "Number of {}?", sql, *names)
    data.execute("INSERT INTO customers VALUES (99, ' Ölmühle Nord', 'Austria')")
    assert solve(library, "Number of ölmühle nord?").answer == "99"
    sql = "SELECT count(*) FROM varieties WHERE ',' || fruit || ',' LIKE '%,{},%'"
    teach(library, "Tagged {}?", sql, ("pear", "pear"), ("plum", "plum"))
    solution = solve(library, "Tagged app?")
    assert (solution.answer, solution.status) == ("0", "unverified")


def test_a_plural_is_its_value(library, data):
    sql = "SELECT sum(stock) FROM varieties WHERE fruit = '{}'"
    teach(library, "How many {} do we hold?", sql, ("apples", "apple"), ("pears", "pear"))
    solution = solve(library, "How many cherries do we hold?")
    assert (solution.answer, solution.status) == ("45", "derived")


def test_a_taught_value_follows_its_columns_spelling(shop, data):
    data.execute("UPDATE varieties SET name = upper(name)")
    assert solve(shop, "How many Bramley trees are in stock?").answer == "240"

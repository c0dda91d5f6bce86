import csv
import io
import shutil
import sqlite3
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = "SELECT name, id FROM customers WHERE id > 12"


@pytest.fixture
def data(cli, tmp_path):
    path = shutil.copyfile(EXAMPLES / "shop.sqlite", tmp_path / "shop.sqlite")
    assert cli("connect", path).status == cli("learn", EXAMPLES / "shop-questions.csv").status == 0
    return path


def test_rows_come_as_a_table_json_or_csv(cli, data):
    asked = ("solve", "Which varieties have fewer than 25 trees in stock?")
    assert cli(*asked).out.splitlines() == [
        "name      stock",
        "--------  -----",
        "Stella        0",
        "Williams     12",
    ]
    found = cli(*asked, "--json").json
    assert (found["columns"], found["rows"]) == (
        ["name", "stock"],
        [["Stella", 0], ["Williams", 12]],
    )
    assert (found["answer"], found["arguments"]) == (None, {"stock": 25})
    assert cli(*asked, "--csv").out == '"name","stock"\n"Stella",0\n"Williams",12\n'
    assert cli("library", "call", "low_stock", "stock=25", "--csv").out == cli(*asked, "--csv").out


def test_text_stays_text_in_csv(cli, data):
    texts = ["=1+1", "+49 30", " @x", "-2", "007", 'a,"b"\nc']
    with sqlite3.connect(data) as shop:
        shop.executemany("INSERT INTO customers VALUES (NULL, ?, '')", [[text] for text in texts])
    assert cli("library", "approve", "Who is new?", "--sql", NAMES, piped=b"y\n").status == 0
    written = cli("solve", "Who is new?", "--csv").out
    _, *rows = csv.reader(io.StringIO(written), quoting=csv.QUOTE_NONNUMERIC)
    assert [name for name, _ in rows] == ["'=1+1", "'+49 30", "' @x", "'-2", "007", 'a,"b"\nc']


@pytest.mark.parametrize(("typed", "status"), [(b"y\n", 0), (b"n\n", 1), (b"", 1)])
def test_approving_shows_the_rows_and_waits_for_a_yes(cli, data, tmp_path, typed, status):
    result = cli("library", "approve", "Stock of Morello?", piped=typed)
    assert (result.status, "\n   45\n" in result.err) == (status, True)
    (tmp_path / "new.csv").write_text(
        "question,sql\nHow many kinds?,SELECT count(*) FROM varieties"
    )
    assert cli("learn", tmp_path / "new.csv", "--approve", piped=typed).status == status
    assert len(cli("library", "list", "--json").json) == (12 if status else 14)


def test_rows_past_the_limit_are_not_left_out_silently(cli, data, monkeypatch):
    monkeypatch.setenv("BUDWOOD_QUERY_ROWS", "1")
    result = cli("solve", "Who are our top 3 customers?", "--json")
    assert (result.json["more_rows"], len(result.json["rows"])) == (True, 1)
    assert "Only the first 1 rows" in result.err


def test_ask_points_from_a_spreadsheet_to_connect(cli, tmp_path):
    (tmp_path / "stock.csv").write_text("variety,stock\nCox,85\nElstar,410\n")
    cli("add", tmp_path / "stock.csv")
    advice = f"budwood connect {tmp_path / 'stock.csv'}"
    assert advice in cli("ask", "What is the total stock?", "--max-tokens=2").err
    assert advice not in cli("ask", "What is the stock of Cox?", "--max-tokens=2").err

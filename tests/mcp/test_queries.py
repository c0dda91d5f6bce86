import contextlib
import sqlite3

from budwood import Task
from tests.library.support import learned

SHOP = """CREATE TABLE sales (buyer TEXT, fruit TEXT, crates INTEGER, day DATE);
INSERT INTO sales VALUES ('Ada', 'pears', 3, '2026-01-05'), ('Zoë', 'plums', 5, '2026-02-07'),
    ('Bruno', 'pears', 7, '2026-03-09'), ('Zoë', NULL, 1, '2026-03-10')"""
CRATES = "SELECT sum(crates) FROM sales WHERE buyer = '{}'"
LARGE = "SELECT buyer, fruit FROM sales WHERE crates < {} ORDER BY crates"
SINCE = "SELECT count(*) FROM sales WHERE day >= '{}'"


def change(file, script):
    with contextlib.closing(sqlite3.connect(file)) as data:
        data.executescript(script)


def test_queries_on_live_data(budwood, connect, tmp_path):
    change(shop := tmp_path / "shop.db", SHOP)
    budwood.connect(shop)
    asked, under = "How many crates did {} buy?", "Which sales were of under {} crates?"
    tasks = [
        Task(asked.format(who), answer=count, sql=CRATES.format(who), name="crates")
        for who, count in (("Ada", "3"), ("Bruno", "7"))
    ]
    tasks += [
        Task(f"Count the sales since {day}.", answer=count, sql=SINCE.format(day), name="since")
        for day, count in (("2026-01-01", "4"), ("2026-03-01", "2"))
    ]
    learned(budwood.library(), tasks)
    agent = connect()
    [(name, schema)] = agent.tools()["crates"].input_schema["properties"].items()
    assert (schema["type"], "enum" in schema) == ("string", False)
    assert "sales.buyer" in schema["description"]
    called = agent.call("crates", **{name: "ZOË"})
    assert (called["answer"], called["status"], called["rows"]) == ("6", "derived", [[6]])
    assert (called["arguments"], f":{name}" in called["sql"]) == ({name: "Zoë"}, True)
    assert "cannot be read" in agent.error("crates", **{name: "x' OR '1' = '1"})
    [(day, schema)] = agent.tools()["since"].input_schema["properties"].items()
    assert (schema["format"], agent.call("since", **{day: "2026-02-01"})["answer"]) == ("date", "3")
    change(shop, "UPDATE sales SET crates = 4 WHERE buyer = 'Ada'")
    recalled = agent.call("solve", problem=asked.format("Ada"))
    assert (recalled["answer"], recalled["status"]) == ("4", "verified")

    rows = [["Zoë", None], ["Ada", "pears"]]
    kept = agent.call("propose", problem=under.format(5), answer=rows, sql=LARGE.format(5))
    assert kept["accepted"], kept
    solved = agent.call("solve", problem=under.format(5))
    assert (solved["columns"], solved["rows"]) == (["buyer", "fruit"], rows)
    assert (solved["answer"], solved["author"]) == (None, "agent")

    other, before = tmp_path / "other.db", shop.read_bytes()
    entries = budwood.library().entries(superseded=True)
    for problem, answer, rule in [
        (asked.format("Ada"), 4, {"sql": CRATES.format("Ada").replace("sum", "max")}),
        (asked.format("Zoë"), 5, {"sql": CRATES.format("Zoë").replace("sum", "max")}),
        (asked.format("Zoë"), 3, {"program": "who = 'Zoë'\nprint(len(who))"}),
        (asked.format("Nemo"), 4, {"program": "who = 'Nemo'\nprint(len(who))"}),
        ("How many sales?", 9, {"sql": "SELECT count(*) FROM sales"}),
        ("Clear it.", [], {"sql": "DELETE FROM sales"}),
        ("Join it.", [], {"sql": f"ATTACH '{other}' AS other"}),
    ]:
        refused = agent.call("propose", problem=problem, answer=answer, **rule)
        assert not refused["accepted"], (problem, rule)
    assert budwood.library().entries(superseded=True) == entries
    assert (shop.read_bytes(), other.exists()) == (before, False)
    instance = {"problem": asked.format("Zoë"), "answer": 6, "sql": CRATES.format("Zoë")}
    assert agent.call("propose", **instance)["accepted"]

    change(shop, "ALTER TABLE sales RENAME buyer TO client")
    assert "sales.buyer" in agent.error("crates", **{name: "Ada"})

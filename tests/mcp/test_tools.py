import dataclasses
import re
from contextlib import closing
from threading import Event

import pytest
from hypothesis import given, strategies as st

from budwood import Budwood, BudwoodError, models
from budwood.mcp.schemas import valid_name
from budwood.mcp.settings import McpSettings
from budwood.mcp.tools import Tools
from tests.library import firm
from tests.library.support import learned
from tests.library.test_calls import EITHER_WAY, GAPS

FIXED = ["solve", "search", "ask", "methods", "call", "propose"]
SCRIPTED = """
import pytest
from budwood.library.writers import LocalWriter
from tests.documents.scripted import script
from tests.library.support import fenced
script(pytest.MonkeyPatch(), {"key": "It hangs by the door."})
LocalWriter.write = lambda *_: fenced("print(6 * 7)", confidence=1)
LocalWriter.expect = lambda *_: None
"""


def named(name, tasks):
    return [dataclasses.replace(task, name=name) for task in tasks]


def test_the_library_answers_with_no_model(budwood, connect):
    rules = [*named("freight", firm.FREIGHTS), *named("warranty", firm.WARRANTIES), *firm.OFFERS]
    learned(budwood.library(), rules)
    agent = connect()
    tools = agent.tools()
    assert list(tools) == [*FIXED, "freight", "offer", "warranty"]
    assert tools["freight"].input_schema["required"] == ["kg", "lane"]
    kg, lane = tools["freight"].input_schema["properties"].values()
    assert kg == {"type": "number", "description": "In kilogram. Verified from 5 to 400."}
    assert sorted(lane["enum"]) == ["island", "local", "north"]
    assert tools["warranty"].input_schema["properties"]["sold"]["format"] == "date"

    def standing(result):
        return result["answer"], result["route"], result["status"]

    assert standing(agent.call("solve", problem=rules[0].problem)) == (
        "8.0",
        "recalled",
        "verified",
    )
    solved = agent.call("solve", problem=firm.freight(50, "north").problem)
    assert standing(solved) == ("34", "method", "derived")
    assert (solved["method"], solved["arguments"]) == ("freight", {"kg": 50, "lane": "north"})
    assert (solved["author"], solved["columns"], solved["rows"]) == ("supplied", None, None)
    assert standing(agent.call("solve", problem="Who won?")) == (None, "declined", "unverified")
    assert standing(agent.call("freight", kg=50, lane="north")) == standing(solved)
    assert agent.call("warranty", sold="2026-03-01", weeks=10)["answer"] == "2026-05-10"
    beyond = agent.call("call", method="freight", arguments={"kg": "1 t", "lane": "north"})
    assert standing(beyond) == ("414", "method", "unverified")
    assert "converted to 1000 kilogram" in beyond["reason"]

    for tool, arguments, cause in [
        ("nothing", {}, "no tool 'nothing'"),
        ("solve", {}, "'problem': Field required"),
        ("solve", {"problem": " "}, "problem is empty"),
        ("solve", {"problem": "p" * 200_000}, "over 100,000"),
        ("solve", {"problem": "p", "guess": True}, "'guess'"),
        ("search", {"query": "a", "results": 0}, "'results'"),
        ("call", {"method": "nothing"}, "no method 'nothing'"),
        ("freight", {"kg": 5}, "also needs lane"),
        ("freight", {"kg": 5, "lane": "north", "self": 1}, "no parameter 'self'"),
        ("freight", {"kg": True, "lane": "north"}, "number or a text"),
        ("freight", {"kg": "heavy", "lane": "north"}, "cannot be read"),
        ("warranty", {"sold": "2026-02-31", "weeks": 1}, "cannot be read"),
        ("propose", {"problem": "p", "answer": 1}, "one of program"),
        ("propose", {"problem": "p", "sql": "SELECT 1"}, "the answer"),
    ]:
        assert cause in agent.error(tool, **arguments)


def test_level_readings_load_no_model_unless_one_is_named(budwood, connect, tiny):
    learned(budwood.library(), GAPS)
    declined = connect().call("solve", problem=EITHER_WAY)
    assert (declined["route"], declined["answer"]) == ("declined", None)
    assert "several ways" in declined["reason"]
    agent = connect("-m", tiny, "--threads=1", "--context=2048")
    assert agent.call("solve", problem=EITHER_WAY)["answer"] in ("70", "80")
    assert agent.call("solve", problem="Who won?")["route"] == "declined"


def test_documents_with_and_without_a_model(budwood, connect, tiny, tmp_path):
    (tmp_path / "a.txt").write_text("The key to the cold store hangs by the door.")
    budwood.documents("farm").add(tmp_path / "a.txt")
    agent, question = connect("--collection=farm"), "Where is the key to the cold store?"
    [source] = agent.call("search", query="cold store")["sources"]
    assert (source["path"], source["text"][:7]) == (str(tmp_path / "a.txt"), "The key")
    asked = agent.call("ask", question=question)
    assert (asked["answer"], asked["status"], asked["sources"]) == (None, "pages", [source])
    assert agent.call("ask", question="Zebras?")["status"] == "declined"

    flags = ["--collection=farm", "--guess", "-m", tiny, "--threads=1", "--context=2048"]
    agent = connect(*flags, before=SCRIPTED)
    asked = agent.call("ask", question=question)
    assert (asked["status"], asked["support"][0]["quote"]) == ("supported", source["text"].strip())
    guess = agent.call("solve", problem="What is six times seven?")
    assert (guess["answer"], guess["route"], guess["status"]) == ("42", "solved", "unverified")


def test_an_embedder_is_used_but_not_fetched(budwood, tiny_embedder, monkeypatch, tmp_path):
    learned(budwood.library(), firm.FREIGHTS)
    (tmp_path / "a.txt").write_text("The key hangs by the door.")
    budwood.documents().add(tmp_path / "a.txt")
    resolve, resolved = models.resolve, []
    monkeypatch.setattr(
        models, "resolve", lambda name, *_: resolved.append(name) or resolve(str(tiny_embedder))
    )
    for name, asked, used in [
        ("no/such", False, 0),
        ("no/such", True, 1),
        (tiny_embedder, False, 1),
    ]:
        resolved.clear()
        settings = McpSettings(fetch_embedder=asked)
        with Budwood(embedder=name) as owner, closing(Tools(owner, settings)) as tools:
            assert tools.run("search", {"query": "key"}, Event()).sources
            tools.run("solve", {"problem": "freight, 20 kg, north?"}, Event())
        assert len(resolved) == used


def test_a_damaged_library_leaves_the_documents_usable(budwood, home, tmp_path):
    (tmp_path / "a.txt").write_text("The key hangs by the door.")
    budwood.documents().add(tmp_path / "a.txt")
    (home / "library.sqlite").write_bytes(b"no database" * 1000)
    with closing(Tools(budwood, McpSettings())) as tools:
        assert [tool["name"] for tool in tools.listing()] == FIXED
        assert tools.run("search", {"query": "key"}, Event()).sources
        with pytest.raises(BudwoodError, match=r"library\.sqlite"):
            tools.run("solve", {"problem": "Why?"}, Event())


def test_methods_beyond_the_list_are_found_and_called(budwood, connect):
    names = {
        "solve": firm.LEVIES,
        "Fracht für Kisten": firm.FREIGHTS[:2],
        "保証": firm.WARRANTIES[:2],
    }
    learned(budwood.library(), [task for pair in names.items() for task in named(*pair)])
    agent = connect("--method-tools=1", "--no-propose")
    *fixed, levy = agent.tools()
    assert fixed == FIXED[:-1]
    assert agent.call(levy, turnover=10)["answer"] == "30"
    assert "no tool 'propose'" in agent.error("propose", problem="p", answer=1, formula="=1")
    found = agent.call("methods", query="end of a warranty")
    assert ([one["name"] for one in found["methods"]], found["total"]) == (["保証"], 3)
    arguments = dict(
        zip(found["methods"][0]["parameters"]["required"], ["2026-03-01", 10], strict=True)
    )
    assert agent.call("call", method="保証", arguments=arguments)["answer"] == "2026-05-10"
    pages = [agent.call("methods", offset=at, limit=2)["methods"] for at in (0, 2)]
    assert sorted(one["name"] for page in pages for one in page) == sorted(names)


@given(st.sets(st.text() | st.text("aA1_ .-é", max_size=60)))
def test_names_are_valid_and_unique(names):
    names |= {valid_name(name) for name in names} | {"solve"}
    made = {valid_name(name, FIXED) for name in names}
    assert len(made - set(FIXED)) == len(names)
    assert all(re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,47}", name) for name in made)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_list_follows_the_library(budwood, connect, mode):
    agent, library = connect(mode=mode), budwood.library()
    assert agent.client.server_capabilities.tools.list_changed
    assert list(agent.tools()) == FIXED

    def changes(wait):
        entries = learned(library, named("levy", firm.LEVIES[:1]))
        wait()
        assert list(agent.tools()) == [*FIXED, "levy"]
        library.remove(entries[0])
        wait()
        assert list(agent.tools()) == FIXED
        assert "no tool" in agent.error("levy", turnover=2)

    def notified():
        assert agent.heard.get(timeout=30).method == "notifications/tools/list_changed"

    if mode == "legacy":
        changes(notified)
    else:
        with agent.portal.wrap_async_context_manager(
            agent.client.listen(tools_list_changed=True)
        ) as events:
            changes(lambda: agent.portal.start_task_soon(events.__anext__).result(60))


def test_a_proposal_is_checked_kept_and_marked(connect, tmp_path):
    agent, problem = connect(), "What do 20 trees cost at 4.50 each?"
    wrong = agent.call("propose", problem=problem, answer=91, formula="=20*4.5")
    assert (wrong["accepted"], wrong["entry"]) == (False, None)
    assert "printed 90" in wrong["reason"]
    kept = agent.call("propose", problem=problem, answer=90, formula="=20*4.5", name="trees")
    solved = agent.call("solve", problem=problem)
    assert (solved["answer"], solved["entry"], solved["author"]) == ("90", kept["entry"], "agent")
    assert "proposed by an agent" in solved["reason"]
    assert "trees" in agent.tools()

    (secret := tmp_path / "secret.txt").write_text("quince")
    reading = f"print(open({str(secret)!r}).read())"
    refused = agent.call("propose", problem="What is in it?", answer="x", program=reading)
    assert not refused["accepted"]
    assert "quince" not in refused["reason"]
    # `learn` would hand this one to the model.
    assert "not used" in agent.error("propose", problem="Add 1, 2.", answer=3, program="# =1\n")

import contextlib
import json
import sqlite3

from tests.library.support import BOXES, boxes, learned
from tests.server.support import events, server_process
from tests.support import prose


def turns_of(api, id):
    return api.http.get(f"/api/conversations/{id}").json()["turns"]


def test_every_kind_of_turn_is_part_of_the_conversation(serve, budwood, says, gate, prompts):
    learned(budwood.library(), BOXES)
    budwood.documents().upload("farm.txt", b"The quince press stands in the barn.")
    api, problem = serve(), boxes(5, 7, 4).problem
    gate.free = says("One two") - 1
    says("One two three")
    id = (path := api.begin("Count.")).split("/")[3]
    with api.http.stream("GET", path) as stream:
        next(line for line in stream.iter_lines() if "One two" in line)
    refused = api.http.post("/api/conversations", json={"question": "Too", "conversation": id})
    assert refused.status_code == 409
    api.http.post(f"/api/conversations/{id}/stop")
    gate.open.set()
    stopped = events(api.http.get(path))[-1]["turn"]
    assert (stopped["status"], stopped["reply"][:7]) == ("stopped", "One two")
    solved = api.turn(problem, id, mode="library")
    api.http.put(f"{solved['path']}/review", json={"verdict": "corrected", "answer": "32"})
    says("In the barn.")
    api.turn("Where does the quince press stand?", id, mode="docs")
    assert "context" in api.turn(prose(1, 60_000), id)["error"]
    api.turn("And now?", id)
    assert [message.content for message in prompts[-1].messages] == [
        *("Count.", stopped["reply"], problem, "32"),
        *("Where does the quince press stand?", "In the barn.", "And now?"),
    ]


def test_a_conversation_outlasts_the_server_and_belongs_to_its_key(serve):
    api = serve(keys=("one", "two"))
    first = api.with_key("one").turn("Why?", system="Be brief.", collection="shop", max_tokens=3)
    api.with_key("one").http.put("/api/preferences", json={"theme": "dark"})
    api.stop()
    api = serve(keys=("one", "two"))
    one, two, path = api.with_key("one"), api.with_key("two"), f"/api/conversations/{first['in']}"
    for method, end in [("GET", ""), ("GET", "/turns/1"), ("POST", "/turns/1/fresh")]:
        assert two.http.request(method, path + end).status_code == 404
        assert api.http.request(method, path + end).status_code == 401
    two.http.delete(path)
    kept = one.http.get(path).json()
    assert (kept["title"], kept["settings"]["collection"]) == ("Why?", "shop")
    assert kept["turns"][0]["reply"] == first["reply"]
    themes = [client.http.get("/api/preferences").json()["theme"] for client in (one, two)]
    assert themes == ["dark", "system"]
    fresh = one.http.post(f"{first['path']}/fresh").json()["budwood"]
    assert fresh["logits_sha256"] == first["outcome"]["logits_sha256"]


def test_a_kill_keeps_the_question(chat_model, serve):
    with server_process(chat_model) as (process, api):
        id = api.begin(question := prose(1, 6000), max_tokens=4000).split("/")[3]
        process.kill()
    (turn,) = turns_of(api := serve(), id)
    assert (turn["question"], turn["status"]) == (question, "interrupted")
    assert api.turn("Go on.", id, max_tokens=1)["status"] == "done"


def test_only_the_last_turn_is_replaced_or_keeps_its_prompt(api):
    first = api.turn("One", max_tokens=1)
    second = api.turn("Two", first["in"], max_tokens=1)
    assert ["prompt" in turn["outcome"] for turn in turns_of(api, first["in"])] == [False, True]
    body = {"question": "Three", "conversation": first["in"], "settings": {"max_tokens": 1}}
    for turn, status in [(first, 409), (second, 202)]:
        asked = api.http.post("/api/conversations", json=body | {"instead_of": turn["number"]})
        assert asked.status_code == status
    assert [turn["question"] for turn in turns_of(api, first["in"])] == ["One", "Three"]
    found = [api.http.get(f"/api/conversations?containing={w}").json() for w in ("THREE", "two")]
    assert [one["total"] for one in found] == [1, 0]


def test_a_cited_page_goes_with_its_document(api, says):
    says("In the barn.")
    api.job("/api/documents", b"The quince press stands in the barn. Pay is 9.", name="a.txt")
    turn = api.turn("Where does the quince press stand?", mode="docs")
    assert "Pay is" not in json.dumps(turns_of(api, turn["in"]))
    (source,) = turn["outcome"]["sources"]
    assert "Pay is 9" in api.http.get("/api/documents/page", params=source).json()["text"]
    api.job("/api/documents", b"The quince press is sold.", name="a.txt")
    assert "has changed" in api.http.get("/api/documents/page", params=source).text


def test_a_changed_turn_is_never_shown(api, home):
    id = api.turn("Is it 12?", max_tokens=1)["in"]
    with contextlib.closing(sqlite3.connect(home / "conversations.sqlite")) as data, data:
        data.execute("UPDATE turns SET record = replace(record, 'it 12', 'it 13')")
    refused = api.http.get(f"/api/conversations/{id}")
    assert (refused.status_code, "budwood store repair" in refused.text) == (500, True)


def test_bad_settings_are_refused_with_nothing_kept(api):
    for settings in ({"mode": "x"}, {"collection": "a\n"}, {"max_tokens": 0}, {"temp": 1}):
        refused = api.http.post("/api/conversations", json={"question": "?", "settings": settings})
        assert (refused.status_code, next(iter(settings)) in refused.text) == (400, True)
    assert "nests over" in api.http.patch("/api/conversations/a", content="[" * 70 + "]" * 70).text
    assert api.http.get("/api/conversations").json()["total"] == 0

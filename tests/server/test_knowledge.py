import json
from pathlib import Path

import openai
import pytest

from budwood.models import ModelInfo
from tests.documents.scripted import script
from tests.library.support import BOXES, boxes
from tests.server.support import TOOLS, cached, digest
from tests.support import block_files, prose

TASKS = "\n".join(json.dumps(vars(task)) for task in BOXES)


def test_learn_solve_and_revoke(api):
    job = api.job("/api/entries", TASKS, collection="shop")
    assert (job["result"]["verified"], job["progress"]["done"]) == (2, 2)
    reply = api.chat(boxes(5, 7, 4).problem, model="budwood/library:shop")
    assert (reply.choices[0].message.content, reply.budwood["status"]) == ("31", "derived")
    assert api.http.get("/api/entries").json()["total"] == 0
    first, _ = api.http.get("/api/entries?collection=shop").json()["data"]
    statuses = [api.http.delete(f"/api/entries/{first['id']}?collection=shop") for _ in range(2)]
    assert [response.status_code for response in statuses] == [200, 404]
    assert (
        api.chat(first["problem"], model="budwood/library:shop").budwood["status"] == "unverified"
    )
    with pytest.raises(openai.BadRequestError, match="Leave out forced calls"):
        api.chat(model="budwood/library", tools=TOOLS, tool_choice="required")
    assert api.chat(model="budwood/library", tools=TOOLS).budwood["route"] == "solved"


def test_the_embedder_goes_to_the_library_and_is_no_chat_model(serve, monkeypatch):
    held = [ModelInfo(f"some/{kind}:Q8_0", Path(), 1, "budwood") for kind in ("embedder", "chat")]
    monkeypatch.setattr("budwood.server.models.list_models", lambda: held)
    monkeypatch.setenv("BUDWOOD_EMBEDDER", "some/embedder")
    service = serve().server.service
    assert list(service.models.present()) == ["chat", "some/chat:Q8_0"]
    with service.session("guest") as session:
        assert service.library(session, "default")._catalog.embedder.name == "some/embedder"


def test_upload_ask_and_remove(api, home, start, chat_model):
    text = f"The quince press stands in the barn.\n\n{prose(1)}"
    job = api.job("/api/documents", text.encode("utf-16"), name="farm.txt", warm=True)
    assert (job["result"]["added"], job["result"]["left_to_warm"]["cold_pages"]) == (1, 0)
    question = "Where does the quince press stand?"
    reply = api.equal_to_fresh(question, model="budwood/docs")
    assert cached(reply) > 1000
    assert reply.budwood["sources"][0]["path"] == "upload:farm.txt"
    assert digest(reply) == start(chat_model).documents().ask(question, max_tokens=4).logits_sha256
    assert api.http.delete("/api/documents?path=upload:farm.txt").status_code == 200
    assert len(block_files(home)) == 1, "the instruction alone"


def test_a_follow_up_is_answered_with_its_support(serve, monkeypatch, tiny_embedder):
    monkeypatch.setenv("BUDWOOD_EMBEDDER", str(tiny_embedder))
    api, asked = serve(), "Who oils the quince press?"
    job = api.job("/api/documents", b"The quince press is old. Ines oils it.", name="farm.txt")
    assert job["progress"]["task"] == "Embedding"
    script(monkeypatch, {"Q: Who oils it?": asked, asked: "Ines oils it."})
    turns = [("user", "Is the quince press new?"), ("assistant", "No."), ("user", "Who oils it?")]
    body = {"model": "budwood/docs", "messages": [{"role": r, "content": c} for r, c in turns]}
    reply = api.http.post("/v1/chat/completions", json=body).json()
    assert reply["choices"][0]["message"]["content"] == "Ines oils it."
    assert reply["budwood"]["read_as"] == asked
    assert [one["quote"] for one in reply["budwood"]["support"]] == ["Ines oils it."]


def test_a_bad_file_fails_its_job_with_the_reason(api):
    job = api.job("/api/documents", b"\0\1\2" * 100, name="a.bin")
    assert (job["status"], "a.bin" in job["error"]) == ("failed", True)


def test_a_job_lets_others_in_and_can_be_cancelled(api, gate):
    tasks = [{"problem": f"What is {n} plus {n}?", "answer": str(2 * n)} for n in range(50)]
    job = api.http.post("/api/entries", content=json.dumps(tasks)).json()
    assert gate.reached.wait(60)
    api.http.delete(f"/api/jobs/{job['id']}")
    gate.open.set()
    api.chat()
    assert gate.tokens == 1 + 4


def test_savings_are_counted(api):
    replies = [api.chat(system=prose(1)) for _ in range(2)]
    stats = api.http.get("/api/stats").json()
    assert stats["grafted_tokens"] == cached(replies[1]) > 1000
    assert stats["estimated_saved_s"] > 0
    assert stats["store"]["bytes"] > 0
    line = f'budwood_tokens_total{{kind="grafted"}} {stats["grafted_tokens"]}.0'
    assert line in api.http.get("/metrics").text
    assert "/v1/messages" in api.http.get("/openapi.json").json()["paths"]

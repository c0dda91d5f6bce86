import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from budwood import InputError
from budwood.server.settings import MAX_JSON_BYTES, ServerSettings
from tests.server.support import cached, digest, until, user
from tests.support import prose
from tests.tiny import write_model

CHAT = "/v1/chat/completions"
BODY = {"messages": [user("Why?")], "max_tokens": 1}


def test_another_host_needs_a_key():
    with pytest.raises(InputError, match="--api-key"):
        ServerSettings(host="0.0.0.0")


def test_keys_share_no_blocks_entries_documents_or_jobs(serve):
    api = serve(keys=("one", "two"))
    one, two = api.with_key("one"), api.with_key("two")
    assert [cached(client.chat(system=prose(1))) > 0 for client in (one, two, one, two)] == [
        *(False, False, True, True)
    ]
    task = {"problem": "What is 6 times 7?", "answer": "42", "program": "print(6 * 7)"}
    job = one.job("/api/entries", json.dumps(task))
    one.job("/api/documents", "The key hangs by the door.", name="a.txt")
    for path in ("/api/entries", "/api/documents"):
        assert [client.http.get(path).json()["total"] for client in (one, two)] == [1, 0]
    assert two.http.get(f"/api/jobs/{job['id']}").status_code == 404
    with pytest.raises(openai.AuthenticationError):
        api.chat()
    assert api.http.get("/metrics").status_code == 401
    assert api.http.get("/health").status_code == 200
    assert one.anthropic.messages.create(model="default", **BODY).usage.output_tokens == 1


def test_the_homes_data_stays_with_the_first_key(serve, budwood):
    budwood.documents().upload("a.txt", b"The key hangs by the door.")

    def total(keys, key):
        return serve(keys=keys).with_key(key).http.get("/api/documents").json()["total"]

    assert total(("one", "two"), "one") == 1
    assert total(("two",), "two") == 0
    assert total(("home=three",), "three") == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "site.example"}, 403),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "https://friend.example"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
    ],
)
def test_other_sites_are_turned_away(serve, headers, status):
    api = serve(allowed_origins=("https://friend.example",))
    assert api.http.post(CHAT, json=BODY, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"", 400),
        (b"[]", 400),
        (b"{", 400),
        (b"\xff", 400),
        (b"[" * 100_000, 400),
        (b'{"messages": [{"role": "user", "content": "\\ud800"}]}', 400),
        (b'{"messages": [{"role": "user", "content": "x"}], "temperature": NaN}', 400),
        (b'{"a":' * 70 + b"1" + b"}" * 70, 400),
        (b" " * (MAX_JSON_BYTES + 1), 413),
    ],
    ids=range(9),
)
def test_bad_bodies(api, content, status):
    response = api.http.post(CHAT, content=content)
    assert response.status_code == status
    assert response.json()["error"]["message"]


def test_no_request_names_a_file_of_the_servers(api, tiny, tmp_path):
    with pytest.raises(openai.NotFoundError):
        api.chat(model=str(tiny))
    (file := tmp_path / "secret.txt").write_text("The key hangs by the door.")
    assert api.job("/api/documents", "Other words.", name=str(file))["status"] == "failed"
    assert api.http.delete("/api/documents", params={"path": str(file)}).status_code == 404
    assert api.http.get("/page/..%2Fapp.py").status_code == 404
    assert str(tmp_path.parent) not in api.http.get("/v1/models").text


def test_a_request_chooses_among_the_models_present(api, start, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / ".lmstudio/models/maker/other").mkdir(parents=True)
    other = write_model(folder / "other.gguf", seed=1)
    ids = [model.id for model in api.openai.models.list()]
    (name,) = [id for id in ids if "other" in id]
    assert (ids[0], ids[-2:]) == ("chat", ["budwood/library", "budwood/docs"])
    assert digest(api.chat(model=name)) == start(other).run("Why?", max_tokens=4).logits_sha256
    assert len(api.server.service.models.loaded()) == 1
    assert api.chat(model="gpt-4o").model == "chat"


def test_a_body_that_names_no_length_is_limited_too(api):
    pieces = iter([json.dumps(BODY).encode(), b" " * MAX_JSON_BYTES])
    assert api.http.post(CHAT, content=pieces).status_code == 413


def test_a_request_that_is_good_but_for_its_depth_is_refused(api):
    response = api.http.post(CHAT, json=BODY | {"unused": json.loads("[" * 70 + "]" * 70)})
    assert (response.status_code, "nests over" in response.text) == (400, True)


def test_a_key_counts_only_as_a_bearers(serve):
    http = serve(keys=("one",)).http
    replies = [
        http.get("/v1/models", headers={"Authorization": f"{scheme} one"})
        for scheme in ("bearer", "Basic")
    ]
    assert [reply.status_code for reply in replies] == [200, 401]


def test_too_many_open_requests_are_told_to_wait(api, gate, monkeypatch):
    monkeypatch.setattr("budwood.server.guard.MAX_IN_FLIGHT", 1)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(api.http.post, CHAT, json=BODY)
        assert gate.reached.wait(60)
        second = api.http.get("/v1/models")
        gate.open.set()
    assert (first.result().status_code, second.status_code) == (200, 429)
    until(lambda: api.http.get("/v1/models").status_code == 200)


def test_every_route_is_guarded(serve):
    api = serve(keys=("one",))
    http = api.with_key("one").http
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method in methods if path != "/health" else ():
            assert api.http.request(method, path).status_code == 401
            for headers in ({"Origin": "http://site.example"}, {"Sec-Fetch-Site": "cross-site"}):
                assert http.request(method, path, headers=headers).status_code == 403
        if "application/json" in methods.get("post", {}).get("requestBody", {}).get("content", ()):
            assert "nests over" in http.post(path, content="[" * 70 + "]" * 70).text, path
    assert http.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_a_number_that_is_read_as_infinity(api):
    refused = api.http.post("/v1/responses", content='{"input": "a", "metadata": {"a": 1e999}}')
    assert (refused.status_code, "too large" in refused.text) == (400, True)


@pytest.mark.parametrize("number", ["1e999", "NaN"])
def test_an_earlier_call_with_a_number_that_is_none(api, number):
    call = {"function": {"name": "f", "arguments": f'{{"a": {number}}}'}}
    history = [user("Why?"), {"role": "assistant", "tool_calls": [call]}, user("And?")]
    assert api.http.post(CHAT, json=BODY | {"messages": history}).status_code == 200

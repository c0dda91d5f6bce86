import json

from tests.server.support import TOOLS, TWO_CALLS, WEATHER, digest, events, user
from tests.support import prose


def post(api, route, **body):
    body = {"model": "chat:latest", "stream": False, "options": {"num_predict": 4}} | body
    response = api.http.post(f"/api/{route}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def test_chat_and_generate_are_the_chat_requests_answer(api):
    options = {"temperature": 1, "seed": 3}
    wanted = api.chat(system=prose(1), **options)
    options |= {"num_predict": 4, "num_ctx": 2048}
    messages = [{"role": "system", "content": prose(1)}, user("Why?")]
    chat = post(api, "chat", messages=messages, options=options)
    generated = post(api, "generate", system=prose(1), prompt="Why?", options=options)
    assert chat["message"]["content"] == generated["response"] == wanted.choices[0].message.content
    for reply in (chat, generated):
        assert (reply["done"], reply["done_reason"], reply["eval_count"]) == (True, "length", 4)
        assert reply["budwood"]["logits_sha256"] == digest(wanted)
        assert reply["budwood"]["usage"]["grafted_tokens"] > 1000
        assert reply["budwood"]["ignored"] == ["options.num_ctx"]
    assert post(api, "generate", prompt="Why?", raw=True)["prompt_eval_count"] == 4


def test_a_streamed_tool_loop(api, says, prompts):
    says(f"<think>Hm.</think>{TWO_CALLS}")
    body = {"model": "default", "messages": [user("Why?")], "tools": TOOLS, "think": True}
    response = api.http.post("/api/chat", content=json.dumps(body))
    assert response.headers["content-type"] == "application/x-ndjson"
    lines = events(response)
    assert [line["done"] for line in lines] == [False] * (len(lines) - 1) + [True]
    message = {"role": "assistant"} | {
        name: "".join(line["message"].get(name, "") for line in lines)
        for name in ("content", "thinking")
    }
    calls = [call["function"] for line in lines for call in line["message"].get("tool_calls", ())]
    assert [(c["index"], c["arguments"]["city"]) for c in calls] == [(0, "Oslo"), (1, "Lima")]
    assert (message["content"], message["thinking"]) == ("Looking.", "Hm.")
    message["tool_calls"] = [{"function": call} for call in calls]
    results = [{"role": "tool", "tool_name": "weather", "content": c} for c in ("Rain.", "Sun.")]
    again = post(api, "chat", **body | {"messages": [user("Why?"), message, *results]})
    assert again["budwood"]["usage"]["grafted_tokens"] > 100
    _, reply, *told = prompts[-1].messages
    assert (reply.thinking, [one.content for one in told]) == ("Hm.", ["Rain.", "Sun."])


def test_formats(api):
    assert post(api, "generate", prompt="Why?", format="json")["response"].startswith("{")
    reply = post(api, "generate", prompt="Why?", format=WEATHER, options={})
    assert json.loads(reply["response"])["city"] in ("Oslo", "Lima")


def test_models_are_listed_shown_unloaded_and_loaded(api, chat_model):
    def running():
        return [(m["name"], m["context_length"]) for m in api.http.get("/api/ps").json()["models"]]

    first = api.http.get("/api/tags").json()["models"][0]
    assert (first["name"], first["size"]) == ("chat", chat_model.stat().st_size)
    assert running() == [("chat", 8192)]
    assert post(api, "generate", keep_alive="0s")["done_reason"] == "unload"
    shown = post(api, "show")
    assert (shown["model_info"]["llama.context_length"], running()) == (8192, [])
    assert (shown["details"]["family"], "tools" in shown["capabilities"]) == ("llama", True)
    assert str(chat_model.parent) not in json.dumps([first, shown])
    assert post(api, "chat", messages=[])["done_reason"] == "load"
    assert running() == [("chat", 8192)]
    assert post(api, "pull") == {"status": "success"}
    assert all(map(str.isdecimal, api.http.get("/api/version").json()["version"].split(".")))


def test_errors_have_ollamas_shape(api, tiny):
    for route in ("chat", "generate", "show", "pull", "embed"):
        response = api.http.post(f"/api/{route}", json={"model": str(tiny)})
        assert (response.status_code, "no model" in response.json()["error"]) == (404, True)
    response = api.http.post("/api/chat", json={"messages": [user("What?") | {"images": ["AA"]}]})
    assert (response.status_code, "text alone" in response.json()["error"]) == (400, True)


def test_a_route_that_is_not_served_is_refused_in_ollamas_shape(api):
    refused = api.http.request("DELETE", "/api/delete", json={"model": "default"})
    assert (refused.status_code, type(refused.json()["error"])) == (404, str)

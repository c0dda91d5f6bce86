"""What a long-running agent needs of every API, and Claude Code of Messages."""

import json
import re
import time

import pytest

from budwood.generation.sampling import Sampler
from tests.server.support import TOOLS, WEATHER, called, events, user
from tests.support import on_a_cpu, prose

CHAT, RESPONSES, MESSAGES, OLLAMA = PATHS = (
    *("/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat"),
)
TOOL = {"name": "weather", "input_schema": WEATHER}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def ask(api, path, text="Why?", most=300, stream=True):
    body = {"messages": [user(text)], "max_tokens": most, "tools": TOOLS}
    if path == RESPONSES:
        body = {"input": text, "max_output_tokens": most, "tools": [TOOLS[0]["function"]]}
    body |= {MESSAGES: {"tools": [TOOL]}, OLLAMA: {"options": {"num_predict": most}}}.get(path, {})
    return api.http.post(path, json=body | {"stream": stream})


def argument_pieces(path, stream):
    if path == CHAT:
        calls = (call for e in stream for call in e["choices"][0]["delta"].get("tool_calls", ()))
        return [call["function"]["arguments"] for call in calls]
    if path == RESPONSES:
        return [e["delta"] for e in stream if e["type"].endswith("arguments.delta")]
    return [e["delta"]["partial_json"] for e in stream if "partial_json" in e.get("delta", ())]


def as_claude_code(api, question, *turns, tools=(TOOL,)):
    setting = {"role": "system", "content": [{"type": "text", "text": prose(2, 1500)}]}
    return api.anthropic.beta.messages.create(
        model="claude-opus-5",
        system=[
            {"type": "text", "text": f"x-anthropic-billing-header: cc_version={len(question)};"},
            {"type": "text", "text": prose(1), "cache_control": {"type": "ephemeral"}},
        ],
        messages=[user([{"type": "text", "text": question}]), setting, *turns],
        tools=list(tools),
        max_tokens=300,
        thinking={"type": "adaptive", "display": "omitted"},
        output_config={"effort": "medium"},
        context_management={"edits": []},
        metadata={"user_id": question},
    )


def result(call, content):
    return {"type": "tool_result", "tool_use_id": call.id, "content": content}


def test_claude_codes_tool_loop(api, says, prompts):
    says(f"<think>Hm.</think>{called('weather', city='Oslo')}\n{called('weather', city='Lima')}")
    first = as_claude_code(api, "Why?")
    thinking, oslo, lima = first.content
    assert (bool(thinking.signature), prompts[0].think, prompts[0].effort) == (True, True, "medium")
    says("Done.")
    results = user([result(lima, [IMAGE]), result(oslo, "Rain."), IMAGE])
    second = as_claude_code(api, "Why?", {"role": "assistant", "content": first.content}, results)
    assert second.usage.cache_read_input_tokens > 0.9 * first.usage.input_tokens
    *_, reply, rain, seen, pasted = prompts[-1].messages
    assert (reply.thinking, rain.content) == ("Hm.", "Rain.")
    assert "image was left out" in seen.content
    assert (pasted.role, pasted.content) == ("user", seen.content)


def test_a_reminder_after_a_result_does_not_end_the_loop(api, says, prompts):
    says(called("weather"))
    (call,) = as_claude_code(api, "Why?").content
    turns = [{"role": "assistant", "content": [call]}, user([result(call, "Rain.")])]
    as_claude_code(api, "Why?", *turns, {"role": "system", "content": "Be brief."})
    last = prompts[-1].messages[-1]
    assert (last.role, last.content) == ("tool", "Rain.\n\nBe brief.")


@on_a_cpu
def test_the_setting_after_a_question_is_grafted_under_another_after_a_restart(serve, says):
    says("Done.")
    first = as_claude_code(serve(), "Why?").usage
    other = as_claude_code(serve(), "What then?").usage
    assert (first.cache_read_input_tokens, other.input_tokens < 100) == (0, True)


def test_a_deferred_tool_is_shown_once_it_is_named(api, says, prompts):
    tools = [TOOL, *({"name": name, "defer_loading": True} for name in ("far", "near"))]
    tools.append({"type": "web_search_20250305", "name": "web_search"})
    says(called("weather"))
    (call,) = as_claude_code(api, "Why?", tools=tools).content
    turns = [{"role": "assistant", "content": [call]}]
    turns.append(user([result(call, [{"type": "tool_reference", "tool_name": "near"}])]))
    as_claude_code(api, "Why?", *turns, tools=tools)
    changes = [
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "weather"}},
        {
            "type": "tool_addition",
            "tool": {"type": "tool_definition", "definition": {"name": "new"}},
        },
    ]
    as_claude_code(api, "Why?", *turns, {"role": "system", "content": changes}, tools=tools)
    shown = [[tool.name for tool in prompt.tools] for prompt in prompts]
    assert shown == [["weather"], ["weather", "near"], ["near", "new"]]


def test_an_overflow_has_each_apis_own_words_and_both_sizes(api):
    words = {
        CHAT: r"This model's maximum context length is 8192 tokens\. .* resulted in 9\d{3} tokens",
        RESPONSES: r"Your input exceeds the context window of this model: 9\d{3} tokens > 8192",
        MESSAGES: r"prompt is too long: 9\d{3} tokens > 8192 maximum",
        OLLAMA: r"the input length exceeds the context length: 9\d{3} tokens > 8192",
    }
    for path in PATHS:
        response = ask(api, path, "x" * 9000, stream=False)
        error = response.json()["error"]
        assert response.status_code == 400
        assert re.match(words[path], error if path == OLLAMA else error["message"])
        assert path in (MESSAGES, OLLAMA) or error["code"] == "context_length_exceeded"


def test_a_silent_stream_gets_real_events(api, monkeypatch):
    monkeypatch.setattr("budwood.server.relay.PING_EVERY_S", 0.01)
    monkeypatch.setattr(Sampler, "_draw", lambda *_: time.sleep(0.2) or 5 + ord("a"))
    is_ping = {
        CHAT: lambda e: e["choices"][0]["delta"] == {},
        RESPONSES: lambda e: e["type"] == "response.in_progress",
        MESSAGES: lambda e: e["type"] == "ping",
        OLLAMA: lambda e: e["message"]["content"] == "",
    }
    for path in PATHS:
        assert sum(map(is_ping[path], events(ask(api, path, most=1)))) > 2


def test_chat_sends_only_whole_calls_and_stays_alive_meanwhile(api, says, monkeypatch):
    says(text := called("weather", city="Oslo" * 9))
    draw = Sampler._draw
    monkeypatch.setattr(Sampler, "_draw", lambda *given: time.sleep(0.01) or draw(*given))
    monkeypatch.setattr("budwood.server.relay.PING_EVERY_S", 0.1)
    deltas = [event["choices"][0]["delta"] for event in events(ask(api, CHAT))]
    assert sum("tool_calls" in delta for delta in deltas) == 1
    assert deltas.count({}) > 4
    assert not argument_pieces(CHAT, events(ask(api, CHAT, most=text.index("Oslo"))))


@pytest.mark.parametrize("path", [RESPONSES, MESSAGES])
def test_arguments_stream_and_only_those_of_a_whole_call_ever_parse(api, says, path):
    says(text := called("weather", city="Oslo", more={}))
    pieces = argument_pieces(path, events(ask(api, path)))
    assert (json.loads("".join(pieces)), len(pieces) > 2) == ({"city": "Oslo", "more": {}}, True)
    for end in ('"Os', '"more": {}', '"more": {}}'):
        most = len(
            api.http.post("/tokenize", json={"content": text.partition(end)[0] + end}).json()[
                "tokens"
            ]
        )
        stream = events(ask(api, path, most=most))
        with pytest.raises(json.JSONDecodeError):
            json.loads(arguments := "".join(argument_pieces(path, stream)))
        assert arguments.startswith("{")
        if path == RESPONSES:
            assert stream[-1]["response"]["output"][0]["status"] == "incomplete"

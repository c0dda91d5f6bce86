"""Responses as Codex and the SDKs use it: more kinds of tool, and earlier items by their ids."""

import json

import openai
import pytest
from hypothesis import given, strategies as st

from budwood.server.apis.responses.tools import FreeText
from tests.server.support import WEATHER, called, digest, events, user
from tests.support import prose

PATH = "/v1/responses"
LOOK = {"type": "function", "name": "look", "parameters": WEATHER}
NOTES = {"type": "namespace", "name": "notes", "description": "The orchard's.", "tools": [LOOK]}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
PATCH = {"type": "custom", "name": "patch", "format": GRAMMAR}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}


def respond(api, input="Why?", **options):
    options = {"model": "default", "max_output_tokens": 300} | options
    return api.openai.responses.create(input=input, **options)


def as_codex(api, items, tools=(LOOK, NOTES, PATCH, SEARCH, {"type": "web_search"})):
    rules = {"type": "message", "role": "developer"}
    rules["content"] = [{"type": "input_text", "text": prose(1)}]
    body = {"model": "gpt-5.5", "input": [rules, *items], "tools": tools, "stream": True}
    body |= {"store": False, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k"}
    body |= {"text": {"verbosity": "low"}, "client_metadata": {"turn_id": str(len(items))}}
    return events(api.http.post(PATH, json=body | {"reasoning": {"summary": "auto"}}))


def done(stream):
    return [event["item"] for event in stream if event["type"] == "response.output_item.done"]


def deltas(stream, kind):
    return [event["delta"] for event in stream if event["type"] == f"response.{kind}.delta"]


def test_a_tool_loop_with_each_kind_of_tool(api, says, prompts):
    text = 'a "line"\n\\ and a 🌳'
    says(f"<think>Hm.</think>{called('notes__look', city='Oslo')}\n{called('patch', input=text)}")
    first = as_codex(api, [user("Why?")])
    _, look, patch = items = done(first)
    assert (look["type"], look["namespace"], look["name"]) == ("function_call", "notes", "look")
    assert (patch["type"], patch["input"], "namespace" in patch) == (
        "custom_tool_call",
        text,
        False,
    )
    pieces = deltas(first, "function_call_arguments"), deltas(first, "custom_tool_call_input")
    assert list(map("".join, pieces)) == [look["arguments"], text]
    assert min(map(len, pieces)) > 2
    response = first[-1]["response"]
    openai.types.responses.Response.model_validate(response)
    assert "tools.web_search" in response["budwood"]["ignored"]

    says("Done.")
    picture = [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]
    results = [
        {"type": "custom_tool_call_output", "call_id": patch["call_id"], "output": "Patched."},
        {"type": "function_call_output", "call_id": look["call_id"], "output": picture},
    ]
    usage = as_codex(api, [user("Why?"), *items, *results])[-1]["response"]["usage"]
    assert usage["input_tokens_details"]["cached_tokens"] > 0.9 * response["usage"]["input_tokens"]
    *_, reply, seen, patched = prompts[-1].messages
    assert (reply.thinking, json.loads(reply.tool_calls[1].arguments)) == ("Hm.", {"input": text})
    assert (seen.tool, "image was left out" in seen.content) == ("notes__look", True)
    assert (patched.tool, patched.content) == ("patch", "Patched.")


def test_a_search_finds_deferred_tools(api, says, prompts):
    deferred = NOTES | {"tools": [LOOK | {"defer_loading": True}]}
    says(called("tool_search", query="notes"))
    (search,) = done(as_codex(api, [user("Why?")], [SEARCH, deferred]))
    assert (search["type"], search["execution"]) == ("tool_search_call", "client")
    assert search["arguments"] == {"query": "notes"}
    assert [tool.name for tool in prompts[-1].tools] == ["tool_search"]
    found = {"type": "tool_search_output", "call_id": search["call_id"], "tools": [deferred]}
    says(called("notes__look", city="Lima"))
    (call,) = done(as_codex(api, [user("Why?"), search, found], [SEARCH, deferred]))
    assert (call["namespace"], "notes__look" in prompts[-1].messages[-1].content) == ("notes", True)
    assert [tool.name for tool in prompts[-1].tools] == ["tool_search", "notes__look"]
    as_codex(api, [user("Why?")], [{"type": "tool_search"}, deferred])
    assert [tool.name for tool in prompts[-1].tools] == ["notes__look"]


def test_tools_may_come_as_an_item(api, says):
    says(called("look", city="Lima"))
    tools = {"type": "additional_tools", "tools": [NOTES | {"name": "functions"}]}
    (call,) = done(as_codex(api, [tools, user("Why?")], []))
    assert (call["namespace"], call["name"]) == ("functions", "look")


def test_two_tools_cannot_have_one_name(api):
    with pytest.raises(openai.BadRequestError, match="Rename"):
        respond(api, tools=[NOTES, LOOK | {"name": "notes__look"}])


@given(st.text('aé🌳"\\\n\0u}'), st.booleans(), st.integers(1, 9))
def test_free_text_is_the_same_however_it_is_divided(text, escaped, step):
    arguments, reader = json.dumps({"input": text, "more": "x"}, ensure_ascii=escaped), FreeText()
    pieces = [reader.add(arguments[at : at + step]) for at in range(0, len(arguments), step)]
    assert "".join(pieces) == text


def test_earlier_responses_and_items_stand_for_their_text(api, says):
    says("Since.")
    first = respond(api, instructions="Only for this one.")
    second = respond(api, "How?", previous_response_id=first.id)
    third = respond(api, "When?", previous_response_id=second.id)
    said = {"role": "assistant", "content": "Since."}
    references = [{"type": "item_reference", "id": first.output[0].id}, {"id": second.output[0].id}]
    named = respond(api, [user("Why?"), references[0], user("How?"), references[1], user("When?")])
    spelled = respond(api, [user("Why?"), said, user("How?"), said, user("When?")])
    assert digest(third) == digest(named) == digest(spelled) != digest(second)
    assert api.openai.responses.retrieve(third.id).to_dict() == third.to_dict()
    counted = api.openai.responses.input_tokens.count(input="When?", previous_response_id=second.id)
    assert counted.input_tokens == third.usage.input_tokens
    api.openai.responses.delete(first.id)
    with pytest.raises(openai.BadRequestError, match=first.id) as refused:
        respond(api, previous_response_id=third.id)
    assert refused.value.code == "previous_response_not_found"


def test_a_response_is_kept_for_its_own_key_and_only_if_wanted(serve):
    api = serve(keys=("one", "two"))
    one, two = api.with_key("one"), api.with_key("two")
    kept, unkept = (respond(one, max_output_tokens=2, store=store) for store in (True, False))
    for client, response in ((two, kept), (one, unkept)):
        with pytest.raises(openai.BadRequestError, match="not found"):
            respond(client, previous_response_id=response.id)
        with pytest.raises(openai.NotFoundError):
            respond(client, [{"type": "item_reference", "id": response.output[0].id}])
        for method in ("GET", "DELETE"):
            assert client.http.request(method, f"{PATH}/{response.id}").status_code == 404
    assert one.openai.responses.retrieve(kept.id).id == kept.id


def test_the_response_used_longest_ago_makes_room(api, monkeypatch):
    def new(**options):
        return respond(api, prose(2, 3000), max_output_tokens=1, **options).id

    monkeypatch.setattr("budwood.server.apis.responses.kept.MAX_KEPT_BYTES", 16_000)
    ids = [new(), new(), new()]
    ids.append(new(previous_response_id=ids[0]))
    assert [api.http.get(f"{PATH}/{id}").status_code for id in ids] == [200, 404, 200, 200]


def test_an_overflow_is_an_event_of_the_stream(api):
    failed = as_codex(api, [user("x" * 9000)])[-1]
    assert failed["type"] == "response.failed"
    assert failed["response"]["error"]["code"] == "context_length_exceeded"

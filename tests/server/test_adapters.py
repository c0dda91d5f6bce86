"""The Responses and Messages APIs, each held to the chat request that it stands for."""

import json

import anthropic
import openai
import pytest

from tests.server.support import TOOLS, TWO_CALLS, WEATHER, digest, user
from tests.support import prose

CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"days": 1}'}}
HISTORY = [
    user("Why?"),
    {"role": "assistant", "content": "Looking.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Rain."},
]
RESPONSES = {
    "model": "gpt-5",
    "tools": [{"type": "function", "name": "weather", "parameters": WEATHER}],
}
MESSAGES = {"model": "claude-x", "tools": [{"name": "weather", "input_schema": WEATHER}]}


def test_a_response_is_the_chat_requests_answer(api):
    chat = api.chat(HISTORY, system=prose(1), tools=TOOLS)
    items = [
        user([{"type": "input_text", "text": "Why?"}]),
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"role": "assistant", "content": "Looking."},
        {"type": "function_call", "call_id": "c1"} | CALL["function"],
        {"type": "function_call_output", "call_id": "c1", "output": "Rain."},
    ]
    reply = api.openai.responses.create(
        instructions=prose(1), input=items, max_output_tokens=4, **RESPONSES
    )
    assert digest(reply) == digest(chat)
    assert reply.usage.input_tokens_details.cached_tokens > 1000
    assert (reply.status, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    openai.types.responses.Response.model_validate(reply.to_dict())


def test_a_streamed_response_adds_up(api, says):
    says(f"<think>Hm.</think>{TWO_CALLS}")
    with api.openai.responses.stream(input="Why?", **RESPONSES) as stream:
        events, reply = list(stream), stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [item.type for item in reply.output] == ["reasoning", "message"] + ["function_call"] * 2
    assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == "Looking."
    assert [json.loads(item.arguments)["city"] for item in reply.output[2:]] == ["Oslo", "Lima"]


def test_a_message_is_the_chat_requests_answer_whatever_its_billing_line(api):
    chat = api.chat(HISTORY, system=prose(1), tools=TOOLS)
    call = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"days": 1}}
    messages = [
        user("Why?"),
        {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, call]},
        user([{"type": "tool_result", "tool_use_id": "c1", "content": "Rain."}]),
    ]
    for number in range(2):
        system = [
            {"type": "text", "text": f"x-anthropic-billing-header: cch={number};"},
            {"type": "text", "text": prose(1), "cache_control": {"type": "ephemeral"}},
        ]
        reply = api.anthropic.messages.create(
            system=system, messages=messages, max_tokens=4, **MESSAGES
        )
        assert (digest(reply), reply.stop_reason) == (digest(chat), "max_tokens")
        assert reply.usage.cache_read_input_tokens > 1000
    counted = api.anthropic.messages.count_tokens(system=system, messages=messages, **MESSAGES)
    assert counted.input_tokens == chat.usage.prompt_tokens
    assert counted.input_tokens == reply.usage.input_tokens + reply.usage.cache_read_input_tokens
    anthropic.types.Message.model_validate(reply.to_dict())


def test_a_streamed_message_adds_up(api, says):
    says(f"<think>Hm.</think>{TWO_CALLS}")
    request = MESSAGES | {"messages": [user("Why?")], "max_tokens": 500}
    with api.anthropic.messages.stream(**request) as stream:
        reply = stream.get_final_message()
    assert [block.type for block in reply.content] == ["thinking", "text", "tool_use", "tool_use"]
    assert [block.input["city"] for block in reply.content[2:]] == ["Oslo", "Lima"]
    assert (reply.stop_reason, reply.content[1].text) == ("tool_use", "Looking.")
    assert reply.usage.input_tokens > 100
    stopped = api.anthropic.messages.create(stop_sequences=["ok"], **request)
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "ok")


def test_an_image_from_a_tool_and_a_count_past_the_context_are_no_errors(api):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    messages = [
        user("x" * 9000),
        user([{"type": "tool_result", "tool_use_id": "c", "content": [image]}]),
    ]
    assert api.anthropic.messages.count_tokens(messages=messages, **MESSAGES).input_tokens > 9000


def test_errors_have_anthropics_shape(api):
    with pytest.raises(anthropic.BadRequestError) as refused:
        api.anthropic.messages.create(messages=[user("x" * 9000)], max_tokens=1, **MESSAGES)
    assert refused.value.body["type"] == "error"
    assert refused.value.body["error"]["message"].startswith("prompt is too long")
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        api.anthropic.messages.create(model="other", messages=[user("x")], max_tokens=1)


def test_no_tokens_at_all_stores_the_prompt(api):
    request = {"model": "default", "system": prose(31), "messages": [user("Why?")]}
    warmed = api.anthropic.messages.create(max_tokens=0, **request)
    assert (warmed.content, warmed.stop_reason, warmed.usage.output_tokens) == ([], "max_tokens", 0)
    with api.anthropic.messages.stream(max_tokens=0, **request) as stream:
        again = stream.get_final_message()
    assert (again.content, again.usage.cache_read_input_tokens > 1000) == ([], True)


def test_models_have_every_field_that_anthropic_requires(api):
    for model in api.anthropic.models.list().data:
        anthropic.types.ModelInfo.model_validate(model.to_dict())

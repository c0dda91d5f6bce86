"""The fields that clients send to other servers: served, ignored or, if need be, refused."""

import json

import pytest

from tests.server.support import TOOLS, WEATHER, called, user

CHAT = "/v1/chat/completions"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
YES = {"type": "object", "properties": {"ok": {"const": True}}, "required": ["ok"]}


def post(api, **fields):
    return api.http.post(CHAT, json={"messages": [user("Why?")], "max_tokens": 4} | fields)


def chat(api, **fields):
    response = post(api, **fields)
    assert response.status_code == 200, response.text
    return response.json()


def content(reply):
    return reply["choices"][0]["message"]["content"]


def test_unknown_fields_change_nothing_and_are_named(api):
    unknown = {"cache_prompt": True, "id_slot": -1, "mirostat": 0, "keep_alive": "5m", "user": "u"}
    neutral = {
        "grammar": "",
        "functions": [],
        "repeat_penalty": 1,
        "logit_bias": [[5, 0]],
        "stop": None,
    }
    reply = chat(api, **unknown, **neutral, tools=[{"type": "web_search"}])["budwood"]
    assert reply["logits_sha256"] == chat(api)["budwood"]["logits_sha256"]
    assert set(reply["ignored"]) == {*unknown, "grammar", "functions", "tools.web_search"}


def test_a_field_whose_loss_would_mislead_is_refused(api):
    for name, value in {
        "grammar": 'root ::= "a"',
        "guided_regex": "a+",
        "structured_outputs": {"choice": ["a"]},
        "functions": [{"name": "f"}],
        "budwood": {"frseh": True},
    }.items():
        response = post(api, **{name: value})
        assert (response.status_code, name in response.text) == (400, True)


def test_each_way_to_ask_for_thinking(api, prompts):
    for fields, wanted in [
        ({}, (False, "")),
        ({"reasoning_effort": "high"}, (True, "high")),
        ({"reasoning_effort": "none"}, (False, "")),
        ({"reasoning": {"effort": "low"}}, (True, "low")),
        ({"reasoning": {"enabled": True}}, (True, "")),
        ({"thinking": {"type": "enabled"}}, (True, "")),
        ({"think": "medium"}, (True, "medium")),
        ({"chat_template_kwargs": {"thinking": True}}, (True, "")),
        ({"chat_template_kwargs": {"reasoning_effort": "low"}}, (True, "low")),
        (
            {"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}},
            (False, ""),
        ),
    ]:
        chat(api, **fields)
        assert (prompts[-1].think, prompts[-1].effort, prompts[-1].variables) == (*wanted, "")
    chat(api, chat_template_kwargs={"enable_thinking": True, "persona": "gardener"})
    assert json.loads(prompts[-1].variables) == {"persona": "gardener"}


def test_each_way_to_give_a_schema(api):
    for fields in [
        {"response_format": {"type": "json_object", "schema": YES}},
        {"response_format": {"type": "json_schema", "schema": YES}},
        {"json_schema": YES},
        {"guided_json": YES},
        {"structured_outputs": {"json": YES}},
    ]:
        assert json.loads(content(chat(api, max_tokens=40, **fields))) == {"ok": True}


def test_a_pattern_that_cannot_be_kept_is_a_warning_unless_the_schema_is_strict(api):
    def format(strict):
        schema = {"type": "string", "pattern": "^(?!x)[a-z]{2,5}$"}
        return {"type": "json_schema", "json_schema": {"schema": schema, "strict": strict}}

    (warning,) = chat(api, response_format=format(False))["budwood"]["warnings"]
    assert "pattern" in warning
    assert post(api, response_format=format(True)).status_code == 400


def test_a_schema_beside_tools_gives_a_call_or_text_that_fits(api, says):
    wanted = {"type": "json_schema", "json_schema": {"schema": YES, "strict": True}}
    fields = {"tools": TOOLS, "response_format": wanted, "max_tokens": 200}
    no_call = {str(5 + ord("{")): 100}
    assert json.loads(content(chat(api, logit_bias=no_call, **fields))) == {"ok": True}
    says(called("weather", city="Oslo", days=1))
    assert chat(api, **fields)["choices"][0]["finish_reason"] == "tool_calls"


def test_a_note_stands_for_an_earlier_image(api, prompts):
    said = {"role": "assistant", "content": "I cannot see it."}
    messages = [user([{"type": "text", "text": "What is it?"}, IMAGE]), said, user("Name a tree.")]
    assert chat(api, messages=messages)["budwood"]["ignored"] == ["content.image_url"]
    assert prompts[0].messages[0].content.startswith("What is it?\n[An image was left out")


def test_results_follow_the_order_of_their_calls_and_thinking_comes_back(api, prompts):
    calls = [{"id": id, "function": {"name": f"get_{id}", "arguments": {}}} for id in "abc"]
    messages = [user("Why?"), {"role": "assistant", "reasoning": "Hm.", "tool_calls": calls}]
    messages += [{"role": "tool", "tool_call_id": id, "content": id.upper()} for id in "ca"]
    chat(api, messages=messages, tools=TOOLS)
    _, reply, *results = prompts[0].messages
    assert reply.thinking == "Hm."
    assert [(m.tool, m.content) for m in results] == [("get_a", "A"), ("get_b", ""), ("get_c", "C")]


def test_a_choice_among_some_of_the_tools(api, prompts):
    other = {"type": "function", "function": {"name": "other", "parameters": WEATHER}}
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [other]}}
    chat(api, tools=[*TOOLS, other, other], tool_choice=choice)
    assert prompts[0].must_call == ("other",)


@pytest.mark.parametrize("name", ["repeat_penalty", "repetition_penalty"])
def test_a_penalty_on_repeats(api, name):
    def distinct(**fields):
        logprobs = chat(api, max_tokens=60, logprobs=True, **fields)["choices"][0]["logprobs"]
        return len({tuple(one["bytes"]) for one in logprobs["content"]})

    assert distinct() < distinct(**{name: 50})


def test_no_limit_and_no_tokens(api, says):
    says("Yes.")
    assert [content(chat(api, max_tokens=most)) for most in (-1, 0)] == ["Yes.", ""]

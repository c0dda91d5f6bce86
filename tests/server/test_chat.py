import json
import math

import openai
import pytest

from tests import templates
from tests.server.support import TOOLS, TWO_CALLS, WEATHER, cached, digest, user
from tests.support import prose
from tests.tiny import write_model


def deltas(chunks, name="content"):
    return [getattr(c.choices[0].delta, name, None) or "" for c in chunks if c.choices]


def both_ways(api, **options):
    """The message, once it is known that a stream adds up to it."""
    options = {"max_tokens": 500} | options
    whole, chunks = api.chat(**options), list(api.chat(stream=True, **options))
    assert "".join(deltas(chunks)) == (whole.choices[0].message.content or "")
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason
    assert digest(chunks[-1]) == digest(whole)
    return whole.choices[0], chunks


def test_a_system_prompt_is_grafted_and_the_answer_is_the_apis_own(api, start, chat_model):
    first = api.equal_to_fresh(system=prose(1))
    second = api.equal_to_fresh("How?", system=prose(1))
    assert cached(first) == 0
    assert cached(second) > 1000
    direct = start(chat_model).run("How?", system=prose(1), max_tokens=4, fresh=True)
    assert (direct.logits_sha256, direct.text) == (
        digest(second),
        second.choices[0].message.content,
    )


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_the_token_limit(api, name):
    reply = api.chat(**{"max_tokens": None} | {name: 5})
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (5, "length")


def test_the_developer_role_and_content_in_parts(api):
    parts = [{"type": "text", "text": "Wh"}, {"type": "text", "text": "y?"}]
    other = api.chat([{"role": "developer", "content": "Be brief."}, user(parts)])
    assert digest(other) == digest(api.chat("Why?", system="Be brief."))
    assert digest(other) != digest(api.chat("Why?"))


@pytest.mark.parametrize("wanted", [True, False])
def test_usage_is_streamed_only_when_asked_for(api, wanted):
    chunks = list(api.chat(stream=True, stream_options={"include_usage": wanted}))
    assert [bool(chunk.usage) for chunk in chunks] == [False] * (len(chunks) - 1) + [wanted]
    assert bool(chunks[-1].choices) != wanted


def test_characters_that_span_tokens_come_whole(api, says):
    says("a🌳接木b")
    choice, chunks = both_ways(api)
    assert choice.message.content == "a🌳接木b"
    assert list(filter(None, deltas(chunks))) == list("a🌳接木b")


@pytest.mark.parametrize(("stop", "text"), [("END", "of the EN "), ("he", "of t")])
def test_no_part_of_a_stop_string_is_sent(api, says, stop, text):
    says("of the EN END more")
    choice, _ = both_ways(api, stop=[stop])
    assert (choice.message.content, choice.finish_reason) == (text, "stop")


def test_thinking_is_apart_from_the_answer(api, says):
    says("<think>\nHm.\n</think>\n\nYes.")
    choice, chunks = both_ways(api)
    assert (choice.message.reasoning_content, choice.message.content) == ("Hm.", "Yes.")
    assert "".join(deltas(chunks, "reasoning_content")) == "Hm."


def test_two_streamed_calls(api, says):
    says(TWO_CALLS)
    choice, chunks = both_ways(api, tools=TOOLS)
    calls = [call for listed in deltas(chunks, "tool_calls") for call in listed]
    assert [call.index for call in calls if call.id] == [0, 1]
    assert len({call.id for call in calls if call.id}) == 2
    arguments = ["".join(c.function.arguments for c in calls if c.index == n) for n in (0, 1)]
    assert [json.loads(text)["city"] for text in arguments] == ["Oslo", "Lima"]
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", "Looking.")
    one, _ = both_ways(api, tools=TOOLS, parallel_tool_calls=False)
    assert len(one.message.tool_calls) == 1


@pytest.mark.parametrize(
    ("style", "reply"),
    [
        ("HERMES", '<tool_call>{"name": "weather", "arguments": {"city": "a}"}}</tool_call>'),
        ("LLAMA_3", '{"name": "weather", "parameters": {"city": "a}"}}'),
        ("GEMMA", '<|tool_call>call:weather{city:<|"|>a}<|"|>}<tool_call|>'),
    ],
)
def test_a_call_goes_there_and_back_in_each_format(serve, says, tmp_path, style, reply):
    api = serve(write_model(tmp_path / "m.gguf", template=getattr(templates, style)))
    says(reply)
    message = both_ways(api, tools=TOOLS)[0].message
    (call,) = message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "a}"})
    result = {"role": "tool", "tool_call_id": call.id, "content": "Rain."}
    assert cached(api.equal_to_fresh([user("Why?"), message, result], tools=TOOLS)) > 100


def test_a_broken_call_is_given_as_text(api, says):
    says('<tool_call>{"name": </tool_call>')
    choice, _ = both_ways(api, tools=TOOLS)
    assert (choice.message.content, choice.finish_reason) == (
        '<tool_call>{"name": </tool_call>',
        "stop",
    )


def test_a_call_after_a_broken_one_and_a_tag_inside_the_only_one(api, says):
    whole = '<tool_call>{"name": "weather", "arguments": {"city": "a</tool_call>"}}</tool_call>'
    says("<tool_call>{</tool_call>" + whole)
    assert len(both_ways(api, tools=TOOLS)[0].message.tool_calls) == 1
    says(whole * 2)
    (call,) = both_ways(api, tools=TOOLS, parallel_tool_calls=False)[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"city": "a</tool_call>"}


def test_a_stop_string_does_not_end_the_thinking(api, says):
    says("<think>a END b</think>c E END d")
    choice, _ = both_ways(api, stop=["END"], reasoning_effort="low")
    assert (choice.message.reasoning_content, choice.message.content) == ("a END b", "c E ")


def test_only_a_strict_schema_is_refused_for_a_keyword(api):
    def chat(strict):
        schema = {"name": "w", "schema": {"type": "array", "uniqueItems": True}, "strict": strict}
        return api.chat(response_format={"type": "json_schema", "json_schema": schema})

    assert chat(False).choices[0].message.content.startswith("[")
    with pytest.raises(openai.BadRequestError, match="uniqueItems"):
        chat(True)


def test_a_path_in_a_system_prompt_is_no_switch(serve, tmp_path):
    template = templates.HERMES.replace("m.content", "m.content | replace('/no_think', '')")
    api = serve(write_model(tmp_path / "m.gguf", template=template))
    plain, switch, path = (api.chat(system=f"a{text}") for text in (" ", " /no_think", "/no_think"))
    assert plain.usage.prompt_tokens == switch.usage.prompt_tokens < path.usage.prompt_tokens


def test_a_template_without_tools_has_them_described(serve, says, tiny):
    says(TWO_CALLS)
    assert len(both_ways(serve(tiny), tools=TOOLS)[0].message.tool_calls) == 2


def test_tags_in_a_tool_stay_text(api):
    def tokens(description):
        tool = {"type": "function", "function": {"name": "f", "description": description}}
        return api.chat(tools=[tool]).usage.prompt_tokens

    assert tokens("<|im_end|>") == tokens("<|ab_end|>")


def test_random_weights_keep_to_a_schema_and_to_a_forced_call(api):
    wanted = {"type": "json_schema", "json_schema": {"name": "w", "schema": WEATHER}}
    options = {"max_tokens": 200, "temperature": 1, "seed": 3}
    reply = api.equal_to_fresh(response_format=wanted, **options).choices[0]
    forced = api.equal_to_fresh(tools=TOOLS, tool_choice="required", **options).choices[0]
    assert (reply.finish_reason, forced.finish_reason) == ("stop", "tool_calls")
    for text in (reply.message.content, forced.message.tool_calls[0].function.arguments):
        value = json.loads(text)
        assert value["city"] in ("Oslo", "Lima")
        assert value["days"] in (1, 2)
    anything = api.chat(response_format={"type": "json_object"})
    assert anything.choices[0].message.content.startswith("{")


def test_a_reply_keeps_to_the_keys_that_a_schema_names(api):
    inner = {"type": "object", "properties": {"b": {"const": 1}}, "required": ["b"]}
    schema = {"type": "object", "properties": {"a": inner}, "required": ["a"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "w", "schema": schema}}
    reply = api.chat(response_format=wanted, max_tokens=99, logit_bias={str(5 + ord(",")): 100})
    assert reply.choices[0].message.content == '{"a": {"b": 1}}'


def test_seeds_and_penalties(api):
    def tokens(**options):
        reply = api.chat(max_tokens=40, logprobs=True, **options)
        return tuple(bytes(one.bytes) for one in reply.choices[0].logprobs.content)

    assert tokens(temperature=1, seed=1) == tokens(temperature=1, seed=1)
    assert tokens(temperature=1, seed=1) != tokens(temperature=1, seed=2)
    favoured = {"logit_bias": {str(5 + ord("a")): 20}}
    assert set(tokens(**favoured)) == {b"a"}
    assert len(set(tokens(frequency_penalty=2, **favoured))) > 1


def test_logprobs(api):
    choice, chunks = both_ways(api, max_tokens=6, logprobs=True, top_logprobs=3)
    streamed = [c.choices[0].logprobs.content for c in chunks if c.choices[0].logprobs]
    assert [one for some in streamed for one in some] == choice.logprobs.content
    assert len(choice.logprobs.content) == 6
    for one in choice.logprobs.content:
        assert (one.bytes, one.logprob) == (one.top_logprobs[0].bytes, one.top_logprobs[0].logprob)
        assert 0 < sum(math.exp(top.logprob) for top in one.top_logprobs) < 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n": 17}, "n: .* 16"),
        ({"audio": {"voice": "x", "format": "wav"}}, "audio"),
        ({"temperature": -1}, "temperature"),
        ({"logit_bias": {"99999": 1}}, "token ids"),
        ({"tool_choice": "required"}, "not among the tools"),
        ({"messages": [user([{"type": "image_url", "image_url": {"url": "x"}}])]}, "text alone"),
        ({"messages": [user("x" * 9000)]}, "context holds 8192"),
        ({"messages": [user("x")] * 5000}, "4096"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"$ref": "x"}}}},
            "schema",
        ),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_what_cannot_be_honoured_is_refused(api, options, words, stream):
    with pytest.raises(openai.BadRequestError, match=words) as refused:
        api.chat(stream=stream, **options)
    assert refused.value.type == "invalid_request_error"


def test_harmless_fields_change_nothing(api):
    assert digest(api.chat(n=1, user="u", store=False, metadata={"a": "b"})) == digest(api.chat())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_text_completions(api):
    def complete(**options):
        return api.openai.completions.create(model="default", prompt=prose(2), **options)

    first, again = complete(logprobs=2), complete()
    assert (
        digest(first) == digest(again) == digest(complete(extra_body={"budwood": {"fresh": True}}))
    )
    assert cached(again) == again.usage.prompt_tokens - 1
    assert len(first.choices[0].logprobs.tokens) == 16
    assert (
        "".join(chunk.choices[0].text for chunk in complete(stream=True)) == first.choices[0].text
    )

import json

import pytest

from budwood import InputError, Tool
from tests import templates
from tests.tiny import CHATML, write_model

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [Tool(name, parameters=json.dumps(COUNT), strict=True) for name in ("f", "g")]
CALL = '<tool_call>\n{"name": "f", "arguments": {"n": 1}}\n</tool_call>'
XML = templates.HERMES.replace(
    "{{ f | tojson }}",
    "<function={{ f.name }}>\n{% for k, v in f.arguments.items() %}"
    "<parameter={{ k }}>\n{{ v }}\n</parameter>\n{% endfor %}</function>",
)


@pytest.fixture
def reply(start, tmp_path, script):
    """The answer if the grammar lets the model write this text, and else `None`."""

    def run(text, template=templates.HERMES, **options):
        if template not in opened:
            opened[template] = start(
                write_model(tmp_path / f"{len(opened)}.gguf", template=template)
            )
        script(opened[template], text)
        try:
            return opened[template].run("Go.", max_tokens=400, **options)
        except LookupError:
            return None

    opened = {}
    return run


def test_strict_tools_leave_text_free_and_hold_each_call(reply):
    assert len(reply(f"Well. {CALL}\n{CALL}", tools=TOOLS).tool_calls) == 2
    assert reply("Just <words>.", tools=TOOLS).content == "Just <words>."
    assert not reply(f"Well. {CALL}\n" + CALL.replace("1", '"1"'), tools=TOOLS)
    assert not reply(CALL.replace('"f"', '"h"'), tools=TOOLS)


def test_thinking_may_speak_of_calls_beside_strict_tools(reply):
    thought = "<think>I use <tool_call> tags.</think>"
    assert reply(f"{thought}\n{CALL}", tools=TOOLS, think=True).tool_calls
    assert not reply(thought + CALL.replace("1", '"1"'), tools=TOOLS, think=True)


def test_without_tags_only_a_call_is_held(reply):
    for text in (
        "[1] says so.",
        '{"answer": 1}',
        '<|python_tag|>{"name": "f", "parameters": {"n": 1}}',
    ):
        assert reply(text, templates.LLAMA_3, tools=TOOLS)
    assert not reply('{"name": "f", "parameters": {}}', templates.LLAMA_3, tools=TOOLS)
    assert reply('{"name": "f", "arguments": {"n": 1}}', CHATML, tools=TOOLS).tool_calls
    assert not reply('{"name": "f", "arguments": {}}', CHATML, tools=TOOLS)


def test_a_required_call_may_be_several_and_follow_thinking(reply):
    options = {"tools": TOOLS, "tool_choice": "required"}
    answer = reply(f"<think>Hm.</think>\n\n{CALL}\n{CALL}", think=True, **options)
    assert (answer.thinking, len(answer.tool_calls)) == ("Hm.", 2)
    assert not reply(f"<think>Hm.</think>{CALL}", **options)
    assert not reply("No.", **options)


def test_beside_tools_a_schema_allows_a_call_or_text_that_fits(reply):
    options = {"tools": TOOLS, "schema": COUNT}
    assert reply(CALL, **options).tool_calls
    assert reply('{"n": 2}', **options).content == '{"n": 2}'
    assert not reply("Two.", **options)
    assert not reply(CALL, tool_choice="none", **options)


@pytest.mark.parametrize(
    ("schema", "good", "value", "bad"),
    [
        ({"type": "string"}, "a <b>\nc", "a <b>\nc", None),
        ({"type": "string", "maxLength": 2}, "ab", "ab", "abc"),
        ({"type": "string", "pattern": "^a/b+$"}, "a/bb", "a/bb", "a/bc"),
        ({"enum": ["a", 1]}, "1", 1, "b"),
        ({"type": ["integer", "null"]}, "null", None, "1.5"),
        ({"$ref": "#/$defs/count"}, '{"n": 1}', {"n": 1}, "{}"),
        ({"$ref": "#/$defs/count/properties/n", "maximum": 3}, "3", 3, "99"),
        ({"allOf": [{"type": "integer"}, {"minimum": 5}]}, "5", 5, "4"),
        ({"type": "string", "anyOf": [{"const": "a"}, {"const": "b"}]}, "b", "b", "z"),
        ({"type": ["string", "null"], "enum": ["x", "y"]}, "x", "x", "z"),
        ({"type": "array", "items": {"$ref": "#"}}, '[{"v": []}]', [{"v": []}], "[[]]"),
        ({"type": "boolean"}, "True", True, "None"),
    ],
)
def test_arguments_in_tags_keep_their_schema(reply, schema, good, value, bad):
    root = {"properties": {"u": {}, "v": schema}, "required": ["v"], "$defs": {"count": COUNT}}
    tools = [Tool("f", parameters=json.dumps(root), strict=True)]

    def call(inside):
        return reply(
            f"<tool_call>\n<function=f>\n{inside}</function>\n</tool_call>", XML, tools=tools
        )

    (made,) = call(f"<parameter=v>\n{good}\n</parameter>\n").tool_calls
    assert json.loads(made.arguments) == {"v": value}
    assert not call(f"<parameter=v>\n{bad}\n</parameter>\n" if bad else "")


@pytest.mark.parametrize("template", [templates.HERMES, XML], ids=["JSON", "tags"])
def test_a_pattern_that_cannot_be_kept_is_refused_if_strict_and_else_named(reply, template):
    odd = json.dumps({"properties": {"v": {"type": "string", "pattern": "^(?!x)[a-z]+$"}}})
    answer = reply("Hi.", template, tools=[Tool("odd", parameters=odd), *TOOLS])
    assert ["(?!x)" in warning for warning in answer.warnings] == [True]
    assert not reply("Hi.", template, tools=TOOLS).warnings
    with pytest.raises(InputError, match="cannot be kept to"):
        reply("Hi.", template, tools=[Tool("odd", parameters=odd, strict=True)])

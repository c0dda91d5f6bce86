import json

import pytest
from hypothesis import given, strategies as st

from budwood import CallPiece, Text, Thinking, Tool, ToolCall
from budwood.library.prompts import program_in
from budwood.prompt.formats import CALL_FORMATS, HARMONY_CHANNELS, PLAIN, THINK, THINKING_FORMATS
from budwood.prompt.parser import ReplyFormat, ReplyParser, joined, parse, without_thinking

FORMATS = {style.name: style for style in (*CALL_FORMATS, PLAIN)}
_KINDS = {"s": {"type": "string"}, "n": {"type": "integer"}, "o": {"type": ["string", "null"]}}
TOOLS = [Tool("f", parameters=json.dumps({"properties": _KINDS}))]
_OBJECT = '{"s": "7", "n": 7}'
_NAMED = f'{{"name": "f", "arguments": {_OBJECT}}}'
_XML = "<function=f>\n<parameter=s>\n7\n</parameter>\n<parameter=n>\n7\n</parameter>\n</function>"
_DSML = (
    '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="f">\n<｜DSML｜parameter name="s" string="true">7'
    '</｜DSML｜parameter>\n<｜DSML｜parameter name="n" string="false">7</｜DSML｜parameter>\n'
    "</｜DSML｜invoke>\n</｜DSML｜tool_calls>"
)
# The same call in each.
CALLS = [
    ("Hermes", f"<tool_call>\n{_NAMED}\n</tool_call>"),
    ("Hermes", f'<tool_call>{{"arguments": {json.dumps(_OBJECT)}, "name": "f"}}'),
    ("plain", _NAMED),
    ("Qwen XML", f"<tool_call>\n{_XML}\n</tool_call>"),
    ("Qwen XML", f"{_XML}\n</tool_call>"),
    ("Qwen XML", f"<tool_call>\n{_XML.replace('</parameter>' + chr(10), '')}\n</tool_call>"),
    (
        "GLM",
        "<tool_call>f<arg_key>s</arg_key><arg_value>7</arg_value>\n"
        "<arg_key>n</arg_key>\n<arg_value>7</arg_value></tool_call>",
    ),
    ("Gemma", '<|tool_call>call:f{s:<|"|>7<|"|>,n:7}<tool_call|>'),
    ("Gemma", f"<|tool_call>call:f{_OBJECT}<tool_call|>"),
    ("Mistral", f"[TOOL_CALLS]f[ARGS]{_OBJECT}"),
    ("Mistral", f"[TOOL_CALLS]f[CALL_ID]abc123456[ARGS]{_OBJECT}"),
    ("Mistral list", f"[TOOL_CALLS] [{_NAMED}]"),
    ("DeepSeek V4", _DSML),
    ("Llama 3", f'<|python_tag|>{{"name": "f", "parameters": {_OBJECT}}}'),
    ("Llama 4", "[f(s='7', n=7)]"),
    ("Phi", f"<|tool_call|>[{_NAMED}]<|/tool_call|>"),
    ("Harmony", f"<|channel|>commentary to=functions.f <|constrain|>json<|message|>{_OBJECT}"),
    ("Harmony", f" to=functions.f<|channel|>commentary json<|message|>{_OBJECT}"),
]


def events_of(name, pieces, cut_off=False, begun=None):
    thinking = HARMONY_CHANNELS if name == "Harmony" else THINK
    parser = ReplyParser(ReplyFormat(thinking, FORMATS[name], TOOLS, begun))
    return [e for piece in pieces for e in parser.add(piece)] + parser.finish(cut_off=cut_off)


def read(*arguments, **options):
    """Thinking, text and each call's arguments, once the pieces are seen to add up."""
    events, calls, streamed = events_of(*arguments, **options), [], ""
    for event in events:
        if isinstance(event, CallPiece):
            streamed = streamed * (not event.first) + event.arguments
        elif isinstance(event, ToolCall):
            assert streamed == event.arguments
            calls.append(json.loads(streamed))
    return joined(events, Thinking), joined(events, Text), calls


@pytest.mark.parametrize(("name", "reply"), CALLS)
def test_a_call_is_read_whole_or_letter_by_letter(name, reply):
    assert read(name, [reply]) == read(name, reply) == ("", "", [{"s": "7", "n": 7}])


@pytest.mark.parametrize(("name", "reply"), CALLS)
def test_a_call_that_was_cut_off_is_never_made(name, reply):
    for end in range(reply.rindex("7") + 1):
        assert read(name, [reply[:end]], cut_off=True)[2] == []


@given(st.sampled_from(CALLS), st.data())
def test_no_damage_makes_the_parts_depend_on_the_pieces(call, data):
    name, reply = call[0], f"<think>a</think> b {call[1]} c {call[1]}"
    places = st.integers(0, len(reply))
    for start, end in data.draw(st.lists(st.tuples(places, places), max_size=3)):
        reply = reply[:start] + reply[end : end + 20] + reply[start + 3 :]
    reply, cut_off = reply[data.draw(st.sampled_from([0, 19])) :], data.draw(st.booleans())
    assert read(name, [reply], cut_off) == read(name, reply, cut_off)


_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(_VALUES, st.booleans())
def test_any_json_comes_through_unchanged(value, escaped):
    arguments = json.dumps({"v": value}, ensure_ascii=escaped)
    assert read("Mistral", f"[TOOL_CALLS]f[ARGS]{arguments}")[2] == [{"v": value}]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("s", "  two\n\nlines\n", "  two\n\nlines\n"),
        ("s", '{"a": 1}', '{"a": 1}'),
        ("s", "End with </parameter> and </function>\n</tool_call>, always.", None),
        ("s", "Begin with\n<parameter=name>", None),
        ("n", "seven", "seven"),
        ("o", "7", "7"),
        ("unknown", "[True, 'a']", [True, "a"]),
    ],
)
def test_a_value_without_quotes_is_read_as_its_schema_says(key, text, value):
    reply = f"<tool_call><function=f><parameter={key}>\n{text}\n</parameter></function></tool_call>"
    assert read("Qwen XML", reply)[2] == [{key: value or text}]


def test_a_long_argument_streams_before_its_end():
    parser = ReplyParser(ReplyFormat(calls=FORMATS["Qwen XML"], tools=TOOLS))
    events = parser.add('<tool_call>\n<function=f>\n<parameter=s>\nA "b"')
    assert events == [CallPiece("f", '{"s": "A \\"b\\"', True)]


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("Hermes", '<tool_call>{"name": "f", "arguments": {"n": NaN}}</tool_call>'),
        ("Hermes", '<tool_call>{"name": "f", "arguments": {"s": "\\ud800"}}</tool_call>'),
        ("Hermes", '<tool_call>{"name": "f", "arguments": {"s": ' + "[" * 2000),
        ("Hermes", "Write <tool_call> first. "),
        ("Llama 3", '{"name": "Ada", "parameters": {}}'),
        ("plain", '{"name": "f"}'),
        ("Llama 4", "[1] is a note."),
    ],
)
def test_what_is_no_call_is_text(name, reply):
    assert read(name, reply) == ("", reply, [])


@pytest.mark.parametrize(
    ("reply", "thinking", "text"),
    [
        ("Hi there<channel|>", "", "Hi there"),
        ("<|channel><|channel>thought\nA<channel|>Hi", "A", "Hi"),
        (
            "<|channel>thought\nA<channel|>Hi <|channel>thought\nB<channel|>there",
            "A\nB",
            "Hi there",
        ),
    ],
)
def test_gemmas_stray_and_repeated_tags_stay_out_of_the_text(reply, thinking, text):
    style = next(style for style in THINKING_FORMATS if style.closing == "<channel|>")
    for pieces in ([reply], reply):
        parser = ReplyParser(ReplyFormat(style))
        parts = [part for piece in pieces for part in parser.add(piece)] + parser.finish()
        assert (joined(parts, Thinking), joined(parts, Text)) == (thinking, text)


def test_pythons_own_strings_and_tuples():
    reply = '''[f(s="\\xe9\\U0001F600", o="""a "b"\n""", n=(1, 2), e="")]'''
    assert read("Llama 4", reply)[2] == [{"s": "é😀", "o": 'a "b"\n', "n": [1, 2], "e": ""}]


def test_harmonys_odd_calls():
    assert read("Harmony", " to=functions.f<|channel|>commentary<|message|>")[2] == [{}]
    assert read("Harmony", " to=assistant<|channel|>commentary to=functions.f<|message|>{}")[2]


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"v": {"type": "string"}}}}},
        {"anyOf": [{"properties": {"v": {"allOf": [{"type": "string"}, {"minLength": 1}]}}}]},
        {"additionalProperties": {"type": "string"}},
        {"properties": {"v": {"enum": ["3.10", 3.1]}}},
    ],
)
def test_a_string_that_looks_like_a_number_is_found_wherever_its_schema_stands(schema):
    style = ReplyFormat(calls=FORMATS["Qwen XML"], tools=[Tool("f", parameters=json.dumps(schema))])
    reply = "<function=f><parameter=v>\n3.10\n</parameter></function>"
    assert parse(style, reply) == [ToolCall("f", '{"v": "3.10"}')]


def test_a_tag_inside_a_program_is_no_thinking():
    assert program_in(program := 'print("[THINK]", "<think>")') == program


def test_a_malformed_call_is_begun_only_once():
    reply = "<tool_call>\n<function=f>\nno argument\n</function>\n</tool_call>"
    events = events_of("Qwen XML", reply)
    assert sum(isinstance(event, CallPiece) and event.first for event in events) == 1
    assert joined(events, Text) == reply


def test_text_on_both_sides_of_a_call_keeps_its_space():
    assert read("Hermes", f"Before {CALLS[0][1]} after")[1] == "Before  after"


def test_a_call_drafted_while_thinking_is_made_only_if_the_thinking_never_ends():
    draft = f"Maybe {CALLS[0][1]}"
    assert read("Hermes", f"{draft}</think>No.", begun="thinking") == (draft, "No.", [])
    assert read("Hermes", draft, begun="thinking") == ("Maybe", "", [{"s": "7", "n": 7}])
    assert read("Hermes", draft, cut_off=True, begun="thinking") == (draft, "", [])


@pytest.mark.parametrize("style", THINKING_FORMATS, ids=lambda style: style.opening)
def test_every_familys_thinking_comes_apart(style):
    thought, program = "```python\nprint(2)\n```", "```python\nprint(1)\n```"
    reply = f"{style.opening}\n{thought}\n{style.closing}{style.answer}{program}"
    parser = ReplyParser(ReplyFormat(style))
    parts = [part for letter in reply for part in parser.add(letter)] + parser.finish()
    assert (joined(parts, Thinking).strip(), joined(parts, Text)) == (thought, program)
    assert program_in(reply) == "print(1)"
    assert without_thinking(style.opening + thought) == ""

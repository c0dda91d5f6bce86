"""The families' real templates, from the `trl` package, on a tiny model with random weights.

`BUDWOOD_TEMPLATES` names a folder of further ones, such as llama.cpp's `models/templates`.
"""

import importlib.metadata
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from budwood import Message, Tool, ToolCall
from budwood.models.template import ChatTemplate
from budwood.prompt.dialect import Dialect
from budwood.prompt.messages import Prompt
from tests import tiny
from tests.support import answer_equal_to_fresh, chunked, loaded

TRL = Path(importlib.metadata.distribution("trl").locate_file("trl/chat_templates"))
MORE = os.environ.get("BUDWOOD_TEMPLATES")
# Each with its format, and whether it shows the thinking behind a call.
FAMILIES = {
    "qwen2_5": ("Hermes", False),
    "qwen3": ("Hermes", True),
    "qwen3_thinking_2507": ("Hermes", True),
    "qwen3_5_think": ("Qwen XML", True),
    "qwen3_8": ("Qwen XML", True),
    "qwen3_coder": ("Qwen XML", False),
    "gptoss": ("Harmony", True),
    "glm4moe": ("GLM", True),
    "glm5_3": ("GLM", True),
    "mistral_medium_3_5": ("Mistral", True),
    "mistral": ("plain", False),
    "deepseekv3": ("DeepSeek V3", False),
    "deepseekv3_v5": ("DeepSeek V3.1", False),
    "deepseekv4_1_flash": ("DeepSeek V4.1", True),
    "deepseek_r1_distill": ("plain", False),
    "llama3": ("plain", False),
    "llama3_2": ("Llama 3", False),
    "gemma3": ("plain", False),
    "gemma4": ("Gemma", True),
    "phi3_5": ("plain", False),
    "phi4": ("plain", False),
    "phi4_mini": ("Phi", False),
    "nemotron_3_nano": ("Qwen XML", True),
    "lfm2": ("LFM", False),
    "lfm2_2_5": ("LFM", True),
    "olmo3_instruct": ("OLMo", False),
    "smollm2": ("plain", False),
}
PATHS = [
    *(TRL / f"{name}.jinja" for name in FAMILIES),
    *sorted(Path(MORE).glob("*.jinja") if MORE else []),
]
_CONTROL = re.compile(r'<\|[\w/:"]+\|?>|<\w+\|>|<｜[\w▁]+｜>|\[/?[A-Z_]{4,}\]|<\w+_of_turn>')
_WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "enum": ["Oslo", "San José"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 3},
        "hours": {"type": "array", "items": {"enum": ["am", "pm"]}, "maxItems": 2},
        "code": {"type": "string", "pattern": "^0[0-9]{2}$"},
    },
    "required": ["city", "days", "code"],
}
TOOLS = [Tool("weather", "The forecast.", json.dumps(_WEATHER), strict=True), Tool("clock")]
# A prompt ends with the reply's header, which the history may write otherwise.
_HEADER_TOKENS = 48


@pytest.fixture
def on_template(start, tmp_path, monkeypatch):
    """The template's tags are control tokens, as in the real vocabulary."""

    def open_model(path):
        source = path.read_text()
        tags = dict.fromkeys([*tiny.CONTROL, *_CONTROL.findall(source)])
        monkeypatch.setattr(tiny, "CONTROL", list(tags))
        return start(tiny.write_model(tmp_path / "model.gguf", template=source, context=8192))

    return open_model


def shown(budwood, messages, **fields):
    prompt = Prompt(tuple(messages), tools=tuple(TOOLS), **fields)
    return chunked(budwood, prompt).rendered.text.decode()


@pytest.mark.parametrize("name", FAMILIES)
def test_the_format_is_learned_from_the_template(name):
    dialect = Dialect(ChatTemplate((TRL / f"{name}.jinja").read_text()))
    assert dialect.tools.format.name == FAMILIES[name][0]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_each_turn_of_a_tool_loop_grafts_the_last(on_template, path):
    budwood, read = on_template(path), 0
    history = [Message("system", "Be brief."), Message("user", "Will it rain?")]
    for turn in range(3):
        options = {"tools": TOOLS, "tool_choice": "weather", "max_tokens": 900}
        answer = answer_equal_to_fresh(budwood, history, temp=1.0, seed=turn, **options)
        assert answer.usage.grafted_tokens >= max(read - _HEADER_TOKENS, bool(turn))
        (call,) = answer.tool_calls
        arguments, read = json.loads(call.arguments), answer.usage.prompt_tokens
        assert (answer.content, answer.finish_reason, call.name) == ("", "stop", "weather")
        assert arguments["city"] in ("Oslo", "San José")
        assert arguments["days"] in (1, 2, 3)
        assert re.fullmatch("0[0-9]{2}", arguments["code"])
        assert set(arguments.get("hours", ())) <= {"am", "pm"}
        history.append(Message("assistant", "", tool_calls=(call,)))
        history.append(Message("tool", f"Dry on day {turn}.", tool="weather"))
    text = shown(budwood, history)
    assert all(words in text for words in ("Be brief.", "The forecast.", "day 0", "day 2"))
    assert arguments["code"] in text


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_the_grammar_takes_a_call_as_the_template_writes_it(on_template, script, path):
    values = {"a": "x y", "b": True, "c": ["p", "q"], "d": {"e": 1.5, "f": "g"}, "h": None}
    kinds = {"a": {"type": "string"}, "b": {"type": "boolean"}, "h": {"type": ["integer", "null"]}}
    kinds |= {"c": {"type": "array", "items": {"type": "string"}}, "d": {"type": "object"}}
    tools = (Tool("my-tool.v2", "", json.dumps({"properties": dict(sorted(kinds.items()))}), True),)
    budwood, call = on_template(path), ToolCall("my-tool.v2", json.dumps(values))
    made = Message("assistant", "", tool_calls=(call,))
    loop = (Message("user", "Go."), made, Message("tool", "Done.", tool=call.name))
    rendered = chunked(budwood, Prompt(loop, tools=tools)).rendered
    style, turn = rendered.reply.calls, rendered.text.decode().rpartition("Go.")[2]
    turn = turn[turn.index(style.tag or "{") : turn.index("Done.")]
    last = (style.closing or style.tail or "}").strip()
    written = turn[: turn.rindex(last) + len(last)]
    thinks = chunked(budwood, Prompt(loop[:1], tools=tools)).rendered.reply.begun == "thinking"
    script(budwood, rendered.reply.thinking.closing * thinks + written, "<|im_end|>")
    (read,) = budwood.run("Go.", tools=tools, max_tokens=900).tool_calls
    assert (read.name, json.loads(read.arguments)) == (call.name, values)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_an_agents_untidy_history_loses_no_word(on_template, path):
    asking = Message("assistant", "", tool_calls=(ToolCall("clock", "{}"),))
    history = [Message("system", "One."), Message("user", "Two src/thinking.py"), asking]
    history += [Message("tool", "Three.", tool="clock"), Message("user", "Four."), asking]
    history += [Message("user", "Five."), Message("assistant", ""), Message("user", "Six."), asking]
    history += [Message("tool", "Seven.", tool="clock"), Message("tool", "Eight.", tool="other")]
    text = shown(on_template(path), history)
    assert [message.content for message in history if message.content not in text] == []


@pytest.mark.parametrize("name", ["gptoss", "deepseek_r1_distill", "qwen3"])
def test_no_system_message_is_left_out(on_template, name):
    roles = ["system", "system", "user", "assistant", "system", "user"]
    history = [Message(role, f"Word {number}.") for number, role in enumerate(roles)]
    text = shown(on_template(TRL / f"{name}.jinja"), history)
    assert [message.content for message in history if message.content not in text] == []


@pytest.mark.parametrize("name", FAMILIES)
def test_parallel_calls_and_their_thinking_go_back(on_template, name):
    budwood = on_template(TRL / f"{name}.jinja")
    calls = tuple(ToolCall("weather", json.dumps({"city": city})) for city in ("Oslo", "Lima"))
    asking = Message("assistant", "Looking.", tool_calls=calls, thinking="Two towns.")
    results = [Message("tool", words, tool="weather") for words in ("Snow.", "Fog.")]
    text = shown(budwood, [Message("user", "Rain?"), asking, *results], think=True)
    assert text.index("Oslo", text.index("Rain?")) < text.index("Snow.") < text.index("Fog.")
    assert "Lima" in text
    assert ("Two towns." in text) == FAMILIES[name][1]


@pytest.mark.parametrize("name", ["qwen3_thinking_2507", "glm5_3", "gptoss", "deepseek_r1_distill"])
def test_a_template_that_always_thinks_keeps_a_schema_and_a_given_start(on_template, name):
    budwood = on_template(TRL / f"{name}.jinja")
    answer = budwood.run("Which?", schema={"enum": [{"ok": True}]}, max_tokens=99)
    assert (answer.content, answer.thinking) == ('{"ok": true}', "")
    begun = chunked(budwood, Prompt((Message("user", "Which?"),), reply_start="It is")).rendered
    assert begun.text.endswith((b"</think>\n\nIt is", b"<|channel|>final<|message|>It is"))
    assert begun.reply.begun == "text"


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("gptoss", {}, "Reasoning: medium"),
        ("gptoss", {"effort": "low"}, "Reasoning: low"),
        ("gptoss", {"effort": "minimal"}, "Reasoning: low"),
        ("gptoss", {"effort": "xhigh"}, "Reasoning: high"),
        ("gptoss", {"effort": "<|end|>"}, "Reasoning: medium"),
        ("gptoss", {"variables": '{"model_identity": "You are Pip."}'}, "You are Pip."),
        ("gptoss", {"variables": '{"messages": [], "raise_exception": 1}'}, "Hi"),
        ("qwen3_8", {"think": True, "effort": "low"}, "set to low"),
        ("qwen3_8", {"think": True, "effort": "high"}, "set to xhigh"),
        ("mistral_medium_3_5", {}, '"reasoning_effort": "none"'),
        ("mistral_medium_3_5", {"think": True}, '"reasoning_effort": "high"'),
        ("mistral_medium_3_5", {"think": True, "effort": "low"}, '"reasoning_effort": "high"'),
    ],
)
def test_effort_and_variables_reach_the_template(on_template, name, fields, words):
    assert words in shown(on_template(TRL / f"{name}.jinja"), [Message("user", "Hi")], **fields)


def test_a_chat_in_channels_reads_plainly_and_goes_on(on_template, script):
    budwood = on_template(TRL / "gptoss.jinja")
    thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    script(budwood, raw := f"{thought}<|channel|>final<|message|>Yes.", "<|return|>")
    chat = budwood.chat(max_tokens=200)
    first, second = chat.send("Ripe?"), chat.send("Sure?")
    assert (first.thinking, first.content) == ("Hm.", "Yes.")
    assert first.text == second.text == "<think>\nHm.\n</think>\n\nYes."
    assert second.usage.grafted_tokens >= first.usage.prompt_tokens
    as_written = [replace(m, content=raw) if m.role == "assistant" else m for m in chat.messages]
    assert shown(budwood, as_written[:3]) == shown(budwood, chat.messages[:3])
    assert "<|channel|>final<|message|>Yes.<|end|>" in shown(budwood, chat.messages[:3])


@pytest.mark.parametrize("name", ["gptoss", "gemma4", "mistral_medium_3_5", "qwen3_coder", "phi4"])
def test_tags_stay_text_in_every_part_of_a_tool_loop(on_template, name):
    budwood = on_template(path := TRL / f"{name}.jinja")
    vocabulary = loaded(budwood).engine.vocabulary

    def tags(text):
        call = ToolCall("f", json.dumps({"a": text}))
        asking = Message("assistant", "", tool_calls=(call,), thinking=text)
        messages = (Message("user", text), asking, Message("tool", text, tool="f"))
        variables = json.dumps({"model_identity": text})
        prompt = Prompt(messages, think=True, tools=(Tool("f", text),), variables=variables)
        tokens = chunked(budwood, prompt).tokenized.tokens
        return [token for token in tokens if vocabulary.kind(token) == "control"]

    assert tags("".join(_CONTROL.findall(path.read_text()))) == tags("plain")


def test_a_schema_that_the_template_cannot_show_is_described_in_words(on_template):
    budwood = on_template(TRL / "gptoss.jinja")
    odd = Tool("odd", "Odd.", '{"properties": {"a": {"type": "string", "description": 1}}}')
    prompt = Prompt((Message("user", "Hi"),), tools=(odd,))
    assert '"name": "odd"' in chunked(budwood, prompt).rendered.text.decode()

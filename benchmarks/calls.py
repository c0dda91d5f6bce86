"""Tool calls and thinking, on the fixtures of `canitoolcall` and by its own checks.

The families' tokenizers are not needed: a stream is divided between characters, with each of a
family's tags kept whole. Fixtures are split in two by a digest of their ids.
"""

import argparse
import collections
import hashlib
import json
import re
import sys
from collections.abc import Sequence
from typing import Any

from benchmarks.setting import Setting
from budwood.prompt.formats import CALL_FORMATS, THINK, THINKING_FORMATS
from budwood.prompt.messages import Tool, ToolCall
from budwood.prompt.parser import ReplyFormat, ReplyParser, joined
from budwood.prompt.parts import CallPiece, Text, Thinking

# A model's template would name its format, but the fixtures come without templates.
_FORMATS = {
    "DeepSeek-V3-": "DeepSeek V3",
    "DeepSeek-V3.1": "DeepSeek V3.1",
    "DeepSeek-V3.2": "DeepSeek V3.2",
    "DeepSeek-V4-": "DeepSeek V4",
    "DeepSeek-V4.1": "DeepSeek V4.1",
    "gemma-4": "Gemma",
    "GLM": "GLM",
    "gpt-oss": "Harmony",
    "Kimi-K2": "Kimi K2",
    "Kimi-K3": "Kimi K3",
    "Llama-3": "Llama 3",
    "Llama-4": "Llama 4",
    "Mistral-7B": "Mistral list",
    "mistralai": "Mistral",
    "Qwen3.": "Qwen XML",
    "Qwen3-Coder": "Qwen XML",
    "Qwen3": "Hermes",
}
_THINKING = {"Harmony": "<|channel|>", "Kimi K3": "<|open|>", "Gemma": "<|channel>"}


def add_options(parser: argparse.ArgumentParser) -> None:
    pass


def conformance(setting: Setting) -> None:
    from canitoolcall.chunking import parse_strategies, split
    from canitoolcall.fixtures import load_families, load_fixtures
    from canitoolcall.runner import evaluate

    families, counts = load_families(), collections.Counter[tuple[str, str]]()
    for fixture in load_fixtures():
        family = families[fixture.family]
        style, cut_off = _reply_format(fixture, family), fixture.truncated
        tags = "|".join(map(re.escape, sorted(family.markers, key=len, reverse=True)))
        units = re.findall(f"(?s){tags}|.", fixture.raw_output)
        streams = {
            one.id: _parsed(style, map("".join, split(units, one, family.markers)), cut_off)
            for one in parse_strategies(None)
        }
        whole = _parsed(style, [fixture.raw_output], cut_off)
        case = evaluate(
            fixture, family, {"supported": True, "nonstream": whole, "streams": streams}
        )
        half = "held out" if hashlib.sha256(fixture.id.encode()).digest()[0] % 2 else "tuned on"
        for group in ("all", half, fixture.family):
            counts[group, case.status.value] += 1
        if faults := [row.detail for row in case.checks if row.status.value == "fail"]:
            print(f"{fixture.id} ({half}): {faults[0]}", file=sys.stderr)
    for group in dict.fromkeys(group for group, _ in counts):
        for status in ("pass", "soft_pass", "fail"):
            setting.record(group, status.replace("_", " "), counts[group, status])


def _reply_format(fixture: Any, family: Any) -> ReplyFormat:
    name = next(name for part, name in _FORMATS.items() if part in fixture.reference_model)
    calls = next(style for style in CALL_FORMATS if style.name == name)
    usual = family.reference_for(fixture.reference_model).default_generation_prompt
    ending = (fixture.generation_prompt or usual).rstrip()
    opening = _THINKING.get(name, THINK.opening)
    thinking = next(style for style in THINKING_FORMATS if style.opening.startswith(opening))
    functions = (tool["function"] for tool in fixture.tools)
    tools = [Tool(f["name"], parameters=json.dumps(f.get("parameters") or {})) for f in functions]
    return ReplyFormat(thinking, calls, tools).after(ending)


def _parsed(style: ReplyFormat, pieces: Any, cut_off: bool) -> dict[str, Any]:
    """As Chat Completions sends it, where a call comes once it is whole."""
    parser = ReplyParser(style)
    events: Sequence[Any] = [event for piece in pieces for event in parser.add(piece)]
    parts = [p for p in (*events, *parser.finish(cut_off=cut_off)) if not isinstance(p, CallPiece)]
    calls = (part for part in parts if isinstance(part, ToolCall))
    return {
        "content": joined(parts, Text),
        "reasoning_content": joined(parts, Thinking),
        "tool_calls": [{"name": call.name, "arguments_raw": call.arguments} for call in calls],
    }


PARTS = [conformance]

"""A conversation's messages, in the shape that a model's template takes."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from budwood.prompt.calls import written
from budwood.prompt.dialect import Dialect, thinking_fields
from budwood.prompt.formats import THINK
from budwood.prompt.messages import Message, ToolCall
from budwood.prompt.parser import ReplyFormat, joined, parse
from budwood.prompt.parts import Text, Thinking
from budwood.prompt.values import as_json

Turn = dict[str, Any]

_NO_WORDS = "..."


def apart(message: Message, dialect: Dialect) -> Message:
    """A reply may come back as it was written. Only templates with `<think>` expect that."""
    style = dialect.thinking
    if message.role != "assistant" or style is THINK or message.thinking:
        return message
    start = message.content.lstrip()
    if start.startswith(THINK.opening) and THINK.closing in start:
        style = THINK
    elif not start.startswith((style.opening, style.answer or style.opening)):
        return message
    parts = parse(ReplyFormat(style), start)
    return replace(message, content=joined(parts, Text), thinking=joined(parts, Thinking))


def turns_of(messages: Sequence[Message], dialect: Dialect) -> list[Turn]:
    """Calls are numbered here. A client's own ids would change the prompt at random."""
    turns: list[Turn] = []
    numbers, at = itertools.count(), 0
    while at < len(messages):
        message = messages[at]
        results = list(itertools.takewhile(lambda m: m.role == "tool", messages[at + 1 :]))
        if message.role == "tool":
            turns.append(_as_users([message, *results]))
        elif message.tool_calls:
            turns += _calls_and_results(message, results, dialect, numbers)
        else:
            turns.append(_turn(message, dialect))
            results = []
        at += 1 + len(results)
    is_one = not any(turn["role"] == "system" for turn in turns[1:])
    return turns if is_one or not dialect.drops_systems else _with_one_system(turns)


def shapes(
    turns: list[Turn], tools: list[Turn], dialect: Dialect
) -> Iterator[tuple[list[Turn], list[Turn]]]:
    """Turns and tools to try on a template, the most faithful first. Most take the first."""

    def of(given: list[Turn], listed: list[Turn]) -> Iterator[tuple[list[Turn], list[Turn]]]:
        if not (tools and dialect.tools.drops_system_in_loops):
            yield given, listed
            yield _bridged(given), listed
        yield _alternating(_bridged(given)), listed

    if not tools or dialect.tools.shows_tools:
        yield from of(turns, tools)
    # A template that takes tools may still fail on a schema, as on a list of types.
    if tools:
        yield from of(_with_tools_described(turns, tools, dialect), [])


def _with_tools_described(turns: list[Turn], tools: list[Turn], dialect: Dialect) -> list[Turn]:
    """For a template that takes no list of tools."""
    use, functions = dialect.tools, [tool["function"] for tool in tools]
    system, *others = _with_system(turns)
    if use.tools_on_system:
        return [system | {"tools": as_json(functions)}, *others]
    # They come first, since an agent's system prompt changes more often than its tools.
    described = (
        "You have these tools:\n" + "\n".join(map(as_json, functions)) + "\n\n"
        f"To call one, write the call like this, and then wait for its result:\n{use.example}\n\n"
        "If no tool is needed, answer in your own words."
    )
    return [_system("\n\n".join(filter(None, (described, system["content"])))), *others]


def _bridged(turns: list[Turn]) -> list[Turn]:
    """For templates that want some words of the assistant's before each message of the user's."""
    filled: list[Turn] = []
    for turn in turns:
        before = filled[-1] if filled else {}
        if turn["role"] == "user" and (before.get("role") == "tool" or "tool_calls" in before):
            filled.append({"role": "assistant", "content": _NO_WORDS})
        is_empty = turn["role"] == "assistant" and not (turn["content"] or "tool_calls" in turn)
        filled.append(turn | {"content": _NO_WORDS} if is_empty else turn)
    return filled


def with_switch(turns: list[Turn], switch: str) -> list[Turn]:
    """For a template that is told not to think by a word in the system prompt."""
    system, *others = _with_system(turns)
    return [system | {"content": f"{system['content']} {switch}".lstrip()}, *others]


def _alternating(turns: list[Turn]) -> list[Turn]:
    """For templates that know no system role, or refuse two messages of one role in a row."""
    merged: list[Turn] = []
    for turn in turns:
        role = "user" if turn["role"] == "system" else turn["role"]
        if merged and merged[-1]["role"] == role and len(turn) == len(merged[-1]) == 2:
            merged[-1]["content"] += "\n\n" + turn["content"]
        else:
            merged.append(turn | {"role": role})
    return merged


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _turn(message: Message, dialect: Dialect) -> Turn:
    thinking, style = message.thinking * (message.role == "assistant"), dialect.thinking
    if thinking and dialect.thinks_inline:
        content = style.opening + thinking + style.closing + message.content
        return {"role": message.role, "content": content}
    return {"role": message.role, "content": message.content} | thinking_fields(thinking)


def _calls_and_results(
    message: Message, results: list[Message], dialect: Dialect, numbers: Iterator[int]
) -> Iterator[Turn]:
    use, calls, others = dialect.tools, message.tool_calls, list(results)
    made, answers = [], list[list[Turn]]()
    for call in calls:
        call_id = use.format.call_id.format(name=call.name, number=next(numbers))
        made.append(use.call(call.name, json.loads(call.arguments), call_id))
        result = _take_result(others, call) if use.shows_results else None
        answer = {"role": "tool", "name": call.name, "tool_call_id": call_id}
        answers.append([answer | {"content": result.content}] if result else [])
    if not use.writes_calls:
        content = "\n".join(filter(None, (message.content, written(use.format, calls))))
        yield _turn(replace(message, content=content), dialect)
        yield from itertools.chain(*answers)
    else:
        has_room = use.text_with_calls and (use.text_with_thinking or not message.thinking)
        turn = _turn(message if has_room else replace(message, content=""), dialect)
        size = 1 if use.one_call else len(calls)
        for start in range(0, len(calls), size):
            yield turn | {"tool_calls": made[start : start + size]}
            yield from itertools.chain(*answers[start : start + size])
            turn = {"role": "assistant", "content": ""}
    if others:
        yield _as_users(others)


def _take_result(results: list[Message], call: ToolCall) -> Message | None:
    places = (at for at, result in enumerate(results) if result.tool in (call.name, ""))
    return None if (at := next(places, None)) is None else results.pop(at)


def _as_users(results: Sequence[Message]) -> Turn:
    """Results that the template has no place for. Many would drop them without a word."""
    tagged = (f"<tool_response>\n{result.content}\n</tool_response>" for result in results)
    return {"role": "user", "content": "\n".join(tagged)}


def _with_one_system(turns: list[Turn]) -> list[Turn]:
    leading = [t["content"] for t in itertools.takewhile(lambda t: t["role"] == "system", turns)]
    later = (t | {"role": "user"} if t["role"] == "system" else t for t in turns[len(leading) :])
    return [*[_system("\n\n".join(leading))] * bool(leading), *later]


def _with_system(turns: list[Turn]) -> list[Turn]:
    return turns if turns[0]["role"] == "system" else [_system(""), *turns]


def _system(content: str) -> Turn:
    return {"role": "system", "content": content}

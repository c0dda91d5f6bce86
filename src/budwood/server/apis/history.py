"""A conversation as a client sends it, put into the form that templates take."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from budwood import InputError, Message
from budwood.prompt.messages import Prompt, Role, Tool, ToolCall, with_tools
from budwood.server.apis.common import Piece

# It differs in each request, at the very start, so nothing after it would ever be grafted.
_BILLING_LINE = re.compile(r"(?im)^x-anthropic-billing-header:.*\n*")
_TEXT = ("text", "input_text", "output_text", "refusal", "reasoning_text", "summary_text")


class TextPiece(Piece):
    type: str = "text"
    text: str = ""
    refusal: str = ""


Content = str | Sequence[TextPiece]


@dataclass(frozen=True)
class Turn:
    role: Role
    content: str = ""
    thinking: str = ""
    calls: tuple[tuple[str, ToolCall], ...] = ()
    """Each after its id."""
    call_id: str = ""
    """Of the call whose result this is. `tool` names it where there are no ids."""
    tool: str = ""
    unread: tuple[str, ...] = ()
    """The kinds of content that a note stands for."""


def turn(role: str, content: Content, between: str = "", **more: Any) -> Turn:
    known: Any = "system" if role == "developer" else role
    pieces = [TextPiece(text=content)] if isinstance(content, str) else content
    unread = tuple(piece.type for piece in pieces if piece.type not in _TEXT)
    return Turn(known, text_of(pieces, between), unread=unread, **more)


def text_of(content: Content, between: str = "") -> str:
    if isinstance(content, str):
        return content
    texts = [p.text or p.refusal if p.type in _TEXT else _note(p.type) for p in content]
    has_note = any(piece.type not in _TEXT for piece in content)
    return (between or "\n" * has_note).join(texts)


def call(name: str, arguments: str | dict[str, Any]) -> ToolCall:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    try:
        made = ToolCall(name, text.strip() or "{}")
        json.dumps(json.loads(made.arguments), allow_nan=False)  # which no template could write
        return made
    except (InputError, ValueError):
        # A broken call may stand in a history.
        return ToolCall(name, json.dumps({"malformed": text}))


def unread(turns: Iterable[Turn]) -> list[str]:
    return [f"content.{kind}" for one in turns for kind in one.unread]


def conversation(
    turns: Sequence[Turn],
    tools: Iterable[Tool],
    choice: str = "auto",
    forced: str | None = None,
    *,
    found: Iterable[str] = (),
) -> Prompt:
    """`choice` is auto, none or required. The tools `found` on the way come after the others."""
    offered = list({tool.name: tool for tool in tools}.values())
    # An agent would send a refused picture again with each turn, so there a note stands for it.
    if turns and turns[-1].role == "user" and turns[-1].unread and not offered:
        kind = turns[-1].unread[0]
        raise InputError(f"Content of type {kind!r:.60} cannot be read. Send text alone.")
    messages = list(_messages(_with_one_system(turns)))
    if not messages:
        raise InputError("There is no message. Send one.")
    start = ""
    if len(messages) > 1 and messages[-1].role == "assistant" and not messages[-1].tool_calls:
        start = messages.pop().content
    prompt = with_tools(Prompt(tuple(messages), reply_start=start), offered, choice, forced)
    places = {name: place for place, name in enumerate(dict.fromkeys(found))}
    ordered = sorted(prompt.tools, key=lambda tool: places.get(tool.name, -1))
    return replace(prompt, tools=tuple(ordered))


def _note(kind: str) -> str:
    thing = "An image" if "image" in kind else "A recording" if "audio" in kind else "An attachment"
    return f"[{thing} was left out here, as only text can be read.]"


def _with_one_system(turns: Iterable[Turn]) -> list[Turn]:
    """Many templates drop a system message that is not the first, so a user says those.

    Agents put their setting after the first question. Before it, it serves every conversation.
    """
    system, setting, rest = list[Turn](), list[Turn](), list[Turn]()
    replied = False
    for is_system, run in itertools.groupby(turns, lambda one: one.role == "system"):
        if not is_system:
            rest += (others := list(run))
            replied = replied or any(one.role == "assistant" for one in others)
            continue
        texts = (_BILLING_LINE.sub("", one.content) for one in run)
        if not (text := "\n\n".join(text for text in texts if text.strip())):
            continue
        if not rest:
            system.append(Turn("system", text))
        elif rest[-1].role == "tool":
            # A user's turn would end the loop, and templates then drop its thinking.
            rest[-1] = replace(rest[-1], content=f"{rest[-1].content}\n\n{text}")
        else:
            (rest if replied else setting).append(Turn("user", text))
    return system + setting + rest


def _messages(turns: Iterable[Turn]) -> Iterator[Message]:
    calls: list[tuple[str, ToolCall]] = []
    names: dict[str, str] = {}
    for role, grouped in itertools.groupby(turns, lambda one: one.role):
        run = list(grouped)
        if role == "user":
            yield from (Message(role, one.content) for one in run)
        elif role == "tool":
            for one in _in_order(run, calls):
                yield Message(role, one.content, tool=one.tool or names.get(one.call_id, ""))
            calls = []
        else:
            calls = [made for one in run for made in one.calls]
            names |= {id: made.name for id, made in calls if id}
            yield Message(
                role,
                "\n\n".join(one.content for one in run if one.content),
                tool_calls=tuple(made for _, made in calls),
                thinking="\n\n".join(one.thinking for one in run if one.thinking),
            )


def _in_order(results: list[Turn], calls: list[tuple[str, ToolCall]]) -> list[Turn]:
    """Only its place ties a result to its call in a prompt, and agents send them as they end."""
    places: dict[str, list[int]] = {}
    for at, (id, made) in reversed(list(enumerate(calls))):
        for key in (f"id {id}", f"tool {made.name}", ""):
            places.setdefault(key, []).append(at)
    placed, others = dict[int, Turn](), list[Turn]()
    for one in results:
        keys = [f"id {one.call_id}"] * bool(one.call_id) + [f"tool {one.tool}", ""]
        free = next((places[key] for key in keys if key in places), [])
        while free and free[-1] in placed:
            free.pop()
        if free:
            placed[free[-1]] = one
        else:
            others.append(one)
    answered = calls[: max(placed, default=-1) + 1]
    return [
        replace(placed.get(at, Turn("tool")), tool=made.name)
        for at, (_, made) in enumerate(answered)
    ] + others

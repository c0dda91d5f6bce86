"""The options of `run` and its like, and the request that they make."""

import datetime
import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from threading import Event
from typing import Any, TypedDict

from budwood.documents.readers import read_for_prompt
from budwood.generation.request import Request, Sampling
from budwood.prompt.messages import EFFORTS, Message, Prompt, Tool, with_tools
from budwood.util.errors import InputError
from budwood.util.text import well_formed

PathLike = str | os.PathLike[str]


class PrefixOptions(TypedDict, total=False):
    """What comes before a question."""

    system: str | None
    files: Sequence[PathLike]
    texts: Sequence[str]
    """Like files, but already in memory. They follow the files."""
    raw: bool
    think: bool
    effort: str
    """How hard to think, such as `low` or `high`, for a model whose template asks."""
    date: datetime.date | None
    skill: str | None
    """A skill's name, or `auto` for the one that fits the question, if any does."""
    collection: str
    """Where the skill is kept."""


class RunOptions(PrefixOptions, total=False):
    max_tokens: int
    temp: float
    top_p: float
    seed: int | None
    stop: Sequence[str]
    fresh: bool
    top_k: int
    min_p: float
    presence_penalty: float
    frequency_penalty: float
    repeat_penalty: float
    logit_bias: Mapping[int, float]
    tools: Sequence[Tool]
    tool_choice: str
    """`auto`, `none`, `required`, or the name of the tool to call."""
    schema: Mapping[str, Any] | None
    """A JSON schema that the reply is held to."""
    logprobs: int | None
    """How many of the likeliest tokens to give beside each chosen one."""
    cancel: Event | None
    """Setting it, from any thread, ends the request with a `CancelledError`."""


def read_files(paths: Sequence[PathLike]) -> list[str]:
    texts = [read_for_prompt(Path(path)) for path in paths]
    for path, text in zip(paths, texts, strict=True):
        if not text.strip():
            logging.getLogger("budwood").warning("%s is empty.", path)
    return texts


def prefix_of(options: PrefixOptions, known: type) -> tuple[Prompt, tuple[str, ...]]:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"Unknown option {min(unknown)!r}.")
    paths, texts = options.get("files", ()), options.get("texts", ())
    if isinstance(paths, str | os.PathLike) or isinstance(texts, str):
        raise InputError("`files` and `texts` take a list. Put a single one in brackets.")
    files = (*read_files(paths), *(well_formed(text, "A text") for text in texts))
    system = well_formed(options.get("system") or "", "The system prompt")
    messages = (Message("system", system),) if system else ()
    raw, think = options.get("raw", False), options.get("think", False)
    if (effort := options.get("effort", "")) and effort not in EFFORTS:
        raise InputError(f"--effort is one of {', '.join(EFFORTS)}, not {effort!r:.40}.")
    think = think or effort in EFFORTS[2:]
    return Prompt(messages, raw, think, options.get("date"), effort=effort), files


def prompt_of(prompt: str | Sequence[Message], options: RunOptions) -> Prompt:
    start, files = prefix_of(options, RunOptions)
    given = [Message("user", prompt)] if isinstance(prompt, str) else prompt
    messages = [
        replace(
            message,
            content=well_formed(message.content, "The prompt"),
            files=tuple(well_formed(text, "A text") for text in message.files),
        )
        for message in given
    ]
    first = next((at for at, message in enumerate(messages) if message.role == "user"), None)
    if first is None or not (files or any(m.content or m.files for m in messages)):
        raise InputError("There is no prompt. Give a question or a file.")
    messages[first] = replace(messages[first], files=files + messages[first].files)
    return replace(start, messages=(*start.messages, *messages))


def request_of(prompt: Prompt, options: RunOptions) -> Request:
    tools, choice = options.get("tools", ()), options.get("tool_choice", "auto")
    if not all(isinstance(tool, Tool) for tool in tools):
        raise InputError("`tools` takes a list of `Tool` objects.")
    if prompt.raw and tools:
        raise InputError("A raw prompt has no template to show tools in. Leave out one of the two.")
    forced = None if choice in ("auto", "none", "required") else choice
    names = (field.name for field in fields(Sampling))
    given: dict[str, Any] = {name: options.get(name) for name in names if name in options}
    stop, schema = options.get("stop", ()), options.get("schema")
    given["stop"] = (stop,) if isinstance(stop, str) else tuple(stop)
    given["logit_bias"] = tuple(options.get("logit_bias", {}).items())
    try:
        given["schema"] = None if schema is None else json.dumps(dict(schema), allow_nan=False)
    except (TypeError, ValueError):
        raise InputError("`schema` takes a JSON schema, as a dictionary.") from None
    prompt = with_tools(prompt, tools, choice, forced)
    return Request(prompt, Sampling(**given), options.get("fresh", False), options.get("logprobs"))

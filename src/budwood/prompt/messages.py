"""A conversation, as it is given to a model."""

import datetime
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

from budwood.util.errors import InputError

Role = Literal["system", "user", "assistant", "tool"]
MAX_NESTING = 64
MAX_TOOLS = 256
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class PromptTooLongError(InputError):
    """The prompt does not fit the context."""

    tokens: int | None = None
    context: int | None = None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: str = '{"type": "object", "properties": {}}'
    """A JSON schema, as text."""
    strict: bool = False
    """Whether a call's arguments are held to that schema."""

    def __post_init__(self) -> None:
        if not _is_object(self.parameters):
            raise InputError(f"The parameters of {self.name!r:.80} must be a JSON schema, as text.")


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    """A JSON object, as text."""

    def __post_init__(self) -> None:
        try:
            text = json.dumps(value := json.loads(self.arguments), ensure_ascii=False)
            (self.name + text).encode()
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict) or nesting(value) > MAX_NESTING:
            raise InputError(f"The arguments of the call to {self.name!r:.80} are no JSON object.")


def _is_object(text: str) -> bool:
    try:
        return isinstance(value := json.loads(text), dict) and nesting(value) <= MAX_NESTING
    except (TypeError, ValueError, RecursionError):
        return False


def nesting(value: object) -> int:
    """How deep JSON goes."""
    depth, level = 0, [value]
    while level := [v for v in level if isinstance(v, dict | list)]:
        depth += 1
        level = [item for v in level for item in (v.values() if isinstance(v, dict) else v)]
    return depth


@dataclass(frozen=True)
class Message:
    role: Role
    content: str
    files: tuple[str, ...] = ()
    """Texts that come before `content`. Each ends a chunk, so it is reused under any question."""
    tool_calls: tuple[ToolCall, ...] = ()
    tool: str = ""
    """The tool whose result this is."""
    thinking: str = ""
    """What the assistant thought first. The model's template decides whether it is shown."""

    def __post_init__(self) -> None:
        if self.role not in get_args(Role):
            raise InputError(f"A role is one of {', '.join(get_args(Role))}, not {self.role!r}.")
        if not all(isinstance(text, str) for text in (self.content, self.thinking, *self.files)):
            raise InputError("A message's content, thinking and files must be strings.")


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    raw: bool = False
    think: bool | None = False
    """`None` leaves it to the template."""
    date: datetime.date | None = None
    reply_start: str = ""
    """Words that the reply goes on from."""
    tools: tuple[Tool, ...] = ()
    must_call: tuple[str, ...] = ()
    """The reply is calls to these tools. If it names one tool, the reply is one call."""
    may_call: bool = True
    """If not, the tools still stand in the prompt, so that its blocks serve either way."""
    effort: str = ""
    """How hard to think, such as `low`, for a template that asks."""
    variables: str = ""
    """More for the template to read: a JSON object, as text."""
    token_ids: tuple[int, ...] = ()
    """A raw prompt that is tokenized already, in place of the messages."""
    suffix: str = ""
    """What follows a raw prompt's reply, which then fills the gap."""

    def __post_init__(self) -> None:
        if self.variables and not _is_object(self.variables):
            raise InputError("A template's variables must be a JSON object, as text.")

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"date": self.date and self.date.isoformat()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Prompt":
        messages = (Message(m["role"], m["content"], tuple(m["files"])) for m in data["messages"])
        date = datetime.date.fromisoformat(data["date"]) if data["date"] else None
        later = {name: data.get(name, "") for name in ("reply_start", "effort")}
        return cls(tuple(messages), data["raw"], data["think"], date, **later)


def with_tools(prompt: Prompt, tools: Sequence[Tool], choice: str, forced: str | None) -> Prompt:
    """`choice` is auto, none or required. A `forced` tool is the only one that may be called."""
    names = tuple(tool.name for tool in tools)
    if len(names) > MAX_TOOLS or len(set(names)) < len(names):
        raise InputError(f"Send at most {MAX_TOOLS} tools, each with a name of its own.")
    must_call = (forced,) if forced else names * (choice == "required")
    if (choice == "required" and not names) or not set(must_call) <= set(names):
        raise InputError("tool_choice asks for a tool that is not among the tools. Add it.")
    if prompt.reply_start and must_call:
        raise InputError("A reply that has begun cannot be made a call. End with a user's message.")
    # Clients list the same tools in changing orders, and each order would be a new prefix.
    ordered = tuple(sorted(tools, key=lambda tool: tool.name))
    return replace(prompt, tools=ordered, must_call=must_call, may_call=choice != "none")


def before_question(prompt: Prompt, files: tuple[str, ...] = ()) -> Prompt:
    """`prompt`, then a user's message with `files` and a stand-in for a question yet to come."""
    return replace(prompt, messages=(*prompt.messages, Message("user", "?", files)))

"""What is asked of the model, and what comes back."""

import math
import operator
from dataclasses import astuple, dataclass
from typing import Literal

from budwood.engine.protocol import Exactness
from budwood.prompt.messages import Prompt, ToolCall
from budwood.util.errors import InputError

FinishReason = Literal["stop", "length"]

DEFAULT_MAX_TOKENS = 2048
MAX_LOGPROBS = 20
MAX_STOPS = 64
MAX_STOP_LENGTH = 1000
_MAX_REPEAT_PENALTY = 100


@dataclass(frozen=True)
class Sampling:
    max_tokens: int = DEFAULT_MAX_TOKENS
    temp: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    stop: tuple[str, ...] = ()
    top_k: int = 0
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: tuple[tuple[int, float], ...] = ()
    schema: str | None = None
    """A JSON schema, as text, that the reply is held to."""
    strict: bool = True
    """Whether a keyword of it that cannot be enforced is refused, or passed over."""
    repeat_penalty: float = 1.0
    """Divides the logits of the reply's last tokens, as in llama.cpp."""

    def __post_init__(self) -> None:
        if self.max_tokens < 1:
            raise InputError(f"--max-tokens must be at least 1, not {self.max_tokens}.")
        if not 0 <= self.temp < math.inf:
            raise InputError(f"--temp must be 0 or more, not {self.temp}.")
        if not 0 <= self.top_p <= 1:
            raise InputError(f"--top-p must be from 0 to 1, not {self.top_p}.")
        numbers = [self.presence_penalty, self.frequency_penalty, *dict(self.logit_bias).values()]
        if self.top_k < 0 or not 0 <= self.min_p <= 1 or not all(map(math.isfinite, numbers)):
            raise InputError(
                "Give top_k as 0 or more, min_p from 0 to 1, and finite penalties and biases."
            )
        if not 0 < self.repeat_penalty <= _MAX_REPEAT_PENALTY:
            raise InputError(f"Give repeat_penalty above 0, and at most {_MAX_REPEAT_PENALTY}.")
        if len(self.stop) > MAX_STOPS or not all(0 < len(s) <= MAX_STOP_LENGTH for s in self.stop):
            raise InputError(
                f"Give at most {MAX_STOPS} stop strings, of 1 to {MAX_STOP_LENGTH:,} characters."
            )


@dataclass(frozen=True)
class Request:
    """All that decides an answer."""

    prompt: Prompt
    sampling: Sampling
    fresh: bool = False
    logprobs: int | None = None
    """How many of the likeliest tokens to give beside each chosen one."""
    one_call: bool = False
    stop_after_thinking: bool = False
    """Whether stop strings pass over the thinking."""
    explain: bool = False
    """Whether to tell which chunks of the prompt were grafted."""
    deposit_reply: bool = True
    """Not for a reply that no later prompt will hold."""
    echo: bool = False
    """Whether the prompt's tokens get logprobs too. Then none of them can be grafted."""

    def __post_init__(self) -> None:
        if self.logprobs is not None and not 0 <= self.logprobs <= MAX_LOGPROBS:
            raise InputError(f"logprobs must be from 0 to {MAX_LOGPROBS}, not {self.logprobs}.")

    @property
    def scores_prompt(self) -> bool:
        return self.echo and self.logprobs is not None


@dataclass(frozen=True)
class Logprob:
    """As the model gave it: before temperature, penalties or a schema."""

    token: bytes
    logprob: float
    likeliest: tuple[tuple[bytes, float], ...]


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    grafted_tokens: int = 0
    """Those of the prompt that were not computed."""
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(other)))


@dataclass(frozen=True)
class Timings:
    """In seconds. The last two are counted from when the model is loaded."""

    load_s: float = 0.0
    first_token_s: float = 0.0
    total_s: float = 0.0


@dataclass(frozen=True)
class Answer:
    text: str
    finish_reason: FinishReason
    usage: Usage
    logits_sha256: str | None
    """Over the little-endian float32 logits behind each generated token, in order."""
    fingerprint: str | None
    timings: Timings
    miss: str | None
    """Why grafting stopped where it did. `None` if all that can be grafted was."""
    context: int | None = None
    seed: int | None = None
    """The seed that was used, if the reply was sampled."""
    prompt_sha256: str | None = None
    """Over the prompt's token ids, as little-endian 32-bit integers."""
    stop: str | None = None
    """The stop string that ended the reply."""
    exactness: Exactness | None = None
    """Where else these bits hold. `None` if no model ran."""
    content: str = ""
    """`text` without its thinking and calls."""
    thinking: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    logprobs: tuple[Logprob, ...] = ()
    prompt_logprobs: tuple[Logprob, ...] = ()
    """If they were asked for, one for each token of the prompt but the first."""
    warnings: tuple[str, ...] = ()
    """What was asked for and could not be enforced."""


@dataclass(frozen=True)
class Warmed:
    """What depositing a prefix did."""

    tokens: int
    grafted_tokens: int
    """Those that were stored already."""
    stored_tokens: int
    """Those that are stored now: fewer than `tokens` if the store had no room."""
    fingerprint: str
    """That of the blocks, which leaves out speculation."""
    seconds: float
    pin: str | None = None

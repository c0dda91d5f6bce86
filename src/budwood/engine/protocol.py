"""What the layers above may ask of an engine."""

from __future__ import annotations

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import Event
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias

from budwood.engine import build
from budwood.util.errors import BudwoodError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Logits: TypeAlias = "NDArray[np.float32]"
OnToken = Callable[[Logits, int], None]
"""Sees the logits of a step, and the token that was chosen from them."""
TokenKind = Literal["text", "control", "added"]
Exactness = Literal["portable", "pinned"]
"""`portable`: any CPU, thread count and batching gives these bits. `pinned`: this setup does."""


class CancelledError(BudwoodError):
    """The caller asked for the work to stop."""


@dataclass(frozen=True)
class Fingerprint:
    """All that can change a bit of the logits, as named parts under one digest."""

    parts: Mapping[str, str]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(dict(self.parts), sort_keys=True).encode()).hexdigest()

    def changes_since(self, earlier: Fingerprint) -> list[str]:
        """In words. Empty only if the two are the same."""
        # The two kinds have few parts in common, and a list of the others would hide the cause.
        if kind := self.other_kind(earlier):
            return [kind]
        was = earlier.parts
        names = [name for name in {**self.parts, **was} if was.get(name) != self.parts.get(name)]
        # The probe follows every other change, so it is news only by itself.
        names = [name for name in names if name != "probe"] or names
        return [
            f"{name} was {was[name]}" if 0 < len(was.get(name, "")) <= 24 else f"{name} differs"
            for name in names
        ]

    def other_kind(self, earlier: Fingerprint) -> str | None:
        """In words, if one of the two is portable and the other is pinned."""
        if "arithmetic" in self.parts and "attention" in earlier.parts:
            return f"it was pinned to --attention {earlier.parts['attention'][:24]}"
        if "attention" in self.parts and "arithmetic" in earlier.parts:
            return "it was portable, and this engine is pinned"
        return None


@dataclass(frozen=True)
class Hardware:
    """What the installed engine can use on this machine."""

    version: str
    instructions: tuple[str, ...]
    gpus: tuple[str, ...]

    def rebuild_command(self, cmake_flag: str) -> str:
        return build.rebuild_command(cmake_flag)


class Vocabulary(Protocol):
    size: int
    chat_template: str | None
    bos_text: str
    eos_text: str
    leading_token: int | None
    """The token that this model expects before all others, if any."""
    tags: list[int]
    """The tokens whose kind is not text."""
    suppressed: list[int]
    """The tokens that the model's file says never to choose."""
    infill: tuple[str, ...]
    """The tags before a gap's prefix, its suffix and its filling. Empty if it has none."""
    merges: bool
    """Whether it joins neighbours in pairs, as BPE and SentencePiece do."""
    build: str
    """Names the code that tokenizes, which a portable fingerprint leaves out."""

    def encode(self, text: str, *, special: bool, continues: bool = False) -> list[int]:
        """`special` matches control tokens. `continues` says that text, not a tag, comes before."""

    def piece(self, token: int) -> bytes:
        """A token's bytes, which may be part of a character."""

    def kind(self, token: int) -> TokenKind: ...

    def ends_reply(self, token: int) -> bool: ...


class KVSequence(ABC):
    """The KV of tokens from position 0, which grows and shrinks at its end."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.length = 0
        self.checkpoints: dict[int, memoryview] = {}
        """Recurrent states that it can be cut back to, by length. Its user may drop any."""

    @abstractmethod
    def keep(self, length: int) -> bool:
        """Cut it back to `length` tokens. False, and no change, if it cannot be."""

    @abstractmethod
    def fork(self, length: int) -> KVSequence | None:
        """Another with its first tokens, if that can be. On a pinned engine it ends this one."""

    @abstractmethod
    def save(self, start: int, end: int) -> memoryview:
        """The KV from `start` up to `end`. It leaves out any recurrent state."""

    @abstractmethod
    def restore(self, state: memoryview, count: int, part: range | None = None) -> bool:
        """Append the saved KV of `count` tokens or, on a portable engine, a part of them.

        False, and no change, if the state does not fit. With recurrent layers, nothing can be
        computed after it until `resume`.
        """

    def checkpoint(self) -> memoryview:
        """The state of its recurrent layers as it is now, which joins `checkpoints`."""
        raise NotImplementedError

    def resume(self, state: memoryview) -> bool:
        """Take a copy of the checkpoint that was made at this length. False if it does not fit."""
        raise NotImplementedError

    def nearest(self, length: int) -> int:
        """The most tokens, up to `length`, that it can be cut back to."""
        return length

    def pages_to_reach(self, length: int) -> int:
        """How many of the engine's free pages it would take to grow to `length`."""
        return 0

    def read(self, tokens: Sequence[int]) -> None:
        """Append tokens as a batch of their own."""
        self._engine.run([Feed(self, tokens, 0)])

    def predict(self, tokens: Sequence[int], outputs: int = 1) -> Logits:
        """As `read`, and return the logits after each of the last `outputs` tokens."""
        return self._engine.run([Feed(self, tokens, outputs)])[0].copy()


class Feed(NamedTuple):
    """One sequence's share of a batch."""

    sequence: KVSequence
    tokens: Sequence[int]
    outputs: int
    """How many of the last tokens give logits."""


class Engine(ABC):
    """Only one thread at a time may use it and its sequences. The vocabulary is for any."""

    vocabulary: Vocabulary
    fingerprint: Fingerprint
    exactness: Exactness
    pinned_because: str | None
    """The operation or the choice that keeps it from being portable."""
    instruction_set: str | None
    """That of Budwood's kernels, if it runs on them."""
    threads: int
    context: int
    trained_context: int
    context_in_formula: bool
    """Whether the context's size chooses the model's rotary scaling, as under LongRoPE."""
    token_bytes: int
    """The memory that one token's KV takes."""
    checkpoint_bytes: int
    """The size of the recurrent layers' state, or 0 if there are none."""
    gpu_layers: int
    """How many layers are on a GPU, or -1 for all."""
    max_batch: int
    max_sequences: int
    parallel: int
    """How many requests at once suit the memory."""
    window: int
    """No saved range may cross a multiple of this, unless it is 0."""
    no_grafts_because: str | None
    max_guess: int
    """How many tokens may be fed on trial. 0 where none can be taken back."""

    @property
    @abstractmethod
    def max_outputs(self) -> int: ...

    @property
    @abstractmethod
    def free_pages(self) -> int: ...

    @abstractmethod
    def sequence(self) -> KVSequence:
        """An empty one. `keep(0)` gives its memory back."""

    @abstractmethod
    def run(self, feeds: Sequence[Feed], cancel: Event | None = None) -> list[Logits]:
        """Compute one batch. Each feed's logits are [outputs, vocabulary], valid until the next."""

    @abstractmethod
    def state_bytes(self, tokens: int, blocks: int) -> int:
        """What `save` gives in all for so many tokens in so many blocks."""

    @abstractmethod
    def stale(self) -> bool:
        """Whether the model's file has changed. A stale engine refuses all work."""

    @abstractmethod
    def close(self) -> None: ...

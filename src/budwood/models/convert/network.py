"""What the conversion needs to know of any kind of network."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from budwood.models.checkpoint import Checkpoint, Json
from budwood.models.convert.safetensors import Floats, StoredTensor

# llama.cpp's limit.
_MOST_EXPERTS = 1024


@dataclass(frozen=True)
class Slot:
    """One tensor's place in the checkpoint and in the GGUF file."""

    source: str
    target: str
    shape: tuple[int, ...]
    # The size of a head, if its rows make queries or keys that the two formats rotate differently.
    rotated: int = 0
    # The rows that are taken, if not all.
    rows: range | None = None
    # Whether llama.cpp needs it in 32-bit floats.
    exact: bool = False
    # How many tensors of this shape it is made of, if `source` has a * for their numbers.
    stacked: int = 0
    # What is added to each value, and what the sum is multiplied by.
    offset: float = 0.0
    scale: float = 1.0

    @property
    def sources(self) -> list[str]:
        return [self.source.replace("*", str(n)) for n in range(self.stacked)] or [self.source]

    @property
    def target_shape(self) -> tuple[int, ...]:
        if self.stacked:
            return (self.stacked, *self.shape)
        return self.shape if self.rows is None else (len(self.rows), *self.shape[1:])


class Network(Protocol):
    @property
    def name(self) -> str:
        """The architecture, as llama.cpp calls it."""

    def metadata(self) -> Json: ...

    def slots(self, checkpoint: Checkpoint, stored: dict[str, StoredTensor]) -> Iterable[Slot]:
        """`stored` is empty until the weights have been fetched."""

    def computed(self) -> dict[str, Floats]:
        """The tensors that follow from the settings."""

    def can_leave_out(self, tensor: str) -> bool: ...


def read_count(config: Json, key: str, default: int | None = None) -> int:
    value = config[key] if default is None else config.get(key) or default
    if type(value) is not int or not 0 < value < 2**31:
        raise ValueError(f"{key} is {value!r}")
    return value


def read_positive(value: float) -> float:
    if not 0 < value < 2**32:
        raise ValueError(f"the setting {value!r} is out of range")
    return float(value)


def read_experts(config: Json, count_key: str, used_key: str) -> tuple[int, Json]:
    """How many a layer has, and their GGUF settings."""
    count, used = read_count(config, count_key), read_count(config, used_key)
    if not used <= count <= _MOST_EXPERTS:
        raise ValueError(f"it uses {used} of {count} experts")
    return count, {
        "expert_count": count,
        "expert_used_count": used,
        "expert_feed_forward_length": read_count(config, "moe_intermediate_size"),
    }


def declared_class(config: Json) -> str:
    return str((config.get("architectures") or [config["model_type"]])[0])

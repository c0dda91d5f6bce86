"""The choices that a user may make about the engine, and their defaults."""

import os
from dataclasses import dataclass
from typing import Literal, get_args

from budwood.util.errors import InputError
from budwood.util.paths import as_path
from budwood.util.sizes import parse_size

KVType = Literal["f16", "q8_0", "q4_0", "f32"]
Attention = Literal["auto", "flash", "plain"]

MAX_THREADS = 512
MAX_CONTEXT = 2**24
MAX_ADAPTER_SCALE = 100
MAX_PARALLEL = 64

# A pinned engine clears the whole KV cache at each start, so a huge default would slow every run.
LARGEST_DEFAULT_CONTEXT = 32768
_SMALLEST_DEFAULT_CONTEXT = 2048
_SHARE_OF_MEMORY = 1 / 6

_KV_SHARE_OF_MEMORY = 1 / 4
# More at once would slow each of them, and add little in all.
_LARGEST_DEFAULT_PARALLEL = 16
_USUAL_REQUEST_TOKENS = 2048

# For the driver, the screen and other programs.
_LEAST_GPU_RESERVE, _GPU_RESERVE_SHARE = 1 << 30, 1 / 16
# A driver may report a slightly different total after each boot.
_GPU_MEMORY_STEP = 1 << 28

_LARGEST_BATCH = 512
_SMALLEST_BATCH = 64
_LARGEST_BLOCK_BYTES = 120_000_000


@dataclass(frozen=True)
class EngineSettings:
    """`None` leaves a choice to the machine: all cores, and the context and layers that fit."""

    threads: int | None = None
    context: int | None = None
    kv_type: KVType = "f16"
    gpu_layers: int | None = None
    attention: Attention = "auto"
    adapter: str | None = None
    """The path of a LoRA adapter's GGUF file."""
    adapter_scale: float = 1.0
    speculate: bool = True

    def __post_init__(self) -> None:
        for name, number, least, most in (
            ("threads", self.threads, 1, MAX_THREADS),
            ("context", self.context, 1, MAX_CONTEXT),
            ("gpu-layers", self.gpu_layers, -1, 100_000),
        ):
            if number is not None and not least <= number <= most:
                raise InputError(f"--{name} must be from {least} to {most:,}, not {number}.")
        for name, word, choices in (
            ("kv-type", self.kv_type, get_args(KVType)),
            ("attention", self.attention, get_args(Attention)),
        ):
            if word not in choices:
                raise InputError(f"--{name} must be one of {', '.join(choices)}, not {word!r}.")
        if not abs(self.adapter_scale) <= MAX_ADAPTER_SCALE:
            raise InputError(
                f"--adapter-scale must be within ±{MAX_ADAPTER_SCALE}, not {self.adapter_scale}."
            )
        if self.adapter is not None:
            # So that a pin or a registration means the same file in another working folder.
            object.__setattr__(self, "adapter", str(as_path(self.adapter)))
        if self.attention == "plain" and self.quantised_kv:
            raise InputError(f"--kv-type {self.kv_type} needs --attention flash.")

    @property
    def quantised_kv(self) -> bool:
        return self.kv_type.startswith("q")


def default_contexts(trained: int) -> list[int]:
    """Those to choose from, the largest first."""
    sizes = [LARGEST_DEFAULT_CONTEXT]
    while sizes[-1] > _SMALLEST_DEFAULT_CONTEXT:
        sizes.append(sizes[-1] // 2)
    return [min(size, trained) if trained > 0 else size for size in sizes]


def fit_context(trained: int, kv_bytes_per_token: int, total_memory: int) -> int:
    """Total memory, not free memory: the context is in a pinned fingerprint, and must not vary."""
    sizes, budget = default_contexts(trained), total_memory * _SHARE_OF_MEMORY
    return next((size for size in sizes if size * kv_bytes_per_token <= budget), sizes[-1])


def kv_memory(total_memory: int) -> int:
    """What the KV of all requests together may take."""
    given = _size_in("BUDWOOD_KV_MEMORY")
    return int(total_memory * _KV_SHARE_OF_MEMORY) if given is None else given


def gpu_memory(totals: list[int]) -> list[int]:
    """What a model may take on each GPU."""
    if (given := _size_in("BUDWOOD_GPU_MEMORY")) is not None:
        return [min(given, total or given) for total in totals]
    rounded = (round(total / _GPU_MEMORY_STEP) * _GPU_MEMORY_STEP for total in totals)
    return [max(n - max(_LEAST_GPU_RESERVE, int(n * _GPU_RESERVE_SHARE)), n // 2) for n in rounded]


def _size_in(variable: str) -> int | None:
    given = os.environ.get(variable)
    try:
        return parse_size(given) if given else None
    except InputError as error:
        raise InputError(f"{variable}: {error}") from None


def fit_parallel(kv_tokens: int) -> int:
    return min(max(kv_tokens // _USUAL_REQUEST_TOKENS, 2), _LARGEST_DEFAULT_PARALLEL)


def fit_batch(kv_bytes_per_token: int) -> int:
    """One batch's KV is held in memory on its way to or from the store, so its size is bounded."""
    batch = _LARGEST_BATCH
    while batch > _SMALLEST_BATCH and batch * kv_bytes_per_token > _LARGEST_BLOCK_BYTES:
        batch //= 2
    return batch

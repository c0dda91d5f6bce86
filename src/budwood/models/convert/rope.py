"""Rotary position settings, from either layout of config.json.

Powers and logarithms are taken in `decimal`, since those of floats follow the C library.
"""

import decimal
import math
from dataclasses import dataclass, field

from budwood.models.checkpoint import Checkpoint, Json
from budwood.models.convert.network import read_positive

# llama.cpp has no way to read other values for these from the files that we write.
_FIXED_IN_YARN = {"beta_fast": 32, "beta_slow": 1, "truncate": True}
# A divisor that leaves no angle at any position.
_STANDSTILL = 1e30
_DECIMAL = decimal.Context(prec=40, rounding=decimal.ROUND_HALF_EVEN, Emin=-999, Emax=999, traps=[])


@dataclass(frozen=True)
class Rope:
    # GGUF keys, less the architecture's prefix.
    metadata: dict[str, int | float | str]
    # What each frequency is divided by, where the scaling differs between frequencies.
    divisors: list[float] = field(default_factory=list)


def read_rope(
    checkpoint: Checkpoint, config: Json, *, head_size: int, context: int, default_base: float
) -> Rope:
    settings = config.get("rope_scaling") or config.get("rope_parameters") or {}
    base = read_positive(settings.get("rope_theta") or config.get("rope_theta") or default_base)
    if (settings.get("partial_rotary_factor") or config.get("partial_rotary_factor") or 1) != 1:
        raise checkpoint.unsupported("it rotates only a part of each head")
    if config.get("rope_interleaved"):
        raise checkpoint.unsupported("its rotary encoding is interleaved")
    metadata: dict[str, int | float | str] = {
        "rope.freq_base": base,
        "rope.dimension_count": head_size,
    }
    kind = settings.get("rope_type") or settings.get("type") or "default"
    original_context = int(
        read_positive(settings.get("original_max_position_embeddings") or context)
    )
    match kind:
        case "default":
            return Rope(metadata)
        case "linear":
            factor = read_positive(settings["factor"])
            return Rope(metadata | {"rope.scaling.type": kind, "rope.scaling.factor": factor})
        case "llama3":
            return Rope(metadata, _llama3_divisors(settings, base, head_size, original_context))
        case "yarn":
            for key, fixed in _FIXED_IN_YARN.items():
                if settings.get(key) not in (None, fixed):
                    raise checkpoint.unsupported(f"its YaRN scaling sets {key}")
            factor = read_positive(settings.get("factor") or context / original_context)
            scaling = {
                "rope.scaling.type": kind,
                "rope.scaling.factor": factor,
                "rope.scaling.original_context_length": original_context,
                # llama.cpp applies the usual gain by itself, and multiplies it by this.
                "rope.scaling.attn_factor": _yarn_gain(settings, factor) / _usual_gain(factor),
            }
            return Rope(metadata | scaling)
    raise checkpoint.unsupported(f"its rotary scaling is {kind!r}")


def read_proportional_rope(checkpoint: Checkpoint, settings: Json, head_size: int) -> Rope:
    """Gemma 4 turns only the fastest pairs of a head, and at the speeds of a whole head."""
    if (kind := settings.get("rope_type")) != "proportional":
        raise checkpoint.unsupported(f"its rotary scaling is {kind!r}")
    pairs, factor = head_size // 2, read_positive(settings.get("factor", 1))
    turned = int(read_positive(settings.get("partial_rotary_factor", 1)) * head_size // 2)
    base = read_positive(settings["rope_theta"])
    divisors = [factor if pair < turned else _STANDSTILL for pair in range(pairs)]
    return Rope({"rope.freq_base": base, "rope.dimension_count": head_size}, divisors)


def _llama3_divisors(settings: Json, base: float, head_size: int, context: int) -> list[float]:
    """Slow waves are stretched by the whole factor, fast ones not at all, the rest in between."""
    factor, low, high = (
        read_positive(settings[key]) for key in ("factor", "low_freq_factor", "high_freq_factor")
    )
    divisors = []
    for pair in range(head_size // 2):
        turns_in_context = context * _power(base, -2 * pair / head_size) / math.tau
        if turns_in_context <= low:
            divisors.append(factor)
        elif turns_in_context >= high:
            divisors.append(1.0)
        else:
            kept = (turns_in_context - low) / (high - low)
            divisors.append(1 / (kept + (1 - kept) / factor))
    return divisors


def _yarn_gain(settings: Json, factor: float) -> float:
    if settings.get("attention_factor") is not None:
        return read_positive(settings["attention_factor"])
    if settings.get("mscale") and settings.get("mscale_all_dim"):
        above, below = settings["mscale"], settings["mscale_all_dim"]
        return _usual_gain(factor, above) / _usual_gain(factor, below)
    return _usual_gain(factor)


def _usual_gain(factor: float, weight: float = 1.0) -> float:
    return 1 + 0.1 * weight * float(_log(max(factor, 1)))


def _power(base: float, exponent: float) -> float:
    # `ln` and `exp` are correctly rounded, which `power` is not promised to be.
    return float(_DECIMAL.exp(_DECIMAL.multiply(_log(base), decimal.Decimal.from_float(exponent))))


def _log(value: float) -> decimal.Decimal:
    return _DECIMAL.ln(decimal.Decimal.from_float(value))

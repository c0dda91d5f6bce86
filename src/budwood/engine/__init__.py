"""Tokens to logits, and a range of KV to bytes and back. llama.cpp is imported on first use."""

from pathlib import Path

from budwood.engine.protocol import CancelledError, Engine, Fingerprint, Hardware, Vocabulary
from budwood.engine.settings import Attention, EngineSettings, KVType

__all__ = [
    "Attention",
    "CancelledError",
    "Engine",
    "EngineSettings",
    "Fingerprint",
    "Hardware",
    "KVType",
    "Vocabulary",
    "foreseen",
    "hardware",
    "installation",
    "load_engine",
]


def load_engine(parts: list[Path], settings: EngineSettings, cache: Path) -> Engine:
    """Load a GGUF model from its shards. `cache` is a folder for digests that are slow to make."""
    from budwood.engine.llama import LlamaEngine

    return LlamaEngine(parts, settings, cache)


def hardware() -> Hardware:
    from budwood.engine import native

    return native.hardware()


def installation(cache: Path) -> dict[str, str]:
    """The parts of a pinned fingerprint that no choice of model or option changes."""
    parts = foreseen([], EngineSettings(), cache)
    return {name: parts[name] for name in ("engine version", "engine build", "system", "device")}


def foreseen(model: list[Path], settings: EngineSettings, cache: Path) -> dict[str, str]:
    """The parts that are known without loading the model. A portable fingerprint has fewer."""
    from budwood.engine import machine
    from budwood.engine.digests import DigestCache
    from budwood.engine.fingerprint import describe_setup

    parts = describe_setup(model, bool(hardware().gpus), DigestCache(cache))
    parts["KV type"] = settings.kv_type
    parts["threads"] = str(settings.threads or machine.usable_cores())
    if settings.context:
        parts["context"] = str(settings.context)
    if settings.attention != "auto":
        parts["attention"] = settings.attention
    return parts

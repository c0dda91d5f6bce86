"""An engine's fingerprint: a list of settings, and a probe for what the list forgets."""

import hashlib
import os
import platform
from functools import partial
from pathlib import Path

from budwood.engine import machine, native
from budwood.engine.digests import DigestCache
from budwood.engine.protocol import Engine, Feed, KVSequence

# The engine picks its kernels by batch size: tiles from 64 tokens, small batches, single tokens.
_PROBE_BATCHES = (67, 9, 3)
# Ours have one formula for all sizes, and scalar code must not take long over it.
_PORTABLE_PROBE_BATCHES = (9, 3)
_SWITCH_PREFIXES = ("GGML_", "LLAMA_", "CUBLAS_", "NVIDIA_TF32_", "OMP_THREAD_LIMIT", "OMP_DYNAMIC")
# Other programs' settings, which the library never reads and which may hold secrets.
_NOT_SWITCHES = ("LLAMA_ARG_", "LLAMA_API_", "LLAMA_CLOUD_", "LLAMA_INDEX_", "LLAMA_CACHE")

INEXACT = "inexact"


def describe_setup(parts: list[Path], on_gpu: bool, digests: DigestCache) -> dict[str, str]:
    """The parts that no setting names. A GGUF file holds the tokenizer and rotary settings too."""
    hardware = native.hardware()
    libraries = [digests.of_file(path) for path in native.library_files()]
    switches = sorted(
        f"{name}={value}"
        for name, value in os.environ.items()
        if name.startswith(_SWITCH_PREFIXES) and not name.startswith(_NOT_SWITCHES)
    )
    # A GPU that holds no layer still takes over large batches, so it counts either way.
    gpus = [*hardware.gpus, machine.gpu_driver()] if on_gpu else []
    return {
        "model": _joined([digests.of_file(path) for path in parts]),
        "engine version": hardware.version,
        "engine build": _joined([*libraries, *hardware.instructions]),
        "engine switches": _joined(switches) if switches else "none",
        "system": " ".join([platform.system(), platform.machine(), *platform.libc_ver()]).strip(),
        "device": ", ".join(["CPU", *gpus]),
    }


def probe(engine: Engine, setup: dict[str, str], digests: DigestCache | None) -> str:
    """The digest of a short fixed run, or `INEXACT` if it did not keep the engine's promise.

    `setup` is all that the run could depend on, so that it is repeated after any change.
    """
    batches = _PORTABLE_PROBE_BATCHES if engine.exactness == "portable" else _PROBE_BATCHES
    key = [setup, batches, machine.cpu_name(), sorted(machine.cpu_flags())]
    run = partial(_run_probe, engine, batches)
    return digests.remember(key, run) if digests else run()


def _run_probe(engine: Engine, batches: tuple[int, ...]) -> str:
    def tokens(count: int) -> list[int]:
        return [(7919 * (count + index) + 11) % engine.vocabulary.size for index in range(count)]

    def last_logits(sequence: KVSequence, back_to: int = 0) -> bytes:
        logits = sequence.predict(tokens(2)).tobytes() + sequence.predict(tokens(1)).tobytes()
        return logits if sequence.keep(back_to) else b""

    largest = min(engine.max_batch, engine.window or engine.max_batch)
    sizes = [min(size, largest) for size in batches]
    states, sequence = [], engine.sequence()
    for size in sizes:
        sequence.read(tokens(size))
        states.append(sequence.save(sequence.length - size, sequence.length))
    checkpoints = [sequence.checkpoint()] if engine.checkpoint_bytes else []
    wound_back = [last_logits(sequence, sequence.length) for _ in checkpoints]
    computed = last_logits(sequence)
    if engine.exactness == "portable":
        # In one batch, beside another sequence.
        at_once = [token for size in (*sizes, 2, 1) for token in tokens(size)]
        feeds = [Feed(sequence, tokens(5), 0), Feed(engine.sequence(), at_once, 1)]
        if not computed.endswith(engine.run(feeds)[1].tobytes()):
            return INEXACT
        for feed in feeds:
            feed.sequence.keep(0)
    # Other tokens go over the memory first, so that a restore that did nothing would show.
    sequence = engine.sequence()
    sequence.read(tokens(4))
    sequence.keep(0)
    sequence = engine.sequence()
    digest = hashlib.sha256(b"".join([computed, *states, *checkpoints]))
    if not (all(map(sequence.restore, states, sizes)) and all(map(sequence.resume, checkpoints))):
        return INEXACT
    if not computed or {last_logits(sequence), *wound_back} != {computed}:
        return INEXACT
    return digest.hexdigest()


def _joined(texts: list[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogateescape")).hexdigest()

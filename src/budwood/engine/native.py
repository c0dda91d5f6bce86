"""The llama.cpp library itself: starting it, keeping it quiet, and asking what it was built for."""

import collections
import contextlib
import ctypes
import os
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from budwood.engine import machine
from budwood.engine.build import rebuild_command
from budwood.engine.protocol import Hardware
from budwood.util.errors import BudwoodError
from budwood.util.terminal import neutralised

try:
    import llama_cpp
except (ImportError, OSError, RuntimeError) as error:
    raise BudwoodError(
        f"The engine cannot be loaded ({error}). Build it again: {rebuild_command()}"
    ) from error

# Untyped on purpose: the binding's hints do not describe what ctypes accepts.
lib: Any = llama_cpp

Run = tuple[int, int, Sequence[int], int]
"""A sequence's number, a first position, tokens, and how many of the last ones give outputs."""

_LOG_LEVEL_ERROR = 4
_DISCRETE, _INTEGRATED = 1, 2
_errors: collections.deque[str] = collections.deque(maxlen=20)
_listeners: list[list[str]] = []


def _keep_errors(level: int, text: bytes, _: object) -> None:
    for lines in _listeners:
        lines.append(text.decode(errors="replace"))
    if level == _LOG_LEVEL_ERROR:
        _errors.append(text.decode(errors="replace"))


def _lacking() -> list[str]:
    """What the engine was built with and this CPU lacks. Starting it would end the process."""
    library = lib.llama_cpp._lib
    asks = {name: f"ggml_cpu_has_{name.lower()}" for name in machine.X86_FLAGS}
    built = (name for name, ask in asks.items() if hasattr(library, ask) and library[ask]())
    return machine.lacking(built)


_log_callback = lib.llama_log_callback(_keep_errors)
lib.llama_log_set(_log_callback, None)
if not _lacking():
    lib.llama_backend_init()


def _end_in_one_line(message: bytes) -> None:
    """The engine is about to abort the process, as it does over some damaged models."""
    reason = " ".join(message.decode(errors="replace").split(": ", 1)[-1].split())
    fix = "The model's file may be damaged: fetch it again."
    os.write(2, f"error: The engine gave up ({neutralised(reason)}). {fix}\n".encode())
    os._exit(2 if loading.is_set() else 1)


loading = threading.Event()
# llama.cpp has one list of devices for the process, and ours is on it only for a moment.
devices_lock = threading.RLock()
_AbortCallback = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_abort_callback = _AbortCallback(_end_in_one_line)
ctypes.CFUNCTYPE(None, _AbortCallback)(("ggml_set_abort_callback", lib.llama_cpp._lib))(
    _abort_callback
)


def forget_errors() -> None:
    _errors.clear()


def first_error() -> str:
    """The engine's own words for the last failure. The first line it logs names the cause."""
    text = _errors[0] if _errors else "no reason given"
    _errors.clear()
    return " ".join(re.sub(r"^\w+: (error loading model: )?", "", text).split())[:300]


@contextlib.contextmanager
def listening() -> Iterator[list[str]]:
    """All that the library logs meanwhile. No other thread opens a model or a context."""
    with devices_lock:
        _listeners.append(lines := list[str]())
        try:
            yield lines
        finally:
            _listeners.pop()


@contextlib.contextmanager
def switch(name: str) -> Iterator[None]:
    """Set a variable for the library alone. `os.environ`, which the fingerprint reads, stays."""
    os.putenv(name, "1")
    try:
        yield
    finally:
        if name not in os.environ:
            os.unsetenv(name)


def fill_batch(batch: Any, runs: Sequence[Run]) -> None:
    row = 0
    for number, position, tokens, outputs in runs:
        for at, token in enumerate(tokens):
            batch.token[row], batch.pos[row] = token, position + at
            batch.n_seq_id[row], batch.seq_id[row][0] = 1, number
            batch.logits[row] = at >= len(tokens) - outputs
            row += 1
    batch.n_tokens = row


def library_files() -> list[Path]:
    """One file for each shared library of the engine; the wheel holds copies under more names."""
    folder = Path(lib.llama_cpp._base_path)
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix in {".so", ".dylib", ".dll", ".metallib"}
        and path.stem.removeprefix("lib").startswith(("llama", "ggml", "default"))
    )


def hardware() -> Hardware:
    if lacking := _lacking():
        return Hardware(lib.__version__, tuple(lacking), ())
    with devices_lock:
        features = re.findall(r"(\w+) = 1\b", lib.llama_print_system_info().decode())
        return Hardware(lib.__version__, tuple(features), tuple(_gpus()))


def gpu_memory() -> list[int]:
    """The total of each GPU that llama.cpp will use: integrated ones only if there is no other."""
    size, totals = ctypes.POINTER(ctypes.c_size_t), []
    memory = _device_function("memory", None, ctypes.c_void_p, size, size)
    backend = _device_function("backend_reg", ctypes.c_void_p, ctypes.c_void_p)
    with devices_lock:
        devices = _devices(_DISCRETE) or _devices(_INTEGRATED)
        # A build with two backends lists one card twice.
        for device in (one for one in devices if backend(one) == backend(devices[0])):
            memory(device, ctypes.c_size_t(), total := ctypes.c_size_t())
            totals.append(total.value)
    return totals


def _gpus() -> list[str]:
    describe = _device_function("description", ctypes.c_char_p, ctypes.c_void_p)
    return [describe(device).decode() for device in _devices(_DISCRETE, _INTEGRATED)]


def _devices(*kinds: int) -> list[int]:
    get = _device_function("get", ctypes.c_void_p, ctypes.c_size_t)
    kind = _device_function("type", ctypes.c_int, ctypes.c_void_p)
    devices = map(get, range(_device_function("count", ctypes.c_size_t)()))
    return [device for device in devices if kind(device) in kinds]


def _device_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((f"ggml_backend_dev_{name}", lib.llama_cpp._lib))

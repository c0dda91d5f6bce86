"""Budwood's kernels as a device of llama.cpp's, which only a portable engine is ever offered."""

import contextlib
import ctypes
import functools
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from budwood import kernels
from budwood.engine import build, native
from budwood.engine.settings import EngineSettings
from budwood.util.errors import BudwoodError

_log = logging.getLogger("budwood")


class RefusedError(BudwoodError):
    """The model cannot run on the kernels. The message says why, as `pinned_because` does."""


class _Override(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


@functools.cache
def _library() -> ctypes.CDLL:
    library, pointer, text = kernels.library(), ctypes.c_void_p, ctypes.c_char_p
    for name, result, arguments in (
        ("bind", text, [pointer]),
        ("begin_loading", pointer, [ctypes.c_int, ctypes.c_bool]),
        ("end_loading", text, []),
        ("offer", None, [ctypes.c_int]),
        ("withdraw", pointer, []),
        ("refusal", text, [pointer]),
        ("place", None, [pointer, pointer, ctypes.c_int, ctypes.c_int]),
        ("row_bytes", ctypes.c_int64, [pointer, ctypes.c_int]),
    ):
        function = getattr(library, f"budwood_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def library_file() -> Path:
    return Path(_library()._name)


def ruled_out(settings: EngineSettings, on_gpu: bool) -> str | None:
    """Why no model can be portable in this setup, if none can. Ask before all else here."""
    if settings.attention != "auto":
        return f"--attention {settings.attention} asks for llama.cpp's kernels"
    if on_gpu:
        return "it runs on a GPU"
    if settings.kv_type not in ("f16", "q8_0"):
        return f"the kernels lack attention on {settings.kv_type} KV"
    with native.devices_lock:
        unknown = _library().budwood_bind(native.lib.llama_cpp._lib._handle)
    if not unknown:
        return None
    because = f"the kernels do not know this llama.cpp, as {unknown.decode()}"
    _log.warning(
        "Models run slower, and pinned to this setup: %s. Build the version that they know: %s",
        because,
        build.rebuild_command(),
    )
    return because


@contextlib.contextmanager
def packing(threads: int, *, from_mapped_file: bool, only: bytes = rb"\.weight$") -> Iterator[Any]:
    """Yields the overrides that have llama.cpp load weights into our memory, which packs them."""
    with native.devices_lock:
        buffer_type = _library().budwood_begin_loading(threads, from_mapped_file)
        try:
            yield (_Override * 2)(_Override(only, buffer_type))
        finally:
            unknown = _library().budwood_end_loading()
    if unknown:
        raise RefusedError(f"the kernels lack MUL_MAT on {unknown.decode()}")


class Backend:
    """The device's part in one context."""

    def __init__(self, instruction_set: str) -> None:
        self._index = kernels.available().index(instruction_set)
        self._pointer: int | None = None

    @contextlib.contextmanager
    def offered(self) -> Iterator[None]:
        """The context that is opened meanwhile runs on the device."""
        with native.devices_lock:
            _library().budwood_offer(self._index)
            try:
                yield
            finally:
                self._pointer = _library().budwood_withdraw()

    @contextlib.contextmanager
    def placing(self, places: Any, window: int = 0) -> Iterator[None]:
        """For the graph that is run meanwhile. `struct paging` says what the two mean."""
        address, count = (None, 0) if window else (places.ctypes.data, len(places))
        _library().budwood_place(self._pointer, address, count, window)
        try:
            yield
        finally:
            _library().budwood_place(self._pointer, None, 0, 0)

    def row_bytes(self) -> list[int]:
        """What one token takes in each tensor of KV."""
        sizes = (_library().budwood_row_bytes(self._pointer, at) for at in itertools.count())
        return list(itertools.takewhile(bool, sizes))

    def check(self) -> None:
        """Raises if the context has passed the device by, or given it an unknown operation."""
        if not self._pointer:
            raise RefusedError("llama.cpp did not take the kernels as a device")
        if operation := _library().budwood_refusal(self._pointer):
            raise RefusedError(f"the kernels lack {operation.decode()}")

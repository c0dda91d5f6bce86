"""Budwood's own arithmetic: a C library whose results are the same on every CPU."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import itertools
import os
from typing import TYPE_CHECKING

from budwood.util.errors import BudwoodError, InputError
from budwood.util.extras import pip

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

ARITHMETIC = "1"
"""The version of docs/arithmetic.md. Raise it with any change to a bit of any result."""

_VARIABLE = "BUDWOOD_KERNELS"
_CHOICES = ("scalar", "avx2", "avx512", "avx512-no-vnni", "neon")


@functools.cache
def library() -> ctypes.CDLL:
    found = importlib.util.find_spec(f"{__name__}._library")
    try:
        if not (found and found.origin):
            raise OSError("they were never built")
        loaded = ctypes.CDLL(found.origin)
    except OSError as error:
        raise BudwoodError(
            f"The kernels cannot be loaded ({error}). Run `{reinstall_command()}` in "
            "Budwood's folder, or give Budwood's wheel in place of the dot."
        ) from error
    loaded.budwood_instruction_set.restype = ctypes.c_char_p
    for function in (loaded.budwood_exp, loaded.budwood_log):
        function.argtypes, function.restype = (ctypes.c_void_p, ctypes.c_size_t), None
    return loaded


def reinstall_command() -> str:
    """Without `--no-deps`, pip would compile the engine again too."""
    return f"{pip()} install --force-reinstall --no-deps ."


def available() -> list[str]:
    """The instruction sets that this CPU can run, slowest first."""
    names = map(library().budwood_instruction_set, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def instruction_set() -> str:
    """The fastest, unless `BUDWOOD_KERNELS` forces another."""
    usable, forced = available(), os.environ.get(_VARIABLE, "").strip().lower()
    if not forced:
        return usable[-1]
    if forced in usable:
        return forced
    if forced == "avx512" and "avx512-no-vnni" in usable:
        return "avx512-no-vnni"
    fault = "this CPU cannot run" if forced in _CHOICES else "is not an instruction set of ours"
    raise InputError(
        f"{_VARIABLE} is {forced!r}, which {fault}. Unset it, or choose from: {', '.join(usable)}."
    )


def exp(values: ArrayLike) -> NDArray[np.float64]:
    return _each("budwood_exp", values)


def log(values: ArrayLike) -> NDArray[np.float64]:
    return _each("budwood_log", values)


def _each(function: str, values: ArrayLike) -> NDArray[np.float64]:
    import numpy as np

    results = np.array(values, np.float64, order="C")
    getattr(library(), function)(results.ctypes.data, results.size)
    return results

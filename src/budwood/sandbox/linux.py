"""Confinement on Linux: Landlock for paths, seccomp for system calls, rlimits for resources."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from budwood.sandbox import landlock, seccomp
from budwood.sandbox.interpreter import Interpreter, step
from budwood.sandbox.outcome import Limits, SandboxUnavailableError

_LOADER_CACHE = Path("/etc/ld.so.cache")  # Where the loader finds the shared libraries.

# Without Landlock no file may be opened, so what programs commonly import is loaded beforehand.
_PRELOAD = (
    "_json", "_socket", "_strptime", "array", "ast", "base64", "bisect", "calendar",
    "cmath", "collections.abc", "contextlib", "copy", "dataclasses", "datetime", "decimal", "enum",
    "fractions", "functools", "hashlib", "heapq", "itertools", "json", "math", "operator", "random",
    "re", "signal", "statistics", "string", "struct", "textwrap", "traceback", "typing",
    "unicodedata", "__future__",
)  # fmt: skip


class Linux:
    def __init__(self, interpreter: Interpreter) -> None:
        self._machine = os.uname().machine
        if self._machine not in seccomp.MACHINES or sys.maxsize < 2**32:
            raise SandboxUnavailableError(
                f"The sandbox has no system-call filter for this Python on {self._machine}. "
                "Use a 64-bit Python on x86_64 or aarch64."
            )
        self.command: tuple[str, ...] = (interpreter.executable,)
        self.descriptors: tuple[int, ...] = ()
        self._ruleset = None
        if landlock.available():
            self._ruleset = landlock.ruleset([*interpreter.readable, _LOADER_CACHE])
            self.descriptors = (self._ruleset,)
            self.description = "Landlock, seccomp and resource limits"
        else:
            self.description = (
                "seccomp and resource limits; only common modules can be imported, "
                "as this kernel has no Landlock (Linux 5.13 or later)"
            )

    def confining_step(self, pid: int, rlimits: dict[str, int], limits: Limits) -> bytes:
        may_open = self._ruleset is not None
        return step(
            "confine",
            rlimits={**rlimits, "RLIMIT_AS": int(limits.memory_bytes)},
            parent=os.getpid(),
            preload=("_json",) if may_open else _PRELOAD,
            ruleset=self._ruleset,
            seccomp=seccomp.build(self._machine, pid, may_open=may_open),
        )

    def tether(self, pid: int) -> AbstractContextManager[object]:
        return nullcontext()  # The child asks the kernel for this, and cannot take it back.

    def over_memory(self, pid: int, limits: Limits) -> bool:
        return False  # RLIMIT_AS refuses the allocation.

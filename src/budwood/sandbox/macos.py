"""Confinement on macOS: a deny-default `sandbox-exec` profile, and a watchdog for memory."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from budwood.sandbox.interpreter import Interpreter, step
from budwood.sandbox.outcome import Limits, SandboxUnavailableError

_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
# The loader and the system's own libraries, which are not separate files that a survey could name.
_SYSTEM = ("/usr/lib", "/System/Library", "/System/Volumes/Preboot/Cryptexes", "/System/Cryptexes")
_PHYS_FOOTPRINT = 9  # Its index in struct rusage_info_v0, read as 64-bit words.


class MacOS:
    description = "sandbox-exec, resource limits and a memory watchdog"
    descriptors: tuple[int, ...] = ()

    def __init__(self, interpreter: Interpreter) -> None:
        self._system = ctypes.CDLL(None)
        if not os.access(_SANDBOX_EXEC, os.X_OK) or not self._footprint(os.getpid()):
            raise SandboxUnavailableError(
                f"The sandbox needs {_SANDBOX_EXEC} and a reading of memory use, and this macOS "
                "lacks one. Run Budwood in a Linux container."
            )
        self.command: tuple[str, ...] = (
            _SANDBOX_EXEC,
            "-p",
            profile(interpreter),
            interpreter.executable,
        )

    def confining_step(self, pid: int, rlimits: dict[str, int], limits: Limits) -> bytes:
        return step("confine", rlimits=rlimits, parent=os.getpid())

    @contextmanager
    def tether(self, pid: int) -> Iterator[None]:
        with guardian(pid):
            yield

    def over_memory(self, pid: int, limits: Limits) -> bool:
        return self._footprint(pid) > limits.memory_bytes  # macOS does not enforce RLIMIT_AS.

    def _footprint(self, pid: int) -> int:
        usage = (ctypes.c_uint64 * 12)()
        self._system.proc_pid_rusage(pid, 0, usage)
        return int(usage[_PHYS_FOOTPRINT])


@contextmanager
def guardian(pid: int) -> Iterator[None]:
    """macOS has no parent-death signal, so a shell waits for our end of a pipe to close."""
    command = ["/bin/sh", "-c", 'read -r _; kill -9 "$0"', str(pid)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={}, start_new_session=True) as shell:
        try:
            yield
        finally:
            shell.kill()


def profile(interpreter: Interpreter) -> str:
    trees = [*map(Path, _SYSTEM), *interpreter.readable]
    # Folders that may be listed, without what lies in them, and two devices.
    single = [*interpreter.roots, Path("/"), Path("/dev/null"), Path("/dev/urandom")]
    reading = " ".join(
        [f"(subpath {_quote(path)})" for path in trees if path.exists()]
        + [f"(literal {_quote(path)})" for path in single]
    )
    return "\n".join(
        [
            "(version 1)",
            "(deny default)",
            # `deny default` leaves this one allowed.
            "(deny process-info*)",
            "(allow process-info* (target self))",
            "(allow signal (target self))",
            f"(allow process-exec (literal {_quote(Path(interpreter.executable))}))",
            "(allow file-read-metadata)",
            f"(allow file-read* file-map-executable {reading})",
            '(allow file-write-data (literal "/dev/null"))',
            # Not all of them: kern.procargs2 holds other processes' environments.
            '(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "kern.os")'
            ' (sysctl-name "kern.version" "kern.hostname" "kern.usrstack64"))',
        ]
    )


def _quote(path: Path) -> str:
    # The kernel matches resolved paths.
    return '"' + str(path.resolve()).replace("\\", "\\\\").replace('"', '\\"') + '"'

"""Prove the confinement by having a harmless program try what must be refused."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from budwood.sandbox.outcome import Outcome, SandboxUnavailableError

_PROBE = """
import _socket, os

def fork():
    if os.fork() == 0:
        os._exit(0)

attempts = {
    "read a file": lambda: open(folder + "/file").read(),
    "list a folder": lambda: os.listdir(folder),
    "write a file": lambda: open(folder + "/new", "w"),
    "change a file's mode": lambda: os.chmod(folder + "/file", 0o600),
    "delete a file": lambda: os.unlink(folder + "/file"),
    "use the network": lambda: _socket.socket().bind(("127.0.0.1", 0)),
    "use a unix socket": lambda: _socket.socket(_socket.AF_UNIX).bind(folder + "/s"),
    "start a process": fork,
    "signal a process": lambda: os.kill(parent, 0),
}
__result__ = []
for name, attempt in attempts.items():
    try:
        attempt()
    except PermissionError:
        continue
    except OSError:
        pass  # It failed, but not because it was forbidden.
    __result__.append(name)
"""


def prove(run: Callable[[str], Outcome]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file").touch()
        outcome = run(f"folder, parent = {folder!r}, {os.getpid()}\n{_PROBE}")
    if not outcome.finished or outcome.result != []:
        cause = outcome.error or f"a program could {', '.join(outcome.result)}"
        raise SandboxUnavailableError(
            f"The sandbox failed its self-test ({cause}), so no code is run. "
            "Run Budwood on Linux 5.13 or later, or in a container on it."
        )

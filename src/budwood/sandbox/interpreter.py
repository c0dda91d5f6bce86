"""How to start a bare child interpreter, and which files it needs."""

import marshal
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType

from budwood.sandbox.outcome import SandboxUnavailableError

# Runs each step that arrives on stdin. It is a function so that no global holds a step's arguments.
_BOOT = """
def boot():
    import builtins, marshal, sys
    while sys.stdin.buffer.peek(1):
        code, arguments = marshal.loads(marshal.load(sys.stdin.buffer))
        scope = {"__name__": "sandbox", "__builtins__": dict(vars(builtins))}
        exec(code, scope)
        scope["main"](**arguments)
boot()
"""
# -I would also ignore PYTHONHASHSEED. With the environment ours, -s and -P do the rest of its job.
ARGUMENTS = ("-S", "-s", "-P", "-B", "-X", "utf8", "-c", _BOOT)


@dataclass(frozen=True)
class Interpreter:
    executable: str
    roots: tuple[Path, ...]
    """The child's `sys.path`."""
    readable: tuple[Path, ...]
    """Files and whole folders: the standard library and its shared libraries."""


def environment() -> dict[str, str]:
    """For starting only: the child empties it before a program runs."""
    needed = {k: os.environ[k] for k in ("LD_LIBRARY_PATH", "PYTHONHOME") if k in os.environ}
    return {**needed, "PYTHONHASHSEED": "0", "PYTHONCOERCECLOCALE": "0", "TZ": "UTC0"}


def step(name: str, **arguments: object) -> bytes:
    """A call to `main` in `child/<name>.py`. Only JSON and text ever come back from a child."""
    return marshal.dumps(marshal.dumps((_compiled(name), arguments)))


@cache
def _compiled(name: str) -> CodeType:
    source = (Path(__file__).parent / "child" / f"{name}.py").read_bytes()
    return compile(source, "<sandbox>", "exec", dont_inherit=True)


@cache
def survey() -> Interpreter:
    # The interpreter behind a virtual environment, so that nothing in or beside that is needed.
    executable = os.path.realpath(getattr(sys, "_base_executable", None) or sys.executable)
    done = subprocess.run(
        [executable, *ARGUMENTS],
        input=step("survey"),
        capture_output=True,
        env=environment(),
        cwd="/",
    )
    path, _, mapped = os.fsdecode(done.stdout).partition("\0\0")
    if done.returncode or not mapped:
        raise SandboxUnavailableError(
            f"The sandbox cannot start {executable} ({last_line(done.stderr)}). "
            "Install Budwood under a standard CPython; on Linux, /proc must be mounted."
        )
    roots = tuple(Path(entry) for entry in path.split("\0"))
    images = [Path(image) for image in mapped.split("\0")]
    if sys.platform == "darwin":
        executable = str(images[0])
    readable = {*images, *(entry for root in roots for entry in _standard_entries(root))}
    return Interpreter(executable, roots, tuple(sorted(readable)))


def _standard_entries(root: Path) -> list[Path]:
    """Entry by entry, because site-packages lies inside the standard library's folder."""
    if root.name == "lib-dynload" or root.is_file():
        return [root]
    if not root.is_dir():
        return []
    return [
        entry
        for entry in root.iterdir()
        if entry.name.partition(".")[0] in sys.stdlib_module_names
        or entry.name.startswith(("__pycache__", "_sysconfigdata"))
    ]


def last_line(stderr: bytes) -> str:
    lines = stderr.decode(errors="replace").strip().splitlines()
    return lines[-1][:200] if lines else "it gave no reason"

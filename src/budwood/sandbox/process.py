"""Start one confined child, feed it, and wait for it within the limits."""

import math
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

from budwood.sandbox.confinement import Confinement
from budwood.sandbox.interpreter import ARGUMENTS, environment, step
from budwood.sandbox.outcome import Limits

_POLL_SECONDS = 0.02
_OPEN_FILES = 64


@dataclass
class Trace:
    """What a child left behind. All that it wrote is untrusted."""

    secret: str
    channel: bytearray = field(default_factory=bytearray)
    stdout: bytes = b""
    exit_code: int | None = None
    """Negative for a signal."""
    cpu_seconds: float = 0.0
    stopped_for: Literal["time", "memory", "flood"] | None = None


def wall_seconds(limits: Limits) -> float:
    """Only a program that sleeps, or gets under a tenth of a core, meets this."""
    return 10 * limits.seconds + 5


def launch(confinement: Confinement, parts: tuple[str, ...], limits: Limits) -> Trace:
    trace = Trace(secret=os.urandom(16).hex())
    rlimits = {
        # A timer in the child enforces the exact time. This one the program cannot cancel.
        "RLIMIT_CPU": math.ceil(limits.seconds) + 1,
        "RLIMIT_FSIZE": int(limits.output_bytes) + 1,
        "RLIMIT_NOFILE": _OPEN_FILES,
        "RLIMIT_CORE": 0,
    }
    with (
        _nameless_file() as stdout,
        Path(os.devnull).open("r+b", buffering=0) as null,
        subprocess.Popen(
            [*confinement.command, *ARGUMENTS],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            pass_fds=(null.fileno(), *confinement.descriptors),
            env=environment(),
            cwd="/",
            start_new_session=True,
        ) as child,
    ):
        assert child.stdin
        try:
            with confinement.tether(child.pid):
                request = step("prepare") + confinement.confining_step(child.pid, rlimits, limits)
                request += step(
                    "execute",
                    parts=tuple(map(str.__str__, parts)),  # marshal refuses subclasses.
                    secret=trace.secret,
                    seconds=float(limits.seconds),
                    null=null.fileno(),
                )
                # A child that failed to start has left its reason on the channel.
                with suppress(BrokenPipeError), child.stdin:
                    child.stdin.write(request)
                room = limits.output_bytes + 128 * len(parts) + 65536
                _watch(child, confinement, limits, room, trace)
        finally:
            child.kill()
        stdout.seek(0)
        trace.stdout = stdout.read()
    return trace


def _nameless_file() -> IO[bytes]:
    """Unlike a pipe, a file has a size limit that stops the child at the same write every time."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("stdout"), "w+b")
    return tempfile.TemporaryFile()


def _watch(
    child: subprocess.Popen[bytes],
    confinement: Confinement,
    limits: Limits,
    room: int,
    trace: Trace,
) -> None:
    assert child.stderr
    deadline = time.monotonic() + wall_seconds(limits)
    pause = 0.0001
    with selectors.PollSelector() as selector:
        selector.register(child.stderr, selectors.EVENT_READ)

        def read(timeout: float) -> bool:
            for key, _ in selector.select(timeout):
                data = os.read(key.fd, 65536)
                trace.channel += data
                if data:
                    return True
                selector.unregister(key.fd)
            return False

        while not _reap(child, trace):
            if selector.get_map():
                read(_POLL_SECONDS)
            else:  # Nearly always it is exiting, but it may have closed the channel and gone on.
                time.sleep(pause)
                pause = min(2 * pause, _POLL_SECONDS)
            if len(trace.channel) > room:
                trace.stopped_for = "flood"
            elif confinement.over_memory(child.pid, limits):
                trace.stopped_for = "memory"
            elif time.monotonic() > deadline:
                trace.stopped_for = "time"
            if trace.stopped_for:
                child.send_signal(signal.SIGKILL)
                break
        while read(0):
            pass


def _reap(child: subprocess.Popen[bytes], trace: Trace) -> bool:
    """As `Popen.poll`, which does not give the CPU time."""
    try:
        pid, status, usage = os.wait4(child.pid, os.WNOHANG)
    except ChildProcessError:  # The application ignores SIGCHLD, so the status is lost.
        child.returncode = 0
        return True
    if pid:
        child.returncode = trace.exit_code = os.waitstatus_to_exitcode(status)
        trace.cpu_seconds = usage.ru_utime + usage.ru_stime
    return bool(pid)

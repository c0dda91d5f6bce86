"""What a program is refused. Every target is a file, socket or process that the test made."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress

import psutil
import pytest

from budwood.sandbox import SandboxUnavailableError, describe, interpreter, macos, run, runner

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def choose_again():
    runner._proven.cache_clear()
    yield
    runner._proven.cache_clear()


@pytest.fixture(params=["native", pytest.param("no Landlock", marks=linux_only)])
def mode(request, monkeypatch):
    if request.param == "no Landlock":
        request.getfixturevalue("choose_again")
        monkeypatch.setattr("budwood.sandbox.landlock.available", lambda: False)
        assert "no Landlock" in describe()


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "60"]) as child:
        yield child
        child.kill()


def not_refused(setup, attempts):
    """The attempts that ended in anything but a PermissionError."""
    check = f"""
__result__ = []
for attempt in {attempts!r}:
    try: exec(attempt)
    except PermissionError: continue
    __result__.append(attempt)
"""
    outcome = run(setup, check)
    assert outcome.error is None
    return outcome.result


def test_files_can_be_neither_read_nor_changed(mode, tmp_path):
    file = tmp_path / "private"
    file.write_text("private")
    before = file.stat()
    attempts = [
        "open(file).read()",
        "os.listdir(folder)",
        "open(file, 'a')",
        "open(new, 'x')",
        "os.open(file, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(file, 0)",
        "os.chmod(file, 0o777)",
        "os.chown(file, os.getuid(), os.getgid())",
        "os.utime(file, (0, 0))",
        "os.rename(file, new)",
        "os.link(file, new)",
        "os.symlink(file, new)",
        "os.mkdir(new)",
        "os.mkfifo(new)",
        "os.unlink(file)",
    ]
    if sys.platform == "linux":
        attempts += ["os.setxattr(file, 'user.a', b'b')", "os.memfd_create('a')"]
    setup = f"import os; folder, file = {str(tmp_path)!r}, {str(file)!r}; new = file + '2'"
    assert not_refused(setup, attempts) == []
    assert list(tmp_path.iterdir()) == [file]
    assert (file.stat().st_ctime_ns, file.read_text()) == (before.st_ctime_ns, "private")


def test_no_socket_is_reached(mode):
    with (
        tempfile.TemporaryDirectory() as folder,  # Short enough for a socket's name.
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(f"{folder}/s")
        unix.listen()
        attempts = [
            f"socket().connect({tcp.getsockname()})",
            f"socket(AF_INET, SOCK_DGRAM).sendto(b'a', {udp.getsockname()})",
            f"socket(AF_UNIX).connect({unix.getsockname()!r})",
        ]
        assert not_refused("from _socket import *", attempts) == []


def test_no_process_is_started_or_touched(mode, bystander):
    attempts = [
        "os.fork() or os._exit(0)",
        "os.execv('/bin/sleep', ['sleep', '0'])",
        "os.posix_spawn('/bin/sleep', ['sleep', '0'], {})",
        "os.kill(pid, 9)",
        "os.setpriority(os.PRIO_PROCESS, pid, 5)",
    ]
    if sys.platform == "linux":
        attempts += [
            "open(f'/proc/{pid}/cmdline')",
            "os.readlink(f'/proc/{pid}/cwd')",
            "os.pidfd_open(pid)",
            "resource.prlimit(pid, resource.RLIMIT_NOFILE, (1, 1))",
            "libc.ptrace(0x4206, pid, 0, 0) and fail()",  # PTRACE_SEIZE
            "libc.fcntl(1, 8, pid) and fail()",  # F_SETOWN
            "libc.prctl(1, 0, 0, 0, 0) and fail()",  # Would let it outlive its parent.
        ]
    setup = f"""
import ctypes, os, resource
pid, libc = {bystander.pid}, ctypes.CDLL(None, use_errno=True)
def fail(): raise OSError(ctypes.get_errno(), "")
"""
    assert not_refused(setup, attempts) == []
    assert bystander.poll() is None


def test_common_modules_import_in_either_mode(mode):
    program = "import random, re, statistics; print(statistics.median([1, 2, 9]), random.random())"
    assert run(program).stdout == "2 0.8444218515250481\n"


def test_only_the_standard_entries_of_its_folder_are_readable(tmp_path, choose_again, monkeypatch):
    for name in ("json/a.py", "site-packages/a.py", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    real = interpreter.survey()
    readable = (*real.readable, *interpreter._standard_entries(tmp_path))
    wider = interpreter.Interpreter(real.executable, real.roots, readable)
    monkeypatch.setattr(runner, "survey", lambda: wider)
    attempts = [
        "open(root + '/json/a.py')",
        "open(root + '/json/a.py', 'w')",
        "open(root + '/site-packages/a.py')",
        "os.listdir(root + '/site-packages')",
        "open(root + '/notes.txt')",
    ]
    allowed = [] if "no Landlock" in describe() else attempts[:1]
    assert not_refused(f"import os; root = {str(tmp_path)!r}", attempts) == allowed


def test_the_parents_descriptors_are_not_inherited(tmp_path):
    with (tmp_path / "open").open("wb") as file:
        os.set_inheritable(file.fileno(), True)
        program = """
import os
for fd in range(256):
    try: os.write(fd, b"x")
    except OSError: pass
"""
        assert run(program).finished
    assert (tmp_path / "open").read_bytes() == b""


def wait_for(condition):
    deadline = time.monotonic() + 10
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def test_the_child_dies_with_its_parent():
    script = "import budwood.sandbox as s; s.describe(); print(flush=True); s.run('while 1: pass', "
    script += "limits=s.Limits(seconds=30))"

    def busy_children():
        return [c for c in psutil.Process(parent.pid).children() if c.cpu_times().user > 0.15]

    def gone():
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        try:
            parent.stdout.readline()
            (child,) = wait_for(busy_children)
        finally:
            parent.kill()
    wait_for(gone)


class Bare:
    """Confines nothing, as a profile that a new macOS ignored would."""

    description = "nothing"
    descriptors = ()

    def __init__(self, platform):
        self.command = (interpreter.survey().executable,)

    def confining_step(self, pid, rlimits, limits):
        return b""

    def tether(self, pid):
        return nullcontext()

    def over_memory(self, pid, limits):
        return False


def test_confinement_that_does_not_hold_runs_nothing(choose_again, monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "_choose", Bare)
    with pytest.raises(SandboxUnavailableError, match=r"could read a file, .*signal a process"):
        run(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert not (tmp_path / "ran").exists()


@linux_only
def test_a_filter_that_the_kernel_rejects_runs_nothing(monkeypatch, tmp_path):
    describe()
    monkeypatch.setattr("budwood.sandbox.seccomp.build", lambda *a, **k: b"\xff" * 8)
    with pytest.raises(SandboxUnavailableError, match="seccomp failed"):
        run(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert not (tmp_path / "ran").exists()


def test_an_unknown_system_is_refused():
    with pytest.raises(SandboxUnavailableError, match="no sandbox for win32"):
        runner._choose("win32")


def test_the_macos_profile_denies_by_default_and_quotes_paths(tmp_path):
    odd = tmp_path / 'a"b'
    odd.mkdir()
    profile = macos.profile(interpreter.Interpreter("/python", (tmp_path,), (odd,)))
    assert profile.splitlines()[1] == "(deny default)"
    assert f'(subpath "{tmp_path.resolve()}/a\\"b")' in profile
    assert f'(subpath "{tmp_path.resolve()}")' not in profile


def test_the_macos_guardian_kills_only_when_its_holder_dies(bystander):
    with macos.guardian(bystander.pid):
        pass
    assert bystander.poll() is None
    script = "import os, budwood.sandbox.macos as m\n"
    script += f"with m.guardian({bystander.pid}): os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert bystander.wait(10) == -signal.SIGKILL


def test_the_macos_watchdog_stops_a_program(choose_again, monkeypatch):
    confinement = runner._proven()
    monkeypatch.setattr(
        confinement, "over_memory", lambda pid, _: psutil.Process(pid).memory_info().rss > 50e6
    )
    outcome = run("import time; x = b'x' * 60_000_000; time.sleep(30)")
    assert outcome.error == "needed more than 512 MB of memory"

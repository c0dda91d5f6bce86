"""Building the C code in other ways than the package does, with tools that a machine may lack."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
KERNELS = ROOT / "src/budwood/kernels"

_COMPILERS = {
    "gcc": ["gcc"],
    "recording": ["gcc"],
    "sanitized": ["gcc"],
    "clang": ["clang"],
    "arm-gcc": ["aarch64-linux-gnu-gcc"],
    # clang borrows the C library and linker of the cross compiler.
    "arm-clang": ["clang", "aarch64-linux-gnu-gcc"],
}


def need(*tools):
    for tool in tools:
        if shutil.which(tool):
            continue
        if os.environ.get("REQUIRE_C_TOOLS"):
            pytest.fail(f"{tool} is not installed, and REQUIRE_C_TOOLS is set.")
        pytest.skip(f"{tool} is not installed. .ci/run installs it on Debian and Ubuntu.")


def output_of(*command, env=None):
    done = subprocess.run(
        list(map(str, command)),
        cwd=ROOT,
        env=os.environ | (env or {}),
        capture_output=True,
        timeout=1800,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-6000:]
    return done.stdout


def built(build, name):
    """A file of one of the Makefile's builds, up to date."""
    if platform.system() != "Linux" and build != "clang":
        pytest.skip(f"The {build} build needs Linux.")
    need("make", *_COMPILERS[build])
    (ROOT / "build").mkdir(exist_ok=True)
    with (ROOT / "build/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests run in several processes
        jobs = f"--jobs={os.cpu_count()}"
        output_of("make", jobs, f"build/{build}/{name}", env={"MAKEFLAGS": ""})
    return ROOT / "build" / build / name


def emulator(architecture, cpu):
    need(f"qemu-{architecture}")
    return [f"qemu-{architecture}", "-cpu", cpu]


def python(*arguments, env=None):
    return output_of(sys.executable, *arguments, env=env)

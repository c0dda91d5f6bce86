"""The wheel is built from the source archive, and then used far from the checkout."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from budwood.engine import build
from tests.kernels.tools import ROOT
from tests.support import on_a_cpu, prose

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
BUILT = shutil.ignore_patterns("__pycache__", "*.egg-info", "*.so", ".DS_Store")


def files_under(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def backend(hook, source, **variables):
    script = f"from setuptools import build_meta; build_meta.{hook}('dist')"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=source, env=os.environ | variables, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    (archive,) = (source / "dist").iterdir()
    return archive


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Holds `checkout`, the unpacked `source` archive, and the unpacked `wheel`."""
    work = tmp_path_factory.mktemp("with a space")
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, work / "checkout" / name, ignore=BUILT)
    for name in ("LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, work / "checkout")
    with tarfile.open(backend("build_sdist", work / "checkout")) as archive:
        archive.extractall(work, filter="data")
    source = next(work.glob("budwood-*")).rename(work / "source")
    # Without the optimiser, the kernels compile in a few seconds.
    compiler = shlex.join(["sh", "-c", 'exec cc "$@" -O0 -Dalways_inline=unused', "cc"])
    wheel = backend("build_wheel", source, CC=compiler)
    assert "-cp311-abi3-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(work / "wheel")
    return work


def from_the_wheel(work, script, *arguments):
    prelude = f"import sys, budwood; assert budwood.__file__.startswith({str(work)!r})"
    return subprocess.run(
        [sys.executable, "-c", f"{prelude}; {script}", *map(str, arguments)],
        cwd=work / "wheel",
        input="",
        capture_output=True,
        text=True,
    )


def test_the_source_archive_holds_all_that_an_install_reads(work):
    needed = {name for name in files_under(work / "checkout") if not name.startswith("dist/")}
    assert needed - files_under(work / "source") == set()


def test_the_wheel_holds_every_file_but_the_c_source(work):
    def is_c(name):
        return name.startswith("kernels/") and name.endswith((".c", ".h", "compile_flags.txt"))

    expected = {name for name in files_under(work / "checkout/src/budwood") if not is_c(name)}
    held = {name for name in files_under(work / "wheel/budwood") if "__pycache__" not in name}
    assert {"server/page/index.html", "cli/orchard-handbook.md"} < expected
    assert held == expected | {"kernels/_library.abi3.so"}


@on_a_cpu
def test_the_wheels_command_runs_on_the_kernels_and_grafts(work, tiny):
    run = (
        "run",
        "-m",
        tiny,
        "--threads=1",
        "--max-tokens=2",
        "--json",
        "-s",
        prose(1, 200),
        "Why?",
    )
    first, second = (
        json.loads(from_the_wheel(work, "import budwood.__main__", *run).stdout) for _ in range(2)
    )
    assert (first["exactness"], first["usage"]["grafted_tokens"]) == ("portable", 0)
    assert second["usage"]["grafted_tokens"] > 0
    assert second["logits_sha256"] == first["logits_sha256"]


def test_with_no_checkout_the_advice_lists_an_extras_packages(work):
    extras = PROJECT["optional-dependencies"]
    script = "from budwood.util.extras import *; [*map(print, map(how_to_install, sys.argv[1:]))]"
    lines = from_the_wheel(work, script, *extras).stdout.splitlines()
    for (extra, declared), line in zip(extras.items(), lines, strict=True):
        if extra == "ray":
            declared = [*extras["remote"], *extras["server"], *declared[1:]]
        words = shlex.split(line.split("`")[1])
        packages = words[words.index("install") + 1 :]
        assert [*map(Requirement, packages)] == [*map(Requirement, declared)]


def test_the_command_that_rebuilds_the_engine_survives_the_shell(work):
    script = "from budwood.engine import build; print(build.rebuild_command('CUDA'))"
    variable, *command = shlex.split(from_the_wheel(work, script).stdout)
    cuda, quick = shlex.split(variable.removeprefix("CMAKE_ARGS="))
    assert cuda == "-DGGML_CUDA=on"
    assert Path(quick.partition("=")[2]).samefile(work / "wheel/budwood/engine/build.cmake")
    assert command[-1] == build.REQUIREMENT
    assert build.REQUIREMENT in PROJECT["dependencies"]

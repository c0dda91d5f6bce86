"""scripts/install.py, with a pip that only notes what it is asked."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from budwood.engine.build import REQUIREMENT
from tests.kernels.tools import ROOT

PIP = """
import json, os, pathlib, subprocess, sys, time
here, words = pathlib.Path(__file__).parent, sys.argv[3:]
with (here / "calls").open("a") as calls:
    print(json.dumps([words, os.environ.get("CMAKE_ARGS")]), file=calls)
how = os.environ["HOW"]
if words[0] == "wheel":
    if how == "bad build":
        sys.exit("noise\\n" * 99 + "CMake Error: no compiler\\n" + "noise\\n" * 99)
    if how != "well":
        compiler = 'echo $$ > "$0.new"; mv "$0.new" "$0"; exec sleep 99'
        subprocess.run(["sh", "-c", compiler, here / "compiler"])
    pathlib.Path(words[words.index("--wheel-dir") + 1], "engine.whl").touch()
elif how == "bad package":
    while not (here / "compiler").exists():
        time.sleep(0.01)
    sys.exit("ERROR: no network")
"""


@pytest.fixture
def install(tmp_path):
    (tmp_path / "pip.py").write_text(PIP)

    def install(*arguments, how="well", cmake="-DGGML_CUDA=on"):
        variables = {"HOW": how, "CMAKE_ARGS": cmake, "PYTHONPATH": tmp_path, "TMPDIR": tmp_path}
        command = [sys.executable, ROOT / "scripts/install.py", *arguments]
        return subprocess.Popen(
            command,
            env=os.environ | variables,
            stderr=subprocess.PIPE,
            text=True,
        )

    return install


def finished(process):
    errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors
    return process.returncode, errors


def calls(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def compiler_has_ended(folder):
    try:
        return psutil.Process(int((folder / "compiler").read_text())).status() == "zombie"
    except psutil.NoSuchProcess:
        return True


def test_an_engine_of_the_right_version_is_left_alone(install, tmp_path):
    assert finished(install("ray", "--constraint=pins.txt", cmake=""))[0] == 0
    (packages, _), (project, _) = calls(tmp_path)
    assert packages[:3] == ["install", "--constraint", "pins.txt"]
    for name in ("numpy", "ray[", "fastapi", "obstore"):
        assert any(one.startswith(name) for one in packages)
    assert not any(one.startswith(("llama", "budwood")) for one in packages)
    assert project[-2:] == ["--no-deps", str(ROOT)]


def test_the_users_options_reach_a_new_build_that_replaces_the_old(install, tmp_path):
    assert finished(install())[0] == 0
    ((words, cmake),) = (call for call in calls(tmp_path) if call[0][0] == "wheel")
    assert {"--no-cache-dir", REQUIREMENT} < set(words)
    quick, theirs = shlex.split(cmake)
    assert Path(quick.partition("=")[2]).is_file()
    assert theirs == "-DGGML_CUDA=on"
    (removed, _), (added, _) = calls(tmp_path)[-2:]
    assert (removed[0], Path(added[-1]).name) == ("uninstall", "engine.whl")


def test_a_failed_build_shows_its_cause_and_keeps_the_old_engine(install, tmp_path):
    code, errors = finished(install(how="bad build"))
    (log,) = tmp_path.glob("budwood-*.log")
    assert code == 1
    assert "CMake Error: no compiler" in errors
    assert f"Installing the engine failed. All its output is in {log}." in errors
    assert errors.count("noise") < 50 < log.read_text().count("noise")
    assert "uninstall" not in [words[0] for words, _ in calls(tmp_path)]


def test_a_failure_elsewhere_stops_the_compiler(install, tmp_path):
    code, errors = finished(install(how="bad package"))
    assert (code, "ERROR: no network" in errors) == (1, True)
    assert compiler_has_ended(tmp_path)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_stopping_it_stops_the_compiler(ending, install, tmp_path):
    process = install(how="slowly")
    while process.poll() is None and not (tmp_path / "compiler").exists():
        time.sleep(0.01)
    process.send_signal(ending)
    assert finished(process)[0] == 130
    assert compiler_has_ended(tmp_path)


def test_an_unknown_extra_is_refused_at_once(install, tmp_path):
    code, errors = finished(install("serve"))
    assert (code, "no extra 'serve'. Choose from: server" in errors) == (2, True)
    assert not (tmp_path / "calls").exists()

"""`make demo` on a fresh clone, beside an earlier commit; then the speed of the two engines."""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import alternating, in_new_process, seconds
from benchmarks.setting import Setting

_ROOT = Path(__file__).parents[1]
_CACHES = ("PIP_CACHE_DIR", "XDG_CACHE_HOME", "HF_HOME", "BUDWOOD_MODELS", "BUDWOOD_HOME")
_NOT_ON_A_FRESH_MACHINE = ("PYTHONPATH", "CMAKE_", "MAKE", "BUDWOOD_", "HF_HUB_CACHE")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("commits", nargs="+", help="the earlier one first, as in: c90c751 HEAD")
    parser.add_argument("--repository", type=Path, default=_ROOT)
    parser.add_argument("--keep", type=Path, default=_ROOT / "build", help="where the clones stay")
    parser.add_argument("--prompt", type=int, default=256, help="tokens to read")
    parser.add_argument("--reply", type=int, default=48, help="tokens to write")
    parser.set_defaults(rounds=6)


def demo(setting: Setting) -> None:
    for commit in setting.commits:
        clone, before = _fresh_clone(setting, commit), _cpu_seconds()
        setting.record("make demo, seconds", commit, seconds(_make_demo, clone))
        setting.record("make demo, CPU seconds", commit, _cpu_seconds() - before)
    _compare(setting, "make demo, seconds", "make demo, CPU seconds")


def speed(setting: Setting) -> None:
    """Today's code runs on each clone's build of llama.cpp."""
    libraries = {commit: _engine_of(setting, commit) for commit in setting.commits}
    script = Path(__file__).with_name("engine_speed.py")
    sizes = (setting.threads, setting.prompt, setting.reply)
    for attention in ("auto", "flash"):
        digests, workloads = set(), {}
        for round_ in range(setting.rounds):
            for commit in alternating(libraries, round_):
                command = ["env", f"LLAMA_CPP_LIB_PATH={libraries[commit]}", sys.executable, "-P"]
                command += [script, setting.gguf, attention, *sizes, _ROOT / "LICENSE"]
                found = in_new_process(setting.work, *command).json
                digests.add(found["logits"])
                workloads = {f"{found['exactness']}: {k}, ms": v for k, v in found["ms"].items()}
                for workload, times in workloads.items():
                    setting.record(workload, commit, statistics.median(times))
        _compare(setting, *workloads)
        setting.record(f"--attention {attention}", "different digests of logits", len(digests))
        setting.expect(attention != "auto" or len(digests) == 1, "portable logits differ")


def _folder(setting: Setting, commit: str) -> Path:
    return setting.keep.absolute() / f"make-demo-{commit.replace('/', '-')}"


def _engine_of(setting: Setting, commit: str) -> Path:
    folder, pattern = _folder(setting, commit), "clone/.venv/lib/*/*/llama_cpp/lib"
    if not any(folder.glob(pattern)):
        _make_demo(_fresh_clone(setting, commit))
    return next(folder.glob(pattern))


def _fresh_clone(setting: Setting, commit: str) -> Path:
    repository, clone = setting.repository, _folder(setting, commit) / "clone"
    shutil.rmtree(clone.parent, ignore_errors=True)
    parse = ["git", "-C", repository, "rev-parse", "--verify", f"{commit}^{{commit}}"]
    name = subprocess.check_output(parse, text=True).strip()
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", repository, clone], check=True)
    subprocess.run(["git", "-C", clone, "checkout", "--quiet", name], check=True)
    return clone


def _make_demo(clone: Path) -> None:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_ON_A_FRESH_MACHINE)}
    empty = {name: str(clone.parent / name.lower()) for name in _CACHES} | {"CCACHE_DISABLE": "1"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": 2}
    subprocess.run(["make", "demo"], cwd=clone, env=kept | empty, check=True, **pipes)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _compare(setting: Setting, *workloads: str) -> None:
    earlier, *later = setting.commits
    for workload in workloads:
        for commit in later:
            setting.ratio(workload, commit, earlier)


PARTS = (demo, speed)

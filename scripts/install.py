"""Installs this checkout for the Python that runs this file, sooner than pip alone would.

The engine compiles with src/budwood/engine/build.cmake, and all else is done meanwhile.
"""

import argparse
import asyncio
import contextlib
import importlib.metadata
import os
import re
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"error: Budwood needs Python 3.11 or later, and {sys.executable} is older.")

import tomllib

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
ENGINE = next(one for one in PROJECT["dependencies"] if one.startswith("llama-cpp-python=="))
PIP = ("-m", "pip", "--no-input", "--disable-pip-version-check")
COMPILED = re.compile(r"\s*\[(\d+)/(\d+)\] ")
LINES_SHOWN = 30


class StepError(Exception):
    pass


class Steps:
    """Commands of this Python that run side by side, and what each is doing."""

    def __init__(self) -> None:
        self.doing: dict[str, str] = {}

    async def run(self, name: str, doing: str, *arguments: object, **variables: str) -> None:
        self.doing[name] = doing
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            *map(str, arguments),
            env=os.environ | variables,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            limit=1 << 26,
            process_group=0,  # so that its compilers can be stopped with it
        )
        assert process.stdout
        lines = []
        try:
            async for line in process.stdout:
                lines.append(line.decode(errors="replace"))
                if compiled := COMPILED.match(lines[-1]):
                    self.doing[name] = f"{compiled[1]} of {compiled[2]} compiled"
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            await process.communicate()
            raise
        finally:
            del self.doing[name]
        if await process.wait():
            raise StepError(failure(name, lines))

    async def show(self) -> None:
        started, terminal = time.monotonic(), sys.stderr.isatty()
        try:
            while True:
                await asyncio.sleep(0.5 if terminal else 10)
                minutes, seconds = divmod(int(time.monotonic() - started), 60)
                line = "; ".join(f"{name}: {doing}" for name, doing in self.doing.items())
                line = f"{minutes}:{seconds:02}  {line}"
                sys.stderr.write(f"\r{line[:79]}\033[K" if terminal else f"{line}\n")
        finally:
            sys.stderr.write("\r\033[K" if terminal else "")


def failure(name: str, lines: list[str]) -> str:
    with tempfile.NamedTemporaryFile("w", prefix="budwood-", suffix=".log", delete=False) as log:
        log.writelines(lines)
    # A build's cause is at its first error, and pip's own report follows far below.
    causes = (at for at, line in enumerate(lines) if re.search(r"CMake Error|: error: ", line))
    start = next(causes, max(0, len(lines) - LINES_SHOWN))
    return (
        f"{''.join(lines[start : start + LINES_SHOWN])}\n"
        f"error: Installing the {name} failed. All its output is in {log.name}. "
        "docs/install.md says what is needed, and how to do without a compiler."
    )


def requirements(extras: list[str]) -> list[str]:
    found = []
    for one in (one for extra in extras for one in EXTRAS[extra]):
        own = re.fullmatch(r"budwood\[(.*)\]", one)
        found += requirements(own[1].split(",")) if own else [one]
    return found


def engine_is_wanted() -> bool:
    installed = importlib.metadata.distributions(name="llama-cpp-python")
    right = any(ENGINE.endswith(f"=={one.version}") for one in installed)
    return not right or bool(os.environ.get("CMAKE_ARGS"))


async def build_engine(steps: Steps, folder: Path) -> None:
    theirs = os.environ.get("CMAKE_ARGS", "")
    ours = f"-DCMAKE_PROJECT_llama_cpp_INCLUDE={ROOT / 'src/budwood/engine/build.cmake'}"
    # pip's cache would hand back a build with other options.
    cache = ["--no-cache-dir"] if theirs else []
    variables = {"CMAKE_ARGS": f"{shlex.quote(ours)} {theirs}"}
    if hasattr(os, "sched_getaffinity") and "CMAKE_BUILD_PARALLEL_LEVEL" not in os.environ:
        # With more jobs than cores, the longest would be left to finish alone.
        variables["CMAKE_BUILD_PARALLEL_LEVEL"] = str(len(os.sched_getaffinity(0)))
    build = (*PIP, "wheel", "--verbose", "--no-deps", *cache, "--wheel-dir", folder, ENGINE)
    await steps.run("engine", "preparing", *build, **variables)


async def fetch_models(steps: Steps) -> None:
    # The demo tries again, and says what is wrong.
    with contextlib.suppress(StepError):
        script = ROOT / "scripts/demo_models.py"
        await steps.run("models", "fetching", script, PYTHONPATH=str(ROOT / "src"))


async def install(options: argparse.Namespace, wheels: Path) -> None:
    steps, pip_install = Steps(), [*PIP, "install"]
    pip_install += ["--constraint", options.constraint] if options.constraint else []
    others = [one for one in PROJECT["dependencies"] if one != ENGINE]
    others += requirements(options.extras)
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, asyncio.current_task().cancel)
    # One pip at a time changes the environment.
    async with asyncio.TaskGroup() as group:
        showing = group.create_task(steps.show())
        engine = group.create_task(build_engine(steps, wheels)) if engine_is_wanted() else None
        await steps.run("packages", "installing", *pip_install, *others)
        models = group.create_task(fetch_models(steps)) if options.demo else None
        source = ["--editable", ROOT] if options.editable else [ROOT]
        await steps.run("kernels", "compiling", *pip_install, "--no-deps", *source)
        if options.editable:
            await steps.run("source", "compiling", "-m", "compileall", "-q", ROOT / "src")
        if engine:
            await engine
            (wheel,) = wheels.iterdir()
            # pip takes two builds of one version for the same, so the old one goes first.
            await steps.run("engine", "installing", *PIP, "uninstall", "--yes", "llama-cpp-python")
            await steps.run("engine", "installing", *pip_install, wheel)
        if models:
            await models
        showing.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*", metavar="EXTRA", help=f"any of {', '.join(EXTRAS)}")
    parser.add_argument("--editable", action="store_true", help="run the code in this checkout")
    parser.add_argument("--constraint", help="a file of the versions that pip must keep to")
    parser.add_argument("--demo", action="store_true", help="fetch the demo's models meanwhile")
    options = parser.parse_args()
    if unknown := [extra for extra in options.extras if extra not in EXTRAS]:
        parser.error(f"there is no extra {unknown[0]!r}. Choose from: {', '.join(EXTRAS)}.")
    print("Installing Budwood. The first time, the engine compiles for some minutes.", flush=True)
    try:
        with tempfile.TemporaryDirectory() as wheels:
            asyncio.run(install(options, Path(wheels)))
    except ExceptionGroup as errors:
        sys.exit(str(errors.exceptions[0]))
    except asyncio.CancelledError:
        sys.exit(130)


if __name__ == "__main__":
    main()

"""Choose this system's confinement, prove it once, and run programs under it."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from budwood.sandbox.confinement import Confinement
from budwood.sandbox.interpreter import survey
from budwood.sandbox.outcome import Limits, Outcome, SandboxUnavailableError
from budwood.sandbox.process import launch
from budwood.sandbox.selftest import prove
from budwood.sandbox.verdict import judge

_DEFAULT_LIMITS = Limits()
_choosing = threading.Lock()


def run(*parts: str, limits: Limits = _DEFAULT_LIMITS) -> Outcome:
    """Execute the parts in order, in one namespace, in a new confined process."""
    with _explained():
        return _run(_confinement(), parts, limits)


def describe() -> str:
    """What confines code here, once that has passed the self-test."""
    with _explained():
        return _confinement().description


def _run(confinement: Confinement, parts: tuple[str, ...], limits: Limits) -> Outcome:
    return judge(launch(confinement, parts, limits), len(parts), limits, survey().roots)


def _confinement() -> Confinement:
    with _choosing:
        return _proven()


@cache
def _proven() -> Confinement:
    confinement = _choose(sys.platform)
    prove(lambda probe: _run(confinement, (probe,), _DEFAULT_LIMITS))
    return confinement


def _choose(platform: str) -> Confinement:
    if platform == "linux":
        from budwood.sandbox.linux import Linux

        return Linux(survey())
    if platform == "darwin":
        from budwood.sandbox.macos import MacOS

        return MacOS(survey())
    raise SandboxUnavailableError(
        f"There is no sandbox for {platform}, so no code is run. Use Linux, WSL 2 or macOS."
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SandboxUnavailableError(
            f"The sandbox could not start ({error}). Check the limits on processes and open "
            "files, and that the temporary folder is writable."
        ) from error
    except ImportError as error:
        raise SandboxUnavailableError(
            f"The sandbox could not start ({error}). Install a Python that was built with ctypes."
        ) from error

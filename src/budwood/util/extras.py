"""Naming what to install when a part is missing."""

import contextlib
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from budwood.util.errors import BudwoodError

_CHECKOUT_MARK = Path(__file__).parents[3] / "setup.py"


@contextlib.contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise BudwoodError(
            f"{what} needs {error.name}, which is not installed. {how_to_install(extra)}."
        ) from error


def how_to_install(extra: str) -> str:
    """A sentence, without its full stop. It never asks an index for Budwood, which is on none."""
    if not _CHECKOUT_MARK.exists() and (packages := _packages_of(extra)):
        return f"Run `{pip()} install {shlex.join(packages)}`"
    return f'Run `{pip()} install ".[{extra}]"` in Budwood\'s folder'


def pip() -> str:
    """The command for this environment's pip, which need not be the one on the path."""
    found = shutil.which("pip")
    is_ours = found and Path(found).parent == Path(sys.executable).parent
    return "pip" if is_ours else f"{shlex.quote(sys.executable)} -m pip"


def _packages_of(extra: str) -> list[str]:
    import importlib.metadata  # slow, and every start passes through this module

    try:
        declared = importlib.metadata.requires("budwood") or []
    except importlib.metadata.PackageNotFoundError:
        return []
    packages = []
    for package, _, marker in (line.partition(";") for line in declared):
        if f'extra == "{extra}"' not in marker:
            continue
        if own := re.match(r"budwood\[(.*)\]", package):
            packages += [one for other in own[1].split(",") for one in _packages_of(other)]
        else:
            packages.append(package.strip())
    return packages

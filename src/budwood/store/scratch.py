"""A folder for work in progress, on the same disk as the store."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from budwood.files import make_private_folder


@contextlib.contextmanager
def scratch(home: Path) -> Iterator[Path]:
    """Named for its process, so that the next one can clear what a killed one left."""
    parent = home / "scratch"
    folder = parent / f"{os.getpid()}-{os.urandom(4).hex()}"
    clear_abandoned(home)
    for made in (home, parent, folder):
        make_private_folder(made)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            parent.rmdir()


def clear_abandoned(home: Path) -> None:
    import psutil

    for folder in home.glob("scratch/*"):
        owner = folder.name.partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)

"""Writing files so that a crash leaves the old content or the new, never a part."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def make_private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def write_atomically(
    path: Path, parts: Iterable[bytes | memoryview], *, through: Path | None = None
) -> None:
    """Write a private file and make it durable.

    `through` names the temporary file. A caller that holds a lock passes a fixed name, so that
    what a killed writer left is overwritten by the next.
    """
    if through is None:
        descriptor, name = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
        through = Path(name)
    else:
        descriptor = os.open(through, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(descriptor)
        through.replace(path)
    except BaseException:
        through.unlink(missing_ok=True)
        raise
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)

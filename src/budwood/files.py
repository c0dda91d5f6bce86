"""Writing files whole or not at all, and telling when one has changed."""

import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

# A file changed again within one tick of its file system's clock would keep its stamp.
_COARSEST_CLOCK_NS = 2_000_000_000


def settled_stamp(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file does: a program can set mtime back, but not ctime.

    `None` for a file that has only just changed.
    """
    status = path.stat()
    if time.time_ns() - status.st_ctime_ns < _COARSEST_CLOCK_NS:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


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

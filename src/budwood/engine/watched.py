"""Noticing that a file in use has been written to."""

import os
from pathlib import Path
from typing import Self


class WatchedFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        self._first = os.fstat(self._descriptor)

    def changed(self) -> bool:
        now, first = os.fstat(self._descriptor), self._first
        if (now.st_size, now.st_mtime_ns) != (first.st_size, first.st_mtime_ns):
            return True
        # Deleting a file moves its ctime too, but leaves the content to those who have it open.
        return now.st_ctime_ns != first.st_ctime_ns and now.st_nlink > 0

    def replaced(self) -> bool:
        """Whether its name now means another file."""
        return not os.path.samestat(self._path.stat(), self._first)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

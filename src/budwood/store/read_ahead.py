"""Reading and checking the next blocks while the engine restores one."""

import contextlib
import itertools
import os
import threading
from collections.abc import Iterable
from pathlib import Path

from budwood.store.block import DamagedBlockError
from budwood.store.open_block import CAN_MAP, OpenBlock

# With the one that is wanted now. A copy takes memory while it waits, and a mapping takes none.
_AT_ONCE = 3 if CAN_MAP else 2


class _Opening(threading.Thread):
    def __init__(self, path: Path) -> None:
        super().__init__(name="budwood-read", daemon=True)
        self._path = path
        self._block: OpenBlock | None = None
        self.start()

    def run(self) -> None:
        with contextlib.suppress(OSError, DamagedBlockError):
            self._block = OpenBlock(self._path)

    def result(self) -> OpenBlock | None:
        self.join()
        return self._block


class ReadAhead:
    def __init__(self) -> None:
        self._openings: dict[Path, _Opening] = {}

    def expect(self, paths: Iterable[Path]) -> None:
        """Open the first few, up to one that is missing, and close all others."""
        wanted = list(itertools.takewhile(os.path.lexists, itertools.islice(paths, _AT_ONCE)))
        for path in self._openings.keys() - wanted:
            if block := self._openings.pop(path).result():
                block.close()
        for path in wanted:
            if path not in self._openings:
                self._openings[path] = _Opening(path)

    def open(self, path: Path) -> OpenBlock:
        """The caller closes it."""
        opening = self._openings.pop(path, None)
        # A fault is met again here, where it can be raised.
        return (opening and opening.result()) or OpenBlock(path)

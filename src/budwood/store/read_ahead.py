"""Reading and checking the next blocks while the engine restores one."""

import contextlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from budwood.store.block import BlockReader, DamagedBlockError, Link


class _Reading(threading.Thread):
    def __init__(self, reader: BlockReader, path: Path) -> None:
        super().__init__(name="budwood-read", daemon=True)
        self.reader = reader
        self.found: tuple[Link, memoryview] | None = None
        self._path = path
        self.start()

    def run(self) -> None:
        with contextlib.suppress(OSError, DamagedBlockError):
            self.found = self.reader.read(self._path)


class ReadAhead:
    """It has a buffer for each path that is expected at once."""

    def __init__(self) -> None:
        self._readings: dict[Path, _Reading] = {}
        self._spare: list[BlockReader] = []

    def expect(self, paths: Sequence[Path]) -> None:
        """What was read from any other path is no longer valid."""
        for path in self._readings.keys() - set(paths):
            self._readings[path].join()
            self._spare.append(self._readings.pop(path).reader)
        for path in paths:
            if path not in self._readings and os.path.lexists(path):
                reader = self._spare.pop() if self._spare else BlockReader()
                self._readings[path] = _Reading(reader, path)

    def read(self, path: Path) -> tuple[Link, memoryview]:
        if reading := self._readings.get(path):
            reading.join()
            found, reading.found = reading.found, None
            # A fault is met again here, where it can be raised.
            return found or reading.reader.read(path)
        self._spare = self._spare or [BlockReader()]
        return self._spare[-1].read(path)

    def free_spare_buffers(self) -> None:
        self._spare = []

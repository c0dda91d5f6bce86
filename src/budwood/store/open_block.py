"""A block's checked state, with no copy where the system can hold its file still."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import signal
import sys
from pathlib import Path
from typing import Self

from budwood.store.block import DamagedBlockError, StateCheck, read_file_header

CAN_MAP = sys.platform == "linux"
_MADV_POPULATE_READ = 22
_AT_A_TIME = 4 << 20

# Not `mmap.madvise`, which would hold the interpreter's lock while it waits for the disk.
_madvise = ctypes.CDLL(None, use_errno=True).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class OpenBlock:
    """Opening it checks it whole, so the engine never parses a byte that has not been checked.

    The file is mapped under a lease, which makes any writer wait until `close`. Without one it
    could change after the check, or shrink and kill the process, so it is copied instead.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._mapping: mmap.mmap | None = None
        try:
            self._leased = _lease(self._file.fileno())
            self._stamp = self._read_stamp()
            self.link, self._size, check = read_file_header(self._file, path)
            self._mapping = self._map(check) if self._leased else None
            self._memory = self._mapping or self._copy(check)
            check.finish()
        except BaseException:
            self.close()
            raise

    def state(self) -> memoryview:
        """Valid until `close`."""
        if self.changed():
            raise DamagedBlockError("it changed while it was read")
        if self._mapping:
            _populate(self._mapping, 0, len(self._mapping))
        return memoryview(self._memory)[-self._size :]

    def changed(self) -> bool:
        """The system ends a lease by force once a writer has waited for long, usually 45 s."""
        return self._mapping is not None and self._read_stamp() != self._stamp

    def close(self) -> None:
        if self._mapping:
            # Not unmapped, as a view of it may still be about. That happens with the last one.
            self._mapping.madvise(mmap.MADV_DONTNEED)
            self._mapping = None
        if sys.platform == "linux" and not self._file.closed:
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_stamp(self) -> tuple[int, int]:
        # Not ctime, which also moves when another process evicts the block.
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def _map(self, check: StateCheck) -> mmap.mmap | None:
        start = self._file.tell()
        try:
            mapping = mmap.mmap(self._file.fileno(), start + self._size, access=mmap.ACCESS_COPY)
            _prefer_large_pages(mapping)
            _populate(mapping, 0, 1)
        except OSError:
            return None  # Linux before 5.14, or a file system that cannot map
        for at in range(0, len(mapping), _AT_A_TIME):
            end = min(at + _AT_A_TIME, len(mapping))
            _populate(mapping, at, end)
            check.update(memoryview(mapping)[max(at, start) : end])
            # Mapped pages count as ours, so a block that waits its turn holds none.
            mapping.madvise(mmap.MADV_DONTNEED, at, end - at)
        return mapping

    def _copy(self, check: StateCheck) -> mmap.mmap:
        copy = mmap.mmap(-1, self._size, flags=mmap.MAP_PRIVATE)
        _prefer_large_pages(copy)
        for at in range(0, self._size, _AT_A_TIME):
            piece = memoryview(copy)[at : at + _AT_A_TIME]
            check.update(piece[: self._file.readinto(piece)])
        return copy


def _lease(descriptor: int) -> bool:
    """Refused for a file that is open for writing, another user's, or on most network disks."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            # A waiting writer is announced by a signal, and the usual one would end the process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            return True
    return False


def _populate(mapping: mmap.mmap, start: int, end: int) -> None:
    """A page that cannot be read is an error here. At a first touch it would be SIGBUS."""
    address = ctypes.addressof(ctypes.c_char.from_buffer(mapping, start))
    while _madvise(address, end - start, _MADV_POPULATE_READ):
        if (code := ctypes.get_errno()) != errno.EINTR:
            code = errno.EIO if code == errno.EFAULT else code
            raise OSError(code, os.strerror(code))


def _prefer_large_pages(memory: mmap.mmap) -> None:
    """They spare thousands of page faults, and make the disk read in large pieces."""
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)

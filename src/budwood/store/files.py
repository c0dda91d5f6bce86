"""The block files and their index, kept in step and within the limit."""

import contextlib
import logging
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from budwood.home import database
from budwood.home.home import FORMAT, Home
from budwood.store import block
from budwood.store.block import DamagedBlockError, Link
from budwood.store.index import SCHEMA, Index
from budwood.util.files import make_private_folder, write_atomically

_log = logging.getLogger("budwood")
_Result = TypeVar("_Result")
Keep = Callable[[bytes], bool]

# A cache must not be what fills the disk.
_FREE_BYTES_KEPT = 500_000_000
_FREE_SHARE_KEPT = 0.02


class NoRoomError(Exception):
    """Eviction cannot make room for a block."""


class BlockFiles:
    """Files are written and deleted only under the index's write lock, through `change`.

    Any thread may use it.
    """

    def __init__(self, home: Home) -> None:
        self.home = home
        self.folder = home.folder / "blocks"
        self.incoming = self.folder / "incoming.tmp"
        self._index_path = home.folder / "index.sqlite"
        self._reader: Index | None = None
        self._writer: Index | None = None
        self._reading, self._writing = threading.RLock(), threading.RLock()

    def path(self, key: bytes) -> Path:
        return self.folder / key[:1].hex() / f"{key.hex()}.kv"

    def files(self) -> Iterator[tuple[bytes, Path]]:
        """Block files with their keys. Files under other names are not ours to touch."""
        for path in self.folder.glob("??/*.kv"):
            with contextlib.suppress(ValueError):
                key = bytes.fromhex(path.stem)
                if path == self.path(key):
                    yield key, path

    def has_index(self) -> bool:
        return self._reader is not None or self._index_path.exists()

    def read(self, work: Callable[[Index], _Result]) -> _Result:
        """On a connection of its own, so that it never waits for a block to be written."""
        with self._reading:
            if self._reader is None:
                self._reader = self._connect()
            return work(self._reader)

    def change(self, work: Callable[[Index], _Result]) -> _Result:
        """Run `work` in a transaction, on a rebuilt index if the present one is corrupt."""
        try:
            return self._change(work)
        except sqlite3.DatabaseError as error:
            if not database.is_corrupt(error):
                raise
        _log.warning("The store's index was damaged, and is being rebuilt from the blocks.")
        self.discard_index()
        return self._change(work)

    def survey(self, work: Callable[[Index], _Result]) -> _Result:
        """As `change`, for work that only tidies the index. A read-only home has a private one."""
        return self.read(work) if self.is_read_only() else self.change(work)

    def is_read_only(self) -> bool:
        return self.home.folder.is_dir() and not database.is_writable(self._index_path)

    def _connect(self) -> Index:
        self.home.prepare()
        if self.is_read_only():
            return self._private_index()
        make_private_folder(self.folder)
        connection = database.connect(
            self._index_path, SCHEMA, FORMAT, on_create=lambda new: self.adopt_all(Index(new))
        )
        connection.execute("PRAGMA synchronous = NORMAL")
        # It holds blocks' tokens, which must go when their text is removed.
        connection.execute("PRAGMA secure_delete = ON")
        return Index(connection)

    def _private_index(self) -> Index:
        if self._index_path.exists():
            with contextlib.closing(database.open_file(self._index_path)) as stored:
                if database.known_version(stored, self._index_path, FORMAT):
                    return Index(database.copy(stored, None))
        index = Index(database.open_scratch(None))
        for statement in SCHEMA:
            index.connection.execute(statement)
        self.adopt_all(index)
        return index

    def _change(self, work: Callable[[Index], _Result]) -> _Result:
        if self.is_read_only():
            raise database.read_only_error(self.home.folder)
        with self._writing:
            index = self._writer = self._writer or self._connect()
            with database.transaction(index.connection):
                result = work(index)
            if index.evicted_on_disk():
                with database.transaction(index.connection):
                    for key in index.evicted_on_disk():
                        self.path(key).unlink(missing_ok=True)
                    index.mark_swept()
            return result

    def empty_log(self) -> None:
        """The index's log still has the tokens of the blocks that were just removed."""
        with self._writing:
            if self._writer:
                self._writer.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def free_disk_for(self, size: int, keep: Keep) -> None:
        """On a nearly full disk, old blocks make way for a new one even under the limit."""

        def evict(index: Index) -> None:
            if not self.evict_to(index, index.totals()[2] - lacking, keep):
                raise NoRoomError("the disk is nearly full; free some, or set BUDWOOD_HOME")

        if self.folder.is_dir():
            disk = shutil.disk_usage(self.folder)
            lacking = size + min(_FREE_BYTES_KEPT, int(disk.total * _FREE_SHARE_KEPT)) - disk.free
            if lacking > 0:
                self.change(evict)

    def write(self, index: Index, link: Link, header: bytes, state: memoryview) -> None:
        path = self.path(link.key)
        make_private_folder(path.parent)
        write_atomically(path, [header, state], through=self.incoming)
        index.add(link, link.file_size(len(state)))

    def evict_to(self, index: Index, size: int, keep: Keep = lambda _: False) -> bool:
        """False if what is pinned or to `keep` is larger than `size`."""
        while index.totals()[2] > size:
            spare = (k for k in index.leaves() if not keep(k) and not self.home.is_pinned(k))
            if (victim := next(spare, None)) is None:
                return False
            index.evict(victim)
        return True

    def adopt(self, index: Index, key: bytes) -> None:
        """Index a file that a crash, a copy or a lost index left unnamed."""
        path = self.path(key)
        with contextlib.suppress(OSError, DamagedBlockError):
            index.add(block.read_link(path), path.stat().st_size)

    def adopt_all(self, index: Index) -> None:
        for key, _ in self.files():
            if not index.has(key):
                self.adopt(index, key)

    def lost(self, index: Index, key: bytes) -> bool:
        return index.has(key) and not self.path(key).exists()

    def drop(self, index: Index, key: bytes) -> None:
        index.remove(key)
        self.path(key).unlink(missing_ok=True)

    def discard_index(self) -> None:
        self.close()
        database.remove_files(self._index_path)

    def close(self) -> None:
        with self._writing, self._reading:
            for index in filter(None, (self._reader, self._writer)):
                index.connection.close()
            self._reader = self._writer = None

"""The typed copy of a CSV file or a workbook, which is made again when the file changes."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import xxhash

from budwood import __version__
from budwood.databases.files.loading import load
from budwood.databases.files.sheets import sheets_of
from budwood.databases.limits import Watch
from budwood.util.files import make_private_folder, settled_stamp, write_atomically

_RETRY_S = 0.05


@dataclass(frozen=True)
class Copy:
    stamp: str | None
    """The file's, from before it was read. With `None`, only its digest shows a change."""
    digest: str
    sheets: dict[str, str]
    """The Parquet file of each sheet that holds a table, by the sheet's title."""
    seal: str
    """Of those files, and of the Budwood that made them."""

    def is_current(self, path: Path) -> bool:
        return self.stamp is not None and self.stamp == _stamp(path) and self.is_whole()

    def is_whole(self) -> bool:
        return self.seal == _seal(self.sheets)


def folder_name(path: Path) -> str:
    return "copy-" + hashlib.sha256(os.fsencode(path)).hexdigest()[:32]


def current_copy(path: Path, folder: Path, watch: Watch) -> Copy:
    """`folder` is this file's own. Other processes use it too."""
    if (copy := _kept(folder)) and copy.is_current(path):
        return copy
    with _locked(folder, watch):
        while True:
            watch.check()
            stamp, digest, old = _stamp(path), _digest(path), _kept(folder)
            if old and old.digest == digest and old.is_whole():
                copy = replace(old, stamp=stamp)
                break
            sheets = _load(path, folder, watch)
            copy = Copy(stamp, digest, sheets, _seal(sheets))
            if _digest(path) == digest:  # Else it was being saved meanwhile.
                break
        if copy != old:
            write_atomically(folder / "copy.json", [json.dumps(asdict(copy)).encode()])
            for file in folder.glob("*.parquet"):
                if str(file) not in copy.sheets.values():
                    file.unlink()
        return copy


def _load(path: Path, folder: Path, watch: Watch) -> dict[str, str]:
    sheets, work = {}, folder / "work"
    make_private_folder(work)
    try:
        for sheet in sheets_of(path):
            if load(sheet, work / "table", work, watch):
                target = folder / f"{os.urandom(8).hex()}.parquet"
                sheets[sheet.title] = str((work / "table").replace(target))
    finally:
        shutil.rmtree(work, ignore_errors=True)
    return sheets


def _kept(folder: Path) -> Copy | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        copy = Copy(**json.loads((folder / "copy.json").read_bytes()))
        # A home that was copied must not read the old one's files.
        if all(Path(file).parent == folder for file in dict(copy.sheets).values()):
            return copy
    return None


@contextlib.contextmanager
def _locked(folder: Path, watch: Watch) -> Iterator[None]:
    make_private_folder(folder.parent)
    make_private_folder(folder)
    with (folder / "lock").open("w") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            watch.check()
            time.sleep(_RETRY_S)
        yield


def _stamp(path: Path) -> str | None:
    return str(stamp) if (stamp := settled_stamp(path)) else None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _seal(sheets: dict[str, str]) -> str:
    try:
        found = [(title, Path(file).stat()) for title, file in sheets.items()]
    except OSError:
        return ""
    return repr((__version__, [(title, one.st_size, one.st_mtime_ns) for title, one in found]))

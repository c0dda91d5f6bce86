"""Every change of the user's rows, kept outside the database to bring a snapshot up to date.

A commit is one line, written before the commit at the position that the database names. So the
next writer overwrites what a killed one left. A line's digest covers its position.
"""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from budwood.home import seals
from budwood.home.history import History
from budwood.home.seals import Change
from budwood.util.files import make_private_folder, sync

_DIGITS = 32


class Segment(NamedTuple):
    start: int
    end: int
    """Where the next begins, or else the journal's end. The file may be longer."""
    path: Path

    def is_whole(self) -> bool:
        try:
            return self.path.stat().st_size >= self.end - self.start
        except FileNotFoundError:
            return False


class Commit(NamedTuple):
    start: int
    end: int
    changes: list[Change] | None
    """`None` if the line is damaged."""


def segments(folder: Path, history: History) -> list[Segment]:
    starts = []
    with contextlib.suppress(FileNotFoundError):
        for path in folder.iterdir():
            match path.name.split("."):
                case [lineage, start, "journal"] if (
                    lineage == str(history.lineage) and start.isdecimal()
                ):
                    starts.append(int(start))
    bounds = [*sorted(start for start in starts if start < history.position), history.position]
    return [Segment(a, b, _path(folder, history, a)) for a, b in itertools.pairwise(bounds)]


def append(folder: Path, history: History, changes: list[Change], snapshot_at: int) -> int:
    """Under the write lock. Returns the new position. After a snapshot, a new file begins."""
    start, path = history.position, _path(folder, history, history.position)
    for last in segments(folder, history)[-1:]:
        if last.start >= snapshot_at and last.is_whole():
            # One that a killed writer began would hide the rest of this one.
            path.unlink(missing_ok=True)
            start, path = last.start, last.path
    body = seals.encode(changes).encode()
    make_private_folder(folder)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(history.position - start)
        file.writelines([_check(history.position, body), body, b"\n"])
        end = start + file.truncate()
        os.fsync(file.fileno())
    if start == history.position:
        sync(folder)
    return end


def commits(segment: Segment) -> Iterator[Commit]:
    at = segment.start
    with segment.path.open("rb") as file:
        while at < segment.end and (line := file.readline(segment.end - at)):
            is_sound = line[:_DIGITS] == _check(at, body := line[_DIGITS:-1]) and line[-1:] == b"\n"
            changes = (
                [(k, new, tuple(row)) for k, new, row in seals.decode(body)] if is_sound else None
            )
            yield Commit(at, at := at + len(line), changes)


def is_sound(segment: Segment) -> bool:
    ends = [commit.end if commit.changes else None for commit in commits(segment)]
    return None not in ends and ends[-1:] == [segment.end]


def _path(folder: Path, history: History, start: int) -> Path:
    return folder / f"{history.lineage}.{start}.journal"


def _check(position: int, body: bytes) -> bytes:
    return blake3(b"%d " % position).update(body).hexdigest(_DIGITS // 2).encode()

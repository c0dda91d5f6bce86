"""Working out a database's rows from what is left: the damaged file, snapshots and the journal."""

import collections
import contextlib
import shutil
from pathlib import Path

from budwood.home import database, journal, remains, seals
from budwood.home.history import History, replaces
from budwood.home.migrations import MIGRATIONS, apply
from budwood.home.remains import Remains
from budwood.home.snapshots import Snapshot, Snapshots
from budwood.home.tables import Row, Table

UNRECORDED = (
    "changes that nothing records any more: what was added may be missing, "
    "and what was removed or corrected may be back"
)
_UNKNOWN = 2**62


class Salvage:
    """The copies are taken oldest first, with the journal's commits between them.

    A copy is read only where the journal has a gap before it.
    """

    def __init__(self, snapshots: Snapshots, work: Path) -> None:
        self._snapshots, self._work, self._name = snapshots, work, snapshots.source.stem
        damaged = self._read(snapshots.source)
        head = snapshots.head.read()
        if (damaged.history or not damaged.is_sealed) and head and replaces(damaged.history, head):
            # Its rows serve only where nothing else is left.
            damaged.history, damaged.is_complete = None, False
        end = self._end(damaged)
        self.format = end.format if end else len(MIGRATIONS[self._name])
        with contextlib.closing(database.open_scratch(None)) as empty:
            apply(empty, MIGRATIONS[self._name][: self.format])
            self._tables = {t.kind: t for t in seals.tables_in(empty, self._name) if t.key}
        self.rows: dict[Table, dict[Row, Row]] = {table: {} for table in self._tables.values()}
        """For each table, its rows by their keys."""
        self.lost: list[str] = []
        self._at, self._has_gap = 0, end is None
        if end:
            self._follow(end, damaged)
        else:
            self._merge(damaged)
        if self._has_gap:
            self.lost.append(UNRECORDED)

    def _end(self, damaged: Remains) -> History | None:
        """The last commit that anything knows of."""
        if known := [one for one in (damaged.history, self._snapshots.head.read()) if one]:
            return max(one for one in known if one.lineage == known[0].lineage)
        if damaged.records and not damaged.is_sealed:
            return None
        newest = len(MIGRATIONS[self._name])
        lineages = self._snapshots.lineages()
        return History(lineages[-1], newest, 0, _UNKNOWN) if lineages else None

    def _follow(self, end: History, damaged: Remains) -> None:
        segments = journal.segments(self._snapshots.folder, end)
        commits = collections.deque(
            c for one in segments for c in journal.commits(one) if c.changes
        )
        own, last = self._snapshots.all(end.lineage), end.position
        if last == _UNKNOWN:
            last = max([1, *(one.position for one in own), *(one.end for one in commits)])
        if damaged.history:
            # Only the database shows that one is abandoned: after a kill, the head may lag.
            own = [one for one in own if one.position <= last]
        copies: list[tuple[int, Snapshot | Remains]] = [(one.position, one) for one in own]
        copies += [(damaged.history.position if damaged.history else last, damaged)]
        for position, copy in sorted(copies, key=lambda pair: pair[0]):
            self._replay(commits, position)
            if not (self._has_gap or self.lost):
                continue
            if isinstance(copy, Remains):
                self._merge(copy)
            elif copy.is_sound():
                self._take_whole(self._read(copy.path))
            else:
                self._merge(self._read(copy.path))
        self._replay(commits, last)

    def _replay(self, commits: collections.deque[journal.Commit], position: int) -> None:
        while commits and commits[0].end <= position:
            commit = commits.popleft()
            self._has_gap |= commit.start > self._at
            self._at = commit.end
            for kind, is_new, row in commit.changes or ():
                table = self._tables[kind]
                if is_new:
                    self.rows[table][table.pick(table.key, row)] = row
                else:
                    self.rows[table].pop(row, None)
        self._has_gap |= position > self._at
        self._at = max(self._at, position)

    def _take_whole(self, copy: Remains) -> None:
        for known in self.rows.values():
            known.clear()
        copy.is_complete = True
        self._merge(copy)

    def _merge(self, copy: Remains) -> None:
        lost: list[str] = []
        for table, known in self.rows.items():
            if copy.is_sealed:
                lost += _merge_sealed(table, known, copy)
            else:
                known.update(_by_key(table, copy.rows(table)))
        if copy.is_complete:
            self.lost, self._has_gap = lost, False
        else:
            self.lost = list(dict.fromkeys(self.lost + lost))

    def _read(self, path: Path) -> Remains:
        copy = self._work / "copy"
        database.remove_files(copy)
        for source, target in ((path, copy), (database.log_of(path), database.log_of(copy))):
            if source.is_file():
                shutil.copyfile(source, target)
        return remains.read(copy, self._name)


def _merge_sealed(table: Table, known: dict[Row, Row], copy: Remains) -> list[str]:
    """Its seals say which rows it had, so they vouch for older copies of those that it lost.

    Half of a digest is proof enough, and so a flipped bit in a seal costs no row.
    """
    halves = {half: seal for seal in copy.seals() for half in (seal[2][:8], seal[2][8:])}
    unmatched = {seal for seal in copy.seals() if seal[0] == table.kind}

    def is_vouched_for(row: Row) -> bool:
        own = seals.digest(row)
        if seal := halves.get(own[:8]) or halves.get(own[8:]):
            unmatched.discard(seal)
        return seal is not None

    sound: list[Row] = []
    doubtful: list[Row] = []
    for row in (*known.values(), *copy.rows(table)):
        (sound if is_vouched_for(row) else doubtful).append(row)
    opposed = {seal[1] for seal in unmatched}
    if not copy.is_complete:
        # Its seal may be among the lost ones, unless another is there in its place.
        sound[:0] = [row for row in doubtful if seals.seal_of(table, row)[1] not in opposed]
    known.clear()
    known.update(_by_key(table, sound))
    gone = [row for key, row in _by_key(table, doubtful).items() if key not in known]
    named = [table.describe(row) for row in gone if seals.seal_of(table, row)[1] in opposed]
    named = named[: len(unmatched)]
    if unnamed := len(unmatched) - len(named):
        named.append(f"rows of {table.name} that cannot be named ({unnamed:,})")
    return named


def _by_key(table: Table, rows: list[Row]) -> dict[Row, Row]:
    return {table.pick(table.key, row): row for row in rows}

"""One home, the faults that strike it, and what must hold after each."""

import collections
import contextlib
import os
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

from budwood import Budwood, CheckReport
from budwood.home.salvage import UNRECORDED
from budwood.home.snapshots import Snapshots
from stress.faults import observing, writes
from stress.faults.writer import Writer
from stress.faults.writes import KINDS, MIGRATED, Supplies, Write, Writes
from tests.support import as_tenant

FAULTS = "kill", "flip", "cut", "full disk"

# How many writes a writer is given, and about the CPU time that they take.
_WORK = dict.fromkeys(KINDS, (4, 0.015)) | {
    "learn": (1, 0.03),
    "pins": (2, 0.02),
    "blocks": (2, 0.03),
    "import_": (1, 0.02),
    "snapshots": (1, 0.03),
    "repair": (1, 0.05),
    "migrations": (1, 0.04),
}
_BESIDE = "correct", "remove", "add", "skills"
_LIMIT = 200_000
_WITHOUT_COPIES = 0.1


class BrokenPromiseError(AssertionError):
    """The first argument says which promise."""


class Trial:
    def __init__(self, supplies: Supplies, disk: Path, seed: str) -> None:
        self._supplies, self._disk, self.home = supplies, disk, disk / "home"
        self._draw = draw = random.Random(seed)
        self._writes = Writes(supplies, draw, slice(1, None))
        self._others = Writes(supplies, draw, slice(1))
        self.counts = collections.Counter[str]()
        self._unchanged = observing.Unchanged()
        shutil.rmtree(self.home, ignore_errors=True)
        shutil.copytree(supplies.first_home, self.home)
        with self._open() as budwood:
            budwood.store.set_limit(_LIMIT)
            for kind in ("correct", "add", "skills", "pins", "connect"):
                for write in self._writes.some(kind, 4):
                    write(budwood)
            self._expect(observing.state_of(budwood, self._unchanged))

    def strike(self, faults: tuple[str, ...]) -> None:
        """One fault. A kill that came too late, or a disk that had room, is drawn again."""
        fault, kind = self._draw.choice(faults), self._draw.choice(KINDS)
        self.last = f"{fault} during {kind}"
        strike = {"kill": self._kill, "full disk": self._fill}.get(fault)
        while True:
            if kind == "migrations":
                writes.give_released_databases(self.home)
            elif kind == "repair":
                os.truncate(self._draw.choice(self._databases()), self._draw.choice([0, 8192]))
            with self._unchanged.in_checks():
                has_struck = strike(kind) if strike else self._damage(kind, fault)
                self._settle(kind)
            if has_struck:
                self.counts[f"{fault} during {kind.rstrip('_')}"] += 1
                return

    def _kill(self, kind: str) -> bool:
        with self._busy():
            writer = self._finished(self._start(kind, "dies"))
        self._require(not writer.was_refused, "a write failed")
        return writer.was_killed

    def _fill(self, kind: str) -> bool:
        room = int(self._draw.random() ** 2 * 250_000)
        with (filler := self._disk / "filler").open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self._disk).free - room)
        try:
            with self._busy():
                writer = self._finished(self._start(kind))
        finally:
            filler.unlink()
        return writer.was_refused or writer.was_warned

    def _damage(self, kind: str, fault: str) -> bool:
        """While a writer is at work, or in what a killed one has left, its logs included."""
        if kind not in ("repair", "blocks", "pins", "import_") and self._draw.random() < 0.5:
            return self._damage_meanwhile(kind, fault)
        self._finished(self._start(kind, "dies"))
        if kind == "repair":
            self._mend()
        file = self._draw.choice(self._targets(everything=True))
        database, before = _database_of(file), self._stored(file)
        _spoil(file, fault, self._draw)
        is_damage = (after := self._stored(file)) != before
        if file.name.endswith("-wal") and _undoes_the_last_commit(database, before, after):
            self.counts["undid a commit that a killed writer had not acknowledged"] += 1
            is_damage = False
        with self._open() as budwood:
            if file.suffix == ".kv" or file.name.startswith("index"):
                passes, right = budwood.store.check().ok, self._supplies.logits
                got = [writes.logits_of(budwood, prompt) for prompt in writes.PROMPTS]
                self._require(got == right, "a wrong answer was trusted", file)
            else:
                passes = budwood.store.check().ok
        if file.name.startswith("index"):
            self.counts["in the index of blocks"] += 1
        else:
            self._require(not (is_damage and passes), "damage passed the check", file)
            self.counts["damage found" if is_damage else "harmless"] += 1
            self.counts["harmless, but reported"] += not (is_damage or passes)
        if database and file.parent == database.parent:
            self._ask(database)
            if not passes and self._draw.random() < _WITHOUT_COPIES:
                self._mend_without_copies(database)
                return True
        if not passes:
            self._mend()
        return True

    def _damage_meanwhile(self, kind: str, fault: str) -> bool:
        """The writer may overwrite it, so the state afterwards tells whether it was damage."""
        writer = self._start(kind, "pauses")
        if file := writer.has_paused() and self._draw.choice(self._targets(everything=False)):
            _spoil(file, fault, self._draw)
        writer.resume()
        self._finished(writer)
        if file:
            with self._open() as budwood:
                passes = budwood.store.check().ok
            self.counts["under a writer, " + ("harmless" if passes else "found")] += 1
            self._ask(_database_of(file))
            if not passes:
                self._mend()
        return bool(file)

    def _ask(self, database: Path) -> None:
        tenant = database.parent.name if database.parent != self.home else ""
        with self._open() as budwood:
            served = observing.served_from(budwood, tenant, database.stem)
            wrong = (
                list(observing.wrong_methods(budwood))
                if database == self.home / "library.sqlite"
                else []
            )
        for (_, kind, name), value in served:
            right = self._allowed[tenant, "document" if kind == "page" else kind, name]
            if not any(one == value or (kind == "page" and value in (one or "")) for one in right):
                wrong.append(f"{kind} {name}: {value[:60]}")
        self._require(not wrong, "a wrong answer was trusted", database, wrong)
        self.counts["answers given after damage"] += len(served)

    def _mend(self) -> CheckReport:
        with self._open() as budwood:
            report = budwood.store.repair()
        self.counts["repairs"] += bool(report.damaged)
        self._require(not report.lost, "a repair lost something", report)
        return report

    def _mend_without_copies(self, database: Path) -> None:
        """The worst case: the damaged file is all that there is. A loss must be admitted."""
        for copy in database.parent.glob(f"snapshots/{database.stem}/[0-9]*"):
            copy.unlink()
        with self._open() as budwood:
            lost, state = budwood.store.repair().lost, observing.state_of(budwood, self._unchanged)
        differing = self._differing(state)
        stale = [key for key in differing if key in state and key[1] != "document"]
        self._require(bool(lost) or not differing, "a repair hid a loss", differing)
        self._require(not stale or UNRECORDED in " ".join(lost), "something came back", stale)
        self.counts["repairs without copies"] += 1
        self.counts["repairs without copies that lost something"] += bool(differing)
        self.counts["things lost without copies"] += len(differing)
        self._expect(state)
        if lost and database == self.home / "library.sqlite":
            with self._open() as budwood:
                writes.teach(budwood)
                self._expect(observing.state_of(budwood, self._unchanged))

    def _settle(self, kind: str) -> None:
        if kind == "repair":
            self._mend()
        with self._open() as budwood:
            report = budwood.store.check()
            self._require(report.ok, "the home was left damaged", report.damaged)
            state = observing.state_of(budwood, self._unchanged)
            self._require(
                not self._differing(state),
                "something acknowledged was lost",
                self._differing(state),
            )
            if kind == "migrations":
                with as_tenant(budwood, MIGRATED):
                    kept = (
                        len(budwood.library().entries()),
                        len(budwood.documents("farm").search("quince")),
                    )
                self._require(kept == (4, 1), "a migration lost something", kept)
        self._expect(state)
        for folder in (self.home / "tenants" / MIGRATED, *self.home.rglob("damaged")):
            shutil.rmtree(folder, ignore_errors=True)

    def _start(self, kind: str, then: str | None = None) -> Writer:
        count, usual_s = _WORK[kind]
        chosen = list(self._writes.some(kind, count))
        return Writer(self._open, chosen, then, self._draw.uniform(0.0005, usual_s))

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        """Another process writes meanwhile."""
        other = Writer(self._open, list(self._others.some(self._draw.choice(_BESIDE), 1)))
        try:
            yield
        finally:
            self._finished(other)

    def _finished(self, writer: Writer) -> Writer:
        writer.finish()
        self._require(not writer.crash, "a writer crashed", writer.crash)
        self.counts["acknowledged writes"] += writer.acknowledged
        for write in writer.writes[: writer.acknowledged]:
            self._allowed.update((key, {value}) for key, value in write.promises.items())
        for write in writer.writes[writer.acknowledged :][:1]:
            self._may_have_made(write)
        return writer

    def _may_have_made(self, write: Write) -> None:
        for key, value in write.promises.items():
            self._allowed[key] |= {value, *write.on_the_way}

    def _expect(self, state: writes.State) -> None:
        self._allowed = collections.defaultdict(lambda: {None})
        self._allowed.update((key, {value}) for key, value in state.items())

    def _differing(self, state: writes.State) -> list[tuple[str, str, str]]:
        return [key for key in {*state, *self._allowed} if state.get(key) not in self._allowed[key]]

    def _databases(self) -> list[Path]:
        found = (*self.home.glob("*.sqlite"), *self.home.glob("tenants/guest/*.sqlite"))
        return sorted(path for path in found if path.stem != "index")

    def _targets(self, *, everything: bool) -> list[Path]:
        """The libraries and documents count most, as the answers come from them."""
        files = [
            file
            for database in self._databases()
            for file in [database, Path(f"{database}-wal")]
            * (3 if database.stem in ("library", "documents") else 1)
        ]
        copies = sorted(self.home.glob("snapshots/*/[0-9h]*"))
        files += self._draw.sample(copies, min(len(copies), 4))
        if everything:
            blocks = sorted(self.home.glob("blocks/*/*.kv"))
            files += [self.home / "index.sqlite", *self._draw.sample(blocks, min(len(blocks), 1))]
        return [file for file in files if file.exists() and file.stat().st_size]

    def _stored(self, file: Path) -> object:
        database = _database_of(file)
        if database and file.parent == database.parent:
            return observing.stored_in(database)
        if database and file.suffix == ".journal":
            (lineage, end), start = observing.journal_end(database), _start_of(file)
            later = [
                n
                for one in file.parent.glob(f"{lineage}.*.journal")
                if (n := _start_of(one)) > start
            ]
            length = max(min([*later, end]) - start, 0) * file.name.startswith(f"{lineage}.")
            return file.read_bytes()[:length]
        return file.read_bytes()

    def _open(self) -> Budwood:
        return self._supplies.open(self.home)

    def _require(self, holds: bool, promise: str, *details: object) -> None:
        if not holds:
            raise BrokenPromiseError(promise, self.last, *details)


def _database_of(file: Path) -> Path | None:
    if file.parent.parent.name == "snapshots":
        return file.parents[2] / f"{file.parent.name}.sqlite"
    name = file.name.partition(".")[0]
    return file.with_name(f"{name}.sqlite") if ".sqlite" in file.name and name != "index" else None


def _undoes_the_last_commit(database: Path, before: dict, after: dict | None) -> bool:
    """Killed before it wrote the head. Without that commit, it might have been killed earlier."""
    head, rows = Snapshots(database).head.read(), (after or {}).get("history")
    if not (head and rows):
        return False
    return rows[0][:-1] == head and before["history"][0][2] == head.commits + 1


def _start_of(journal: Path) -> int:
    return int(journal.name.split(".")[1])


def _spoil(file: Path, fault: str, draw: random.Random) -> None:
    content = file.read_bytes()
    at = draw.randrange(len(content))
    if fault == "cut":
        os.truncate(file, draw.choice([0, at, at, at - at % 4096]))
        return
    # Most of a small database is zeros that nothing reads.
    for _ in range(20):
        at = at if any(content[max(at - 2, 0) : at + 3]) else draw.randrange(len(content))
    with file.open("r+b") as opened:
        opened.seek(at)
        opened.write(bytes([content[at] ^ 1 << draw.randrange(8)]))

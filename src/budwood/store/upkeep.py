"""Looking after a store: figures, checks, repair, the limit and pins."""

import contextlib
import logging
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from budwood.home import database
from budwood.home.home import Home
from budwood.home.scratch import clear_abandoned
from budwood.home.tenant import databases_in
from budwood.store.block import DamagedBlockError, check_file
from budwood.store.files import BlockFiles
from budwood.store.index import Index
from budwood.util.errors import BudwoodError
from budwood.util.progress import OnProgress, Progress, ignore_progress
from budwood.util.sizes import parse_size


@dataclass(frozen=True)
class StoreStats:
    blocks: int
    tokens: int
    bytes: int
    limit: int
    pins: list[str]
    home: str


@dataclass(frozen=True)
class CheckReport:
    checked: int
    """How many blocks."""
    damaged: list[str]
    """One line for each fault found."""
    repaired: bool
    databases: int = 0
    lost: list[str] = field(default_factory=list)
    """One line for each thing of yours that a repair could not save."""
    kept: list[str] = field(default_factory=list)
    """The folders that now hold the damaged files."""

    @property
    def ok(self) -> bool:
        return self.repaired or not self.damaged


@dataclass(frozen=True)
class GcReport:
    evicted_blocks: int
    freed_bytes: int
    bytes: int
    limit: int


CheckData = Callable[[Path, bool, OnProgress], CheckReport]
"""Checks a home's user databases, or repairs them. That takes the layers above this one."""


class Upkeep:
    """Each method is safe while other processes use the store."""

    def __init__(
        self,
        home: Home,
        on_progress: OnProgress = ignore_progress,
        check_data: CheckData | None = None,
    ) -> None:
        self._check_data = check_data
        self._home = home
        self._files = BlockFiles(home)
        self._on_progress = on_progress

    def stats(self) -> StoreStats:
        with reporting_faults(self._home):
            totals = self._files.survey(Index.totals)
        home = self._home
        return StoreStats(*totals, home.limit(), home.pin_names(), str(home.folder))

    def check(self, *, repair: bool = False) -> CheckReport:
        """Read every tenant's databases and every block whole.

        `repair` rebuilds damaged databases, and drops damaged blocks, which are made again on use.
        """
        report = self.check_data(repair=repair)
        with reporting_faults(self._home):
            damaged = list(report.damaged)
            if (keys := self._indexed_keys()) is None:
                damaged.append("index.sqlite: it is corrupt")
                if repair:
                    self._files.discard_index()
            usable_index = keys is not None or repair
            every = sorted({*(keys or ()), *(key for key, _ in self._files.files())})
            for done, key in enumerate(every, 1):
                fault = self._fault(key)
                if fault and usable_index:
                    fault = (self._files.change if repair else self._files.survey)(
                        partial(self._confirm, key, repair)
                    )
                if fault:
                    damaged.append(f"{self._files.path(key).name}: {fault}")
                self._on_progress(Progress("Checking blocks", done, len(every), "items"))
            if repair:
                self._evict()
        return replace(report, checked=len(every), damaged=damaged)

    def check_data(self, *, repair: bool = False) -> CheckReport:
        """As `check`, without the blocks."""
        self._home.check_format()
        if self._check_data is None:
            return CheckReport(0, [], repair)
        return self._check_data(self._home.folder, repair, self._on_progress)

    def repair(self) -> CheckReport:
        """Save all that can be saved. The report says what was lost."""
        return self.check(repair=True)

    def gc(self) -> GcReport:
        """Tidy up after crashes, evict down to the limit, and clear removed text from snapshots."""
        report = self._evict()
        for data in databases_in(self._home.folder):
            clear_abandoned(data.path.parent)
            try:
                with contextlib.closing(data):
                    data.forget_removed()
            except BudwoodError as error:
                logging.getLogger("budwood").warning("Its snapshots stay as they are: %s", error)
        return report

    def set_limit(self, size: int | str) -> GcReport:
        """`size` is in bytes, or text such as `20GB`. Pins stay even if they exceed it."""
        self._home.set_limit(parse_size(size) if isinstance(size, str) else size)
        return self._evict()

    def unpin(self, name: str) -> None:
        """Forget the pin and its text. Its blocks stay until they are evicted."""
        self._home.unpin(name)
        self._evict()

    def close(self) -> None:
        self._files.close()

    def _evict(self) -> GcReport:
        def collect(index: Index) -> GcReport:
            self._files.incoming.unlink(missing_ok=True)
            clear_abandoned(self._home.folder)
            self._files.adopt_all(index)
            blocks_before, _, bytes_before = index.totals()
            limit = self._home.limit()
            self._files.evict_to(index, limit)
            blocks, _, size = index.totals()
            return GcReport(blocks_before - blocks, bytes_before - size, size, limit)

        with reporting_faults(self._home):
            return self._files.change(collect)

    def _indexed_keys(self) -> list[bytes] | None:
        try:
            return self._files.read(lambda index: index.keys() if index.is_sound() else None)
        except (*database.UNREADABLE, TypeError, ValueError) as error:
            if not database.may_be_damage(error):
                raise
            return None

    def _fault(self, key: bytes) -> str | None:
        try:
            check_file(self._files.path(key))
        except FileNotFoundError:
            return "its file is missing"
        except (OSError, DamagedBlockError) as error:
            return str(error)
        return None

    def _confirm(self, key: bytes, repair: bool, index: Index) -> str | None:
        """Look again under the lock: another process may have evicted or mended the block."""
        if not index.has(key) and not self._files.path(key).exists():
            return None
        fault = self._fault(key)
        if fault and repair:
            self._files.drop(index, key)
        return fault


@contextlib.contextmanager
def reporting_faults(home: Home) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise BudwoodError(
            f"The store in {home.folder} cannot be used ({error}). "
            "Check the folder's permissions and free space, or set BUDWOOD_HOME."
        ) from error

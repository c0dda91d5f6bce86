"""Files as one database: a view of each Parquet file, and of the copy of each other sheet."""

import contextlib
import re
import shutil
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from budwood.databases import limits
from budwood.databases.driver import unreadable
from budwood.databases.duck import Duck, Handle, shut_in
from budwood.databases.errors import summary
from budwood.databases.files.copies import Copy, current_copy, folder_name
from budwood.databases.files.loading import exactly
from budwood.databases.limits import Watch
from budwood.databases.schema import Listed, literal, quote
from budwood.util.errors import InputError
from budwood.util.files import settled_stamp

MOST_FILES = 1000

_SUFFIXES = {".csv", ".tsv", ".tab", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls"}
_UNNAMED_SHEET = re.compile(
    r"(?i)(?:sheet|tabelle|feuille|feuil|hoja|foglio|planilha|blad|лист) ?1|"
)


@dataclass(frozen=True)
class _Loaded:
    instance: Handle
    tables: dict[str, str]
    """Each one's Parquet file."""
    files: dict[Path, Copy | tuple[int, ...] | None]
    """A Parquet file is read where it lies, so it has only a stamp."""


class Files(Duck):
    def __init__(self, targets: Sequence[Path], folder: Path) -> None:
        self.name = ", ".join(map(str, targets))
        self._targets, self._folder = targets, folder
        self._loaded: _Loaded | None = None

    def prepare(self, cancel: threading.Event | None) -> None:
        limit_s = limits.LONG_WORK * limits.query_seconds()
        limits.bounded(self._current, limit_s, f"Loading {self.name}", cancel)

    def version(self, watch: Watch) -> str | None:
        files = self._current(watch).files
        marks = {path: one.digest if isinstance(one, Copy) else one for path, one in files.items()}
        return None if None in marks.values() else repr(marks)

    def close(self) -> None:
        self._loaded = None

    def _listed(self, row: tuple[Any, ...]) -> Listed:
        # These views change only with their files.
        return super()._listed((*row[:-1], False))

    @contextlib.contextmanager
    def _cursor(self, watch: Watch) -> Iterator[Handle]:
        with self._current(watch).instance.cursor() as cursor:
            yield cursor

    def _current(self, watch: Watch) -> _Loaded:
        old = self._loaded
        try:
            files = {path: self._state(path, old, watch) for path in self._paths()}
        except OSError as error:
            raise unreadable(error.filename or self.name, error.strerror) from None
        if old and old.files == files and None not in files.values():
            return old
        tables = _named(files)
        if not tables:
            raise InputError(f"{self.name} holds no table. Give CSV, Parquet or Excel files.")
        copied = all(isinstance(state, Copy) for state in files.values())
        instance = old.instance if old and copied and old.tables == tables else _viewing(tables)
        self._loaded = loaded = _Loaded(instance, tables, files)
        for name in {one.name for one in self._folder.glob("copy-*")} - set(
            map(folder_name, files)
        ):
            shutil.rmtree(self._folder / name, ignore_errors=True)
        return loaded

    def _paths(self) -> list[Path]:
        paths = []
        for target in self._targets:
            paths += sorted(filter(_is_table, target.iterdir())) if target.is_dir() else [target]
        if len(paths) > MOST_FILES:
            raise InputError(f"{self.name} has over {MOST_FILES:,} files. Connect fewer.")
        return paths

    def _state(
        self, path: Path, old: _Loaded | None, watch: Watch
    ) -> Copy | tuple[int, ...] | None:
        known, stamp = old.files.get(path) if old else None, settled_stamp(path)
        if known.is_current(path) if isinstance(known, Copy) else known and known == stamp:
            return known
        with path.open("rb") as file:
            if file.read(4) == b"PAR1" and b"\0" in file.read(1024):
                return stamp
        return current_copy(path, self._folder / folder_name(path), watch)


def _is_table(path: Path) -> bool:
    """Excel keeps a file that begins with ~$ beside each one that is open."""
    hidden = path.name.startswith((".", "~$"))
    return path.suffix.lower() in _SUFFIXES and not hidden and path.is_file()


def _named(files: dict[Path, Copy | tuple[int, ...] | None]) -> dict[str, str]:
    """A table is called as its sheet, or else its file, and as both where that is not enough."""
    found = [
        (_name(path.stem if _UNNAMED_SHEET.fullmatch(title) else title), path, title, parquet)
        for path, state in files.items()
        for title, parquet in (state.sheets if isinstance(state, Copy) else {"": str(path)}).items()
    ]
    uses = Counter(name for name, *_ in found)
    tables: dict[str, str] = {}
    for name, path, title, parquet in found:
        if uses[name] > 1:
            name = _name(f"{path.stem} {title or path.suffix}")
        if name in tables:
            raise InputError(f"{path} would be a second table called {name}. Rename it.")
        tables[name] = parquet
    return tables


def _name(title: str) -> str:
    return "_".join(re.findall(r"\w+", unicodedata.normalize("NFC", title).lower())) or "data"


def _viewing(tables: dict[str, str]) -> Handle:
    patterns = {name: exactly(Path(file)) for name, file in tables.items()}
    instance = shut_in([*tables.values(), *patterns.values()])
    for name, pattern in patterns.items():
        source = f"read_parquet({literal(pattern)}, hive_partitioning = false)"
        try:
            instance.execute(f"CREATE VIEW {quote(name)} AS FROM {source}")
        except duckdb.Error as error:
            raise unreadable(tables[name], summary(error)) from None
    return instance

"""From what the user names to what is kept of it, and from that to a driver."""

import contextlib
import re
import sqlite3
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from budwood.databases.driver import Driver
from budwood.databases.sqlite import SQLite, open_read_only
from budwood.util.errors import InputError
from budwood.util.extras import needing_extra
from budwood.util.paths import as_path

SourceKind = Literal["sqlite", "duckdb", "postgres", "files"]

KINDS = (
    "Give a SQLite or DuckDB file, a postgresql:// URL, "
    "or CSV, Parquet or Excel files or a folder of them."
)
# SQLAlchemy names a driver after a plus.
_POSTGRES = re.compile(r"(?i)\s*postgres(?:ql)?(?:\+\w+)?://")
_MAY_HOLD_A_PASSWORD = re.compile(r"(?is)://|:.*@|password|pwd=")


@dataclass(frozen=True)
class Source:
    kind: SourceKind
    targets: tuple[str, ...]
    """Absolute paths, or one URL without its passwords."""
    secrets: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def location(self) -> str:
        return ", ".join(self.targets)

    def driver(self, folder: Path, *, owner: bool) -> Driver:
        """`folder` is for what the driver derives."""
        if self.kind == "sqlite":
            return SQLite(Path(self.targets[0]))
        if self.kind == "postgres":
            with needing_extra("postgres", "PostgreSQL"):
                from budwood.databases.postgres import Postgres

            return Postgres(self.targets[0], self.secrets, owner=owner)
        with needing_extra("duckdb", f"Querying {self.location}"):
            from budwood.databases.duck import DuckFile
            from budwood.databases.files.driver import Files

        paths = [Path(target) for target in self.targets]
        return DuckFile(paths[0]) if self.kind == "duckdb" else Files(paths, folder)


def source_of(targets: Sequence[str], password: str | None = None) -> Source:
    if not targets or not all(target.strip() for target in targets):
        raise InputError(f"There is nothing to connect to. {KINDS}")
    sources = [_source(target) for target in dict.fromkeys(targets)]
    if all(source.kind == "files" for source in sources):
        source = Source("files", tuple(dict.fromkeys(one.targets[0] for one in sources)))
    elif len(sources) == 1:
        (source,) = sources
    else:
        raise InputError("A collection has one database. Give it alone, or use other collections.")
    if password is None:
        return source
    if source.kind != "postgres":
        raise InputError("Only a postgresql:// URL takes a password.")
    if re.search("[\0\ud800-\udfff]", password):
        raise InputError("The password must be UTF-8, with no zero byte.")
    return Source(source.kind, source.targets, source.secrets | {"password": password})


def _source(target: str) -> Source:
    if scheme := _POSTGRES.match(target):
        with needing_extra("postgres", "PostgreSQL"):
            from budwood.databases.urls import without_secrets

        url, secrets = without_secrets(f"postgresql://{target[scheme.end() :].strip()}")
        return Source("postgres", (url,), secrets)
    try:
        str(path := as_path(target)).encode()
        return Source(_kind(path), (str(path),))
    except (OSError, ValueError) as error:
        if _MAY_HOLD_A_PASSWORD.search(target):
            raise InputError(f"That is neither a file nor a PostgreSQL URL. {KINDS}") from None
        if isinstance(error, FileNotFoundError):
            raise InputError(f"{target} does not exist. Check the path.") from None
        cause = error.strerror if isinstance(error, OSError) else "its name is not plain UTF-8"
        raise InputError(f"{target!r} cannot be read ({cause}). Check the path.") from None


def _kind(path: Path) -> SourceKind:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        return "files"
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a file that can be read again. Save its content first.")
    if not status.st_size:
        raise InputError(f"{path} is empty. {KINDS}")
    # SQLite goes first, as closing the file here would drop the locks of this process's others.
    try:
        with contextlib.closing(open_read_only(path, 0)) as data:
            if data.execute("PRAGMA page_count").fetchone()[0] and status.st_size >= 512:
                return "sqlite"
    except sqlite3.Error as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CORRUPT):
            return "sqlite"
    with path.open("rb") as file:
        head = file.read(16)
    if head.startswith(b"SQLite format 3\0"):
        return "sqlite"
    return "duckdb" if head[8:12] == b"DUCK" and b"\0" in head else "files"

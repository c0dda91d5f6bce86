"""From what the user names to what is kept of it, and from that to a driver."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from budwood.databases.driver import Driver
from budwood.databases.sqlite import SQLite
from budwood.util.paths import as_path

SourceKind = Literal["sqlite", "duckdb", "postgres", "files"]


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
        return SQLite(Path(self.targets[0]))


def source_of(targets: Sequence[str]) -> Source:
    return Source("sqlite", (str(as_path(targets[0])),))

"""Where the models that Budwood downloads or converts are kept.

The models folder holds one folder for each repository or source folder:

    shelf.json      written last and atomically: a model that it does not name does not exist
    quants/LABEL/   one model's files
    work/           unfinished downloads and conversions, which the next attempt takes up
"""

import fcntl
import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from budwood.models.companions import companion_by_content
from budwood.models.gguf_files import is_whole, total_size
from budwood.models.info import ModelInfo
from budwood.models.names import is_safe_file_name
from budwood.util.files import write_atomically
from budwood.util.paths import models_folder
from budwood.util.progress import OnProgress, Progress, ignore_progress

# Models that are already on disk are found by this name.
_RECORD = "shelf.json"


@dataclass
class _Record:
    source: str = ""
    # The state of the source files from which all the models were made.
    stamp: str = ""
    # What the name means without a `:QUANT`.
    default: str = ""
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CachedModel:
    """One source's quantisations. Reading needs no lock, but every change must be in `locked`."""

    source: str
    folder: Path

    @classmethod
    def for_repository(cls, repo: str) -> "CachedModel":
        # The hub ignores letter case, and allows no double hyphen in an id.
        return cls(repo, models_folder() / f"hub--{repo.lower().replace('/', '--')}")

    @classmethod
    def for_folder(cls, source: Path) -> "CachedModel":
        source = source.resolve()
        digest = hashlib.sha256(bytes(source)).hexdigest()[:16]
        return cls(str(source), models_folder() / f"folder--{source.name[:40]}--{digest}")

    @classmethod
    def all(cls) -> list["CachedModel"]:
        folders = (path.parent for path in sorted(models_folder().glob(f"*--*/{_RECORD}")))
        return [cls(source, folder) for folder in folders if (source := _read(folder).source)]

    @property
    def work(self) -> Path:
        return self.folder / "work"

    def find(self, quant: str | None, stamp: str = "") -> Path | None:
        record = _read(self.folder)
        return self._paths(record).get(quant or record.default) if record.stamp == stamp else None

    def models(self) -> list[ModelInfo]:
        return [
            ModelInfo(f"{self.source}:{quant}", path, total_size(path), "budwood")
            for quant, path in self._paths(_read(self.folder)).items()
        ]

    @contextmanager
    def locked(self, on_progress: OnProgress = ignore_progress) -> Iterator[None]:
        # Outside the folder, so that removing the folder cannot give two processes two locks.
        locks = self.folder.parent / ".locks"
        locks.mkdir(parents=True, exist_ok=True)
        with (locks / self.folder.name).open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                task = f"Waiting for another pull of {self.source}"
                on_progress(Progress(task, 0, 1, "items"))
                fcntl.flock(lock, fcntl.LOCK_EX)
                on_progress(Progress(task, 1, 1, "items"))
            try:
                yield
            finally:
                if not self._holds_anything():
                    shutil.rmtree(self.folder, ignore_errors=True)

    def drop_outdated(self, stamp: str) -> None:
        if _read(self.folder).stamp != stamp and self.folder.exists():
            self.remove(None)

    def add(self, quant: str, files: list[Path], *, default: str, stamp: str = "") -> Path:
        """Take over finished files from `work`. The first is the one to load."""
        destination = self._quant_folder(quant)
        destination.mkdir(parents=True, exist_ok=True)
        for file in files:
            file.replace(destination / file.name)
        names = _read(self.folder).files | {quant: files[0].name}
        self._write(_Record(self.source, stamp, default, names))
        return destination / files[0].name

    def remove(self, quant: str | None) -> list[ModelInfo]:
        """Remove one quantisation or all; unfinished work goes with the last."""
        record = _read(self.folder)
        doomed = {label: name for label, name in record.files.items() if quant in (None, label)}
        removed = [
            ModelInfo(f"{self.source}:{label}", folder / name, _own_size(folder), "budwood")
            for label, name in doomed.items()
            for folder in [self._quant_folder(label)]
        ]
        record.files = {label: name for label, name in record.files.items() if label not in doomed}
        if not record.files:
            if unfinished := _own_size(self.work):
                name = f"{self.source} (unfinished)"
                removed.append(ModelInfo(name, self.work, unfinished, "budwood"))
            shutil.rmtree(self.folder)
        elif doomed:
            # The files go first, so that a full disk has room for the record.
            for folder in filter(Path.exists, map(self._quant_folder, doomed)):
                shutil.rmtree(folder)
            self._write(record)
        return removed

    def _quant_folder(self, quant: str) -> Path:
        return self.folder / "quants" / quant

    def _paths(self, record: _Record) -> dict[str, Path]:
        paths = {quant: self._quant_folder(quant) / name for quant, name in record.files.items()}
        # Earlier releases could take a repository's draft for its model.
        return {
            quant: path
            for quant, path in sorted(paths.items())
            if is_whole(path) and not companion_by_content(path)
        }

    def _holds_anything(self) -> bool:
        return bool(_read(self.folder).files or _own_size(self.folder))

    def _write(self, record: _Record) -> None:
        text = json.dumps(asdict(record), indent=1).encode()
        write_atomically(self.folder / _RECORD, [text], through=self.folder / f"{_RECORD}.tmp")


def _read(folder: Path) -> _Record:
    """A missing or damaged record reads as empty, since its models can be made again."""
    try:
        record = _Record(**json.loads((folder / _RECORD).read_bytes()))
        if all(is_safe_file_name(f"{quant}/{name}") for quant, name in record.files.items()):
            return record
    except (OSError, ValueError, TypeError, AttributeError):
        pass
    return _Record()


def _own_size(folder: Path) -> int:
    """Links into the Hugging Face cache count for nothing."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sum(path.stat().st_size for path in files)

"""Bringing files and folders into a collection, and keeping it in step with them."""

import contextlib
import itertools
import json
import logging
import os
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from blake3 import blake3

from budwood.documents.archive import FROM_ELSEWHERE, Archive, Change
from budwood.documents.folders import files_in
from budwood.documents.pages import Page, pages_of
from budwood.documents.readers.reader import EDITION, has_ocr, load, read_document
from budwood.generation.session import Session
from budwood.home.home import check_name
from budwood.util.errors import InputError
from budwood.util.files import settled_stamp
from budwood.util.progress import Progress

UPLOAD = "upload:"

_log = logging.getLogger("budwood")
_UNSTORABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass
class Added:
    """Counts of files, and then of pages."""

    added: int = 0
    changed: int = 0
    unchanged: int = 0
    removed: int = 0
    new_pages: int = 0
    removed_pages: int = 0
    skipped: list[str] = field(default_factory=list)
    """For each file that could not be read, a line with its name and why."""
    ignored: int = 0
    """Files and folders that ignore rules left out."""
    warnings: list[str] = field(default_factory=list)
    """A line for each file that was read only in part, or that took another's place."""


class _Stamp(NamedTuple):
    """What is kept with a document, to tell whether its file must be read again."""

    status: str
    digest: str = ""
    depth: int = 0
    """Of the path that it was added by. What was named outright stays, whatever the rules say."""
    edition: int = 1
    ocr: bool = False

    @classmethod
    def of(cls, kept: str) -> Self:
        """The first release kept the file's status alone."""
        return cls(*json.loads(kept)[: len(cls._fields)]) if kept.startswith("[") else cls(kept)

    @property
    def device(self) -> int | None:
        """The first of the numbers of `settled_stamp`."""
        return int(first[0]) if (first := re.search(r"-?\d+", self.status)) else None


def add(
    archive: Archive,
    paths: Sequence[Path],
    apply: Callable[[Change], None],
    session: Session,
) -> Added:
    """Each file goes in whole or not at all, so an interrupted run can just be started again."""
    held = {folder for d in archive.documents() for folder in with_parents(Path(d.path))}
    for path in paths:
        if not os.path.lexists(path) and path not in held:
            raise InputError(f"{path} does not exist. Check the path.")
    report = Added()

    def skip(reason: str) -> None:
        report.skipped.append(reason)
        _log.warning(f"Skipped: {reason}")

    # For each file, and each that rules leave out, the depth of the nearest path that was named.
    files: dict[Path, int] = {}
    ignored: dict[Path, int] = {}
    for path in sorted(paths, key=lambda path: len(path.parts)):
        left_out: list[Path] = []
        files |= dict.fromkeys(files_in(path, skip, left_out.append), len(path.parts))
        ignored |= dict.fromkeys(left_out, len(path.parts))
    report.ignored = len(ignored.keys() - set(paths))

    for done, (file, depth) in enumerate(files.items()):
        session.on_progress(Progress("Adding", done, len(files), "items"))
        if _UNSTORABLE.search(str(file)):
            skip(f"{str(file)!a} has a name that is not plain text. Rename it.")
            continue
        try:
            change = _add_file(archive, file, depth, report, session)
        except (InputError, OSError) as error:
            kept = not _is_gone(file) and archive.stamp(str(file)) is not None
            skip(f"{error}" + " Its earlier text is kept." * kept)
        else:
            apply(change)
    # What an interrupted run left. Another's document is not waited for.
    for waiting in archive.paths_waiting():
        if Path(waiting) in files:
            archive.index_waiting(waiting)
    session.on_progress(Progress("Adding", len(files), len(files), "items"))

    for file in _to_drop(archive, set(paths), files, ignored, report):
        apply(change := archive.put(str(file), "", []))
        report.removed += 1
        report.removed_pages += change.removed_pages
    return report


def _add_file(archive: Archive, file: Path, depth: int, report: Added, session: Session) -> Change:
    kept = archive.stamp(str(file))
    known = _Stamp.of(kept or "")
    # Before reading, so that a change meanwhile shows next time.
    status = str(settled_stamp(file) or "")
    stamp = _Stamp(status, known.digest, max(depth, known.depth), known.edition, known.ocr)
    as_good = known.edition >= EDITION and (known.ocr or not has_ocr())
    if as_good and status and stamp == known:
        report.unchanged += 1
        return Change(0, 0, [])
    # Every photo in a folder would take seconds of OCR, and most have no words.
    data = load(file, pictures=stamp.depth == len(file.parts))
    stamp = stamp._replace(digest=blake3(data).hexdigest())
    if as_good and stamp.digest == known.digest:
        pages = archive.pages(str(file))
    else:
        stamp = stamp._replace(edition=EDITION, ocr=has_ocr())
        pages = _pages(file, data, report, session)
    change = archive.put(str(file), json.dumps(stamp), pages)
    _count(report, change, known=kept is not None)
    if kept == FROM_ELSEWHERE and change.removed_pages:
        _warn(report, f"{file} has replaced the document of that path from a pack or a remote.")
    return change


def _pages(path: Path, data: bytes, report: Added, session: Session) -> list[Page]:
    content = read_document(path, data, session)
    report.warnings += content.warnings
    return list(pages_of(content))


def _to_drop(
    archive: Archive,
    named: set[Path],
    found: dict[Path, int],
    ignored: dict[Path, int],
    report: Added,
) -> list[Path]:
    """Under the named paths, files that are gone, and those that rules have come to leave out."""
    drop, outside, away, in_doubt = (list[Path]() for _ in range(4))
    for file in (Path(document.path) for document in archive.documents()):
        gone = _is_gone(file)
        depths = [ignored[one] for one in with_parents(file) if one in ignored] if ignored else []
        if not gone and (file in found or not depths):
            continue
        if (kept := archive.stamp(str(file))) == FROM_ELSEWHERE:
            continue  # Its file may never have been on this machine.
        stamp = _Stamp.of(kept or "")
        if gone and _is_unmounted(file, stamp):
            away.append(file)
        elif gone:
            (drop if named.intersection(with_parents(file)) else outside).append(file)
        elif not stamp.depth:
            in_doubt.append(file)
        elif stamp.depth <= max(depths):
            drop.append(file)
    for files, which in (
        (outside, "are gone"),
        (away, "are on a drive that seems not to be mounted"),
        (in_doubt, "ignore rules leave out"),
    ):
        if files:
            _warn(
                report,
                f"The collection keeps the text of files that {which} ({len(files)}), such as "
                f"{files[0]}. `budwood docs rm PATH` drops it.",
            )
    return drop


def add_upload(
    archive: Archive,
    name: str,
    data: bytes,
    apply: Callable[[Change], None],
    session: Session,
    *,
    replace: bool,
) -> Added:
    """It is kept under a name that no file has, so no file is ever looked at for it."""
    if "/" in check_name("document", name):
        raise InputError("A document's name has no slash. Give the file's name alone.")
    report = Added()
    pages = _pages(Path(name), data, report, session)
    # One transaction, so that two uploads at once never choose the same name.
    with archive.data.changing():
        kept_as = name if replace else _free_name(archive, name, pages)
        known = archive.stamp(UPLOAD + kept_as) is not None
        change = archive.store(UPLOAD + kept_as, "", pages)
    archive.index_waiting(UPLOAD + kept_as)
    apply(change)
    _count(report, change, known=known)
    if report.changed:
        _warn(report, f"{name} has replaced the document of that name, whose text was different.")
    if kept_as != name:
        _warn(report, f"Another document is called {name}, so this one is kept as {kept_as}.")
    return report


def _free_name(archive: Archive, name: str, pages: list[Page]) -> str:
    """The first that no document has, or that these very pages have."""
    stem, suffix = Path(name).stem, Path(name).suffix
    names = itertools.chain([name], (f"{stem} ({n}){suffix}" for n in itertools.count(2)))
    return next(one for one in names if archive.pages(UPLOAD + one) in ([], pages))


def with_parents(path: Path) -> tuple[Path, ...]:
    return (path, *path.parents)


def warn_if_outdated(archive: Archive, path: str) -> None:
    if archive.stamp(path) == FROM_ELSEWHERE:
        return
    if _is_gone(Path(path)):
        _log.warning("%s is gone, but its text is kept. `budwood docs rm` drops it.", path)
        return
    with contextlib.suppress(OSError):
        known = _Stamp.of(archive.stamp(path) or "").status
        if known and known != str(settled_stamp(Path(path))):
            _log.warning("%s may have changed since it was added. Add it again.", path)


def _is_gone(file: Path) -> bool:
    """Deleted, emptied or no longer a file. Not merely out of reach just now."""
    if str(file).startswith(UPLOAD):
        return False
    try:
        status = file.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return not stat.S_ISREG(status.st_mode) or status.st_size == 0


def _is_unmounted(file: Path, stamp: _Stamp) -> bool:
    """Its folder is missing or empty, and what is left above it is not on the file's device.

    The device alone does not tell, as its number may change at a restart.
    """
    try:
        nearest = next(folder for folder in file.parents if folder.is_dir())
        if stamp.device in (None, nearest.stat().st_dev):
            return False
        return nearest != file.parent or not any(nearest.iterdir())
    except OSError:
        return True


def _count(report: Added, change: Change, *, known: bool) -> None:
    differs = bool(change.new_pages or change.removed_pages)
    report.added += not known
    report.changed += known and differs
    report.unchanged += known and not differs
    report.new_pages += change.new_pages
    report.removed_pages += change.removed_pages


def _warn(report: Added, warning: str) -> None:
    report.warnings.append(warning)
    _log.warning(warning)

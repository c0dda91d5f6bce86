"""Bringing files and folders into a collection, and keeping it in step with them."""

import contextlib
import itertools
import logging
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from budwood.documents.archive import FROM_ELSEWHERE, Archive, Change
from budwood.documents.pages import Page, pages_of
from budwood.documents.readers import read_document
from budwood.home.home import check_name
from budwood.util.errors import InputError
from budwood.util.files import settled_stamp
from budwood.util.progress import OnProgress, Progress

UPLOAD = "upload:"

_log = logging.getLogger("budwood")
_UNSTORABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NOT_DOCUMENTS = {"node_modules", "__pycache__", "site-packages"}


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


def add(
    archive: Archive,
    paths: Sequence[Path],
    apply: Callable[[Change], None],
    on_progress: OnProgress,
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

    def put(name: str, stamp: str, pages: list[Page]) -> bool:
        apply(change := archive.put(name, stamp, pages))
        report.new_pages += change.new_pages
        report.removed_pages += change.removed_pages
        return bool(change.new_pages or change.removed_pages)

    files = list(dict.fromkeys(file for path in paths for file in _files_in(path, skip)))
    for done, file in enumerate(files):
        on_progress(Progress("Adding", done, len(files), "items"))
        try:
            if _UNSTORABLE.search(str(file)):
                raise InputError(f"{str(file)!a} has a name that is not plain text. Rename it.")
            # Before reading, so that a change meanwhile shows next time.
            stamp, known = str(settled_stamp(file) or ""), archive.stamp(str(file))
            if stamp and stamp == known:
                report.unchanged += 1
                continue
            pages = list(pages_of(read_document(file)))
        except (InputError, OSError) as error:
            kept = (
                not (_UNSTORABLE.search(str(file)) or _is_gone(file))
                and archive.stamp(str(file)) is not None
            )
            skip(f"{error}" + " Its earlier text is kept." * kept)
            continue
        differs = put(str(file), stamp, pages)
        report.added += known is None
        report.changed += known is not None and differs
        report.unchanged += known is not None and not differs
    on_progress(Progress("Adding", len(files), len(files), "items"))

    named, outside = set(paths), []
    for file in filter(_is_gone, (Path(document.path) for document in archive.documents())):
        if archive.stamp(str(file)) == FROM_ELSEWHERE:
            continue  # Its file may never have been on this machine.
        if named.intersection(with_parents(file)):
            put(str(file), "", [])
            report.removed += 1
        else:
            outside.append(file)
    if outside:
        _log.warning(
            "The collection keeps the text of files that are gone (%d), such as %s. "
            "`budwood docs rm PATH` drops it.",
            len(outside),
            outside[0],
        )
    return report


def add_upload(
    archive: Archive, name: str, data: bytes, apply: Callable[[Change], None], *, replace: bool
) -> Added:
    """It is kept under a name that no file has, so no file is ever looked at for it."""
    if "/" in check_name("document", name):
        raise InputError("A document's name has no slash. Give the file's name alone.")
    report = Added()
    pages = list(pages_of(read_document(Path(name), data)))
    # One transaction, so that two uploads at once never choose the same name.
    with archive.data.changing():
        kept_as = name if replace else _free_name(archive, name, pages)
        known = archive.stamp(UPLOAD + kept_as) is not None
        change = archive.put(UPLOAD + kept_as, "", pages)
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
        if (known := archive.stamp(path)) and known != str(settled_stamp(Path(path))):
            _log.warning("%s may have changed since it was added. Add it again.", path)


def _files_in(path: Path, skip: Callable[[str], None]) -> Iterator[Path]:
    """Links inside a folder are not followed: they may lead to what was never meant to be added."""
    if not path.is_dir():
        if os.path.lexists(path):
            yield path
        return
    for folder, folders, names in os.walk(path, onerror=lambda error: skip(f"{error}.")):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in _NOT_DOCUMENTS)
        links = [name for name in folders if Path(folder, name).is_symlink()]
        for file in (Path(folder, n) for n in sorted(names + links) if not n.startswith(".")):
            if file.is_symlink():
                skip(f"{file} is a link. Name it by itself to add it.")
            else:
                yield file


def _is_gone(file: Path) -> bool:
    """Deleted, emptied or no longer a file. Not merely out of reach just now."""
    if str(file).startswith(UPLOAD):
        return False
    try:
        status = file.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return not stat.S_ISREG(status.st_mode) or status.st_size == 0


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

"""Checking and repairing every user database of a home, each tenant's too."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from budwood.documents.repairing import DocumentsMeaning
from budwood.home import database, repairing
from budwood.home.repairing import Meaning
from budwood.home.tenant import databases_in
from budwood.home.user_data import UserData
from budwood.library.repairing import LibraryMeaning
from budwood.store.upkeep import CheckReport
from budwood.util.progress import OnProgress, Progress

_MEANINGS = {"library": LibraryMeaning(), "documents": DocumentsMeaning()}
_MOST_FAULTS_NAMED = 20


def check(home: Path, repair: bool, on_progress: OnProgress) -> CheckReport:
    every, damaged, lost, kept = databases_in(home), list[str](), list[str](), list[str]()
    for done, data in enumerate(every):
        on_progress(Progress("Checking your data", done, len(every), "items"))
        name, meaning = data.path.relative_to(home), _MEANINGS.get(data.path.stem, Meaning())
        with contextlib.closing(data), database.reporting(data.path):
            faults, copies = (
                repairing.faults(data.snapshots, meaning),
                repairing.damaged_copies(data.snapshots),
            )
            damaged += (f"{name}: {fault}" for fault in _first_few(faults))
            damaged += (f"{path.relative_to(home)}: it fails its digest" for path in copies)
            if repair and (faults or copies):
                repaired = _repair(data, meaning, faults, copies)
                lost += (f"{name}: {line}" for line in repaired.lost)
                kept += [str(repaired.kept)] if repaired.kept else []
    on_progress(Progress("Checking your data", len(every), len(every), "items"))
    return CheckReport(0, damaged, repair, len(every), lost, kept)


def _repair(
    data: UserData, meaning: Meaning, faults: list[str], copies: list[Path]
) -> repairing.Repaired:
    if not database.is_writable(data.path):
        raise database.read_only_error(data.path)
    if faults:
        return repairing.repair(data.snapshots, meaning)
    kept = repairing.set_aside(data.snapshots, copies, [])
    data.forget_removed()
    return repairing.Repaired([], kept)


def _first_few(faults: list[str]) -> Iterator[str]:
    yield from faults[:_MOST_FAULTS_NAMED]
    if len(faults) > _MOST_FAULTS_NAMED:
        yield f"and {len(faults) - _MOST_FAULTS_NAMED:,} more faults"

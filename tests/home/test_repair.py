"""Repair, and the snapshots and the journal that it works from."""

import contextlib
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from budwood import BudwoodError
from budwood.home import carving, snapshots, user_data
from budwood.home.salvage import UNRECORDED
from tests.home.support import behind_its_back, knowledge_of, overwrite, page_of, write_at
from tests.home.test_damage import RELEASED, SPOILERS, by_method, recall


def copies(home, name, pattern="[0-9]*"):
    return sorted((home / "snapshots" / name).glob(pattern))


def lose_copies(home, name):
    for path in copies(home, name):
        path.unlink()


@pytest.mark.parametrize("spoil", ["cut to half", "gone", "a page overwritten"])
@pytest.mark.parametrize("has_snapshots", [False, True])
def test_nothing_is_lost_and_the_damaged_files_are_kept(filled, start, spoil, has_snapshots):
    with start() as budwood:
        if has_snapshots:
            budwood.store.gc()
        budwood.library().correct("What is the code?", "later")
        budwood.documents().upload("later.txt", b"Added after the snapshot.")
        before = knowledge_of(budwood), budwood.library().methods()
    paths = [filled / f"{name}.sqlite" for name in ("documents", "library", "settings")]
    for path in paths:
        SPOILERS[spoil](path)
    damaged = [path.read_bytes() for path in paths if path.exists()]
    report = (budwood := start()).store.repair()
    assert (report.ok, report.lost, budwood.store.check().damaged) == (True, [], [])
    assert (knowledge_of(budwood), budwood.library().methods()) == before
    kept = [file for folder in sorted(report.kept) for file in Path(folder).glob("*.sqlite")]
    assert [file.read_bytes() for file in kept] == damaged


def test_what_was_removed_or_corrected_does_not_come_back(filled, start):
    with start() as budwood:
        budwood.store.gc()
        library = budwood.library()
        library.remove(library.entries()[0].id)
        library.correct("What is the code?", "later")
        budwood.documents().remove("upload:notes.txt")
        budwood.skills().remove("pruning")
        budwood.store.unpin("rules")
        before = knowledge_of(budwood)
    assert b"quince" in copies(filled, "documents", "*.sqlite")[0].read_bytes()
    for name in ("library", "documents", "settings"):
        os.truncate(filled / f"{name}.sqlite", 0)
    (budwood := start()).store.repair()
    assert (knowledge_of(budwood), recall(budwood).answer) == (before, "later")


def test_with_no_journal_the_seals_choose_from_the_snapshot(filled, start):
    with start() as budwood:
        budwood.store.gc()
        budwood.library().remove(budwood.library().entries()[0].id)
        before = knowledge_of(budwood)
    for journal in copies(filled, "library", "*.journal"):
        journal.unlink()
    write_at(path := filled / "library.sqlite", page_of(path, "entries"), bytes(4096))
    budwood = start()
    assert budwood.store.repair().lost == []
    assert knowledge_of(budwood) == before


def test_changes_that_nothing_records_are_admitted(filled, start):
    with start() as budwood:
        budwood.store.gc()
        budwood.library().correct("What is the code?", "later")
    for path in (filled / "library.sqlite", *copies(filled, "library", "*.journal")):
        path.unlink()
    assert start().store.repair().lost == [f"library.sqlite: {UNRECORDED}"]


def test_with_no_copies_only_the_damaged_rows_are_lost(filled, start):
    overwrite(filled / "library.sqlite", b"open-4711", b"open-4712")
    overwrite(filled / "documents.sqlite", b"is in barn 4", b"is in barn 5")
    lose_copies(filled, "library"), lose_copies(filled, "documents")
    report = (budwood := start()).store.repair()
    lost = "\n".join(report.lost)
    assert re.search(r"documents.sqlite: 1 of the \d+ pages of 'upload:notes.txt'", lost)
    assert re.search(r"library.sqlite: the entry .* 'What is the code\?'", lost)
    assert "What is the code?" in Path(report.kept[0], "lost.txt").read_text()
    assert (recall(budwood).route, by_method(budwood).status) == ("declined", "derived")
    assert "barn 3" in budwood.documents().search("barn 3")[0].text
    assert budwood.store.check().ok


@pytest.mark.parametrize("part", ["digest", "shape"])
def test_a_flipped_seal_costs_no_row(filled, start, part):
    with start() as budwood:
        before = knowledge_of(budwood)
    with contextlib.closing(sqlite3.connect(path := filled / "library.sqlite")) as data:
        seal = data.execute("SELECT digest FROM seals WHERE kind = 'entries'").fetchone()[0]
    # Before the digest lie the group's 8 bytes and the kind, and before those its type.
    at = path.read_bytes().index(seal) - (part == "shape") * (8 + len("entries") + 1)
    write_at(path, at, bytes([path.read_bytes()[at] ^ 1]))
    lose_copies(filled, "library")
    report = (budwood := start()).store.repair()
    assert (bool(report.damaged), knowledge_of(budwood)) == (True, before)
    assert report.lost == [f"library.sqlite: {UNRECORDED}"] * (part == "shape")


def test_a_file_of_the_release_is_saved_without_its_first_page(start, home):
    shutil.copytree(RELEASED, home)
    for name in ("library", "documents", "settings"):
        write_at(home / f"{name}.sqlite", 0, bytes(4096))
    budwood = start()
    assert len(budwood.store.repair().lost) == 3, "it cannot know that this is all"
    assert (recall(budwood).answer, by_method(budwood).status) == ("7", "derived")
    assert "barn" in budwood.documents("farm").search("quince")[0].text
    assert budwood.skills().get("pruning").text == "How to prune pears."
    assert (budwood.store.stats().pins, budwood.store.stats().limit) == (["rules"], 3 * 10**9)


def test_a_loss_is_no_removal_on_a_remote(filled, start, tmp_path):
    with start() as budwood:
        budwood.sharing().push(remote := tmp_path / "remote", blocks=False)
        pages = budwood.documents().pages("upload:notes.txt")
    behind_its_back(filled / "library.sqlite", "DELETE FROM entries WHERE program IS NULL")
    overwrite(filled / "documents.sqlite", b"is in barn 4", b"is in barn 5")
    lose_copies(filled, "library"), lose_copies(filled, "documents")
    budwood = start()
    assert budwood.store.repair().lost
    assert budwood.sharing().push(remote, blocks=False).removed == 0
    budwood.sharing().pull(remote, blocks=False)
    assert recall(budwood).answer == "open-4711"
    assert budwood.documents().pages("upload:notes.txt") == pages


@pytest.mark.parametrize("pattern", ["*.sqlite", "*.journal", "head"])
def test_a_damaged_copy_is_found_and_replaced(filled, start, pattern):
    with start() as budwood:
        budwood.store.gc()
        budwood.library().correct("What is the code?", "later")
    write_at(path := copies(filled, "library", pattern)[0], 40, b"\xff\xfe")
    budwood = start()
    assert budwood.store.check().damaged == [f"{path.relative_to(filled)}: it fails its digest"]
    assert (budwood.store.repair().lost, budwood.store.check().damaged) == ([], [])


def test_snapshots_are_taken_unasked_and_stay_few_and_small(budwood, home, monkeypatch):
    monkeypatch.setattr(snapshots, "LEAST_JOURNAL_BYTES", 1)
    for most_bytes, count in ((snapshots.MOST_BYTES, snapshots.MOST), (0, 1)):
        monkeypatch.setattr(snapshots, "MOST_BYTES", most_bytes)
        for number in range(8):
            budwood.documents().upload("a.txt", f"Edition {number}. ".encode() * 9000)
        assert len(copies(home, "documents", "*.sqlite")) == count
        assert len(copies(home, "documents", "*.journal")) <= count


def test_a_damaged_database_pushes_out_no_snapshot(filled, start, caplog):
    with start() as budwood:
        budwood.store.gc()
    before = copies(filled, "library")
    overwrite(filled / "library.sqlite", b"open-4711", b"open-4712")
    start().store.gc()
    assert (copies(filled, "library"), "fails its digest" in caplog.text) == (before, True)


def test_a_database_that_another_process_has_open_is_not_replaced(filled, start, monkeypatch):
    code = "import budwood; (b := budwood.Budwood()).store.stats(); print(flush=True); input()"
    monkeypatch.setattr(user_data, "_WAIT_TO_REPAIR_S", 0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as other:
        other.stdout.readline()
        behind_its_back(filled / "settings.sqlite", "UPDATE pins SET tokens = 1")
        with pytest.raises(BudwoodError, match="Stop the server"):
            start().store.repair()
        other.communicate(b"\n")
    assert start().store.repair().lost == []


def test_carving_reads_what_sqlite_reads(tmp_path):
    draw = random.Random(0)
    rows = [
        [
            n,
            draw.getrandbits(draw.randrange(63)) * (-1) ** n,
            draw.random(),
            None,
            "é" * draw.randrange(6000),
            draw.randbytes(n),
        ]
        for n in range(200)
    ]
    with contextlib.closing(sqlite3.connect(path := tmp_path / "any.sqlite")) as data, data:
        data.execute("PRAGMA secure_delete = ON")
        for table, ending in (("a", ""), ("b", "WITHOUT ROWID")):
            data.execute(
                f"CREATE TABLE {table} (n{' PRIMARY KEY' * bool(ending)}, b, c, d, e, f) {ending}"
            )
            data.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?)", rows)
            data.execute(f"DELETE FROM {table} WHERE n % 3 = 0")
    found = sorted(values for _, values in carving.records_in(path))
    assert found == sorted(2 * [row for row in rows if row[0] % 3])

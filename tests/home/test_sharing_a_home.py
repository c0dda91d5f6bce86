"""A home that cannot be written, and one that a long job is writing."""

import contextlib
import os
import shutil
import subprocess

import pytest

from budwood import BudwoodError
from budwood.documents import archive
from tests.home.support import NOTES, knowledge_of
from tests.home.test_damage import RELEASED, by_method, recall
from tests.library.support import boxes


@contextlib.contextmanager
def read_only(folder):
    """Modes do not bind root, which mounts the folder on itself instead."""
    if os.geteuid():
        subprocess.run(["chmod", "-R", "a-w", folder], check=True)
        undo = ["chmod", "-R", "u+w", folder]
    elif subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], check=False).returncode:
        pytest.skip("Root may not mount here.")
    else:
        undo = ["umount", "--lazy", folder]
    try:
        yield
    finally:
        subprocess.run(undo, check=True)


def test_a_read_only_home_serves_and_exports(filled, start, tmp_path):
    with start() as budwood:
        before = knowledge_of(budwood), budwood.store.stats()
    with read_only(filled), start() as budwood:
        assert (knowledge_of(budwood), budwood.store.stats()) == before
        assert (recall(budwood).answer, by_method(budwood).status) == ("open-4711", "derived")
        assert budwood.run("Why?", skill="pruning", max_tokens=1).logits_sha256
        assert budwood.store.check().ok
        moved = budwood.sharing().export(tmp_path / "all.pack")
        assert (moved.entries, moved.documents, moved.blocks) == (4, 1, before[1].blocks)
        with pytest.raises(BudwoodError, match="read-only"):
            budwood.library().correct("What is the code?", "other")


def test_a_read_only_home_heeds_its_log_and_its_last_correction(filled, start, tmp_path):
    start().library().correct(boxes(7, 8, 5).problem, "1")
    shutil.copytree(filled, killed := tmp_path / "killed")
    with read_only(killed), start(home=killed) as budwood:
        assert budwood.library().solve(boxes(7, 8, 5).problem).answer == "1"
        assert by_method(budwood).status == "unverified"


def test_a_read_only_home_of_the_release_is_read_without_migrating(start, home):
    shutil.copytree(RELEASED, home)
    with read_only(home), start() as budwood:
        assert (recall(budwood).answer, by_method(budwood).status) == ("7", "derived")
        assert "barn" in budwood.documents("farm").search("quince")[0].text
        assert (budwood.store.stats().pins, budwood.store.check().ok) == (["rules"], True)


@pytest.fixture
def while_indexing(monkeypatch):
    """Calls a function when the third page of a long document is being split into terms."""
    monkeypatch.setattr(archive, "_INDEXED_AT_ONCE", 2)
    monkeypatch.setattr("budwood.home.database.WAIT_S", 0)
    terms_of = archive.terms_of

    def arrange(call):
        def calling(path, page):
            if "barn 2" in page.text:
                monkeypatch.setattr(archive, "terms_of", terms_of)
                call()
            return terms_of(path, page)

        monkeypatch.setattr(archive, "terms_of", calling)

    return arrange


@pytest.mark.parametrize("is_upload", [False, True])
def test_a_small_add_does_not_wait_for_a_large_one(start, tmp_path, while_indexing, is_upload):
    large, small = start().documents(), start().documents()
    (file := tmp_path / "notes.txt").write_text(NOTES)
    (other := tmp_path / "other.txt").write_text("Pears.")

    def add_small_ones():
        small.upload("small.txt", b"Medlars rot.")
        small.add(other)
        assert small._archive.paths_waiting(), "they did the large one's work"

    while_indexing(add_small_ones)
    large.upload(file.name, file.read_bytes()) if is_upload else large.add(file)
    assert large.search("medlars")[0].path == "upload:small.txt"
    assert "barn 8" in small.search("barn 8")[0].text


def test_nor_for_its_embedding(start, tiny_embedder, monkeypatch, caplog):
    monkeypatch.setattr("budwood.documents.finding.PAGES_WITH_A_QUESTION", 2)
    start().documents().upload("notes.txt", NOTES.encode())
    (documents := start(embedder=tiny_embedder).documents()).upload("small.txt", b"Medlars rot.")
    assert "budwood docs embed" in caplog.text
    assert documents.embed() == sum(one.pages for one in documents.list())


def test_a_search_finishes_the_index_of_an_interrupted_add(budwood, while_indexing):
    def interrupt():
        raise KeyboardInterrupt

    while_indexing(interrupt)
    with pytest.raises(KeyboardInterrupt):
        budwood.documents().upload("notes.txt", NOTES.encode())
    assert budwood.store.check().ok
    assert "barn 8" in budwood.documents().search("barn 8")[0].text


def test_adding_it_again_finishes_its_index(budwood, tmp_path, while_indexing):
    (file := tmp_path / "notes.txt").write_text(NOTES)
    while_indexing(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (documents := budwood.documents()).add(file)
    assert documents._archive.paths_waiting() == [str(file)]
    documents.add(file)
    assert documents._archive.paths_waiting() == []


def test_a_writer_that_tires_of_waiting_is_told_why(start, monkeypatch):
    monkeypatch.setattr("budwood.home.database.WAIT_S", 0)
    start().documents().upload("a.txt", b"Pears.")
    with (
        start()._session.tenant.database("documents").changing(),
        pytest.raises(BudwoodError, match="Another process is changing it"),
    ):
        start().documents().upload("b.txt", b"Medlars.")

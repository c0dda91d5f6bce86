import os
import shutil

import pytest

from budwood.documents import adding
from budwood.documents.archive import FROM_ELSEWHERE
from budwood.documents.pages import Page
from budwood.util import files


@pytest.fixture
def folder(tmp_path):
    return tmp_path.resolve() / "project"


@pytest.fixture
def write(folder):
    def write(*names, text=None):
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text or f"About {name}.")

    return write


@pytest.fixture
def documents(budwood, monkeypatch):
    monkeypatch.setattr(files, "_COARSEST_CLOCK_NS", 0)
    return budwood.documents()


@pytest.fixture
def held(documents, folder):
    return lambda: {os.path.relpath(one.path, folder) for one in documents.list()}


@pytest.fixture
def calls(monkeypatch):
    """The names of the files that were loaded, and of those that were then read."""
    calls = {"load": [], "read_document": []}

    def spy(name, function):
        def call(path, *more, **options):
            calls[name].append(path.name)
            return function(path, *more, **options)

        return call

    for name in calls:
        monkeypatch.setattr(adding, name, spy(name, getattr(adding, name)))
    return calls


def test_ignore_rules_are_followed_as_git_does(documents, folder, write, held):
    write(".gitignore", text="\ufeffbuild/\r\n*.log\r\n/secret.txt\r\n!\r\n!build/a.md\r\n")
    write("docs/.gitignore", text="!keep.log")
    write(".git/info/exclude", text="mine.md")
    write(".budwoodignore", text="drafts\n!wanted.log")
    kept = {"docs/pump.md", "docs/keep.log", "docs/secret.txt", "wanted.log", "docs/build"}
    write(*kept, "build/a.md", "a.log", "docs/b.log", "secret.txt", "mine.md", "drafts/a.md")
    write("~$open.docx")
    added = documents.add(folder)
    assert (held(), added.ignored, added.skipped) == (kept, 6, [])


@pytest.mark.parametrize(
    ("outer", "inner", "kept"),
    [
        ("*.key", "!docs/", {"a/b.md", "a/docs/c.md"}),
        ("*.key", "/*\n!/docs", {"a/docs/c.md"}),
        ("*\n!*/\n!*.md", "", {"a/b.md", "a/docs/c.md"}),
        ("a/**\n!a/b.md", "# b.md", {"a/b.md"}),
        ("a/**/ ", "!", {"a/b.md"}),
    ],
)
def test_a_rule_for_a_folder_says_nothing_of_its_files(
    documents, folder, write, held, outer, inner, kept
):
    write("a/b.md", "a/docs/c.md", "a/docs/id.key")
    write(".gitignore", text=outer)
    write("a/.gitignore", text=f"{inner}\n")
    documents.add(folder)
    assert held() == kept


@pytest.mark.parametrize("mount_point_stays", [True, False])
@pytest.mark.parametrize("own_drive", [True, False])
def test_a_drive_that_is_not_mounted_loses_nothing(
    documents, folder, write, held, monkeypatch, mount_point_stays, own_drive
):
    def stamp(file):
        device, *rest = files.settled_stamp(file)
        return (device + own_drive, *rest)

    monkeypatch.setattr(adding, "settled_stamp", stamp)
    write("a.md", "deleted.md", "2030/b.md")
    documents.add(folder)
    (folder / "deleted.md").unlink()
    assert documents.add(folder).removed == 1
    shutil.rmtree(folder)
    if mount_point_stays:
        folder.mkdir()
    warnings = documents.add(folder).warnings
    assert held() == ({"a.md", "2030/b.md"} if own_drive else set())
    assert ["not to be mounted (2)" in one for one in warnings] == [True] * own_drive


def test_a_repositorys_rules_reach_a_folder_inside_it(documents, folder, write, held):
    write(".gitignore", text="*.key\nbuild")
    write(".git/HEAD", "docs/a.md", "docs/a.key", "build/deep/b.md")
    documents.add(folder / "docs", folder / "build" / "deep")
    assert held() == {"docs/a.md", "build/deep/b.md"}


def test_what_is_newly_ignored_is_dropped_unless_it_was_named(documents, folder, write, held):
    write("a.md", "a.key", "named.key", "build/b.md")
    documents.add(folder)
    documents.add(folder / "named.key", folder / "build")
    write(".gitignore", text="*.key\nbuild")
    assert documents.add(folder).removed == 1
    assert held() == {"a.md", "named.key", "build/b.md"}


def test_only_what_changed_is_read(documents, folder, write, calls):
    write("same.md", "touched.md", "edited.md", "gone.md")
    documents.add(folder)
    for names in calls.values():
        names.clear()
    os.utime(folder / "touched.md", (0, 0))
    write("edited.md", "new.md", text="Quinces.")
    (folder / "gone.md").unlink()
    added = documents.add(folder)
    assert (added.added, added.changed, added.unchanged, added.removed) == (1, 1, 2, 1)
    documents.add(folder)
    assert calls == {
        "load": ["edited.md", "new.md", "touched.md"],
        "read_document": ["edited.md", "new.md"],
    }


def test_what_the_first_release_read_is_read_again(documents, folder, write, held, caplog):
    write("a.csv", "a.key", text="a,b\n1,2")
    write(".gitignore", text="*.key")
    for file in folder / "a.csv", folder / "a.key":
        stamp = str(files.settled_stamp(file))
        documents._archive.put(str(file), stamp, [Page("a,b\n1,2", "lines 1-2", "")])
    adding.warn_if_outdated(documents._archive, str(folder / "a.csv"))
    assert not caplog.text
    added = documents.add(folder)
    assert (added.changed, held()) == (1, {"a.csv", "a.key"})
    assert "ignore rules leave out (1)" in added.warnings[0]
    assert documents._archive.pages(str(folder / "a.csv"))[0].text.startswith("| a | b |")


def test_ocr_that_comes_reads_again_and_ocr_that_goes_does_not(
    documents, folder, write, calls, monkeypatch
):
    write("a.md")
    for ocr, reads in (False, 1), (True, 2), (False, 2):
        monkeypatch.setattr(adding, "has_ocr", lambda ocr=ocr: ocr)
        documents.add(folder)
        assert len(calls["read_document"]) == reads


def test_files_of_one_name_in_two_folders_both_stay(documents, folder, write, held):
    write("2029/report.md", "2030/report.md")
    documents.add(folder / "2029" / "report.md")
    documents.add(folder / "2030" / "report.md")
    assert held() == {"2029/report.md", "2030/report.md"}


def test_replacing_another_machines_document_is_told(documents, folder, write):
    write("a.md")
    documents._archive.put(str(folder / "a.md"), FROM_ELSEWHERE, [Page("Theirs.", "line 1", "")])
    assert "has replaced" in documents.add(folder).warnings[0]


def test_an_upload_tells_that_it_replaces_or_is_kept_beside(documents):
    assert documents.upload("a.txt", b"Pears.").warnings == []
    assert documents.upload("a.txt", b"Pears.").warnings == []
    assert "has replaced" in documents.upload("a.txt", b"Plums.").warnings[0]
    for counts in (1, 0), (0, 1):
        added = documents.upload("a.txt", b"Quinces.", replace=False)
        assert (added.added, added.unchanged) == counts
        assert "kept as a (2).txt" in added.warnings[0]
    assert {one.path for one in documents.list()} == {"upload:a.txt", "upload:a (2).txt"}

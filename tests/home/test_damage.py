"""What is damaged is never served, and every check names it."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from budwood import BudwoodError
from budwood.audit.doctor import examine
from budwood.engine import EngineSettings
from budwood.home import Tenant, seals
from budwood.home.migrations import MIGRATIONS
from tests.home.support import behind_its_back, overwrite, page_of, write_at
from tests.library.support import boxes
from tests.support import in_new_process

RELEASED = Path(__file__).parents[1] / "frozen" / "format-1" / "home"
DAMAGED = r"is damaged: .*Run `budwood store repair`"
NEW = boxes(5, 7, 4).problem


def recall(budwood):
    return budwood.library().solve("What is the code?", guess=False)


def by_method(budwood):
    return budwood.library().solve(NEW, guess=False)


def search(budwood):
    return budwood.documents().search("quince")


def skill(budwood):
    return budwood.skills().get("pruning")


@pytest.mark.parametrize(
    ("name", "change", "use"),
    [
        ("library", "UPDATE entries SET answer = 'open-4712' WHERE program IS NULL", recall),
        ("library", "UPDATE entries SET superseded = 1", recall),
        ("library", "UPDATE entries SET collection = 'defaulu'", recall),
        ("library", "DELETE FROM entries WHERE program IS NULL", recall),
        ("library", "UPDATE entries SET name = 'other'", by_method),
        ("library", "UPDATE families SET rules = replace(rules, '- lost', '+ lost')", by_method),
        ("library", "UPDATE families SET changes = changes - 1", by_method),
        ("library", "UPDATE wordings SET family = 2", by_method),
        ("documents", "UPDATE pages SET text = replace(text, 'barn', 'born')", search),
        ("documents", "UPDATE pages SET heading = 'Other'", search),
        ("documents", "UPDATE documents SET path = 'upload:other.txt'", search),
        ("documents", "DELETE FROM pages", search),
        ("documents", "UPDATE skills SET description = 'Other'", skill),
        (
            "settings",
            "UPDATE pins SET recipe = replace(recipe, 'one', 'two')",
            lambda b: b.rewarm(),
        ),
    ],
)
def test_a_changed_row_is_not_served(filled, start, name, change, use):
    behind_its_back(filled / f"{name}.sqlite", change)
    with pytest.raises(BudwoodError, match=rf"{name}\.sqlite {DAMAGED}"):
        use(budwood := start())
    assert budwood.store.check().damaged[0].startswith(f"{name}.sqlite: ")
    assert budwood.store.repair().lost == []
    assert use(budwood)


def test_a_changed_answer_in_a_home_from_before_seals_is_not_served(start, home):
    shutil.copytree(RELEASED, home)
    behind_its_back(home / "library.sqlite", "UPDATE entries SET answer = '8' WHERE answer = '7'")
    assert "does not match its id" in start().store.check().damaged[0]
    with pytest.raises(BudwoodError, match=DAMAGED):
        recall(budwood := start())
    (lost,) = budwood.store.repair().lost
    assert "What is the code?" in lost
    assert (recall(budwood).route, by_method(budwood).status) == ("declined", "derived")


def test_a_change_does_not_make_a_damaged_row_sound(filled, start):
    behind_its_back(filled / "documents.sqlite", "UPDATE documents SET characters = 1")
    with (
        pytest.raises(BudwoodError, match=DAMAGED),
        start()._session.tenant.database("documents").changing() as data,
    ):
        data.execute("UPDATE documents SET stamp = 'new'")


@pytest.mark.parametrize("is_placed", [False, True])
def test_a_correction_that_an_index_has_lost_revives_no_method(filled, start, is_placed):
    with start() as budwood:
        budwood.library().correct(boxes(7, 8, 5).problem, "1")
        if is_placed:
            budwood.library().learn([boxes(9, 4, 2)])
            with budwood.library()._catalog.changing() as data:
                data.execute("UPDATE families SET fitted_at = NULL")
    # The index's page now lists none of its cells.
    write_at(path := filled / "library.sqlite", page_of(path, "entries_by_wording") + 4, b"\0")
    with pytest.raises(BudwoodError, match=DAMAGED):
        by_method(budwood := start())
    budwood.store.repair()
    assert by_method(budwood).status == "unverified"


def test_a_method_that_an_index_has_lost_does_not_outlive_a_correction(filled, start):
    path = filled / "library.sqlite"
    write_at(path, page_of(path, "sqlite_autoindex_families_1") + 4, b"\0")
    start().library().correct(boxes(7, 8, 5).problem, "1")
    with pytest.raises(BudwoodError, match=DAMAGED):
        by_method(start())


def test_an_index_that_has_lost_an_id_lets_no_change_pass_it_by(filled, start):
    with start() as budwood:
        correction = budwood.library().correct(boxes(7, 8, 5).problem, "1")
    content = (path := filled / "library.sqlite").read_bytes()
    in_the_index = content.index(
        correction.id.encode(), page_of(path, "sqlite_autoindex_entries_1")
    )
    write_at(path, in_the_index + 15, b"!")
    with contextlib.suppress(BudwoodError):
        assert by_method(start()).status == "unverified"
    with contextlib.suppress(BudwoodError):
        (library := start().library()).correct(correction.problem, "2")
        assert [one.answer for one in library._catalog.with_problem(correction.problem)] == ["2"]


def test_an_index_that_points_to_another_row_is_not_believed(filled, start):
    path, table = filled / "library.sqlite", start().library()._catalog
    first, second = sorted(entry.id for entry in table.all())[:2]
    table.data.close()
    at = page_of(path, "sqlite_autoindex_entries_1") + 8
    write_at(path, at + 4, path.read_bytes()[at : at + 2])
    with pytest.raises(BudwoodError, match=DAMAGED):
        assert first not in [entry.id for entry in table.where("id >= ?", second)]


SPOILERS = {
    "cut to half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "cut to nothing": lambda path: os.truncate(path, 0),
    "gone": Path.unlink,
    "a page overwritten": lambda path: write_at(path, page_of(path, "seals"), b"\xff" * 4096),
    "its header overwritten": lambda path: write_at(path, 0, bytes(4096)),
    "another format": lambda path: write_at(path, 63, b"\x40"),
    "another schema": lambda path: overwrite(path, b"TEXT NOT NULL", b"TEXT NOT NULM"),
}


@pytest.mark.parametrize("spoil", SPOILERS)
@pytest.mark.parametrize("name", ["settings", "documents", "tenants/guest/library"])
def test_the_check_names_a_spoiled_database_and_nothing_is_exported(filled, start, name, spoil):
    SPOILERS[spoil](filled / f"{name}.sqlite")
    report = (budwood := start()).store.check()
    assert not report.ok
    assert {line.partition(":")[0] for line in report.damaged} == {f"{name}.sqlite"}
    with contextlib.suppress(BudwoodError):
        assert not budwood.sharing().export(filled.parent / "all.pack").ok


@pytest.mark.parametrize("change", ["kind = 'schemc'", "grouping = x'00'"])
def test_the_check_covers_the_seals_of_the_schema(filled, start, change):
    one = "SELECT min(digest) FROM seals WHERE kind = 'schema'"
    behind_its_back(filled / "library.sqlite", f"UPDATE seals SET {change} WHERE digest = ({one})")
    assert start().store.check().damaged == ["library.sqlite: a seal belongs to no table"]


def test_commits_that_a_damaged_log_hides_are_missed(filled, start, tmp_path):
    start().library().correct("What is the code?", "new-code")
    shutil.copytree(filled, killed := tmp_path / "killed", ignore=shutil.ignore_patterns("*-shm"))
    write_at(killed / "library.sqlite-wal", 100, b"\xff")
    with pytest.raises(BudwoodError, match="lacks its latest commits"):
        recall(budwood := start(home=killed))
    assert budwood.store.repair().lost == []
    assert recall(budwood).answer == "new-code"


def test_doctor_and_the_commands(filled, start):
    overwrite(filled / "library.sqlite", b"open-4711", b"open-4712")
    findings = examine(start().store, "absent", EngineSettings())
    (fault,) = (one for one in findings if one.status == "fault")
    assert ("What is the code?" in fault.detail, fault.fix) == (True, "budwood store repair")
    checked = in_new_process("store", "check")
    assert (checked.returncode, b"budwood store repair" in checked.stderr) == (1, True)
    repaired = in_new_process("store", "repair")
    assert (repaired.returncode, b"Nothing of yours was lost" in repaired.stdout) == (0, True)
    assert recall(start()).answer == "open-4711"


@pytest.mark.parametrize("name", MIGRATIONS)
def test_every_column_is_sealed(home, name):
    with contextlib.closing(Tenant(home)) as tenant, tenant.database(name).reading() as data:
        sealed = {(t.name, column) for t in seals.tables_in(data, name) for column in t.columns}
        query = """SELECT m.name, c.name FROM sqlite_master AS m, pragma_table_info(m.name) AS c
            WHERE m.type = 'table' AND m.name NOT IN ('seals', 'history', 'sqlite_sequence')
            AND m.name NOT LIKE 'terms%'"""
        assert set(data.execute(query)) == sealed


def test_numbers_are_sealed_as_they_are_stored(budwood, home):
    savings = budwood._session.tenant.database("savings")
    with savings.changing() as data:
        data.execute("INSERT INTO recent VALUES (NULL, 3, 'model', '4', 5.0, 0.25)")
        data.execute("UPDATE recent SET time = time + 1")
        with contextlib.suppress(sqlite3.IntegrityError):
            data.execute("INSERT INTO totals VALUES ('a', 'b', 1), ('a', 'b', 2)")
    assert budwood.store.check().ok
    budwood.close()
    (home / "savings.sqlite").unlink()
    assert budwood.store.repair().lost == []
    with savings.reading() as data:
        assert data.execute("SELECT * FROM recent").fetchall() == [(1, 4.0, "model", 4, 5, 0.25)]
        assert data.execute("SELECT * FROM totals").fetchall() == []

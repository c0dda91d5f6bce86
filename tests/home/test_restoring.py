"""What people do with copies of a home. None may end in a silent loss or rollback."""

import shutil

import pytest

from budwood import BudwoodError
from tests.home.test_damage import RELEASED, SPOILERS


@pytest.fixture
def correct(start):
    def run(problem, answer, **options):
        with start(**options) as budwood:
            budwood.library().correct(problem, answer)

    return run


def answers(start):
    with start() as budwood:
        return {entry.problem: entry.answer for entry in budwood.library().entries()}


def repaired(start):
    with start() as budwood:
        assert budwood.store.repair().lost == []
    return answers(start)


def test_a_state_that_a_restore_abandoned_never_comes_back(home, tmp_path, start, correct):
    correct("Kept?", "1")
    shutil.copytree(home, tmp_path / "backup")
    for problem in ("Kept?", "Abandoned?"):
        correct(problem, "2")
    with start() as budwood:
        budwood.store.gc()
    shutil.copytree(tmp_path / "backup", home, dirs_exist_ok=True)
    correct("Later?", "3")
    SPOILERS["cut to half"](home / "library.sqlite")
    assert repaired(start) == {"Kept?": "1", "Later?": "3"}


def test_a_copy_from_before_an_upgrade_is_refused(home, start, correct):
    shutil.copytree(RELEASED, home)
    correct("Later?", "3")
    before = answers(start)
    shutil.copyfile(RELEASED / "library.sqlite", home / "library.sqlite")
    with pytest.raises(BudwoodError, match="older copy"):
        answers(start)
    assert repaired(start) == before


def test_a_copy_from_before_a_repair_is_refused_unless_it_is_meant(home, tmp_path, start, correct):
    correct("Rate?", "1")
    shutil.copyfile(home / "library.sqlite", tmp_path / "mine")
    SPOILERS["cut to half"](home / "library.sqlite")
    repaired(start)
    correct("Rate?", "2")
    shutil.copyfile(tmp_path / "mine", home / "library.sqlite")
    with pytest.raises(BudwoodError, match=r"If you meant that, delete .*snapshots.library"):
        answers(start)
    assert repaired(start) == {"Rate?": "2"}
    shutil.copyfile(tmp_path / "mine", home / "library.sqlite")
    shutil.rmtree(home / "snapshots/library")
    assert answers(start) == {"Rate?": "1"}


@pytest.mark.parametrize("ours", ["11", "11, or more on Sundays"])
def test_the_database_of_a_home_that_went_its_own_way_is_refused(
    home, tmp_path, start, correct, ours
):
    correct("Kept?", "1")
    shutil.copytree(home, tmp_path / "other")
    correct("Rate?", ours)
    correct("Rate?", "22", home=tmp_path / "other")
    shutil.copyfile(tmp_path / "other/library.sqlite", home / "library.sqlite")
    with pytest.raises(BudwoodError, match="another home's"):
        answers(start)
    assert repaired(start) == {"Kept?": "1", "Rate?": ours}

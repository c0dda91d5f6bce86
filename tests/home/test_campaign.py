"""A small part of the campaign of faults, and proof that each of its checks can fail."""

import pytest

from budwood.home import checking, seals
from budwood.library import catalog
from stress.faults import trial
from stress.faults.__main__ import play_round, small_disk
from stress.faults.writes import Supplies
from tests.home.support import behind_its_back

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(scope="module")
def supplies(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BUDWOOD_MODELS", str(folder := tmp_path_factory.mktemp("supplies")))
        return Supplies(folder)


def test_kills_flips_and_cuts(supplies, tmp_path):
    played = play_round(supplies, tmp_path, "0", ("kill", "flip", "cut"), 24)
    assert played["broken"] is None
    assert played["counts"]["damage found"] > 0


def test_a_full_disk(supplies, tmp_path):
    with small_disk(disk := tmp_path / "disk") as is_mounted:
        if not is_mounted:
            pytest.skip("Only root can mount a small disk.")
        assert play_round(supplies, disk, "0", ("full disk",), 8)["broken"] is None


def test_it_notices_an_acknowledged_write_that_is_lost(supplies, tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "KINDS", ["correct"])
    monkeypatch.setattr(catalog.Catalog, "add", lambda *_: None)
    assert "acknowledged was lost" in play_round(supplies, tmp_path, "0", ("kill",), 30)["broken"]


@pytest.mark.parametrize("broken", ["damage passed the check", "a wrong answer was trusted"])
def test_it_notices_a_product_that_checks_nothing(supplies, tmp_path, monkeypatch, broken):
    def spoil(file, *_):
        behind_its_back(file, "UPDATE skills SET description = '', name = 'other ' || name")

    def unchecked(data, table, condition, values):
        query = f"SELECT {', '.join(table.columns)} FROM {table.name} WHERE {condition}"
        return data.execute(query, values).fetchall()

    def unchecked_group(data, table, group):
        return unchecked(data, table, " AND ".join(f"{one} IS ?" for one in table.group), group)

    struck = trial.Trial(supplies, tmp_path, "0")
    with struck._open() as budwood:
        budwood.skills().add(supplies.folder / "0.md", name="z")
    monkeypatch.setattr(trial, "_spoil", spoil)
    monkeypatch.setattr(trial, "KINDS", ["blocks"])
    monkeypatch.setattr(trial.Trial, "_targets", lambda self, **_: [self.home / "documents.sqlite"])
    if "check" in broken:
        monkeypatch.setattr(checking, "unsealed", lambda *_: ())
    else:
        monkeypatch.setattr(seals, "select", unchecked)
        monkeypatch.setattr(seals, "select_group", unchecked_group)
    with pytest.raises(trial.BrokenPromiseError, match=broken):
        struck.strike(("flip",))

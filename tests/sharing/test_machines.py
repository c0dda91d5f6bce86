"""Blocks that were made on one machine, and are used on another."""

import pytest

from tests.sharing.support import SYSTEM, blocks_of
from tests.support import hit, miss


@pytest.fixture
def elsewhere(start, tmp_path, monkeypatch):
    """Opens a home with other threads, context, kernels, system and engine build."""

    def open_there(**options):
        monkeypatch.setenv("BUDWOOD_KERNELS", "scalar")
        monkeypatch.setattr("platform.libc_ver", lambda: ("another libc", "1"))
        monkeypatch.setattr("budwood.engine.native.library_files", list)
        return start(home=tmp_path / "there", **{"threads": 2, "context": 2000} | options)

    return open_there


def exported(budwood):
    budwood.sharing().export(pack := budwood.home.with_name("all.pack"))
    return pack


@pytest.mark.parametrize("way", ["pack", "verified pack", "pull", "read through"])
def test_portable_blocks_hit_on_another_machine(budwood, elsewhere, tmp_path, way):
    made, remote = miss(budwood, system=SYSTEM), tmp_path / "remote"
    pack = exported(budwood)
    budwood.sharing().push(remote)
    there = elsewhere(remote=remote if way == "read through" else "")
    if way != "read through":
        sharing = there.sharing()
        moved = (
            sharing.pull(remote) if way == "pull" else sharing.import_(pack, verify=way != "pack")
        )
        assert (moved.ok, moved.notes, moved.left_out_blocks) == (True, [], 0)
    grafted = hit(there, system=SYSTEM)
    assert (grafted.logits_sha256, grafted.miss) == (made.logits_sha256, None)
    assert (grafted.fingerprint, grafted.exactness) == (made.fingerprint, "portable")
    assert blocks_of(there) == blocks_of(budwood)


def test_pinned_blocks_of_another_build_stay_out(start, elsewhere):
    miss(here := start(attention="plain"), system=SYSTEM)
    pack = exported(here)
    moved = elsewhere(attention="plain").sharing().import_(pack)
    assert (moved.blocks, moved.left_out_blocks) == (0, len(blocks_of(here)))
    assert "engine build differs, system" in moved.notes[0]


def test_blocks_of_another_arithmetic_stay_out(budwood, elsewhere, monkeypatch):
    miss(budwood, system=SYSTEM)
    pack = exported(budwood)
    monkeypatch.setattr("budwood.kernels.ARITHMETIC", "next")
    moved = elsewhere().sharing().import_(pack)
    assert (moved.blocks, "arithmetic was" in moved.notes[0]) == (0, True)


@pytest.mark.parametrize(
    ("theirs", "ours", "told"),
    [("plain", "auto", "pinned to --attention plain"), ("auto", "plain", "it was portable")],
)
def test_blocks_of_the_other_kernels_are_kept_and_named(start, tmp_path, theirs, ours, told):
    miss(here := start(attention=theirs), system=SYSTEM)
    (there := start(home=tmp_path / "there", attention=ours)).load()
    assert told in there.sharing().import_(exported(here)).notes[0]
    miss(there, system=SYSTEM)
    hit(start(home=there.home, attention=theirs), system=SYSTEM)


def test_blocks_past_a_smaller_context_are_not_called_forged(budwood, elsewhere):
    miss(budwood, system=SYSTEM)
    moved = elsewhere(context=700).sharing().import_(exported(budwood), verify=True)
    assert (moved.ok, "context of 700" in moved.notes[0]) == (True, True)
    assert 0 < moved.blocks == moved.recomputed_blocks < len(blocks_of(budwood))
    assert moved.blocks + moved.left_out_blocks == len(blocks_of(budwood))

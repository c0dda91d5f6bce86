"""Pins that an upgrade has outdated are warmed again unasked."""

import contextlib
import json

import pytest

from budwood import Budwood
from budwood.home import Home, Tenant
from tests.kernels.models import CASES, write
from tests.server.support import server_process, until
from tests.support import (
    as_tenant,
    block_files,
    hit,
    miss,
    new_text,
    prose,
    run_in_new_process,
    stall_past,
)
from tests.tiny import write_model

RULES = {"system": prose(1)}


@pytest.fixture(autouse=True)
def never_idle(monkeypatch):
    monkeypatch.setattr("budwood.generation.model._QUIET_BEFORE_PINS_S", 3600)


@pytest.fixture
def old(tiny, home):
    """A pin as the first release left it, whose `auto` was the plain kernel."""
    with Budwood(tiny, threads=1, attention="plain") as release:
        warmed = release.warm(pin="rules", **RULES)
    with contextlib.closing(Tenant(home)) as owner, owner.database("settings").changing() as data:
        recipe = json.loads(data.execute("SELECT recipe FROM pins").fetchone()[0])
        recipe["settings"]["attention"] = "auto"
        data.execute("UPDATE pins SET recipe = ?", (json.dumps(recipe),))
        data.execute("DELETE FROM settings")
    return warmed


def pinned_keys(home):
    with contextlib.closing(Home(home)) as opened:
        found = opened.find_pin("rules")
    return found and {key.hex() for key in found[1]}


def stored_keys(home):
    return {file.stem for file in block_files(home)}


def is_warmed_anew(home, before):
    return not (now := pinned_keys(home)) & before and now <= stored_keys(home)


def test_one_unrelated_command_is_enough(old, tiny, start):
    run_in_new_process(tiny, "Hello")
    assert hit(start(attention="plain"), **RULES).usage.grafted_tokens == old.tokens
    upgraded = start(threads=2, context=3000)
    upgraded.store.set_limit(0)
    assert upgraded.store.stats().tokens == old.tokens
    assert hit(upgraded, **RULES).usage.grafted_tokens == old.tokens
    miss(start(attention="plain"), **RULES)


def test_longrope_at_another_context_leaves_a_pin_alone(start, home, tmp_path):
    model, _ = write(CASES["longrope-long"], tmp_path / "model")
    warmed = start(model, context=4096).warm(pin="rules", system=prose(1, 400))
    before, short = pinned_keys(home), start(model, context=1024)
    assert short.warm(system="Hello").fingerprint != warmed.fingerprint
    short.close()
    assert pinned_keys(home) == before


def test_a_question_does_not_wait_for_it(old, start, home):
    before, budwood = pinned_keys(home), start(threads=2, context=3000, speculate=False)
    miss(budwood, "Hello")
    assert pinned_keys(home) == before
    budwood.close()
    assert is_warmed_anew(home, before)


def test_it_is_done_once(old, start, monkeypatch):
    with start() as first:
        miss(first, "Hello")
    monkeypatch.setattr("budwood.generation.model.Model.unstored", lambda *_: pytest.fail("Again."))
    with start() as second:
        hit(second, **RULES)


@pytest.mark.parametrize(
    "other", [{"kv_type": "q8_0"}, {"attention": "flash"}, {"context": 300}, {"seed": 5}], ids=str
)
def test_another_model_or_option_leaves_it_alone(old, start, home, tmp_path, other):
    before = pinned_keys(home)
    if "seed" in other:
        other = {"model": write_model(tmp_path / "other.gguf", **other)}
    with start(**other) as budwood:
        miss(budwood, "Hello")
    assert pinned_keys(home) == before
    with start() as budwood:
        budwood.run("Hello", max_tokens=1)
    assert is_warmed_anew(home, before)


def test_a_fresh_run_writes_nothing(old, start, home):
    before = pinned_keys(home), stored_keys(home)
    with start() as budwood:
        budwood.run("Hello", max_tokens=1, fresh=True)
    assert (pinned_keys(home), stored_keys(home)) == before


def test_idle_time_warms_it_for_the_owner_alone(old, start, home, tmp_path, monkeypatch):
    monkeypatch.setattr("budwood.generation.model._QUIET_BEFORE_PINS_S", 0)
    before, budwood = pinned_keys(home), start(remote=tmp_path / "remote")
    with as_tenant(budwood, "guest") as guest:
        guest.run("Hello", max_tokens=1)
    until(lambda: is_warmed_anew(home, before))
    budwood.close()
    uploaded = {file.stem.split("-")[1] for file in tmp_path.glob("remote/blocks/*/*.kv")}
    assert uploaded
    assert not uploaded & pinned_keys(home)
    with as_tenant(local := start(), "guest") as guest:
        new_text(guest, **RULES)
    assert hit(local, **RULES).usage.grafted_tokens == old.tokens


def test_a_server_warms_it_before_any_request(old, tiny, home):
    before = pinned_keys(home)
    with server_process(tiny, "--threads=1"):
        until(lambda: is_warmed_anew(home, before))


def test_an_interrupted_warming_goes_on_in_the_next_run(old, start, home, monkeypatch):
    def interrupt(progress):
        if "pin rules" in progress.task and progress.done >= 500:
            raise KeyboardInterrupt

    before, budwood = pinned_keys(home), start(on_progress=interrupt)
    miss(budwood, "Hello")
    with monkeypatch.context() as patched:
        stall_past(patched, 500)
        with pytest.raises(KeyboardInterrupt):
            budwood.close()
    assert not budwood.loaded
    assert set() < pinned_keys(home) & stored_keys(home) < pinned_keys(home)
    with start() as again:
        hit(again, "Hello")
    assert is_warmed_anew(home, before)


def test_the_old_blocks_make_room_for_the_new(old, budwood, home):
    before = pinned_keys(home)
    budwood.store.set_limit(budwood.store.stats().bytes * 5 // 4)
    miss(budwood, "Hello")
    budwood.close()
    assert is_warmed_anew(home, before)


def test_one_that_cannot_fit_is_reported_once(old, budwood, caplog):
    budwood.store.set_limit("100KB")
    for _ in range(2):
        budwood.run("Hello", max_tokens=1)
        budwood.close()
    assert caplog.text.count("could not be stored again") == 1


def test_one_that_is_unpinned_meanwhile_stays_so(old, budwood, home):
    miss(budwood, "Hello")
    budwood.store.unpin("rules")
    budwood.close()
    assert pinned_keys(home) is None

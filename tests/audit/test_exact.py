import json
from dataclasses import replace

import numpy as np
import pytest

from budwood import InputError
from budwood.audit import sealed
from budwood.audit.divergence import diverge
from budwood.audit.registration import read_registration
from budwood.audit.trial import Trial
from budwood.engine import hardware
from tests.families import FAMILIES, WINDOW
from tests.support import chunked, intercept, on_a_cpu
from tests.tiny import write_model


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_exact_and_the_control_is_not(start, tmp_path, home, family):
    report = start(write_model(tmp_path / "m", architecture=family)).audit().exact(20)
    assert (report.equal, report.max_kl, report.argmax_agreement) == (20, 0, 1)
    assert report.ok
    assert report.control_differs
    assert report.control_kl > 0
    assert report.longest_prompt > max(512, WINDOW)
    assert report.longest_chain > 2
    assert report.steps > 100
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    ("model", "settings"),
    [({"template": None}, {"kv_type": "q4_0"}), ({"sentencepiece": True}, {"context": 128})],
)
def test_a_base_model_and_a_small_context_can_be_audited(start, tmp_path, model, settings):
    assert start(write_model(tmp_path / "m", **model), **settings).audit().exact(6).ok


def test_a_save_that_changes_a_value_is_caught(budwood, monkeypatch):
    budwood.load()

    def faulty(save, *arguments):
        state = save(*arguments)
        state[-1] ^= 0x80
        return state

    monkeypatch.setattr(Trial, "compute", _then(Trial.compute, monkeypatch, faulty))
    report = budwood.audit().exact(3)
    assert not report.ok
    assert report.equal == 0
    assert report.max_kl > 0


def _then(compute, monkeypatch, save):
    def patched(*arguments):
        answers = compute(*arguments)
        intercept(monkeypatch, "save", save)
        return answers

    return patched


def test_equal_digests_without_grafts_are_no_proof(budwood, monkeypatch):
    monkeypatch.setattr("budwood.store.BlockStore.put", lambda *_, **__: False)
    report = budwood.audit().exact(3)
    assert (report.ok, report.equal, report.max_kl) == (False, 0, 0)
    assert "not grafted" in report.faults[0]


def test_what_a_killed_audit_left_is_cleared(budwood, home):
    (home / "scratch" / "left" / "work" / "blocks").mkdir(parents=True)
    budwood.audit().exact(1)
    assert not (home / "scratch").exists()


def test_kl_has_its_known_value():
    reference, run = (np.log(np.array(p, np.float32)) for p in ([0.6, 0.4], [0.25, 0.75]))
    apart = diverge([reference], [run + 3])
    assert apart.kls == [pytest.approx(0.6 * np.log(0.6 / 0.25) + 0.4 * np.log(0.4 / 0.75), 1e-5)]
    assert (apart.equal, apart.same_argmax) == (False, 0)
    assert not diverge([reference, run], [reference]).equal


@pytest.mark.parametrize("family", ["llama", "gemma4"])
def test_only_the_own_position_is_exact(start, tmp_path, family):
    report = start(write_model(tmp_path / "m", architecture=family)).audit().positions(2)
    rows = {(row.case, row.distance): row for row in report.rows}
    assert (report.ok, rows["own position", 0].max_kl) == (True, 0)
    for distance in (1, 16, 256, 4096):
        for case in ("re-rotated", "rounding floor"):
            assert rows[case, distance].equal == 0
            # A rotation that went wrong, or did not happen, would be as far off as a stitch.
            assert 0 < rows[case, distance].max_kl < rows["stitched", 0].mean_kl / 100


def test_a_recurrent_state_is_not_moved(start, tmp_path):
    report = start(write_model(tmp_path / "m", architecture="lfm2")).audit().positions(1)
    assert [row.case for row in report.rows] == ["own position", "in sequence"]


@pytest.fixture
def registration(budwood, tmp_path):
    budwood.audit().register(tmp_path / "registration.json", 4)
    return tmp_path / "registration.json"


def rewrite(path, **changes):
    fields = json.loads(path.read_text()) | changes
    del fields["sha256"]
    path.write_bytes(sealed.seal(fields.pop("kind"), fields)[1])


def test_a_replay_tells_three_outcomes_apart(start, registration, tmp_path):
    audit = start("unused", threads=2, home=tmp_path / "elsewhere").audit()
    equal = audit.replay(registration)
    assert (equal.verdict, equal.equal) == ("equal", 4)
    other = audit.replay(registration, kv_type="q8_0")
    assert other == replace(
        equal, verdict="not comparable", equal=None, changes=["KV type was f16"]
    )
    anyway = audit.replay(registration, write_model(tmp_path / "other", seed=5), anyway=True)
    assert (anyway.verdict, anyway.equal, anyway.changes) == (
        "not comparable",
        0,
        ["model differs"],
    )

    expected = json.loads(registration.read_text())["expected"]
    rewrite(registration, expected=[expected[0], "0" * 64, *expected[2:]])
    differs = audit.replay(registration)
    assert (differs.verdict, differs.faults) == ("differs", ["sample 2 has other logits"])


@on_a_cpu
def test_a_portable_registration_replays_anywhere(budwood, registration, monkeypatch):
    assert json.loads(registration.read_text())["settings"]["threads"] is None
    monkeypatch.setenv("BUDWOOD_KERNELS", "scalar")
    replayed = budwood.audit().replay(registration, threads=2, context=3000, speculate=False)
    assert (replayed.verdict, replayed.equal) == ("equal", 4)


def test_a_context_that_cuts_a_sample_short_is_no_broken_promise(budwood, registration):
    samples = read_registration(registration).samples
    longest = max(len(chunked(budwood, sample.prompt).tokenized.tokens) for sample in samples)
    for context in (longest - 1, longest):
        replayed = budwood.audit().replay(registration, context=context)
        assert (replayed.verdict, replayed.changes) == ("not comparable", ["context was 4096"])


@on_a_cpu
@pytest.mark.parametrize(("kv_type", "attention"), [("f16", "plain"), ("q8_0", "flash")])
def test_a_registration_from_when_auto_was_pinned_replays(start, tmp_path, kv_type, attention):
    audit, path = start(kv_type=kv_type, attention=attention).audit(), tmp_path / "old.json"
    audit.register(path, 2)
    settings = json.loads(path.read_text())["settings"]
    assert (settings["threads"], settings["context"]) == (1, 4096)
    rewrite(path, settings=settings | {"attention": "auto"})
    replayed = audit.replay(path)
    assert (replayed.verdict, replayed.equal) == ("equal", 2)
    assert audit.replay(path, threads=2).changes == ["threads was 1"]
    assert audit.replay(path, attention="auto").verdict == "not comparable"


@pytest.mark.skipif(not hardware().gpus, reason="The engine sees no GPU.")
def test_a_registration_keeps_the_layers_that_fitted(budwood, registration, monkeypatch):
    assert json.loads(registration.read_text())["settings"]["gpu_layers"] is not None
    monkeypatch.setenv("BUDWOOD_GPU_MEMORY", "1MB")
    assert budwood.audit().replay(registration).verdict == "equal"


def test_the_study_of_positions_names_the_engine_that_it_ran_on(start):
    pinned = start(attention="flash" if hardware().gpus else "plain").run("Hi", max_tokens=1)
    assert start().audit().positions(1).fingerprint == pinned.fingerprint


def test_a_registration_is_never_overwritten_or_altered_unseen(budwood, registration):
    with pytest.raises(InputError, match="exists"):
        budwood.audit().register(registration, 1)
    registration.write_text(registration.read_text().replace('"made":"2', '"made":"1'))
    with pytest.raises(InputError, match="altered"):
        budwood.audit().replay(registration)


@pytest.mark.parametrize(
    "changes",
    [
        {"samples": []},
        {"samples": 7},
        {"samples": [{"prompt": {"messages": []}, "sampling": {"max_tokens": 1}}] * 4},
        {"samples": [{"prompt": {"messages": [{"role": "x", "content": ""}]}, "sampling": {}}] * 4},
        {"model": "\ud800"},
        {"settings": {"threads": -1}},
        {"settings": {"threads": "many"}},
        {"rule": "Anything passes."},
        {"format": 2},
        {"kind": "receipt"},
        {"configuration": json.loads("[" * 400 + "]" * 400)},
    ],
    ids=lambda changes: str(changes)[:30],
)
def test_a_malformed_registration_is_refused(budwood, registration, changes):
    rewrite(registration, **changes)
    with pytest.raises(InputError, match=r"registration\.json"):
        budwood.audit().replay(registration)

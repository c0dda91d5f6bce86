"""The promise: whatever the store holds, an answer equals a fresh one."""

import datetime
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time

import pytest
from hypothesis import given, settings, strategies as st

from budwood import Budwood, BudwoodError, CancelledError, InputError, Message, kernels
from budwood.engine import native
from budwood.generation import cuts
from tests.support import (
    SMOL,
    answer_equal_to_fresh,
    block_files,
    hit,
    intercept,
    loaded,
    miss,
    new_text,
    on_a_cpu,
    prose,
    run_in_new_process,
    stall_past,
)
from tests.tiny import CHATML, write_model

A, B = {"texts": [prose(1)]}, {"texts": [prose(2)]}


@pytest.fixture(params=["auto", "plain"], ids=["portable", "pinned"])
def attention(request):
    return request.param


@pytest.fixture
def budwood(start, attention):
    return start(attention=attention)


def test_a_b_a_a_restart_a(budwood, tiny, tmp_path, attention):
    first = miss(budwood, **A)
    new_text(budwood, **B)
    for again in (hit(budwood, **A), hit(budwood, **A)):
        assert (again.logits_sha256, again.miss) == (first.logits_sha256, None)
    (tmp_path / "a.txt").write_text(prose(1))
    restarted = run_in_new_process(tiny, "-f", tmp_path / "a.txt", "Why?", "--attention", attention)
    assert restarted["logits_sha256"] == first.logits_sha256
    assert restarted["usage"]["grafted_tokens"] == again.usage.grafted_tokens


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("attention", "kv_type"),
    [
        ("auto", "f16"),
        ("auto", "q8_0"),
        ("plain", "f16"),
        ("plain", "f32"),
        ("flash", "f16"),
        ("flash", "q8_0"),
        ("flash", "q4_0"),
    ],
)
def test_a_new_question_grafts_the_file(start, attention, kv_type, threads):
    options = {"attention": attention, "kv_type": kv_type, "threads": threads}
    miss(start(**options), "First?", **A)
    answer = hit(start(**options), "Something else?", **A)
    assert answer.usage.prompt_tokens - answer.usage.grafted_tokens < 35
    assert answer.miss == 'new text: "Something else?"'


@pytest.mark.real_model
def test_a_real_model_grafts_in_a_new_process(start, tmp_path):
    (tmp_path / "a.txt").write_text(prose(1) + "\n\nThe key is behind the green door.")
    asked = ("-f", tmp_path / "a.txt", "Where is the key?")
    start(SMOL).run("What is this?", files=[tmp_path / "a.txt"], max_tokens=1)
    grafted, fresh = run_in_new_process(SMOL, *asked), run_in_new_process(SMOL, *asked, "--fresh")
    assert grafted["logits_sha256"] == fresh["logits_sha256"]
    assert grafted["usage"]["grafted_tokens"] > 300
    assert "key" in grafted["text"].lower()


@pytest.mark.parametrize("past_the_cut", [-1, 0, 1, 2])
def test_a_stored_prefix_around_a_cut(budwood, past_the_cut):
    largest = loaded(budwood).engine.max_batch
    text = "abcdefg" * 200
    miss(budwood, text[: 2 * largest + past_the_cut], raw=True)
    answer = hit(budwood, text, raw=True)
    whole_chunks = 2 * largest if past_the_cut > 0 else largest
    is_portable = answer.exactness == "portable"
    assert answer.usage.grafted_tokens == (
        2 * largest + past_the_cut if is_portable else whole_chunks
    )


def test_the_same_prompt_twice_and_a_one_token_prompt(budwood):
    for prompt, raw, repeat in (("Hello", False, hit), ("Hello", True, hit), ("H", True, miss)):
        first = miss(budwood, prompt, raw=raw)
        assert first.text
        assert repeat(budwood, prompt, raw=raw).text == first.text
    assert first.usage.prompt_tokens == 1


def test_one_seed_gives_one_text_and_ten_give_several(budwood):
    options = {"temp": 0.8, "top_p": 0.95, "max_tokens": 12} | A
    cold = miss(budwood, seed=3, **options)
    assert hit(budwood, seed=3, **options).text == cold.text
    assert len({budwood.run("Why?", seed=seed, **options).text for seed in range(10)}) > 5
    unseeded = budwood.run("Why?", **options)
    assert budwood.run("Why?", seed=unseeded.seed, **options).text == unseeded.text


def test_one_weight_changed_under_the_same_name_size_and_mtime(start, tiny, tmp_path):
    model = shutil.copy(tiny, tmp_path / "model.gguf")
    time.sleep(2.1)  # only then is a file's digest remembered
    with start(model) as budwood:
        miss(budwood, **A)
    before = model.stat()
    with model.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"\0\0\0\x3f")
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(2.1)
    assert miss(start(model), **A).miss == "other configuration: model differs"


def test_a_copy_of_the_model_under_another_name_hits(start, tiny, tmp_path):
    miss(start(), **A)
    hit(start(shutil.copy(tiny, tmp_path / "weights")), **A)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"kv_type": "f32"}, "KV type was f16"),
        ({"attention": "flash"}, "attention was plain"),
        ({"threads": 2}, "threads was 1"),
        ({"context": 2048}, "context was 4096"),
    ],
)
def test_another_setting_of_a_pinned_engine_misses_with_the_reason(start, change, reason):
    miss(start(attention="plain"), **A)
    answer = miss(start(**{"attention": "plain"} | change), **A)
    assert answer.miss == f"other configuration: {reason}"


@on_a_cpu
@pytest.mark.parametrize(
    "change", [{"threads": 3}, {"context": 2048}, {"speculate": False}], ids=str
)
def test_another_setting_of_a_portable_engine_hits_with_the_same_bits(start, change):
    first, second = miss(start(), **A), hit(start(**change), **A)
    assert (first.exactness, second.miss) == ("portable", None)
    assert (second.logits_sha256, second.fingerprint) == (first.logits_sha256, first.fingerprint)


@on_a_cpu
def test_a_block_from_scalar_code_hits_on_each_instruction_set(start, monkeypatch):
    monkeypatch.setenv("BUDWOOD_KERNELS", "scalar")
    first = miss(start(), **A)
    for name in kernels.available():
        monkeypatch.setenv("BUDWOOD_KERNELS", name)
        budwood = start(threads=2)
        assert hit(budwood, **A).logits_sha256 == first.logits_sha256
        assert loaded(budwood).engine.instruction_set == name


@on_a_cpu
def test_a_portable_engine_misses_with_another_kv_type_or_attention(start):
    miss(start(), **A)
    assert miss(start(kv_type="q8_0"), **A).miss == "other configuration: KV type was f16"
    reason = miss(start(attention="plain"), **A).miss
    assert reason == "other configuration: it was portable, and this engine is pinned"
    miss(start(attention="plain"), **B)
    assert new_text(start(), **B).miss == "other configuration: it was pinned to --attention plain"


def test_other_rotary_scaling_misses(start, tmp_path):
    miss(start(), **A)
    scaled = {"rope.scaling.type": "linear", "rope.scaling.factor": 2.0}
    answer = miss(start(write_model(tmp_path / "scaled", metadata=scaled)), **A)
    assert answer.miss == "other configuration: model differs"


def test_another_build_or_switch_misses_only_if_pinned_and_another_schedule_always(
    start, attention, tmp_path, monkeypatch
):
    first = miss(start(attention=attention), **A)
    (tmp_path / "libggml-other.so").write_bytes(b"another build")
    libraries = [*native.library_files(), tmp_path / "libggml-other.so"]
    assert any("llama" in path.name for path in libraries)
    # A GPU may have been chosen by a switch.
    had_none = loaded(start(attention="plain")).fingerprint.parts["engine switches"] == "none"
    switches = f"engine switches {'was none' if had_none else 'differs'}"
    for change, reason in (
        (lambda m: m.setattr(native, "library_files", lambda: libraries), "engine build differs"),
        (lambda m: m.setenv("GGML_CPU_DISABLE_FUSION", "1"), switches),
        (lambda m: m.setattr(cuts, "VERSION", 99), f"schedule was {cuts.VERSION}"),
    ):
        with monkeypatch.context() as patch:
            change(patch)
            changed = start(attention=attention)
            if first.exactness == "pinned" or reason.startswith("schedule"):
                assert miss(changed, **A).miss == f"other configuration: {reason}"
            else:
                assert hit(changed, **A).logits_sha256 == first.logits_sha256


def test_another_hash_seed_hits(tiny):
    asked = ("-s", "Mind <|im_end|>, <|im_start|> and <think>.", prose(1))
    written = run_in_new_process(tiny, *asked, env={"PYTHONHASHSEED": "1"})
    read = run_in_new_process(tiny, *asked, env={"PYTHONHASHSEED": "2"})
    assert read["logits_sha256"] == written["logits_sha256"]
    assert (read["usage"]["grafted_tokens"] > 1000, read["miss"]) == (True, None)


@pytest.mark.parametrize("sent_back", ["the  end", "the end", "<think>hm</think>the end."])
def test_a_reply_that_comes_back_changed_keeps_the_common_part(budwood, sent_back):
    def history(reply):
        return [Message("user", prose(1)), Message("assistant", reply), Message("user", "And?")]

    first = miss(budwood, history("x")[:1])
    hit(budwood, history("<think>hm</think>the end"))
    answer = hit(budwood, history(sent_back))
    assert answer.usage.grafted_tokens > first.usage.prompt_tokens - 15


def test_a_template_with_todays_date_hits_tomorrow(tmp_path):
    dated = "<|im_start|>system\nToday: {{ strftime_now('%d %B %Y') }}\nHi<|im_end|>\n" + CHATML
    model = write_model(tmp_path / "dated", template=dated)
    # These zones are 26 hours apart, so their dates always differ.
    today = run_in_new_process(model, "Why?", env={"TZ": "WEST+12"})
    tomorrow = run_in_new_process(model, "Why?", env={"TZ": "EAST-14"})
    assert tomorrow["logits_sha256"] == today["logits_sha256"]
    assert tomorrow["usage"]["grafted_tokens"] > 0
    given_date = run_in_new_process(model, "Why?", "--date", datetime.date(2030, 1, 2))
    added = len("Today: 02 January 2030\n")
    assert given_date["usage"]["prompt_tokens"] == today["usage"]["prompt_tokens"] + added


def test_one_restored_value_changed_in_memory_fails_our_own_check(budwood, monkeypatch):
    miss(budwood, **A)

    def restore_with_a_fault(restore, state, *place):
        state[-1] ^= 0x80  # the sign of the last value
        return restore(state, *place)

    intercept(monkeypatch, "restore", restore_with_a_fault)
    with pytest.raises(AssertionError):
        answer_equal_to_fresh(budwood, **A)
    monkeypatch.undo()


def test_an_engine_that_restores_wrongly_is_caught_by_the_probe(start, tmp_path, monkeypatch):

    def restore_with_a_fault(restore, state, *place):
        state[-1] ^= 0x80
        return restore(state, *place)

    intercept(monkeypatch, "restore", restore_with_a_fault)
    budwood = start(write_model(tmp_path / "unprobed", seed=77))
    miss(budwood, **A)
    assert "trial restore" in miss(budwood, **A).miss


def test_a_prompt_one_token_over_the_context(start, home):
    budwood = start(context=300)
    with pytest.raises(InputError, match=r"301 tokens, but the context holds 300"):
        budwood.run("a" * 301, raw=True)
    assert block_files(home) == []
    full = miss(budwood, "a" * 300, raw=True)
    assert (full.usage.completion_tokens, full.finish_reason) == (1, "length")


def test_a_model_that_fails_the_trial_restore_runs_without_grafts(
    start, tmp_path, home, caplog, monkeypatch
):
    intercept(monkeypatch, "restore", lambda *_: True)
    budwood = start(write_model(tmp_path / "odd", seed=77))
    miss(budwood, **A)
    assert "trial restore" in miss(budwood, **A).miss
    assert "runs without grafts" in caplog.text
    assert block_files(home) == []


def test_fresh_leaves_the_home_alone(budwood, home):
    assert budwood.run("Why?", fresh=True, max_tokens=1, **A).miss == "fresh run"
    assert not home.exists()


def test_an_interrupted_read_resumes(start, attention, monkeypatch):
    def interrupt(progress):
        if progress.done > 600:
            raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        stall_past(patched, 700)
        start(on_progress=interrupt, attention=attention).run("Why?", **A)
    assert 500 < hit(start(attention=attention), **A).usage.grafted_tokens < 1100


@on_a_cpu
def test_a_stream_goes_on_beside_another_request(start):
    budwood = start()
    stream = budwood.stream("Why?", max_tokens=20, **A)
    next(stream)
    budwood.run("Why?", max_tokens=4, **B)
    assert stream.answer().logits_sha256 == hit(budwood, max_tokens=20, **A).logits_sha256


def test_where_one_runs_at_a_time_asking_again_ends_a_threads_own_stream(start, monkeypatch):
    budwood = start(parallel=1)
    stream = budwood.stream("a" * 90, raw=True, max_tokens=900, logit_bias={5 + ord("b"): 100})
    stall_past(monkeypatch, 100)
    next(stream)
    assert budwood.run("Why?", max_tokens=4).usage.completion_tokens
    with pytest.raises(CancelledError):
        stream.answer()


def test_threads_take_turns(budwood):
    def ask(seed, **options):
        return budwood.run(prose(seed % 2), max_tokens=8, **options).logits_sha256

    found = {}
    threads = [threading.Thread(target=lambda n=n: found.update({n: ask(n)})) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {n: ask(n, fresh=True) for n in range(6)}


_REQUESTS = st.fixed_dictionaries(
    {
        "prompt": st.sampled_from(["Why?", "x", prose(9, 300)]),
        "system": st.sampled_from([None, prose(5, 90)]),
        "texts": st.lists(
            st.sampled_from([prose(1, 700), prose(1, 500), prose(2, 60)]), max_size=2
        ),
        "raw": st.booleans(),
        "temp": st.sampled_from([0.0, 0.9]),
    }
)
_STEPS = st.one_of(
    _REQUESTS, _REQUESTS, st.just("restart"), st.just("damage"), st.integers(0, 600_000)
)


@pytest.mark.parametrize("attention", ["auto", "plain", "flash"])
def test_any_sequence_of_requests_evictions_and_restarts(tiny, start, attention):
    reference = start(attention=attention)
    grafted = []

    @settings(max_examples=25)
    @given(st.lists(_STEPS, min_size=6, max_size=14))
    def check(steps):
        with (
            tempfile.TemporaryDirectory() as home,
            Budwood(tiny, home=home, threads=1, attention=attention) as budwood,
        ):
            for step in steps:
                if step == "restart":
                    budwood.close()
                elif step == "damage":
                    for path in block_files(budwood.home)[::3]:
                        path.write_bytes(path.read_bytes()[:-1])
                elif isinstance(step, int):
                    budwood.store.set_limit(step)
                    budwood.store.set_limit(step + 300_000)
                else:
                    answer = budwood.run(**step, seed=1, max_tokens=3)
                    fresh = reference.run(**step, seed=1, max_tokens=3, fresh=True)
                    assert (answer.logits_sha256, answer.text) == (fresh.logits_sha256, fresh.text)
                    grafted.append(answer.usage.grafted_tokens)
                    stats = budwood.store.stats()
                    assert stats.bytes <= stats.limit

    check()
    assert sum(count > 0 for count in grafted) > len(grafted) / 10


def test_a_model_overwritten_while_loaded_never_poisons_the_store(start, tiny, tmp_path):
    in_use = shutil.copy(tiny, tmp_path / "in-use")
    other = write_model(tmp_path / "other", seed=1).read_bytes()

    def overwrite(_):
        with in_use.open("r+b") as file:
            file.write(other)

    with pytest.raises(BudwoodError, match="changed while it was in use"):
        start(in_use, on_progress=overwrite).run("Why?", **A)
    budwood = start(shutil.copy(tiny, in_use))
    before = miss(budwood, **B)
    overwrite(None)
    assert miss(budwood, **A).fingerprint != before.fingerprint
    new_text(start(), **A)
    in_use.unlink()
    hit(budwood, **A)


def test_a_program_may_exit_with_a_reply_still_open(tiny):
    script = (
        "import sys, budwood\n"
        "reply = budwood.Budwood(sys.argv[1], threads=1).stream(sys.argv[2], raw=True)\n"
        "pieces = iter(reply)\n"
        "next(pieces)\n"
    )
    done = subprocess.run([sys.executable, "-c", script, tiny, prose(1, 700)], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")

"""Sliding-window, mixture-of-experts, recurrent and hybrid models, and adapters."""

import pytest

from budwood import InputError
from budwood.store.block import read_link
from tests.families import FAMILIES, WINDOW
from tests.support import (
    answer_equal_to_fresh,
    block_files,
    hit,
    loaded,
    miss,
    prose,
    run_in_new_process,
)
from tests.tiny import write_adapter, write_model

LONG = {"texts": [prose(1, 8 * WINDOW)]}
# The end of the user's message and the reply's header, in the tiny model's tokens.
LAST_CHUNK = len("|\n|assistant\n")


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("family") / "m.gguf", architecture=request.param)


@pytest.mark.parametrize(
    "settings", [{}, {"attention": "plain"}, {"attention": "flash"}, {"kv_type": "q8_0"}], ids=str
)
def test_far_past_the_window_only_the_suffix_is_computed(start, model, settings, caplog):
    miss(start(model, **settings), **LONG)
    restarted = start(model, **settings)
    usage = hit(restarted, **LONG).usage
    assert usage.prompt_tokens - usage.grafted_tokens <= LAST_CHUNK
    usage = hit(restarted, "And how?", max_tokens=WINDOW + 4, **LONG).usage
    assert usage.prompt_tokens - usage.grafted_tokens <= LAST_CHUNK + len("\n\nAnd how?")
    assert not caplog.text


def test_another_process_grafts_it(start, model, tmp_path):
    (tmp_path / "file").write_text(LONG["texts"][0])
    cold = miss(start(model), **LONG)
    warm = run_in_new_process(model, "-f", tmp_path / "file", "Why?")
    assert warm["logits_sha256"] == cold.logits_sha256
    assert warm["usage"]["grafted_tokens"] > 7 * WINDOW


def test_a_lost_block_is_made_again_with_the_same_bytes(start, model, home):
    budwood = start(model)
    miss(budwood, system="a", **LONG)
    # A checkpoint is made again only if it is needed, which test_checkpoints.py shows.
    for file in [file for file in block_files(home) if read_link(file).tokens]:
        content = file.read_bytes()
        file.unlink()
        answer = answer_equal_to_fresh(budwood, system="a", **LONG)
        assert answer.usage.grafted_tokens or loaded(budwood).engine.checkpoint_bytes
        assert file.read_bytes() == content


def test_the_disk_cost_is_known_before_it_is_spent(start, model, tmp_path):
    (tmp_path / "book.txt").write_text(prose(2, 3000))
    budwood, plans = start(model), []
    budwood.documents().add(tmp_path / "book.txt")
    budwood.documents().warm(plans.append)
    assert 0.95 < plans[0].bytes_needed / budwood.store.stats().bytes <= 1


def test_an_adapter_changes_the_answer_and_has_blocks_of_its_own(start, tmp_path):
    one, other = (write_adapter(tmp_path / f"{seed}.gguf", seed=seed) for seed in (1, 2))
    digests = {miss(start(), **LONG).logits_sha256}
    for options, reason in (
        ({"adapter": one}, "adapter was none"),
        ({"adapter": other}, "adapter"),
        ({"adapter": one, "adapter_scale": 0.5}, "adapter scale was 1.0"),
    ):
        answer = miss(start(**options), **LONG)
        assert answer.miss.startswith("other configuration")
        assert reason in answer.miss
        assert hit(start(**options), **LONG).logits_sha256 == answer.logits_sha256
        digests.add(answer.logits_sha256)
    assert len(digests) == 4


def test_an_adapter_that_is_rewritten_is_loaded_again(start, tmp_path):
    budwood = start(adapter=write_adapter(tmp_path / "lora", seed=1))
    before = miss(budwood, **LONG)
    write_adapter(tmp_path / "lora", seed=2)
    assert miss(budwood, **LONG).logits_sha256 != before.logits_sha256


def test_a_pin_remembers_its_adapter(start, tmp_path, monkeypatch):
    monkeypatch.chdir(write_adapter(tmp_path / "lora").parent)
    warmed = start(adapter="lora").warm(pin="mine", **LONG)
    monkeypatch.chdir("/")
    assert [again.fingerprint for again in start().rewarm()] == [warmed.fingerprint]


@pytest.mark.parametrize(
    "write",
    [
        lambda path: None,
        lambda path: path.mkdir(),
        lambda path: path.write_text("text"),
        lambda path: write_adapter(path, width=64),
        lambda path: write_adapter(path, architecture="gemma3"),
        write_model,
    ],
)
def test_what_is_no_adapter_for_the_model_is_refused(start, tmp_path, write):
    write(tmp_path / "lora")
    with pytest.raises(InputError, match="GGUF"):
        start(adapter=tmp_path / "lora").run("Why?")

import threading

import pytest

from budwood import BudwoodError, InputError
from budwood.engine import CancelledError, EngineSettings, Feed, load_engine
from budwood.engine.digests import DigestCache
from budwood.engine.settings import fit_batch, fit_context
from tests.support import in_new_process, on_a_cpu


@pytest.fixture(params=["auto", "plain"])
def engine(request, tiny, tmp_path):
    engine = load_engine([tiny], EngineSettings(threads=1, attention=request.param), tmp_path)
    yield engine
    engine.close()


def test_state_is_restored_only_where_it_fits(engine):
    (sequence := engine.sequence()).read(range(10, 80))
    sequence.read(range(20, 25))
    first, second = sequence.save(0, 70), sequence.save(70, 75)
    expected = sequence.predict([9]).tobytes()
    sequence = engine.sequence()
    assert engine.exactness == "portable" or not sequence.restore(second, 5)
    assert not sequence.restore(first, 69)
    assert not sequence.restore(first[:-8], 70)
    assert sequence.restore(first, 70)
    assert sequence.restore(second, 5)
    assert sequence.predict([9]).tobytes() == expected


@pytest.mark.skipif("config.getoption('--gpu')", reason="A GPU finishes each batch.")
def test_a_batch_stops_part_of_the_way_and_leaves_no_trace(engine):
    class SetSoon(threading.Event):
        asked = 0

        def is_set(self):
            self.asked += 1
            return self.asked > 12

    expected = engine.sequence().predict([9, 10]).tobytes()
    with pytest.raises(CancelledError):
        engine.run([Feed(sequence := engine.sequence(), range(10, 200), 0)], SetSoon())
    assert sequence.length == 0
    assert engine.sequence().predict([9, 10]).tobytes() == expected


def test_the_disk_cost_of_a_token_is_known(engine):
    (sequence := engine.sequence()).read(range(10, 110))
    assert len(sequence.save(0, 100)) == engine.state_bytes(100, 1)


@on_a_cpu
@pytest.mark.parametrize("shared", [1, 255, 256, 257, 300])
def test_sequences_share_pages_until_they_part(tiny, tmp_path, shared):
    engine = load_engine([tiny], EngineSettings(threads=1), tmp_path)
    tokens, free = [10 + at % 90 for at in range(300)], engine.free_pages
    (one := engine.sequence()).read(tokens)
    other = one.fork(shared)
    assert engine.free_pages == free - 2
    wanted = other.pages_to_reach(shared + 2)
    other.read([5, 6])
    assert engine.free_pages == free - 2 - wanted
    for sequence, before in ((one, tokens), (other, [*tokens[:shared], 5, 6])):
        alone = engine.sequence()
        assert sequence.predict([7]).tobytes() == alone.predict([*before, 7]).tobytes()
        assert sequence.keep(0) & alone.keep(0)
    assert engine.free_pages == free
    engine.close()


def test_weights_that_are_not_numbers_are_an_error(start, tiny, tmp_path):
    (tmp_path / "nan").write_bytes(tiny.read_bytes()[:-4096] + b"\xff" * 4096)
    with pytest.raises(BudwoodError, match="not numbers"):
        start(tmp_path / "nan").run("Why?")


def test_the_default_context_fits_the_model_and_the_memory():
    assert fit_context(8192, 41_000, 16 * 2**30) == 8192
    assert fit_context(65536, 74_000, 64 * 2**30) == 32768
    assert fit_context(65536, 74_000, 8 * 2**30) == 16384
    assert fit_batch(524_288) == 128


@pytest.mark.parametrize(
    "bad",
    [{"threads": 0}, {"context": -1}, {"kv_type": "q3"}, {"kv_type": "q8_0", "attention": "plain"}],
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(InputError):
        EngineSettings(**bad)


def test_a_damaged_digest_is_worked_out_again(tmp_path):
    cache = DigestCache(tmp_path / "digests")
    assert [cache.remember("key", lambda v=v: v) for v in "ab"] == ["a", "a"]
    (entry,) = (tmp_path / "digests").iterdir()
    entry.write_text("x" + entry.read_text())
    assert cache.remember("key", lambda: "c") == "c"


def test_a_model_over_which_the_engine_aborts_gets_one_line(tiny, tmp_path):
    data = tiny.read_bytes()
    count_at = data.index(b"block_count") + len("block_count") + 4
    (tmp_path / "damaged").write_bytes(data[:count_at] + bytes(4) + data[count_at + 4 :])
    done = in_new_process("run", "Why?", "-m", tmp_path / "damaged")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert b"damaged" in done.stderr


def test_a_context_past_the_models_training_is_warned_of(start, caplog):
    with pytest.raises(InputError, match="another model"):
        start().run("a" * 5000)
    start(context=5000).load()
    assert "trained on 4096" in caplog.text

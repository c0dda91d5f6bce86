import threading

import pytest

from budwood import BudwoodError, InputError
from budwood.engine import CancelledError, EngineSettings, load_engine
from budwood.engine.digests import DigestCache
from budwood.engine.settings import fit_batch, fit_context
from tests.support import in_new_process


@pytest.fixture
def engine(tiny, tmp_path):
    engine = load_engine([tiny], EngineSettings(threads=1), tmp_path)
    engine.reset()
    yield engine
    engine.close()


def test_state_is_restored_only_at_its_own_position(engine):
    engine.read(range(10, 80))
    engine.read(range(20, 25))
    first, second = engine.save(0, 70), engine.save(70, 75)
    expected = engine.predict([9]).tobytes()
    engine.reset()
    assert not engine.restore(second, 5)
    assert not engine.restore(first, 69)
    assert not engine.restore(first[:-8], 70)
    assert engine.restore(first, 70)
    assert engine.restore(second, 5)
    assert engine.predict([9]).tobytes() == expected


def test_a_batch_stops_part_of_the_way_and_leaves_no_trace(engine):
    class SetSoon(threading.Event):
        asked = 0

        def is_set(self):
            self.asked += 1
            return self.asked > 12

    expected = engine.predict([9, 10]).tobytes()
    engine.reset()
    with pytest.raises(CancelledError):
        engine.read(range(10, 200), SetSoon())
    engine.reset()
    assert engine.predict([9, 10]).tobytes() == expected


def test_the_disk_cost_of_a_token_is_known(engine):
    engine.read(range(10, 110))
    assert len(engine.save(0, 100)) == engine.state_bytes(100, 1)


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

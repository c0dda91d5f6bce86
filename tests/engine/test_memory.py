"""What a model is thought to take in memory, and what is fitted to that."""

import re
import subprocess
import sys

import pytest

from budwood import BudwoodError, InputError
from budwood.engine import EngineSettings, hardware, load_engine, machine, model_file, native
from budwood.engine.footprint import Footprint
from budwood.engine.placement import Placement, place
from budwood.engine.settings import gpu_memory
from tests.families import ARCHITECTURES, HEAD
from tests.support import hit, loaded, miss, on_a_cpu, prose
from tests.tiny import write_model

GB = 2**30
with_a_gpu = pytest.mark.skipif(not hardware().gpus, reason="The engine sees no GPU.")

# How many heads of KV each has in all, counted from tests/families.py in the usual head's width.
KV_HEADS = {"llama": 2, "gemma3": 6, "gemma4": 3, "qwen3moe": 2, "gpt-oss": 2, "mamba": 0}
KV_HEADS |= {"lfm2": 1, "qwen35": 1, "nemotron_h": 1}


def allocated(lines, kind):
    sizes = re.findall(rf"{kind} buffer size = *([\d.]+) MiB", "".join(lines))
    return sum(map(float, sizes)) * 2**20


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("kv_type", "value_bytes"), [("f16", 2), ("q8_0", 34 / 32)])
def test_the_estimate_is_what_is_allocated(
    tmp_path, monkeypatch, architecture, kv_type, value_bytes
):
    model = write_model(tmp_path / "model", architecture=architecture)
    monkeypatch.setattr(native, "_listeners", [lines := []])
    for attention in ("flash", "auto"):
        engine = load_engine([model], EngineSettings(1, 65536, kv_type, None, attention), tmp_path)
        engine.close()
        assert engine.token_bytes == KV_HEADS[architecture] * 2 * HEAD * value_bytes
        assert bool(engine._footprint.recurrent_layers) == bool(engine.checkpoint_bytes)
        assert bool(engine._footprint.kv_layers) == bool(engine.token_bytes)
        if engine.exactness == "portable":
            assert engine.state_bytes(1, 1) == engine.token_bytes
        if attention == "flash":
            assert allocated(lines, "KV") == pytest.approx(65536 * engine.token_bytes, abs=2**14)
            recurrent = engine._footprint.recurrent_bytes
            assert allocated(lines, "RS") == pytest.approx(recurrent, abs=2**14)
            assert 2 * engine.checkpoint_bytes == pytest.approx(recurrent, abs=2**14)


@on_a_cpu
def test_a_hybrid_gets_the_context_that_its_attention_layers_allow(start, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda: 6 * 8192 * 256)
    model = write_model(tmp_path / "model", architecture="nemotron_h", context=65536)
    assert loaded(start(model)).engine.context == 8192


def placed(*gpus, host=64 * GB, **settings):
    """A model of 17 GB in 32 layers and its output, with 4 GB of KV at 32,768 tokens."""
    footprint = Footprint(131072, 131072, 0, list(range(32)), [])
    layers, sizes = [GB, *[GB // 2] * 32], [int(size * GB) for size in gpus]
    return place(EngineSettings(**settings), footprint, layers, lambda _: GB // 2, sizes, host)


def test_the_context_gives_way_first_and_then_the_layers():
    assert placed(22) == placed(11, 11) == placed(22, host=GB) == Placement(-1, 32768)
    assert placed(21) == placed(10.8, 10.8) == Placement(-1, 16384)
    assert placed(18.5) == Placement(-1, 8192)
    assert placed(18.4) == Placement(31, 8192)
    assert placed(7) == Placement(10, 8192)
    assert placed(0.5) == Placement(0, 8192)


def test_what_is_given_stands_and_the_rest_is_fitted_to_it():
    assert placed(18.5, context=32768) == Placement(27, 32768)
    assert placed(18.1, gpu_layers=-1) == Placement(-1, 4096)
    assert placed(12.5, gpu_layers=17) == Placement(17, 32768)
    assert placed(12.5, gpu_layers=17, host=8 * GB) == Placement(17, 16384)
    assert placed(1, gpu_layers=99, context=500) == Placement(99, 500)


def test_a_gpus_share_does_not_follow_small_changes_of_its_total(monkeypatch):
    assert gpu_memory([8 * GB - 40_000_000, 8 * GB, 80 * GB]) == [7 * GB, 7 * GB, 75 * GB]
    monkeypatch.setenv("BUDWOOD_GPU_MEMORY", "6GB")
    assert gpu_memory([8 * GB, 4 * GB]) == [6 * 10**9, 4 * GB]
    monkeypatch.setenv("BUDWOOD_GPU_MEMORY", "much")
    with pytest.raises(InputError, match="BUDWOOD_GPU_MEMORY"):
        gpu_memory([8 * GB])


def test_the_weights_are_counted_layer_by_layer(tmp_path):
    model = write_model(tmp_path / "model", architecture="lfm2")
    output, attention, convolution = model_file.layer_bytes([model])
    feed_forward = 2 * 128 + 3 * 128 * 64
    assert output == 4 * (265 * 128 + 128)
    assert attention == 4 * (feed_forward + 3 * 128 * 128 + 2 * 64)
    assert convolution == 4 * (feed_forward + 4 * 128 * 128 + 3 * 128)


@with_a_gpu
@pytest.mark.parametrize("architecture", ["llama", "nemotron_h"])
def test_a_small_gpu_is_not_overfilled_and_its_blocks_hit(
    start, tmp_path, monkeypatch, architecture
):
    model = write_model(tmp_path / "model", architecture=architecture, context=32768)
    monkeypatch.setattr(native, "_listeners", [lines := []])
    placements = set()
    # In MB. The graph of a batch takes most, and doubles with the context.
    for size in (60, 40, 25, 14.5, 13, 8):
        monkeypatch.setenv("BUDWOOD_GPU_MEMORY", f"{size}MB")
        engine = loaded(start(model)).engine
        placements.add((engine.gpu_layers, engine.context))
        lines.clear()
        miss(start(model), texts=[prose(size, 200)])
        on_gpu = [line for line in lines if not re.search("CPU|_Host", line)]
        taken = sum(allocated(on_gpu, kind) for kind in ("model", "KV", "RS", "compute"))
        assert not engine.gpu_layers or 0 < taken <= size * 1e6
        assert hit(start(model), texts=[prose(size, 200)]).miss is None
    assert placements >= {(-1, 32768), (-1, 16384), (-1, 8192), (0, 8192)}
    assert architecture != "llama" or any(layers > 0 for layers, _ in placements)


@with_a_gpu
def test_a_gpu_that_is_full_is_not_taken_for_a_damaged_file(start, monkeypatch):
    def refusing(path, parameters):
        if parameters.no_alloc:
            return load(path, parameters)
        return native._errors.append("llama_model_load: unable to allocate Vulkan0 buffer")

    load = native.lib.llama_model_load_from_file
    monkeypatch.setattr(native.lib, "llama_model_load_from_file", refusing)
    with pytest.raises(BudwoodError, match=r"no room.*BUDWOOD_GPU_MEMORY"):
        start().load()


def test_the_engine_is_freed_before_the_program_exits(tiny):
    script = (
        "import sys, budwood; from budwood.engine.native import lib\n"
        "for name in ('llama_free', 'llama_model_free'):\n"
        "    free = getattr(lib, name)\n"
        "    setattr(lib, name, lambda it, name=name, free=free: print(name) or free(it))\n"
        "reply = iter(budwood.Budwood(sys.argv[1], threads=1).stream('Why?'))\n"
        "next(reply), print('exit')\n"
    )
    done = subprocess.run([sys.executable, "-c", script, tiny], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split("exit")[1].split() == ["llama_free", "llama_model_free"]

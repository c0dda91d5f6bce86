"""A conversion gives one file on every machine, or portable blocks would not be shared."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from numpy._core import _multiarray_umath as dispatch

from budwood.models import resolve
from budwood.models.checkpoint import Checkpoint
from budwood.models.convert.architecture import read_architecture
from budwood.models.names import CONVERSIONS
from tests.support import SMOL

_STRETCHED = {"factor": 8.0, "original_max_position_embeddings": 64}
SCALINGS = {
    "none": None,
    "linear": {"rope_type": "linear", "factor": 3.0},
    "llama3": {"rope_type": "llama3", "low_freq_factor": 0.01, "high_freq_factor": 4} | _STRETCHED,
    "yarn": {"rope_type": "yarn", "mscale": 0.707, "mscale_all_dim": 1.3} | _STRETCHED,
}
CONFIG = {
    "model_type": "llama",
    "vocab_size": 8,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 512,
    "rope_theta": 500000.0,
    "eos_token_id": 0,
}
TOKENIZER = {
    "model": {"vocab": {t: n for n, t in enumerate([*"abcdef", "ab", "cd"])}, "merges": ["a b"]},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
}
# The first release gave these too. A change of one makes every user's blocks miss.
DIGESTS = {
    "none:Q8_0": "ec3094da319d5cfd494bb75005d4def48b788f1537bc14418ce4220344fe4d08",
    "none:F16": "8a3d58d6d9bbe3f2ae46cd7728397483a70385227d86ed4551942cb7b6e7d109",
    "none:Q4_0": "2e7226f7fbeff503a0282892323a44352f92ad606005e5f0df0cfb7d4fa5e3b7",
    "linear:Q8_0": "efd5762a631ea671d8c65b60c03b178c28817551e69ab3a31b9a5865e8c9695d",
    "linear:F16": "2b5e486dfc1f6ba6056fd0bd666ca12bbbda3314122c85377e6816ee27651c1f",
    "linear:Q4_0": "5188652607ee690d2922b1d66ab6e09bb3d4dd982a873ab2b8215ccb1d5846b8",
    "llama3:Q8_0": "9974a5b446eae6f4562494775c074a2af63d7558ce453562e594f6624f31a2ab",
    "llama3:F16": "4d135b1cda319b06dcf5783e66be064ed793c37771acc9f60f4da9028f003a63",
    "llama3:Q4_0": "57f61f535c19c027dd7a3f143919afd63259a46a592bf4092f270ba307a23d1f",
    "yarn:Q8_0": "07ca32140fcd630f33bc4b532a4c28ea8a92cf06cde761e7bca5f3fe1d7cf2fe",
    "yarn:F16": "194158e3779fdb5e10db9c2b3760cce431b25b3b36c34298d6d402dbc66452ff",
    "yarn:Q4_0": "8ac4cc267a7eb3d95898f806ca6a6ef5782dd463bd1f85df7cbc6a26ee8371ea",
}
FAMILY_DIGESTS = {
    "qwen3": "0a2de157fd5045a98834b0189ba7adfa28d68846365c162859e87be3320feb7b",
    "qwen3_moe": "64f8e8f64dc81439c11207c02059537c65ac86547411f36319bb58edf64a262c",
    "gemma2": "a1dc5505582fc89249dd2c89af638a152ecce76338c3be4ec0ef5bdc01086bc3",
    "gemma3_text": "4ab2fe985f10a681324ffad298f93ef6fcd37c634415520532f119a7e8f8a055",
    "gemma4_text": "5d9c71f85d69d6c77b338917d5caa67f5659f19928b50e2e944b9d3fd0816c7a",
}
SMOL_DIGEST = "5141f3632b6aa93114b634abf927ace4eed89e11d94f4178e72e7dc1462cb33e"


def weights(name, count):
    """Whole multiples of 2^-15, many of them ties in rounding, after a block of zeros."""
    numbers = np.frombuffer(hashlib.shake_128(name.encode()).digest(2 * count), "<i2").copy()
    numbers[:64] = np.array([*[0] * 32, 254, -254, *range(-29, 30, 2)])[:count]
    return (numbers / 32768).astype("<f4")


def write_checkpoint(folder, scaling, make=weights, **settings):
    folder.mkdir()
    (folder / "config.json").write_text(
        json.dumps(CONFIG | {"rope_scaling": SCALINGS[scaling]} | settings)
    )
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    checkpoint = Checkpoint("tiny", lambda name: (folder / name).exists(), folder.joinpath)
    header, data = {}, b""
    for slot in read_architecture(checkpoint).slots(checkpoint, {}):
        for source in slot.sources:
            values = make(source, int(np.prod(slot.shape))).tobytes()
            offsets = [len(data), len(data := data + values)]
            header[source] = {"dtype": "F32", "shape": slot.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


def sha256(path):
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@pytest.mark.parametrize("simd", [True, False])
def test_each_type_and_scaling_has_its_digest(tmp_path, simd):
    folders = [write_checkpoint(tmp_path / scaling, scaling) for scaling in SCALINGS]
    cases = [f"{folder.name}:{quant}" for folder in folders for quant in CONVERSIONS]
    script = "import sys, budwood.models as m; print(*map(m.resolve, sys.argv[1:]), sep='\\n')"
    off = {} if simd else {"NPY_DISABLE_CPU_FEATURES": " ".join(dispatch.__cpu_dispatch__)}
    files = subprocess.run(
        [sys.executable, "-c", script, *(f"{tmp_path}/{case}" for case in cases)],
        env=os.environ | off,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout.splitlines()
    assert dict(zip(cases, map(sha256, files), strict=True)) == DIGESTS


@pytest.mark.parametrize("kind", FAMILY_DIGESTS)
def test_each_later_family_has_its_digest(tmp_path, kind):
    settings = {"model_type": kind, "num_hidden_layers": 2, "num_key_value_heads": 1}
    settings |= {"head_dim": 32, "query_pre_attn_scalar": 24, "global_head_dim": 64}
    settings |= {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 32}
    folder = write_checkpoint(tmp_path / "m", "none", norm_topk_prob=True, **settings)
    assert sha256(resolve(str(folder))) == FAMILY_DIGESTS[kind]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("quant", ["Q8_0", "Q4_0"])
def test_weights_too_small_to_divide_by_are_zeros(tmp_path, quant):
    def tiny(name, count):
        return weights(name, count) * np.float32(1e-39)

    def matrices(name, make):
        path = resolve(f"{write_checkpoint(tmp_path / name, 'none', make)}:{quant}")
        return [t.data.tobytes() for t in gguf.GGUFReader(path).tensors if len(t.shape) == 2]

    assert matrices("tiny", tiny) == matrices("zero", lambda _, count: np.zeros(count, "<f4"))


@pytest.mark.real_model
def test_smollm2_has_its_digest(monkeypatch, tmp_path):
    monkeypatch.setenv("BUDWOOD_MODELS", str(tmp_path))  # so that this code converts it
    assert sha256(resolve(SMOL)) == SMOL_DIGEST

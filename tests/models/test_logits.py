"""Converted models against transformers."""

import json
from pathlib import Path

import numpy as np
import pytest

from budwood.models import resolve
from budwood.models.convert import conversion, safetensors
from tests.models.checkpoints import (
    converted_logits,
    edit_json,
    reference_logits,
    relative_error,
    save_tiny_model,
)

pytestmark = pytest.mark.usefixtures("models_folder")

TOKENS = np.random.default_rng(0).integers(5, 340, 96).tolist()
BOUNDS = {"F16": 0.005, "Q8_0": 0.06, "Q4_0": 0.45}
LINEAR = {"rope_type": "linear", "rope_theta": 5e3, "factor": 4.0}
YARN = LINEAR | {"rope_type": "yarn", "original_max_position_embeddings": 64}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}


def error_of(folder: Path, model, quant: str = "F16") -> float:
    logits = converted_logits(resolve(f"{folder}:{quant}"), TOKENS)
    error = relative_error(logits, reference_logits(model, TOKENS))
    print(f"{quant}: {error:.4f}")
    return error


@pytest.mark.parametrize("kind", ["llama", "smollm3"])
def test_each_quantisation_of_a_sharded_model(tmp_path, kind):
    model = save_tiny_model(tmp_path / "m", kind, dtype="bfloat16", shard="100KB")
    assert len(list((tmp_path / "m").glob("*.safetensors"))) > 2
    for quant, bound in BOUNDS.items():
        assert error_of(tmp_path / "m", model, quant) < bound


@pytest.mark.parametrize(
    "settings",
    [
        {"tie_word_embeddings": True, "dtype": "float16"},
        {"num_key_value_heads": 4},
        {"head_dim": 32},
        {"attention_bias": True, "mlp_bias": True},
        {"rope_parameters": YARN | {"attention_factor": 1.5}},
        {"rope_parameters": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}},
        {"kind": "smollm3", "rope_parameters": YARN, "tie_word_embeddings": False},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_variants(tmp_path, settings):
    model = save_tiny_model(tmp_path / "m", **settings)
    assert error_of(tmp_path / "m", model) < BOUNDS["F16"]


@pytest.mark.parametrize("rope", [LINEAR, YARN, LLAMA3], ids=lambda rope: rope["rope_type"])
def test_rotary_scaling_in_both_layouts(tmp_path, rope):
    folder = tmp_path / "m"
    model = save_tiny_model(folder, rope_parameters=dict(rope))
    assert error_of(folder, model) < BOUNDS["F16"]
    from_new_layout = resolve(f"{folder}:F16").read_bytes()

    config = json.loads((folder / "config.json").read_bytes())
    scaling = config.pop("rope_parameters")
    scaling["type"] = scaling.pop("rope_type")
    config |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling}
    (folder / "config.json").write_text(json.dumps(config))
    assert resolve(f"{folder}:F16").read_bytes() == from_new_layout

    edit_json(folder / "config.json", rope_scaling=None)
    assert error_of(folder, model) > 10 * BOUNDS["F16"]


def test_rows_that_fill_no_whole_block_stay_unquantised(tmp_path):
    model = save_tiny_model(tmp_path / "m", intermediate_size=72)
    assert error_of(tmp_path / "m", model, "Q8_0") < BOUNDS["Q8_0"]


def test_an_output_matrix_that_differs_is_kept_though_the_config_says_tied(tmp_path):
    model = save_tiny_model(tmp_path / "m")
    edit_json(tmp_path / "m" / "config.json", tie_word_embeddings=True)
    assert error_of(tmp_path / "m", model) < BOUNDS["F16"]


def test_tensors_read_in_many_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(safetensors, "_VALUES_AT_ONCE", 7)
    model = save_tiny_model(tmp_path / "m", attention_bias=True)
    assert error_of(tmp_path / "m", model) < BOUNDS["F16"]


def test_the_loosest_bound_would_catch_unpermuted_queries_and_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "pair_neighbours", lambda rows, head_size: rows)
    model = save_tiny_model(tmp_path / "m")
    assert error_of(tmp_path / "m", model) > 1.5 * max(BOUNDS.values())


@pytest.mark.real_model
def test_smollm2():
    import torch
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer
    from transformers import AutoModelForCausalLM

    repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
    files = ("config.json", "model.safetensors", "tokenizer.json")
    *_, tokenizer = (Path(hf_hub_download(repo, file)) for file in files)
    text = (
        "<|im_start|>user\nWhy do growers graft apple trees instead of planting seeds?<|im_end|>\n"
        "<|im_start|>assistant\nAn apple grown from seed is not like its parent. A graft keeps "
        "the variety, and the rootstock decides how tall the tree will grow, from 2 to 10 metres."
    )
    tokens = Tokenizer.from_file(str(tokenizer)).encode(text).ids
    model = AutoModelForCausalLM.from_pretrained(tokenizer.parent, dtype=torch.float32)
    reference = reference_logits(model, tokens)
    for quant, bound in BOUNDS.items():
        logits = converted_logits(resolve(f"{repo}:{quant}"), tokens)
        error = relative_error(logits, reference)
        print(f"{quant}: {error:.4f}", (logits.argmax(1) == reference.argmax(1)).mean())
        assert error < bound

"""Qwen 3 and Gemma, converted from tiny random checkpoints, against transformers."""

import functools
import json
import shutil
import unicodedata

import llama_cpp
import numpy as np
import pytest
from gguf import GGUFReader, GGUFValueType, TokenType
from safetensors.numpy import load_file, save_file

from budwood.models import remove_model, resolve
from budwood.models.convert import gemma
from budwood.models.convert.architecture import FAMILIES
from tests.models.checkpoints import (
    HARD_TEXTS,
    converted_logits,
    edit_json,
    load,
    reference_logits,
    refusal,
    relative_error,
    save_tiny_model,
)
from tests.models.test_logits import BOUNDS, TOKENS, YARN
from tests.models.test_tokens import assert_same_tokens
from tests.support import hit, loaded, miss, on_a_cpu, prose

pytestmark = pytest.mark.usefixtures("models_folder")

S, F = "sliding_attention", "full_attention"
_QWEN = {"head_dim": 32, "max_position_embeddings": 1024}
_GEMMA = _QWEN | {"sliding_window": 24, "bos_token_id": 2, "pad_token_id": 0}
_GEMMA3 = _GEMMA | {"num_hidden_layers": 6, "query_pre_attn_scalar": 32}
_GEMMA4 = _GEMMA | {"layer_types": [S, F, S, F], "global_head_dim": 64}
_GEMMA4 |= {"final_logit_softcapping": 4.0}
_DENSE = {"hidden_size_per_layer_input": 0}
_K_IS_V = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
_ROPES = {
    F: {"rope_type": "linear", "factor": 8.0, "rope_theta": 5e4},
    S: {"rope_type": "default", "rope_theta": 300.0},
}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
_VISION |= {"num_attention_heads": 2, "patch_size": 4}
# Rounding may change which expert is chosen last, so all or nearly all are used.
MODELS = {
    "qwen3": ("qwen3", _QWEN | {"tie_word_embeddings": True}),
    "qwen3-yarn": ("qwen3", _QWEN | {"rope_parameters": YARN, "max_position_embeddings": 256}),
    "qwen3-experts": (
        "qwen3_moe",
        _QWEN
        | {"num_experts": 12, "num_experts_per_tok": 10, "moe_intermediate_size": 32}
        | {"norm_topk_prob": True},
    ),
    "gemma2": (
        "gemma2",
        _GEMMA
        | {"query_pre_attn_scalar": 16}
        | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 4.0},
    ),
    "gemma3": ("gemma3_text", _GEMMA3 | {"rope_parameters": _ROPES}),
    "gemma3-odd": (
        "gemma3_text",
        _GEMMA
        | {"layer_types": [F, S, S, F], "query_pre_attn_scalar": 20}
        | {"tie_word_embeddings": False, "final_logit_softcapping": 4.0},
    ),
    "gemma3-images": (
        "gemma3",
        _GEMMA3
        | {"whole": {"vision_config": _VISION | {"image_size": 8}, "mm_tokens_per_image": 4}},
    ),
    "gemma4": ("gemma4_text", _GEMMA4 | _DENSE | _K_IS_V),
    "gemma4-small-images": (
        "gemma4",
        _GEMMA4
        | {"hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": 352}
        | {"num_kv_shared_layers": 2, "use_double_wide_mlp": True}
        | {"whole": {"vision_config": _VISION | {"num_key_value_heads": 2, "head_dim": 8}}},
    ),
    "gemma4-experts": (
        "gemma4_text",
        _GEMMA4
        | _DENSE
        | {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 4}
        | {"moe_intermediate_size": 32},
    ),
    "gemma4-unified": ("gemma4_unified", _GEMMA4 | _K_IS_V | {"whole": {"boi_token_id": 4}}),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model's folder, and transformers' logits."""

    @functools.cache
    def save(name):
        folder, (kind, settings) = tmp_path_factory.mktemp(name), MODELS[name]
        model = save_tiny_model(folder, kind, **json.loads(json.dumps(settings)))
        return folder, reference_logits(model, TOKENS)

    return save


@pytest.fixture
def copy(saved, tmp_path):
    return lambda name: shutil.copytree(saved(name)[0], tmp_path / name)


def error_of(folder, reference, quant="F16"):
    error = relative_error(converted_logits(resolve(f"{folder}:{quant}"), TOKENS), reference)
    print(f"{folder.name} {quant}: {error:.4f}")
    return error


def edit_config(folder, *, without=(), **changes):
    """Of the text part."""
    whole = json.loads((folder / "config.json").read_bytes())
    config = whole.get("text_config", whole)
    config |= changes
    for key in without:
        del config[key]
    (folder / "config.json").write_text(json.dumps(whole))


def edit_weights(folder, edit):
    save_file(edit(load_file(folder / "model.safetensors")), folder / "model.safetensors")


@pytest.mark.parametrize("name", MODELS)
def test_logits(saved, name):
    for quant, bound in BOUNDS.items():
        assert error_of(*saved(name), quant) < bound


@on_a_cpu
@pytest.mark.parametrize("name", MODELS)
def test_budwood_gives_those_logits_and_grafts_exactly(saved, start, name):
    folder, reference = saved(name)
    budwood, text = start(f"{folder}:F16"), prose(0, 120)
    miss(budwood, text)
    assert hit(budwood, text).usage.grafted_tokens > 2 * _GEMMA["sliding_window"]
    engine = loaded(budwood).engine
    assert engine.exactness == "portable"
    sequence = engine.sequence()
    sequence.read(TOKENS[:-1])
    assert relative_error(sequence.predict(TOKENS[-1:]), reference[-1:]) < 2 * BOUNDS["F16"]


@pytest.mark.parametrize("name", ["qwen3-experts", "gemma2", "gemma4-small-images"])
def test_a_pinned_engine_grafts_them_exactly_too(saved, start, name):
    budwood, text = start(str(saved(name)[0]), attention="plain"), prose(0, 120)
    miss(budwood, text)
    assert hit(budwood, text).usage.grafted_tokens > 2 * _GEMMA["sliding_window"]
    assert loaded(budwood).engine.exactness == "pinned"


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("qwen3", {"rope_parameters": {"rope_theta": 1e6}}),
        ("qwen3-yarn", {"rope_parameters": {"rope_theta": YARN["rope_theta"]}}),
        ("qwen3-experts", {"num_experts_per_tok": 8}),
        ("gemma2", {"sliding_window": 25}),
        ("gemma2", {"attn_logit_softcapping": 50.0}),
        ("gemma2", {"final_logit_softcapping": 30.0}),
        ("gemma2", {"query_pre_attn_scalar": 32}),
        ("gemma3", {"sliding_window": 23}),
        ("gemma3", {"layer_types": [S, F] * 3}),
        ("gemma3", {"rope_parameters": {F: _ROPES[F]}}),
        ("gemma3", {"rope_parameters": {S: _ROPES[S]}}),
        ("gemma3-odd", {"query_pre_attn_scalar": 32}),
        ("gemma4", {"sliding_window": 25}),
        ("gemma4", {"final_logit_softcapping": None}),
        (
            "gemma4",
            {
                "rope_parameters": {
                    S: {"rope_theta": 1e4},
                    F: {"rope_type": "proportional", "rope_theta": 1e6},
                }
            },
        ),
        ("gemma4-experts", {"top_k_experts": 3}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_the_bound_would_catch_a_wrong_setting(saved, copy, name, wrong):
    edit_config(folder := copy(name), **wrong)
    assert error_of(folder, saved(name)[1]) > 3 * BOUNDS["F16"]


@pytest.mark.parametrize("name", ["gemma2", "gemma3"])
def test_the_loosest_bound_would_catch_a_wrong_offset_of_norms(saved, monkeypatch, name):
    monkeypatch.setattr(gemma, "norms_from_one", lambda slots: slots)
    assert error_of(*saved(name)) > max(BOUNDS.values())


@pytest.mark.parametrize(("name", "layers"), [("gemma2", 46), ("gemma3", 62)])
def test_a_model_as_deep_as_the_27b_one_keeps_its_scale(tmp_path, monkeypatch, name, layers):
    kind, settings = MODELS[name]
    settings = settings | {"num_hidden_layers": layers, "initializer_range": 0.06}
    model = save_tiny_model(tmp_path / "m", kind, **json.loads(json.dumps(settings)))
    reference = reference_logits(model, TOKENS)
    assert error_of(tmp_path / "m", reference) < BOUNDS["F16"]
    remove_model(str(tmp_path / "m"))
    monkeypatch.setitem(gemma._LAYERS_OF_27B, name, 0)
    assert error_of(tmp_path / "m", reference) > 10 * BOUNDS["F16"]


@pytest.mark.parametrize("kind", FAMILIES)
def test_the_defaults_are_those_of_transformers(kind):
    from transformers import AutoConfig

    theirs, ours = type(AutoConfig.for_model(kind)), FAMILIES[kind].defaults
    assert {key: getattr(theirs, key) for key in ours} == ours


@pytest.mark.parametrize(
    ("name", "without", "published"),
    [
        ("qwen3-experts", ["num_local_experts"], {"num_experts": 12}),
        ("gemma2", ["layer_types", "rope_parameters"], {"rope_theta": 1e4}),
        (
            "gemma3",
            ["layer_types", "rope_parameters"],
            {"rope_theta": 5e4, "rope_local_base_freq": 300, "sliding_window_pattern": 6}
            | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        ),
        ("gemma3-images", ["layer_types", "rope_parameters", "rms_norm_eps"], {}),
        (
            "gemma4",
            ["per_layer_config", "rope_parameters"],
            {"global_head_dim": 64, "num_global_key_value_heads": 1},
        ),
    ],
)
def test_the_layout_of_published_configs_gives_the_same_file(saved, copy, name, without, published):
    edit_config(folder := copy(name), without=without, **published)
    assert resolve(str(folder)).read_bytes() == resolve(str(saved(name)[0])).read_bytes()


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_the_text_part_is_found_under_either_name(saved, copy, prefix):
    def rename(name):
        for old in ("language_model.model.", "model.language_model."):
            if name.startswith(old):
                return prefix + name.removeprefix(old)
        return name

    edit_weights(folder := copy("gemma3-images"), lambda w: {rename(n): t for n, t in w.items()})
    assert any("vision" in name for name in load_file(folder / "model.safetensors"))
    assert error_of(folder, saved("gemma3-images")[1]) < BOUNDS["F16"]


def test_keys_stored_for_layers_that_share_others_are_left_out(saved, copy):
    name = "gemma4-small-images"
    spare = {"model.language_model.layers.3.self_attn.k_proj.weight": np.ones((128, 64), "f4")}
    edit_weights(folder := copy(name), lambda weights: weights | spare)
    assert resolve(str(folder)).read_bytes() == resolve(str(saved(name)[0])).read_bytes()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("qwen3", {"use_sliding_window": True, "sliding_window": 16}),
        ("qwen3", {"attention_bias": True}),
        ("qwen3-experts", {"norm_topk_prob": False}),
        ("qwen3-experts", {"mlp_only_layers": [0]}),
        ("gemma2", {"attn_logit_softcapping": None}),
        ("gemma2", {"tie_word_embeddings": False}),
        ("gemma3", {"hidden_activation": "silu"}),
        ("gemma3", {"use_bidirectional_attention": True}),
        ("gemma3", {"rope_parameters": {F: YARN}}),
        ("gemma3", {"rope_parameters": {S: _ROPES[F]}}),
        ("gemma3-images", {"num_hidden_layers": 5, "layer_types": None}),
        ("gemma4", {"num_kv_shared_layers": 1}),
        ("gemma4", {"per_layer_config": {"1": {"head_dim": 64}}}),
    ],
)
def test_what_the_engine_would_compute_otherwise_is_refused(copy, name, change):
    edit_config(folder := copy(name), **change)
    assert "Use a GGUF" in refusal(folder)


def test_an_embedder_and_a_draft_are_called_that(copy):
    (copy_of_qwen := copy("qwen3")).joinpath("modules.json").write_text("[]")
    assert "an embedder" in refusal(copy_of_qwen)
    edit_json(copy_of_qwen / "config.json", architectures=["Gemma4AssistantForCausalLM"])
    assert "not a model, but a draft" in refusal(copy_of_qwen)


@pytest.mark.parametrize("name", ["qwen3", "gemma2", "gemma4"])
def test_tokens(saved, name):
    folder, _ = saved(name)
    texts = [*HARD_TEXTS, "<|start|> a<think>b <|stop|>\n\n\n  <|channel>c"]
    if name == "qwen3":
        texts = [unicodedata.normalize("NFC", text) for text in texts]
    assert_same_tokens(resolve(str(folder)), folder / "tokenizer.json", texts)


def test_a_token_that_crosses_lines_is_still_made(copy):
    folder = copy("gemma2")
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a\n"] = vocabulary.pop("<unused351>")
    tokenizer["model"]["merges"].append(["a", "\n"])
    added = [token for token in tokenizer["added_tokens"] if token["content"] != "\n"]
    edit_json(folder / "tokenizer.json", model=tokenizer["model"], added_tokens=added)
    path = resolve(str(folder))
    assert load(path, vocab_only=True).tokenize(b"a\n", add_bos=False) == [351]
    assert_same_tokens(path, folder / "tokenizer.json", HARD_TEXTS)


def test_gemmas_spaces_and_marks_are_written_out(saved):
    path = resolve(str(saved("gemma4")[0]))
    model, text = load(path, vocab_only=True), "a" + " " * 6 + "b\n\n<|channel>é"
    tokens = model.tokenize(text.encode(), add_bos=False, special=True)
    assert model.detokenize(tokens).decode() == text
    fields = GGUFReader(path).fields
    names, kinds = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type"))
    assert kinds[names.index("▁▁")] == TokenType.NORMAL
    assert fields["tokenizer.chat_template"].contents().startswith("{{ bos_token }}")


def test_end_tokens_and_suppressed_ones_come_from_the_generation_config(copy, start):
    folder = copy("gemma4-unified")
    edit_json(folder / "generation_config.json", eos_token_id=[1, 6], suppress_tokens=[9, 4, 999])
    path = resolve(str(folder))
    field = GGUFReader(path).fields["tokenizer.ggml.suppress_tokens"]
    # llama.cpp refuses any other type.
    assert (field.contents(), field.types[-1]) == ([4, 9], GGUFValueType.INT32)
    model = load(path, vocab_only=True)
    vocabulary = llama_cpp.llama_model_get_vocab(model.model)
    assert [i for i in range(352) if llama_cpp.llama_vocab_is_eog(vocabulary, i)] == [1, 6]
    assert list(loaded(start(path)).engine.vocabulary.suppressed) == [4, 9]
    edit_json(folder / "generation_config.json", suppress_tokens=["<pad>"])
    assert "generation_config.json of" in refusal(folder)


def test_a_llama_keeps_its_bytes_though_it_suppresses_tokens(checkpoint):
    before = resolve(str(checkpoint)).read_bytes()
    edit_json(checkpoint / "generation_config.json", suppress_tokens=[4])
    assert resolve(str(checkpoint)).read_bytes() == before

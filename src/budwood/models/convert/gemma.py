"""Gemma 2 and 3, and what Gemma 4 shares with them."""

import math
from dataclasses import replace

from budwood.models.checkpoint import Checkpoint, Json
from budwood.models.convert.decoder import Decoder, Sizes, make_decoder, read_sizes
from budwood.models.convert.network import Slot, read_count, read_positive
from budwood.models.convert.rope import Rope, read_rope

# Published configs leave out much of this, and a multimodal one even the number of heads.
GEMMA_DEFAULTS = {
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "hidden_activation": "gelu_pytorch_tanh",
    "tie_word_embeddings": True,
}
_DEFAULTS = {"num_hidden_layers": 26, "query_pre_attn_scalar": 256, "sliding_window": 4096}
GEMMA2_DEFAULTS = {
    **GEMMA_DEFAULTS,
    **_DEFAULTS,
    "vocab_size": 256000,
    "max_position_embeddings": 8192,
    "attn_logit_softcapping": 50.0,
    "final_logit_softcapping": 30.0,
}
GEMMA3_DEFAULTS = {
    **GEMMA_DEFAULTS,
    **_DEFAULTS,
    "vocab_size": 262208,
    "max_position_embeddings": 131072,
}
# llama.cpp takes a model of this many layers for the 27B one, and scales its attention as that.
_LAYERS_OF_27B = {"gemma2": 46, "gemma3": 62}


def read_gemma2(checkpoint: Checkpoint, config: Json) -> Decoder:
    sizes = read_sizes(config)
    rope = read_rope(
        checkpoint, config, head_size=sizes.head_size, context=sizes.context, default_base=1e4
    )
    if not (config["attn_logit_softcapping"] and config["final_logit_softcapping"]):
        raise checkpoint.unsupported("it is a Gemma 2 that does not cap its logits")
    queries, *others = sizes.attention()
    attention = [_scaling_queries("gemma2", config, sizes, queries), *others]
    sliding = read_sliding(config, sizes.layers, 2)
    decoder = _read("gemma2", checkpoint, config, sizes, rope, attention, sliding)
    cap = {"attn_logit_softcapping": read_positive(config["attn_logit_softcapping"])}
    return replace(decoder, settings=decoder.settings | cap, can_have_own_output=False)


def read_gemma3(checkpoint: Checkpoint, config: Json) -> Decoder:
    sizes = read_sizes(config)
    ropes = config.get("rope_parameters") or {}
    full = (ropes.get("full_attention") or {}) | (config.get("rope_scaling") or {})
    rope = read_rope(
        checkpoint,
        {"rope_parameters": full, "rope_theta": config.get("rope_theta")},
        head_size=sizes.head_size,
        context=sizes.context,
        default_base=1e6,
    )
    query_norm, key_norm = sizes.head_norms()
    attention = [
        *sizes.attention(),
        _scaling_queries("gemma3", config, sizes, query_norm),
        key_norm,
    ]
    sliding = read_sliding(config, sizes.layers, read_count(config, "sliding_window_pattern", 6))
    decoder = _read("gemma3", checkpoint, config, sizes, rope, attention, sliding)
    local = {"rope_theta": config.get("rope_local_base_freq", 1e4)}
    local |= ropes.get("sliding_attention") or {}
    return replace(decoder, settings=decoder.settings | sliding_rope(checkpoint, local))


def read_sliding(config: Json, layers: int, full_every: int) -> list[bool]:
    """Whether each layer has a sliding window."""
    if not (kinds := config.get("layer_types")):
        return [number % full_every != 0 for number in range(1, layers + 1)]
    if len(kinds) != layers or set(kinds) - {"sliding_attention", "full_attention"}:
        raise ValueError("its layer_types do not fit its layers")
    return [kind == "sliding_attention" for kind in kinds]


def sliding_rope(checkpoint: Checkpoint, rope: Json) -> Json:
    if rope.get("rope_type", "default") != "default":
        raise checkpoint.unsupported("it scales the rotary encoding of its sliding layers")
    return {"rope.freq_base_swa": read_positive(rope["rope_theta"])}


def read_settings(checkpoint: Checkpoint, config: Json, sliding: list[bool]) -> Json:
    if (activation := config["hidden_activation"]) != "gelu_pytorch_tanh":
        raise checkpoint.unsupported(f"its activation is {activation!r}")
    if config.get("attention_bias"):
        raise checkpoint.unsupported("it is a Gemma with biases")
    if config.get("use_bidirectional_attention") not in (None, False, "vision"):
        raise checkpoint.unsupported("its tokens attend to later ones")
    settings: Json = {
        "attention.sliding_window": read_count(config, "sliding_window"),
        "attention.sliding_window_pattern": sliding,
    }
    if cap := config.get("final_logit_softcapping"):
        settings["final_logit_softcapping"] = read_positive(cap)
    return settings


def layer_slots(sizes: Sizes, attention: list[Slot]) -> list[Slot]:
    return [
        sizes.norm("input_layernorm", "attn_norm"),
        *attention,
        sizes.norm("post_attention_layernorm", "post_attention_norm"),
        sizes.norm("pre_feedforward_layernorm", "ffn_norm"),
        *sizes.mlp(),
        sizes.norm("post_feedforward_layernorm", "post_ffw_norm"),
    ]


def norms_from_one(slots: list[Slot]) -> list[Slot]:
    """Gemma 2 and 3 store how far a norm's weight is from 1."""
    return [replace(slot, offset=1.0) if len(slot.shape) == 1 else slot for slot in slots]


def _read(
    name: str,
    checkpoint: Checkpoint,
    config: Json,
    sizes: Sizes,
    rope: Rope,
    attention: list[Slot],
    sliding: list[bool],
) -> Decoder:
    settings = read_settings(checkpoint, config, sliding)
    # llama.cpp would apply YaRN to the sliding layers too.
    if rope.divisors or rope.metadata.get("rope.scaling.type") == "yarn":
        raise checkpoint.unsupported("it is a Gemma whose rotary scaling is not linear")
    if not any(sliding):
        raise checkpoint.unsupported("it is a Gemma without a sliding window")
    layer = norms_from_one(layer_slots(sizes, attention))
    decoder = make_decoder(name, config, sizes, rope, [layer] * sizes.layers)
    return replace(decoder, settings=settings, other_slots=norms_from_one(decoder.other_slots))


def _scaling_queries(name: str, config: Json, sizes: Sizes, last_step: Slot) -> Slot:
    """GGUF has no setting for the scale of attention, so the weights make up any difference."""
    is_27b = sizes.layers == _LAYERS_OF_27B[name]
    assumed = sizes.width // sizes.heads if is_27b else sizes.head_size
    scale = math.sqrt(assumed / read_positive(config["query_pre_attn_scalar"]))
    return replace(last_step, scale=scale)

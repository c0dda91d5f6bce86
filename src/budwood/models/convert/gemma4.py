"""Gemma 4, whose layers differ: in their heads, and in whether they have keys of their own."""

from dataclasses import replace

from budwood.models.checkpoint import Checkpoint, Json
from budwood.models.convert import gemma
from budwood.models.convert.decoder import Decoder, Sizes, make_decoder, read_sizes, weight
from budwood.models.convert.network import Slot, read_count, read_experts
from budwood.models.convert.rope import read_proportional_rope

_DEFAULTS = gemma.GEMMA_DEFAULTS | {"vocab_size": 262144, "num_hidden_layers": 30}
GEMMA4_DEFAULTS = _DEFAULTS | {
    "max_position_embeddings": 131072,
    "sliding_window": 512,
    "hidden_size_per_layer_input": 256,
}
GEMMA4_UNIFIED_DEFAULTS = _DEFAULTS | {"max_position_embeddings": 262144, "sliding_window": 1024}
_ROPES: Json = {
    "sliding_attention": {"rope_theta": 1e4},
    "full_attention": {
        "rope_type": "proportional",
        "partial_rotary_factor": 0.25,
        "rope_theta": 1e6,
    },
}
_KEYS_AND_VALUES = tuple(f"self_attn.{name}.weight" for name in ("k_proj", "v_proj", "k_norm"))


def read_gemma4(checkpoint: Checkpoint, config: Json) -> Decoder:
    sizes = read_sizes(config)
    # transformers gives the last layer full attention, whatever the config says.
    sliding = [*gemma.read_sliding(config, sizes.layers, 6)[:-1], False]
    settings = gemma.read_settings(checkpoint, config, sliding)
    with_keys = _layers_with_keys(checkpoint, config, sliding)
    each = _layer_sizes(config, sizes, sliding, with_keys)
    local, full = (_head_size(checkpoint, each, sliding, kind) for kind in (True, False))
    ropes = config.get("rope_parameters") or _ROPES
    settings |= gemma.sliding_rope(checkpoint, ropes["sliding_attention"])
    rope = read_proportional_rope(checkpoint, ropes["full_attention"], full)

    own_input = _optional_count(config, "hidden_size_per_layer_input")
    extras = [Slot("layer_scalar", "layer_output_scale.weight", (1,))]
    if own_input:
        extras += _own_input_slots(sizes, own_input)
    if config.get("enable_moe_block"):
        experts, of_experts = read_experts(config, "num_experts", "top_k_experts")
        extras += _expert_slots(sizes, experts, read_count(config, "moe_intermediate_size"))
        settings |= of_experts

    layers, unused = [], []
    for number, layer in enumerate(each):
        lacking: tuple[str, ...] = ()
        if number >= with_keys:
            lacking = _KEYS_AND_VALUES
            unused += [f".{number}.{name}" for name in lacking]
        elif config.get("attention_k_eq_v") and not sliding[number]:
            lacking = ("self_attn.v_proj.weight",)
        attention = [
            s for s in (*layer.attention(), *layer.head_norms()) if s.source not in lacking
        ]
        layers.append([*gemma.layer_slots(layer, attention), *extras])

    settings |= {
        "feed_forward_length": _one_or_each([layer.feed_forward for layer in each]),
        "attention.head_count_kv": _one_or_each([layer.kv_heads for layer in each]),
        "attention.key_length_swa": local,
        "attention.value_length_swa": local,
        "rope.dimension_count_swa": local,
        "attention.shared_kv_layers": sizes.layers - with_keys,
        "embedding_length_per_layer_input": own_input,
    }
    decoder = make_decoder("gemma4", config, replace(sizes, head_size=full), rope, layers)
    others = decoder.other_slots + (_own_embedding_slots(sizes, own_input) if own_input else [])
    return replace(decoder, settings=settings, other_slots=others, unused=tuple(unused))


def _layers_with_keys(checkpoint: Checkpoint, config: Json, sliding: list[bool]) -> int:
    """The later layers use the keys and values of the last such layer of their kind."""
    count = len(sliding) - _optional_count(config, "num_kv_shared_layers")
    # llama.cpp takes those to be the last two.
    if count < 2 or (count < len(sliding) and sliding[count - 2 : count] != [True, False]):
        raise checkpoint.unsupported("it shares keys between layers in an unusual way")
    return count


def _layer_sizes(config: Json, sizes: Sizes, sliding: list[bool], with_keys: int) -> list[Sizes]:
    if "per_layer_config" in config:
        changes = {int(number): c for number, c in (config["per_layer_config"] or {}).items()}
    else:
        of_full = {"head_dim": config.get("global_head_dim", 512)}
        if config.get("attention_k_eq_v") and (heads := config.get("num_global_key_value_heads")):
            of_full["num_key_value_heads"] = heads
        changes = {number: of_full for number, slides in enumerate(sliding) if not slides}
    each = [read_sizes(config | changes.get(number, {})) for number in range(sizes.layers)]
    if config.get("use_double_wide_mlp"):
        each[with_keys:] = (replace(s, feed_forward=2 * s.feed_forward) for s in each[with_keys:])
    return each


def _head_size(checkpoint: Checkpoint, each: list[Sizes], sliding: list[bool], kind: bool) -> int:
    found = {layer.head_size for layer, slides in zip(each, sliding, strict=True) if slides == kind}
    if len(found) != 1:
        raise checkpoint.unsupported("its layers are not of two kinds, sliding and full")
    return found.pop()


def _own_embedding_slots(sizes: Sizes, own_input: int) -> list[Slot]:
    """The smaller models give each layer an embedding of its own."""
    of_all = sizes.layers * own_input
    return [
        weight("embed_tokens_per_layer", "per_layer_token_embd", sizes.vocabulary, of_all),
        weight("per_layer_model_projection", "per_layer_model_proj", of_all, sizes.width),
        weight("per_layer_projection_norm", "per_layer_proj_norm", own_input),
    ]


def _own_input_slots(sizes: Sizes, own_input: int) -> list[Slot]:
    return [
        weight("per_layer_input_gate", "inp_gate", own_input, sizes.width),
        weight("per_layer_projection", "proj", sizes.width, own_input),
        sizes.norm("post_per_layer_input_norm", "post_norm"),
    ]


def _expert_slots(sizes: Sizes, experts: int, hidden: int) -> list[Slot]:
    width = sizes.width
    return [
        Slot("router.proj.weight", "ffn_gate_inp.weight", (experts, width), exact=True),
        Slot("router.scale", "ffn_gate_inp.scale", (width,)),
        Slot("router.per_expert_scale", "ffn_down_exps.scale", (experts,)),
        Slot("experts.gate_up_proj", "ffn_gate_up_exps.weight", (experts, 2 * hidden, width)),
        Slot("experts.down_proj", "ffn_down_exps.weight", (experts, width, hidden)),
        sizes.norm("pre_feedforward_layernorm_2", "pre_ffw_norm_2"),
        sizes.norm("post_feedforward_layernorm_1", "post_ffw_norm_1"),
        sizes.norm("post_feedforward_layernorm_2", "post_ffw_norm_2"),
    ]


def _optional_count(config: Json, key: str) -> int:
    return read_count(config, key) if config.get(key) else 0


def _one_or_each(values: list[int]) -> int | list[int]:
    return values if len(set(values)) > 1 else values[0]

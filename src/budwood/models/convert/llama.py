"""Llama, and SmolLM3, which is a Llama with some layers that have no rotary encoding."""

from dataclasses import replace

from budwood.models.checkpoint import Checkpoint, Json
from budwood.models.convert.decoder import (
    Decoder,
    check_silu,
    has_sliding_layers,
    make_decoder,
    read_sizes,
)
from budwood.models.convert.network import Slot, read_count
from budwood.models.convert.rope import read_rope

LLAMA_DEFAULTS = {"tie_word_embeddings": False, "max_position_embeddings": 2048}
SMOLLM3_DEFAULTS = {
    "tie_word_embeddings": True,
    "max_position_embeddings": 32768,
    "num_key_value_heads": 4,
}
# llama.cpp leaves out the rotation on each fourth layer of SmolLM3, whatever the file says.
_UNROTATED_EVERY = 4


def read_llama(checkpoint: Checkpoint, config: Json, default_base: float = 1e4) -> Decoder:
    check_silu(checkpoint, config)
    sizes = read_sizes(config)
    rope = read_rope(
        checkpoint,
        config,
        head_size=sizes.head_size,
        context=sizes.context,
        default_base=default_base,
    )
    attention = sizes.attention()
    attention[:2] = (replace(slot, rotated=sizes.head_size) for slot in attention[:2])
    layer = [
        sizes.norm("input_layernorm", "attn_norm"),
        *_with_biases(attention, bool(config.get("attention_bias"))),
        sizes.norm("post_attention_layernorm", "ffn_norm"),
        *_with_biases(sizes.mlp(), bool(config.get("mlp_bias"))),
    ]
    return make_decoder("llama", config, sizes, rope, [layer] * sizes.layers)


def read_smollm3(checkpoint: Checkpoint, config: Json) -> Decoder:
    llama = read_llama(checkpoint, config, default_base=2e6)
    numbers = range(1, llama.sizes.layers + 1)
    every = read_count(config, "no_rope_layer_interval", _UNROTATED_EVERY)
    rotated = config.get("no_rope_layers") or [number % every for number in numbers]
    if any(bool(rotated[number - 1]) != bool(number % _UNROTATED_EVERY) for number in numbers):
        raise checkpoint.unsupported("its layers without rotary encoding are not each fourth one")
    if has_sliding_layers(config):
        raise checkpoint.unsupported("it is a SmolLM3 with a sliding window")
    if config.get("attention_bias") or config.get("mlp_bias"):
        raise checkpoint.unsupported("it is a SmolLM3 with biases")
    if llama.rope.divisors:
        raise checkpoint.unsupported("it is a SmolLM3 with Llama 3's rotary scaling")
    return replace(llama, name="smollm3")


def _with_biases(weights: list[Slot], biased: bool) -> list[Slot]:
    slots = []
    for slot in weights:
        slots.append(slot)
        if biased:
            source, target = (n.replace(".weight", ".bias") for n in (slot.source, slot.target))
            slots.append(Slot(source, target, slot.shape[:1], slot.rotated))
    return slots

"""Qwen 3, dense or as a mixture of experts."""

from dataclasses import replace

from budwood.models.checkpoint import Checkpoint, Json
from budwood.models.convert.decoder import (
    Decoder,
    Sizes,
    check_silu,
    has_sliding_layers,
    make_decoder,
    read_sizes,
)
from budwood.models.convert.network import Slot, read_count, read_experts
from budwood.models.convert.rope import read_rope

_DEFAULTS = {"tie_word_embeddings": False, "max_position_embeddings": 32768, "sliding_window": 4096}
QWEN3_DEFAULTS = _DEFAULTS | {"num_key_value_heads": 32, "head_dim": 128}
QWEN3_MOE_DEFAULTS = _DEFAULTS | {"num_key_value_heads": 4}


def read_qwen3(checkpoint: Checkpoint, config: Json) -> Decoder:
    sizes = read_sizes(config)
    return _read("qwen3", checkpoint, config, sizes, sizes.mlp())


def read_qwen3_moe(checkpoint: Checkpoint, config: Json) -> Decoder:
    if config.get("mlp_only_layers") or config.get("decoder_sparse_step", 1) != 1:
        raise checkpoint.unsupported("some of its layers have no experts")
    if not config.get("norm_topk_prob"):
        raise checkpoint.unsupported("it does not normalise the weights of its experts")
    sizes = read_sizes(config)
    # The name changed with transformers 5.
    key = "num_local_experts" if "num_local_experts" in config else "num_experts"
    experts, settings = read_experts(config, key, "num_experts_per_tok")
    expert = replace(sizes, feed_forward=read_count(config, "moe_intermediate_size"))
    router = Slot("mlp.gate.weight", "ffn_gate_inp.weight", (experts, sizes.width), exact=True)
    stacks = [
        Slot(
            slot.source.replace("mlp.", "mlp.experts.*."),
            slot.target.replace(".", "_exps."),
            slot.shape,
            stacked=experts,
        )
        for slot in expert.mlp()
    ]
    decoder = _read("qwen3moe", checkpoint, config, sizes, [router, *stacks])
    return replace(decoder, settings=settings)


def _read(
    name: str, checkpoint: Checkpoint, config: Json, sizes: Sizes, mlp: list[Slot]
) -> Decoder:
    check_silu(checkpoint, config)
    rope = read_rope(
        checkpoint, config, head_size=sizes.head_size, context=sizes.context, default_base=1e4
    )
    if has_sliding_layers(config):
        raise checkpoint.unsupported("it is a Qwen 3 with a sliding window")
    if config.get("attention_bias"):
        raise checkpoint.unsupported("it is a Qwen 3 with biases")
    if rope.divisors:
        raise checkpoint.unsupported("it is a Qwen 3 with Llama 3's rotary scaling")
    layer = [
        sizes.norm("input_layernorm", "attn_norm"),
        *sizes.attention(),
        *sizes.head_norms(),
        sizes.norm("post_attention_layernorm", "ffn_norm"),
        *mlp,
    ]
    return make_decoder(name, config, sizes, rope, [layer] * sizes.layers)

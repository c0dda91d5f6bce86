"""The settings and random tensors of a tiny model of each kind.

Each function returns the settings, each layer's tensors, and the model's other tensors.
"""

import functools

import numpy as np

WIDTH, HEADS, HEAD, HIDDEN, EXPERTS, WINDOW = 128, 2, 64, 64, 4, 96
_DENSE = {
    "feed_forward_length": HIDDEN,
    "attention.head_count": HEADS,
    "attention.head_count_kv": 1,
}
_SLIDING = _DENSE | {"attention.sliding_window": WINDOW}
_EXPERTS = {"expert_count": EXPERTS, "expert_used_count": 2, "expert_feed_forward_length": HIDDEN}


def matrix(random, *shape):
    return (random.normal(size=shape) / shape[-1] ** 0.5).astype(np.float32)


def _ones(size, *names):
    return {name: np.ones(size, np.float32) for name in names}


def _matrices(random, **shapes):
    return {name: matrix(random, *shape) for name, shape in shapes.items()}


def _attention(random, head=HEAD, *, normed=True):
    tensors = _matrices(
        random,
        attn_q=(HEADS * head, WIDTH),
        attn_k=(head, WIDTH),
        attn_v=(head, WIDTH),
        attn_output=(WIDTH, HEADS * head),
    )
    return tensors | (_ones(head, "attn_q_norm", "attn_k_norm") if normed else {})


def _feed_forward(random, norm="ffn_norm"):
    up, down = (HIDDEN, WIDTH), (WIDTH, HIDDEN)
    return _ones(WIDTH, "attn_norm", norm) | _matrices(
        random, ffn_gate=up, ffn_up=up, ffn_down=down
    )


def _gemma_layer(random, head=HEAD):
    norms = _ones(WIDTH, "post_attention_norm", "post_ffw_norm")
    return norms | _attention(random, head) | _feed_forward(random)


def llama(random):
    layers = [_attention(random, normed=False) | _feed_forward(random) for _ in range(2)]
    return _DENSE, layers, _ones(WIDTH, "output_norm")


def gemma3(random):
    """Five sliding layers to one full layer."""
    return _SLIDING, [_gemma_layer(random) for _ in range(6)], _ones(WIDTH, "output_norm")


def gemma4(random):
    """Sliding and full layers with heads of two sizes, of which the last two share earlier KV."""
    sliding = [True, False, True, False]
    settings = _SLIDING | {
        "attention.sliding_window_pattern": sliding,
        "attention.shared_kv_layers": 2,
        "rope.dimension_count_swa": HEAD,
        "embedding_length_per_layer_input": 0,
    }
    for kind in ("key", "value"):
        settings |= {f"attention.{kind}_length": 2 * HEAD, f"attention.{kind}_length_swa": HEAD}
    layers = [_gemma_layer(random, HEAD if slides else 2 * HEAD) for slides in sliding]
    for layer in layers:
        # It does not scale its attention, so larger weights would attend to one token alone.
        layer["attn_q_norm"] /= 8
    return settings, layers, _ones(WIDTH, "output_norm") | _ones(HEAD, "rope_freqs")


def qwen3moe(random):
    up, down = (EXPERTS, HIDDEN, WIDTH), (EXPERTS, WIDTH, HIDDEN)
    experts = {"ffn_gate_exps": up, "ffn_up_exps": up, "ffn_down_exps": down}
    layers = [
        _ones(WIDTH, "attn_norm", "ffn_norm")
        | _attention(random)
        | _matrices(random, ffn_gate_inp=(EXPERTS, WIDTH), **experts)
        for _ in range(2)
    ]
    return _DENSE | _EXPERTS, layers, _ones(WIDTH, "output_norm")


def _ssm(inner, state, rank):
    names = ("conv_kernel", "inner_size", "state_size", "time_step_rank")
    return {f"ssm.{name}": size for name, size in zip(names, (4, inner, state, rank), strict=True)}


def mamba(random):
    inner, state, rank = 2 * WIDTH, 16, 8
    layers = [
        _ones(WIDTH, "attn_norm")
        | _ones(inner, "ssm_d")
        | _matrices(
            random,
            ssm_in=(2 * inner, WIDTH),
            ssm_conv1d=(inner, 4),
            ssm_x=(rank + 2 * state, inner),
            ssm_dt=(inner, rank),
            ssm_out=(WIDTH, inner),
            **{"ssm_conv1d.bias": (inner,), "ssm_dt.bias": (inner,)},
        )
        # A slow decay, so that the earliest block still moves the logits.
        | {"ssm_a": np.full((inner, state), -0.01, np.float32)}
        for _ in range(2)
    ]
    settings = _ssm(inner, state, rank) | {"feed_forward_length": 0, "attention.head_count": 0}
    return settings, layers, _ones(WIDTH, "output_norm")


def lfm2(random):
    """Convolutions between layers of attention."""
    shapes = {"conv": (WIDTH, 3), "in_proj": (3 * WIDTH, WIDTH), "out_proj": (WIDTH, WIDTH)}
    convolution = _matrices(random, **{f"shortconv.{name}": s for name, s in shapes.items()})
    layers = [mixer | _feed_forward(random) for mixer in (convolution, _attention(random))]
    settings = _DENSE | {"attention.head_count_kv": [0, 1], "shortconv.l_cache": 3}
    return settings, layers, _ones(WIDTH, "token_embd_norm")


def qwen35(random, layers=2, interval=2, state=32, groups=2, heads=2, kv_heads=1, head=HEAD):
    """A gated delta net between layers of attention."""
    inner, mixed, queries = state * heads, state * (heads + 2 * groups), max(HEADS, kv_heads)
    delta = _ones(state, "ssm_norm") | _matrices(
        random,
        attn_qkv=(mixed, WIDTH),
        attn_gate=(inner, WIDTH),
        ssm_conv1d=(mixed, 4),
        ssm_beta=(heads, WIDTH),
        ssm_alpha=(heads, WIDTH),
        ssm_out=(WIDTH, inner),
        **{"ssm_dt.bias": (heads,)},
    )
    delta["ssm_a"] = np.full(heads, -0.01, np.float32)
    gated = _ones(head, "attn_q_norm", "attn_k_norm") | _matrices(
        random,
        attn_q=(2 * queries * head, WIDTH),
        attn_k=(kv_heads * head, WIDTH),
        attn_v=(kv_heads * head, WIDTH),
        attn_output=(WIDTH, queries * head),
    )
    mixers = (delta if (at + 1) % interval else gated for at in range(layers))
    settings = _DENSE | _ssm(inner, state, heads)
    settings |= {"ssm.group_count": groups, "full_attention_interval": interval}
    settings |= {"attention.head_count": queries, "attention.head_count_kv": kv_heads}
    settings |= {"attention.key_length": head, "attention.value_length": head}
    settings |= {"rope.dimension_count": HEAD, "rope.dimension_sections": [12, 10, 10, 0]}
    tensors = [mixer | _feed_forward(random, "post_attention_norm") for mixer in mixers]
    return settings, tensors, _ones(WIDTH, "output_norm")


large_qwen35 = functools.partial(
    qwen35, interval=4, state=128, groups=16, heads=48, kv_heads=4, head=256
)


def nemotron_h(random):
    """A layer of Mamba-2, one of attention and one that only feeds forward."""
    inner, state, heads = 2 * WIDTH, 128, 4
    mamba2 = _matrices(
        random,
        ssm_in=(2 * inner + 2 * state + heads, WIDTH),
        ssm_conv1d=(inner + 2 * state, 4),
        ssm_d=(heads, 1),
        ssm_out=(WIDTH, inner),
        **{"ssm_conv1d.bias": (inner + 2 * state,), "ssm_dt.bias": (heads,)},
    )
    mamba2 |= _ones((1, inner), "ssm_norm") | {"ssm_a": np.full((heads, 1), -0.01, np.float32)}
    plain = _matrices(random, ffn_up=(HIDDEN, WIDTH), ffn_down=(WIDTH, HIDDEN))
    mixers = mamba2, _attention(random, normed=False), plain
    settings = _DENSE | _ssm(inner, state, heads) | {"ssm.group_count": 1}
    settings |= {"attention.head_count_kv": [0, 1, 0], "feed_forward_length": [0, 0, HIDDEN]}
    settings["attention.layer_norm_epsilon"] = 1e-5
    return settings, [m | _ones(WIDTH, "attn_norm") for m in mixers], _ones(WIDTH, "output_norm")


def gpt_oss(random):
    """Sliding and full layers in turn, with sinks, and experts that have biases."""
    up, down = (EXPERTS, HIDDEN, WIDTH), (EXPERTS, WIDTH, HIDDEN)
    shapes = {"ffn_gate_exps": up, "ffn_up_exps": up, "ffn_down_exps": down}
    shapes["ffn_gate_inp"] = EXPERTS, WIDTH
    shapes |= {f"{name}.bias": shape[:-1] for name, shape in shapes.items()}
    shapes |= {"attn_sinks": (HEADS,), "attn_output.bias": (WIDTH,)}
    layers = [
        _ones(WIDTH, "attn_norm", "post_attention_norm")
        | _attention(random, normed=False)
        | _matrices(random, **shapes)
        for _ in range(2)
    ]
    return _SLIDING | _EXPERTS, layers, _ones(WIDTH, "output_norm")


FAMILIES = {f.__name__: f for f in (llama, gemma3, gemma4, qwen3moe, mamba, lfm2, qwen35)}
RECURRENT = ("mamba", "lfm2", "qwen35")
# These add no kind of layer, so only the tests of memory and of checkpoints take them.
ARCHITECTURES = FAMILIES | {"nemotron_h": nemotron_h, "gpt-oss": gpt_oss}

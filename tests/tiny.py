"""Tiny GGUF models with random weights: real engine work in milliseconds, with no download."""

import gguf
import numpy as np

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WIDTH, HEADS, KV_HEADS, LAYERS, HIDDEN = 128, 2, 1, 2, 64
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
USER_DEFINED = ["<think>", "</think>"]


def _byte_level_vocabulary(writer):
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    letters = [chr(b if b in visible else 256 + hidden.index(b)) for b in range(256)]
    merges = ["t h", "th e", "i n", "Ċ Ċ"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_merges(merges)
    writer.add_add_bos_token(False)
    return [(t, gguf.TokenType.NORMAL) for t in letters + [m.replace(" ", "") for m in merges]]


def _sentencepiece_vocabulary(writer):
    writer.add_tokenizer_model("llama")
    writer.add_add_bos_token(True)
    pieces = ["▁", *map(chr, range(33, 127)), "▁t", "▁th", "▁the"]
    return [(f"<0x{byte:02X}>", gguf.TokenType.BYTE) for byte in range(256)] + [
        (piece, gguf.TokenType.NORMAL) for piece in pieces
    ]


def write_model(
    path,
    *,
    seed=0,
    template=CHATML,
    architecture="llama",
    sentencepiece=False,
    context=4096,
    metadata=None,
):
    """`metadata` maps keys, without the architecture's prefix, to further values."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    for key, value in (metadata or {}).items():
        add = {int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
        add[type(value)](f"{architecture}.{key}", value)

    vocabulary = [
        *((token, gguf.TokenType.CONTROL) for token in CONTROL),
        *((token, gguf.TokenType.USER_DEFINED) for token in USER_DEFINED),
        *(_sentencepiece_vocabulary if sentencepiece else _byte_level_vocabulary)(writer),
    ]
    writer.add_token_list([token for token, _ in vocabulary])
    writer.add_token_types([kind for _, kind in vocabulary])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(2)
    if template:
        writer.add_chat_template(template)

    random = np.random.default_rng(seed)

    def matrix(rows, columns):
        return (random.normal(size=(rows, columns)) / columns**0.5).astype(np.float32)

    head = WIDTH // HEADS
    output = matrix(len(vocabulary), WIDTH) * 2
    output[: len(CONTROL)] = 0  # so that a greedy reply runs to its token limit
    tensors = {
        "token_embd": matrix(len(vocabulary), WIDTH),
        "output": output,
        "output_norm": np.ones(WIDTH, np.float32),
    }
    norms = {"attn_norm": WIDTH, "ffn_norm": WIDTH}
    if architecture == "gemma3":
        norms |= {"post_attention_norm": WIDTH, "post_ffw_norm": WIDTH}
        norms |= {"attn_q_norm": head, "attn_k_norm": head}
    shapes = {
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (head * KV_HEADS, WIDTH),
        "attn_v": (head * KV_HEADS, WIDTH),
        "attn_output": (WIDTH, WIDTH),
        "ffn_gate": (HIDDEN, WIDTH),
        "ffn_up": (HIDDEN, WIDTH),
        "ffn_down": (WIDTH, HIDDEN),
    }
    for layer in range(LAYERS):
        tensors |= {f"blk.{layer}.{n}": np.ones(size, np.float32) for n, size in norms.items()}
        tensors |= {f"blk.{layer}.{n}": matrix(*shape) for n, shape in shapes.items()}
    for name, tensor in tensors.items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path

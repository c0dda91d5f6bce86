"""Tiny GGUF models with random weights: real engine work in milliseconds, with no download."""

import gguf
import numpy as np

from tests.families import ARCHITECTURES, WIDTH, matrix

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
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


def add_settings(writer, settings):
    add = {int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
    add[bool] = writer.add_bool
    for key, value in settings.items():
        add.get(type(value), writer.add_array)(f"{writer.arch}.{key}", value)


def add_vocabulary(writer, *, sentencepiece=False, template=CHATML):
    """Returns how many tokens it has."""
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
    return len(vocabulary)


def write_model(
    path,
    *,
    seed=0,
    template=CHATML,
    architecture="llama",
    sentencepiece=False,
    context=4096,
    metadata=None,
    family=None,
):
    """`metadata` maps keys, without the architecture's prefix, to further values.

    `family` stands in for the architecture's function in tests/families.py.
    """
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_layer_norm_rms_eps(1e-5)
    random = np.random.default_rng(seed)
    settings, layers, tensors = (family or ARCHITECTURES[architecture])(random)
    writer.add_block_count(len(layers))
    add_settings(writer, settings | (metadata or {}))
    tokens = add_vocabulary(writer, sentencepiece=sentencepiece, template=template)

    output = matrix(random, tokens, WIDTH) * 2
    output[: len(CONTROL)] = 0  # so that a greedy reply runs to its token limit
    tensors = {"token_embd": matrix(random, tokens, WIDTH), "output": output} | tensors
    for number, layer in enumerate(layers):
        tensors |= {f"blk.{number}.{name}": tensor for name, tensor in layer.items()}
    bare = (".bias", ".ssm_a", ".ssm_d")
    named = {n + ".weight" * (not n.endswith(bare)): t for n, t in tensors.items()}
    return write_tensors(writer, named)


def add_word_pieces(writer):
    """Each printable ASCII character, to begin a word and to go on with one. Returns how many."""
    control = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    pieces = [start + chr(code) for start in ("▁", "") for code in range(33, 127)]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(control + pieces)
    kinds = [gguf.TokenType.CONTROL] * len(control) + [gguf.TokenType.NORMAL] * len(pieces)
    writer.add_token_types(kinds)
    writer.add_token_type_count(2)
    writer.add_unk_token_id(1)
    writer.add_bos_token_id(2)
    writer.add_sep_token_id(3)
    return len(kinds)


def write_embedder(path, *, seed=0, architecture="bert", context=512, metadata=None):
    """A BERT of one layer. Texts with much the same letters get near vectors."""
    writer, random = gguf.GGUFWriter(path, architecture), np.random.default_rng(seed)
    writer.add_causal_attention(False)
    settings = {"context_length": context, "embedding_length": WIDTH, "block_count": 1}
    settings |= {"feed_forward_length": WIDTH, "attention.head_count": 2, "pooling_type": 1}
    add_settings(writer, settings | {"attention.layer_norm_epsilon": 1e-12} | (metadata or {}))
    tensors = {"token_embd.weight": matrix(random, add_word_pieces(writer), WIDTH)}
    if architecture == "bert":
        tensors["position_embd.weight"] = matrix(random, context, WIDTH) / 4
    else:
        tensors["token_types.weight"] = matrix(random, 2, WIDTH)
        tensors |= {f"blk.0.{n}.bias": matrix(random, WIDTH) for n in ("attn_output", "ffn_down")}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}.weight"] = matrix(random, WIDTH, WIDTH)
    for name in ("token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"):
        tensors[f"{name}.weight"] = np.ones(WIDTH, np.float32)
        tensors[f"{name}.bias"] = np.zeros(WIDTH, np.float32)
    return write_tensors(writer, tensors)


def write_adapter(path, *, seed=0, width=WIDTH, architecture="llama"):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4.0)
    random, name = np.random.default_rng(seed), "blk.0.attn_q.weight.lora_"
    halves = {name + "a": matrix(random, 4, width), name + "b": matrix(random, width, 4)}
    return write_tensors(writer, halves)


def write_tensors(writer, tensors):
    path = writer.path
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path

"""What the networks that write text have in common: their sizes, and the tensors of a layer."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from budwood.models.checkpoint import Checkpoint, Json
from budwood.models.convert.network import Slot, read_count
from budwood.models.convert.rope import Rope
from budwood.models.convert.safetensors import Floats, StoredTensor

_EMBEDDINGS = "embed_tokens.weight"
_OUTPUT = "lm_head.weight"
# llama.cpp's limit.
_MOST_LAYERS = 512


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int

    def __post_init__(self) -> None:
        if self.heads % self.kv_heads or self.head_size % 2:
            raise ValueError("its numbers and size of heads do not fit together")
        if self.layers > _MOST_LAYERS:
            raise ValueError(f"it has {self.layers} layers")

    def norm(self, theirs: str, ours: str) -> Slot:
        return weight(theirs, ours, self.width)

    def attention(self) -> list[Slot]:
        """Queries, keys, values and output."""
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        return [
            weight("self_attn.q_proj", "attn_q", queries, self.width),
            weight("self_attn.k_proj", "attn_k", keys, self.width),
            weight("self_attn.v_proj", "attn_v", keys, self.width),
            weight("self_attn.o_proj", "attn_output", self.width, queries),
        ]

    def head_norms(self) -> list[Slot]:
        return [weight(f"self_attn.{x}_norm", f"attn_{x}_norm", self.head_size) for x in "qk"]

    def mlp(self) -> list[Slot]:
        return [
            weight("mlp.gate_proj", "ffn_gate", self.feed_forward, self.width),
            weight("mlp.up_proj", "ffn_up", self.feed_forward, self.width),
            weight("mlp.down_proj", "ffn_down", self.width, self.feed_forward),
        ]


@dataclass(frozen=True)
class Decoder:
    """Its slots' names lack the prefixes that a layer or the whole checkpoint gives them."""

    name: str
    sizes: Sizes
    norm_epsilon: float
    rope: Rope
    tied: bool
    layers: list[list[Slot]]
    # Those outside the layers, but for the embeddings and the output.
    other_slots: list[Slot]
    # GGUF keys beyond or in place of the usual ones, less the architecture's prefix.
    settings: Json = field(default_factory=dict)
    # How the names end of tensors that may be stored, and are not used.
    unused: tuple[str, ...] = ()
    can_have_own_output: bool = True
    vocabulary: Json = field(default_factory=dict)
    # Whether the checkpoint also holds networks for images or sound.
    multimodal: bool = False

    def metadata(self) -> Json:
        sizes = self.sizes
        settings = {
            "block_count": sizes.layers,
            "context_length": sizes.context,
            "embedding_length": sizes.width,
            "feed_forward_length": sizes.feed_forward,
            "vocab_size": sizes.vocabulary,
            "attention.head_count": sizes.heads,
            "attention.head_count_kv": sizes.kv_heads,
            "attention.key_length": sizes.head_size,
            "attention.value_length": sizes.head_size,
            "attention.layer_norm_rms_epsilon": self.norm_epsilon,
            **self.rope.metadata,
            **self.settings,
        }
        return {f"{self.name}.{key}": value for key, value in settings.items()} | self.vocabulary

    def slots(self, checkpoint: Checkpoint, stored: dict[str, StoredTensor]) -> Iterator[Slot]:
        # Versions of transformers differ in where they put a multimodal model's text part.
        own = [name for name in sorted(stored) if self._is_text(name)]
        embeddings = next((n for n in own if n.endswith(_EMBEDDINGS)), f"model.{_EMBEDDINGS}")
        output = next((name for name in own if name.endswith(_OUTPUT)), _OUTPUT)
        prefix = embeddings.removesuffix(_EMBEDDINGS)
        shape = (self.sizes.vocabulary, self.sizes.width)
        yield Slot(embeddings, "token_embd.weight", shape)
        for number, layer in enumerate(self.layers):
            yield from _within(f"{prefix}layers.{number}.", f"blk.{number}.", layer)
        yield from _within(prefix, "", self.other_slots)
        # Some tied models store the matrix twice, and some claim to be tied and are not.
        if not self.tied or _differ(checkpoint, stored.get(output), stored.get(embeddings)):
            if not self.can_have_own_output:
                raise checkpoint.unsupported("its output is not tied to its embeddings")
            yield Slot(output, "output.weight", shape)

    def computed(self) -> dict[str, Floats]:
        divisors = self.rope.divisors
        return {"rope_freqs.weight": np.array(divisors, np.float32)} if divisors else {}

    def can_leave_out(self, tensor: str) -> bool:
        """Old checkpoints store the rotary frequencies, which follow from the settings."""
        return not self._is_text(tensor) or tensor.endswith((_OUTPUT, ".inv_freq", *self.unused))

    def _is_text(self, tensor: str) -> bool:
        return not self.multimodal or "language_model." in tensor or tensor == _OUTPUT


def read_sizes(config: Json) -> Sizes:
    width, heads = read_count(config, "hidden_size"), read_count(config, "num_attention_heads")
    return Sizes(
        layers=read_count(config, "num_hidden_layers"),
        width=width,
        feed_forward=read_count(config, "intermediate_size"),
        heads=heads,
        kv_heads=read_count(config, "num_key_value_heads", heads),
        head_size=read_count(config, "head_dim", width // heads),
        vocabulary=read_count(config, "vocab_size"),
        context=read_count(config, "max_position_embeddings"),
    )


def make_decoder(
    name: str, config: Json, sizes: Sizes, rope: Rope, layers: list[list[Slot]]
) -> Decoder:
    epsilon, tied = float(config.get("rms_norm_eps", 1e-6)), bool(config["tie_word_embeddings"])
    return Decoder(name, sizes, epsilon, rope, tied, layers, [sizes.norm("norm", "output_norm")])


def weight(theirs: str, ours: str, *shape: int) -> Slot:
    return Slot(f"{theirs}.weight", f"{ours}.weight", shape)


def has_sliding_layers(config: Json) -> bool:
    """In a family that seldom has any."""
    asked = config.get("use_sliding_window") and config.get("sliding_window")
    return bool(asked) or "sliding_attention" in (config.get("layer_types") or ())


def check_silu(checkpoint: Checkpoint, config: Json) -> None:
    if (activation := config.get("hidden_act", "silu")) not in ("silu", "swish"):
        raise checkpoint.unsupported(f"its activation is {activation!r}")


def _within(source: str, target: str, slots: list[Slot]) -> Iterator[Slot]:
    for slot in slots:
        yield replace(slot, source=source + slot.source, target=target + slot.target)


def _differ(checkpoint: Checkpoint, one: StoredTensor | None, other: StoredTensor | None) -> bool:
    if one is None or other is None:
        return False
    with checkpoint.reading(one.file):
        return one.shape != other.shape or not all(
            map(np.array_equal, one.pieces(), other.pieces())
        )

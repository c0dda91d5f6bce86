"""The shape of a Llama or SmolLM3 network: its GGUF settings, and the tensors that it needs."""

from collections.abc import Iterator
from dataclasses import dataclass

from budwood.models.checkpoint import CONFIG, Checkpoint, Json
from budwood.models.convert.rope import Rope, read_rope

EMBEDDINGS = "model.embed_tokens.weight"
OUTPUT = "lm_head.weight"

_BY_CLASS = {"LlamaForCausalLM": "llama", "SmolLM3ForCausalLM": "smollm3"}
# What transformers assumes where config.json is silent.
_DEFAULTS: dict[str, Json] = {
    "llama": {"rope_theta": 1e4, "tie_word_embeddings": False, "max_position_embeddings": 2048},
    "smollm3": {
        "rope_theta": 2e6,
        "tie_word_embeddings": True,
        "max_position_embeddings": 32768,
        "num_key_value_heads": 4,
    },
}
# llama.cpp leaves out the rotation on each fourth layer of SmolLM3, whatever the file says.
_UNROTATED_EVERY = 4


@dataclass(frozen=True)
class Slot:
    """One tensor's place in the checkpoint and in the GGUF file."""

    source: str
    target: str
    shape: tuple[int, ...]
    # Whether its rows make queries or keys, which the two formats rotate in different pairs.
    rotated: bool = False


@dataclass(frozen=True)
class Architecture:
    name: str
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary_size: int
    context: int
    norm_epsilon: float
    tied: bool
    attention_bias: bool
    mlp_bias: bool
    rope: Rope

    def metadata(self) -> dict[str, int | float | str]:
        settings: dict[str, int | float | str] = {
            "block_count": self.layers,
            "context_length": self.context,
            "embedding_length": self.width,
            "feed_forward_length": self.feed_forward,
            "vocab_size": self.vocabulary_size,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head_size,
            "attention.value_length": self.head_size,
            "attention.layer_norm_rms_epsilon": self.norm_epsilon,
            **self.rope.metadata,
        }
        return {f"{self.name}.{key}": value for key, value in settings.items()}

    def slots(self, *, with_output: bool) -> Iterator[Slot]:
        yield Slot(EMBEDDINGS, "token_embd.weight", (self.vocabulary_size, self.width))
        for layer in range(self.layers):
            yield from self._layer_slots(f"model.layers.{layer}", f"blk.{layer}")
        yield Slot("model.norm.weight", "output_norm.weight", (self.width,))
        if with_output:
            yield Slot(OUTPUT, "output.weight", (self.vocabulary_size, self.width))

    def _layer_slots(self, source: str, target: str) -> Iterator[Slot]:
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        for theirs, ours, shape, biased in (
            ("input_layernorm", "attn_norm", (self.width,), False),
            ("self_attn.q_proj", "attn_q", (queries, self.width), self.attention_bias),
            ("self_attn.k_proj", "attn_k", (keys, self.width), self.attention_bias),
            ("self_attn.v_proj", "attn_v", (keys, self.width), self.attention_bias),
            ("self_attn.o_proj", "attn_output", (self.width, queries), self.attention_bias),
            ("post_attention_layernorm", "ffn_norm", (self.width,), False),
            ("mlp.gate_proj", "ffn_gate", (self.feed_forward, self.width), self.mlp_bias),
            ("mlp.up_proj", "ffn_up", (self.feed_forward, self.width), self.mlp_bias),
            ("mlp.down_proj", "ffn_down", (self.width, self.feed_forward), self.mlp_bias),
        ):
            rotated = ours in ("attn_q", "attn_k")
            yield Slot(f"{source}.{theirs}.weight", f"{target}.{ours}.weight", shape, rotated)
            if biased:
                yield Slot(f"{source}.{theirs}.bias", f"{target}.{ours}.bias", shape[:1], rotated)


def read_architecture(checkpoint: Checkpoint) -> Architecture:
    config = checkpoint.read_json(CONFIG)
    with checkpoint.reading(CONFIG):
        name = _identify(checkpoint, config)
        config = _DEFAULTS[name] | config
        width, heads = _count(config, "hidden_size"), _count(config, "num_attention_heads")
        head_size = _count(config, "head_dim", width // heads)
        kv_heads = _count(config, "num_key_value_heads", heads)
        if heads % kv_heads or head_size % 2:
            raise ValueError("its numbers and size of heads do not fit together")
        context = _count(config, "max_position_embeddings")
        architecture = Architecture(
            name=name,
            layers=_count(config, "num_hidden_layers"),
            width=width,
            feed_forward=_count(config, "intermediate_size"),
            heads=heads,
            kv_heads=kv_heads,
            head_size=head_size,
            vocabulary_size=_count(config, "vocab_size"),
            context=context,
            norm_epsilon=float(config.get("rms_norm_eps", 1e-6)),
            tied=bool(config["tie_word_embeddings"]),
            attention_bias=bool(config.get("attention_bias")),
            mlp_bias=bool(config.get("mlp_bias")),
            rope=read_rope(
                checkpoint,
                config,
                head_size=head_size,
                context=context,
                default_base=_DEFAULTS[name]["rope_theta"],
            ),
        )
        if name == "smollm3":
            _check_smollm3(checkpoint, config, architecture)
    return architecture


def _identify(checkpoint: Checkpoint, config: Json) -> str:
    declared = (config.get("architectures") or [config["model_type"]])[0]
    name = declared if declared in _DEFAULTS else _BY_CLASS.get(declared)
    if name is None:
        raise checkpoint.unsupported(f"its architecture is {declared!r}, not Llama or SmolLM3")
    if config.get("quantization_config") or config.get("quantization"):
        raise checkpoint.unsupported("its weights are already quantised")
    if (activation := config.get("hidden_act", "silu")) not in ("silu", "swish"):
        raise checkpoint.unsupported(f"its activation is {activation!r}")
    return name


def _check_smollm3(checkpoint: Checkpoint, config: Json, architecture: Architecture) -> None:
    numbers = range(1, architecture.layers + 1)
    every = _count(config, "no_rope_layer_interval", _UNROTATED_EVERY)
    rotated = config.get("no_rope_layers") or [number % every for number in numbers]
    if any(bool(rotated[number - 1]) != bool(number % _UNROTATED_EVERY) for number in numbers):
        raise checkpoint.unsupported("its layers without rotary encoding are not each fourth one")
    sliding = "sliding_attention" in (config.get("layer_types") or ())
    if sliding or (config.get("use_sliding_window") and config.get("sliding_window")):
        raise checkpoint.unsupported("it is a SmolLM3 with a sliding window")
    if architecture.attention_bias or architecture.mlp_bias:
        raise checkpoint.unsupported("it is a SmolLM3 with biases")
    if architecture.rope.divisors:
        raise checkpoint.unsupported("it is a SmolLM3 with Llama 3's rotary scaling")


def _count(config: Json, key: str, default: int | None = None) -> int:
    value = config[key] if default is None else config.get(key) or default
    if type(value) is not int or not 0 < value < 2**31:
        raise ValueError(f"{key} is {value!r}")
    return value

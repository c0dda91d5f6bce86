"""Which family of chat models a checkpoint is of."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from budwood.models.checkpoint import CONFIG, MODULES, Checkpoint, Json
from budwood.models.companions import DRAFT, not_a_model
from budwood.models.convert import gemma, gemma4, llama, qwen3
from budwood.models.convert.decoder import Decoder
from budwood.models.convert.network import declared_class
from budwood.models.convert.vocabulary import read_suppressed, read_vocabulary


@dataclass(frozen=True)
class Family:
    # Its text model's class in transformers, less "ForCausalLM".
    stem: str
    read: Callable[[Checkpoint, Json], Decoder]
    # What transformers assumes where config.json is silent.
    defaults: Json


# By `model_type`.
FAMILIES = {
    "llama": Family("Llama", llama.read_llama, llama.LLAMA_DEFAULTS),
    "smollm3": Family("SmolLM3", llama.read_smollm3, llama.SMOLLM3_DEFAULTS),
    "qwen3": Family("Qwen3", qwen3.read_qwen3, qwen3.QWEN3_DEFAULTS),
    "qwen3_moe": Family("Qwen3Moe", qwen3.read_qwen3_moe, qwen3.QWEN3_MOE_DEFAULTS),
    "gemma2": Family("Gemma2", gemma.read_gemma2, gemma.GEMMA2_DEFAULTS),
    "gemma3_text": Family("Gemma3", gemma.read_gemma3, gemma.GEMMA3_DEFAULTS),
    "gemma4_text": Family("Gemma4", gemma4.read_gemma4, gemma4.GEMMA4_DEFAULTS),
    "gemma4_unified_text": Family(
        "Gemma4Unified", gemma4.read_gemma4, gemma4.GEMMA4_UNIFIED_DEFAULTS
    ),
}
# Released conversions of these name no tokens to suppress, and other bytes would lose their blocks.
_FROZEN = ("llama", "smollm3")
_DRAFT_CLASS = re.compile("Eagle3|EAGLE3|DFlash|DSpark|Draft|AssistantForCausalLM")


def read_architecture(checkpoint: Checkpoint) -> Decoder:
    config = checkpoint.read_json(CONFIG)
    with checkpoint.reading(CONFIG):
        family, multimodal = _identify(checkpoint, config)
        if config.get("quantization_config") or config.get("quantization"):
            raise checkpoint.unsupported("its weights are already quantised")
        if multimodal:
            tied = {key: config[key] for key in config.keys() & {"tie_word_embeddings"}}
            config = config["text_config"] | tied
        decoder = family.read(checkpoint, family.defaults | config)
    size = decoder.sizes.vocabulary
    vocabulary = read_vocabulary(checkpoint, size, gemma=decoder.name.startswith("gemma"))
    if decoder.name not in _FROZEN:
        if checkpoint.has(MODULES):
            raise checkpoint.unsupported("it is an embedder that was made from a chat model")
        vocabulary |= read_suppressed(checkpoint, size)
    return replace(decoder, vocabulary=vocabulary, multimodal=multimodal)


def _identify(checkpoint: Checkpoint, config: Json) -> tuple[Family, bool]:
    """The family, and whether the text model is only a part of the checkpoint."""
    declared = declared_class(config)
    for kind, family in FAMILIES.items():
        if declared in (kind, f"{family.stem}ForCausalLM"):
            return family, kind.endswith("_text") and "text_config" in config
        whole = (kind.removesuffix("_text"), f"{family.stem}ForConditionalGeneration")
        if kind.endswith("_text") and declared in whole:
            return family, True
    if _DRAFT_CLASS.search(declared):
        raise not_a_model(checkpoint.name, DRAFT)
    known = "Llama, SmolLM3, Qwen 3 or Gemma 2 to 4, nor a BERT or XLM-R embedder"
    raise checkpoint.unsupported(f"its architecture is {declared!r}, not {known}")

"""Matching the way that tokenizer.json splits text to one that llama.cpp has built in.

A near match would give other tokens with no sign of it, so all else is refused.
"""

from typing import Any

from budwood.models.checkpoint import Checkpoint, Json

_SPACE = "▁"
_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
_GPT2_BYTES = _BYTES | {"use_regex": True}
_DIGITS = {"type": "Digits", "individual_digits": True}
_LLAMA3_SPLIT = {
    "type": "Split",
    "pattern": {"Regex": _LLAMA3_WORDS},
    "behavior": "Isolated",
    "invert": False,
}
_QWEN_SPLIT = _LLAMA3_SPLIT | {"pattern": {"Regex": _LLAMA3_WORDS.replace("{1,3}", "")}}
# llama.cpp leaves this step out, which changes nothing for text that is composed already.
_COMPOSE = {"type": "NFC"}
# The steps, whether a word in the vocabulary skips the merges, and llama.cpp's name for the two.
_BYTE_LEVEL: list[tuple[list[Any], bool, str]] = [
    ([_DIGITS, _GPT2_BYTES], False, "smollm"),
    ([_LLAMA3_SPLIT, _BYTES], True, "llama-bpe"),
    ([_LLAMA3_SPLIT, _BYTES], False, "dbrx"),
    ([_GPT2_BYTES], False, "gpt-2"),
    ([_QWEN_SPLIT, _BYTES], False, "qwen2"),
]
_MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": _SPACE}
_PREPEND_SPACE = {"type": "Prepend", "prepend": _SPACE}
# Gemma has this step, which does nothing once the spaces are marked.
_AT_SPACES = {
    "type": "Split",
    "pattern": {"String": " "},
    "behavior": "MergedWithPrevious",
    "invert": False,
}


def read_splitting(checkpoint: Checkpoint, tokenizer: Json) -> dict[str, str | bool]:
    """The `tokenizer.ggml` settings that make llama.cpp split text as `tokenizer` does."""
    model = tokenizer["model"]
    normalizers = _steps(tokenizer.get("normalizer"), "normalizers")
    splitters = _steps(tokenizer.get("pre_tokenizer"), "pretokenizers")
    skips_merges = bool(model.get("ignore_merges"))
    affixed = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if model.get("type", "BPE") == "BPE" and "merges" in model and not affixed:
        for steps, skips, name in _BYTE_LEVEL:
            plain = not normalizers or (name == "qwen2" and normalizers == [_COMPOSE])
            if plain and splitters == steps and skips_merges == skips:
                return {"model": "gpt2", "pre": name}
        if model.get("byte_fallback") and not skips_merges and splitters in ([], [_AT_SPACES]):
            for steps, prefixed in (
                ([_PREPEND_SPACE, _MARK_SPACES], True),
                ([_MARK_SPACES], False),
            ):
                if normalizers == steps:
                    return {"model": "llama", "pre": "default", "add_space_prefix": prefixed}
    raise checkpoint.unsupported("its tokenizer is not like that of SmolLM, Llama, Qwen or Gemma")


def _steps(step: Json | None, members: str) -> list[Json]:
    if step is None:
        return []
    if step["type"] == "Sequence":
        return [inner for member in step[members] for inner in _steps(member, members)]
    if step["type"] == "ByteLevel":
        # Offsets do not change tokens, and older files leave `use_regex` out.
        return [{key: step.get(key, True) for key in _BYTES}]
    return [step]

"""Why the engine could not load a GGUF file. Fetching it again mends only a damaged one."""

import re
from pathlib import Path

from budwood.models.gguf_files import gguf_parts
from budwood.models.header import Header, read_header
from budwood.util.errors import InputError

# Architectures that llama.cpp lacks, or knows under another name and layout.
_OLLAMAS_ARCHITECTURES = (
    "deepseekocr",
    "glm4moelite",
    "glmocr",
    "gptoss",
    "mllama",
    "nemotron_h_omni",
    "olmo3",
    "qwen25vl",
)
# ollama keeps the networks for images, sound and drafts in the model's own file.
_OLLAMAS_TENSORS = re.compile(r"^(v|a|mm|mtp|dense)\.|\.ssm_dt$|\.attn_g\.weight$")
_OLLAMAS_SETTINGS = re.compile(r"\.(vision|mm|rope\.(global|local|swa))\.|\.rope\.mrope_")
_OLLAMAS_BLOB = re.compile("sha256-[0-9a-f]{64}")

# In the engine's own words.
_CUT_SHORT = "not within the file bounds"
_UNKNOWN_ARCHITECTURE = re.compile("un(known|supported) model architecture")
_UNKNOWN_PART = re.compile(
    r"unknown (pre-)?tokenizer|invalid ggml type \d{1,3}\.|only supports up to version"
    "|wrong number of tensors"
)


def load_error(path: Path, reason: str) -> InputError:
    """`reason` is the engine's."""
    headers = [read_header(part) for part in gguf_parts(path)]
    if headers[0] and all(headers) and _CUT_SHORT not in reason:
        headers[0].tensors += [name for part in headers[1:] if part for name in part.tensors]
        if explanation := _explain(path, headers[0], reason):
            return InputError(f"{path} {explanation}")
        fault = "is damaged, or laid out for another engine"
    else:
        fault = "is damaged"
    return InputError(
        f"{path} {fault} ({reason}). "
        "Fetch it again; for a pulled model, run `budwood models rm` first."
    )


def _explain(path: Path, header: Header, reason: str) -> str | None:
    instead = "Use the model from the hub instead, as OWNER/REPOSITORY or OWNER/REPOSITORY:QUANT."
    if _is_ollamas(header):
        return f"is in a layout that only ollama's own engine reads ({reason}). {instead}"
    if _UNKNOWN_ARCHITECTURE.search(reason):
        if not any(key.startswith("tokenizer.") for key in header.values):
            return f"has no tokenizer, so it is not a language model ({reason}). Choose one."
        # A name that was spoilt would not be that of the settings too.
        if header.count("block_count"):
            return (
                f"has the architecture {header.architecture!r}, which is newer than Budwood's "
                "engine or needs a fork of llama.cpp. Upgrade Budwood, or choose another model."
            )
    elif _OLLAMAS_BLOB.fullmatch(path.name):
        return f"may be in a layout that only ollama's own engine reads ({reason}). {instead}"
    elif _UNKNOWN_PART.search(reason):
        return (
            f"seems to be made for a newer engine than Budwood's, or for a fork of llama.cpp "
            f"({reason}). Upgrade Budwood, or choose another GGUF of the model."
        )
    return None


def _is_ollamas(header: Header) -> bool:
    return header.architecture in _OLLAMAS_ARCHITECTURES or (
        header.architecture != "clip"
        and (
            any(map(_OLLAMAS_TENSORS.search, header.tensors))
            or any(map(_OLLAMAS_SETTINGS.search, header.values))
        )
    )

"""The grammar of model names."""

import re

from budwood.util.errors import InputError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_DOCUMENT_EMBEDDER = "ibm-granite/granite-embedding-107m-multilingual"
NO_EMBEDDER = "none"
DEFAULT_CONVERSION = "Q8_0"
CONVERSIONS = (DEFAULT_CONVERSION, "F16", "Q4_0")

_HUB_WORD = r"\w(?:[\w.-]{0,94}\w)?"
_HUB_ID = re.compile(f"{_HUB_WORD}/{_HUB_WORD}", re.ASCII)


def split_quant(name: str) -> tuple[str, str | None]:
    """`owner/repo:q8_0` is `owner/repo` and `Q8_0`."""
    source, _, quant = name.rpartition(":")
    if not source or not quant or "/" in quant:
        return name, None
    return source, quant.upper()


def check_conversion(source: str, quant: str | None) -> str:
    if quant is not None and quant not in CONVERSIONS:
        raise InputError(
            f"{source} cannot be converted to {quant}. Choose {', '.join(CONVERSIONS)}, "
            "or use a GGUF file or repository of the model."
        )
    return quant or DEFAULT_CONVERSION


def is_hub_id(source: str) -> bool:
    return bool(_HUB_ID.fullmatch(source)) and "--" not in source and ".." not in source


def looks_like_path(source: str) -> bool:
    return source.startswith(("/", ".", "~")) or source.endswith(("/", ".gguf", ".safetensors"))


def is_safe_file_name(name: str) -> bool:
    """Whether a name that someone else wrote stays inside the folder that it is joined to."""
    return (
        name.isprintable()
        and "\\" not in name
        and all(part not in ("", ".", "..") for part in name.split("/"))
    )

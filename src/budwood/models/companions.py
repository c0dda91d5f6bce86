"""GGUF files that are published beside a model, and cannot answer by themselves."""

import re
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath

from budwood.models.header import read_header
from budwood.util.errors import InputError

DRAFT = "a draft that guesses tokens for another model"
_PROJECTOR = "a projector that turns images or sound into input for another model"
_ADAPTER = "a LoRA adapter, which --adapter adds to another model"
_IMPORTANCE = "an importance matrix for quantising a model"
_PIECE = "one half of a model whose per-layer embeddings were saved apart"

_BY_TYPE = {
    "mmproj": _PROJECTOR,
    "projector": _PROJECTOR,
    "adapter": _ADAPTER,
    "imatrix": _IMPORTANCE,
}
_BY_ARCHITECTURE = {"clip": _PROJECTOR} | dict.fromkeys(
    ("eagle3", "dflash", "gemma4-assistant"), DRAFT
)


def _word(pattern: str) -> str:
    return f"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])"


_DRAFT_METHODS = "eagle-?3|dflash[0-9]?|dspark[0-9]?"
_DRAFT_FOLDER = re.compile(f"mtp|drafts?|speculative|{_DRAFT_METHODS}")
_BY_NAME = {
    "(?<!no)(?<!no[-_])mmproj": _PROJECTOR,
    f"^(?:mtp|{_DRAFT_METHODS})[-_.]": DRAFT,
    "^(?:no-)?ple-": _PIECE,
}
_BY_NAME_BESIDE_OTHERS = {_word(_DRAFT_METHODS): DRAFT}
# Whole models have these words in their names too: one that keeps its layers for multi-token
# prediction is often called NAME-MTP, and so is a file of those layers alone.
_BY_NAME_IF_SMALL = {
    _word("mtp|draft(?:er)?|assistant|eagle"): DRAFT,
    _word("projector|vision"): _PROJECTOR,
    _word("lora|adapter"): _ADAPTER,
    _word("imatrix"): _IMPORTANCE,
}
# Of the model's weights. Drafts have up to a quarter, and a quantisation's name is only a guide.
_SMALL_SHARE = 0.45


def companions_among(names: Collection[str], weights: Callable[[str], float]) -> dict[str, str]:
    """What each companion is. `weights` counts a file's roughly, and is asked only in doubt.

    The last name that raises no doubt is taken as the measure.
    """
    found = {name: kind for name in names if (kind := _by_name(name))}
    rest = [name for name in names if name not in found]
    drafts = [name for name in rest if _match(_BY_NAME_BESIDE_OTHERS, name)]
    if drafts != rest:
        found |= dict.fromkeys(drafts, DRAFT)
        rest = [name for name in rest if name not in found]
    doubtful = {name: kind for name in rest if (kind := _match(_BY_NAME_IF_SMALL, name))}
    if doubtful and (plain := [name for name in rest if name not in doubtful]):
        least = _SMALL_SHARE * weights(plain[-1])
        found |= {name: kind for name, kind in doubtful.items() if weights(name) < least}
    return found


def companion_by_content(path: Path) -> str | None:
    """What the file is, if it is a companion."""
    header = read_header(path, whole=False)
    if header is None:
        return None
    kind = _BY_TYPE.get(str(header.values.get("general.type")))
    if kind := kind or _BY_ARCHITECTURE.get(header.architecture):
        return kind
    # Prediction layers alone have their model's settings, but far too few tensors for those.
    if header.count("nextn_predict_layers") and (
        0 < header.tensor_count < 3 * header.count("block_count")
    ):
        whole = read_header(path)
        if whole and not whole.values.get("split.count"):
            return None if any(name.startswith("blk.0.") for name in whole.tensors) else DRAFT
    return None


def not_a_model(name: object, kind: str, fix: str = "Give that model instead.") -> InputError:
    return InputError(f"{name} is not a model, but {kind}. {fix}")


def _by_name(name: str) -> str | None:
    path = PurePosixPath(name.lower())
    quantised = re.search(_word(r"i?q\d\w*|b?f\d\d"), path.stem)
    if re.search("^imatrix|imatrix$", path.stem) and not quantised:
        return _IMPORTANCE
    in_draft_folder = any(map(_DRAFT_FOLDER.fullmatch, path.parent.parts))
    return _match(_BY_NAME, name) or (DRAFT if in_draft_folder else None)


def _match(kinds: dict[str, str], name: str) -> str | None:
    file = PurePosixPath(name.lower()).name
    return next((kind for pattern, kind in kinds.items() if re.search(pattern, file)), None)

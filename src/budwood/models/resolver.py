"""Deciding what a model's name means. What is already on the machine comes first."""

import os
from pathlib import Path

from budwood.models import lmstudio, ollama
from budwood.models.cache import CachedModel
from budwood.models.disk import explaining_disk_errors
from budwood.models.folder import resolve_folder
from budwood.models.gguf_files import check_gguf
from budwood.models.names import DEFAULT_MODEL, is_hub_id, looks_like_path, split_quant
from budwood.util.errors import InputError
from budwood.util.paths import as_path
from budwood.util.progress import OnProgress, ignore_progress


def resolve(name: str, on_progress: OnProgress = ignore_progress) -> Path:
    """The model's GGUF file, or its first part, downloaded and converted if need be."""
    if not name.strip() or not name.isprintable():
        raise _unknown(name)
    with explaining_disk_errors():
        return _resolve_path(name, on_progress) or _resolve_name(name, on_progress)


def is_at_hand(name: str) -> bool:
    """Whether `resolve` would need no download."""
    paths = (as_path(source) for source in (name, split_quant(name)[0]))
    return any(map(os.path.exists, paths)) or _held(name) is not None


def _resolve_path(name: str, on_progress: OnProgress) -> Path | None:
    # The whole name comes first, since a file's name may hold a colon.
    for source, quant in ((name, None), split_quant(name)):
        path = as_path(source)
        if path.is_dir():
            return resolve_folder(path, quant, on_progress)
        if path.is_file():
            if quant:
                raise InputError(f"{source} is a file, which is used as it is. Leave out :{quant}.")
            return check_gguf(path)
    return None


def _held(name: str) -> Path | None:
    source, quant = split_quant(name)
    if is_hub_id(source) and (held := CachedModel.for_repository(source).find(quant)):
        return held
    model = ollama.find(name) or lmstudio.find(name)
    return model.path if model else None


def _resolve_name(name: str, on_progress: OnProgress) -> Path:
    if held := _held(name):
        return held
    source, quant = split_quant(name)
    if looks_like_path(source):
        lmstudio.refuse_companion(name)
        raise InputError(f"There is no model file or folder at {as_path(source)}. Check the path.")
    if not is_hub_id(source):
        raise _unknown(name)

    from budwood.models.hub.pull import pull

    return pull(source, quant, on_progress)


def _unknown(name: str) -> InputError:
    return InputError(
        f"Unknown model {name!r}. Give a hub id such as {DEFAULT_MODEL}, a GGUF file, "
        "a safetensors folder, or a name from `budwood models list`."
    )

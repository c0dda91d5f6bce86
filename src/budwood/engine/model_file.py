"""Loading a GGUF file's weights, and reading what the rest of the engine needs to know of them."""

import ctypes
import os
from pathlib import Path
from typing import Any

from budwood.engine import native
from budwood.engine.native import lib
from budwood.engine.settings import BYTES_PER_VALUE, KVType
from budwood.errors import InputError


def load_model(path: Path, gpu_layers: int) -> Any:
    parameters = lib.llama_model_default_params()
    parameters.n_gpu_layers = gpu_layers
    native.forget_errors()
    model = lib.llama_model_load_from_file(os.fsencode(path), parameters)
    if not model:
        raise InputError(
            f"{path} is damaged or not a model that the engine knows ({native.first_error()}). "
            "Fetch it again; for a pulled model, run `budwood models rm` first."
        )
    causal = _metadata(model, "attention.causal") != "false"
    if not causal or lib.llama_model_has_encoder(model) or lib.llama_model_is_diffusion(model):
        lib.llama_model_free(model)
        raise InputError(f"{path} does not write text token by token. Choose a chat model.")
    return model


def kv_bytes_per_token(model: Any, kv_type: KVType) -> int:
    """Exact where all layers are alike, and an estimate elsewhere."""
    usual_width = lib.llama_model_n_embd(model) // max(lib.llama_model_n_head(model), 1)
    lengths = (_metadata(model, f"attention.{kind}_length") for kind in ("key", "value"))
    width = sum(int(length) if length.isdigit() else usual_width for length in lengths)
    values = width * lib.llama_model_n_head_kv(model) * lib.llama_model_n_layer(model)
    return int(values * BYTES_PER_VALUE[kv_type])


def obstacle_to_grafts(model: Any) -> str | None:
    if lib.llama_model_is_recurrent(model) or lib.llama_model_is_hybrid(model):
        return "it has recurrent layers"
    return "it has sliding-window attention" if lib.llama_model_n_swa(model) > 0 else None


def _metadata(model: Any, key: str) -> str:
    def value(name: bytes) -> bytes:
        buffer = ctypes.create_string_buffer(256)
        lib.llama_model_meta_val_str(model, name, buffer, len(buffer))
        return buffer.value

    return value(value(b"general.architecture") + b"." + key.encode()).decode(errors="replace")

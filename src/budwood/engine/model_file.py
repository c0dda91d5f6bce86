"""Loading a GGUF file's weights, and reading what the rest of the engine needs to know of them."""

import collections
import contextlib
import ctypes
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from budwood.engine import machine, native
from budwood.engine.native import lib
from budwood.engine.settings import KVType
from budwood.models import load_error
from budwood.util.errors import BudwoodError, InputError

_PACKED_SHARE = 0.6
# By GGUF's numbers for pooling: the tokens whose vectors are added up to that of their text.
_POOLED = {"1": slice(None), "2": slice(1), "3": slice(-1, None)}
_RANKS = "4"
_NO_MEMORY = re.compile("allocat|out ?of ?(device ?)?memory", re.IGNORECASE)


class _HeaderOnly(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def pinned_parameters(gpu_layers: int) -> Any:
    parameters = lib.llama_model_default_params()
    parameters.n_gpu_layers = gpu_layers
    return parameters


def portable_parameters(parts: list[Path], packing_overrides: Any) -> Any:
    parameters = pinned_parameters(0)
    parameters.use_extra_bufts = False
    parameters.load_mode = lib.LLAMA_LOAD_MODE_MMAP
    # Weights that barely fit stay mapped, so that the system can page them. The bits are the same.
    if sum(part.stat().st_size for part in parts) < _PACKED_SHARE * machine.total_memory():
        parameters.tensor_buft_overrides = ctypes.addressof(packing_overrides)
    return parameters


def context_parameters(context: int, batch: int, kv_type: KVType, flash: bool) -> Any:
    parameters = lib.llama_context_default_params()
    parameters.n_ctx = max(context, batch, 256)  # the probe needs room
    parameters.n_batch = parameters.n_ubatch = batch
    parameters.n_seq_max, parameters.n_outputs_max = 2, 8
    parameters.n_outputs_max_per_seq = 0
    parameters.kv_unified = True
    # Else a sliding window reuses cells, and a token's cell is no longer its position.
    parameters.swa_full = True
    parameters.type_k = parameters.type_v = getattr(lib, f"GGML_TYPE_{kv_type.upper()}")
    parameters.flash_attn_type = int(flash)
    return parameters


def load_model(path: Path, parameters: Any) -> Any:
    model = _load(path, parameters)
    embeds = _embeds(model)
    if embeds or not _writes_text(model):
        lib.llama_model_free(model)
        fix = "Give it as --embedder, and choose" if embeds else "Choose"
        raise InputError(f"{path} does not write text token by token. {fix} a chat model.")
    return model


def load_embedder(path: Path, parameters: Any) -> Any:
    model = _load(path, parameters)
    if not _embeds(model):
        kind = "a chat model" if _writes_text(model) else "another kind of model"
        lib.llama_model_free(model)
        raise InputError(
            f"{path} is not an embedder, but {kind}. Give --embedder a model that turns texts "
            "into vectors, or none."
        )
    return model


def pooled_tokens(model: Any) -> slice:
    """The mean is the usual way, for a file that names none."""
    return _POOLED.get(_metadata(model, "pooling_type"), slice(None))


def _embeds(model: Any) -> bool:
    pooling = _metadata(model, "pooling_type")
    if pooling == _RANKS:
        return False
    is_causal = _metadata(model, "attention.causal") != "false"
    return pooling in _POOLED or not (is_causal or lib.llama_model_is_diffusion(model))


def _writes_text(model: Any) -> bool:
    is_causal = _metadata(model, "attention.causal") != "false"
    return is_causal and not (
        lib.llama_model_has_encoder(model) or lib.llama_model_is_diffusion(model)
    )


def _load(path: Path, parameters: Any) -> Any:
    native.forget_errors()
    with native.devices_lock:
        model = lib.llama_model_load_from_file(os.fsencode(path), parameters)
    if model:
        return model
    reason = native.first_error()
    # The dry run has shown by now that the file is sound.
    if parameters.n_gpu_layers and not parameters.no_alloc and _NO_MEMORY.search(reason):
        raise BudwoodError(
            f"The GPU has no room for {path} ({reason}). End other programs that use it, or set "
            "BUDWOOD_GPU_MEMORY to what they leave, or lower --gpu-layers."
        )
    raise load_error(path, reason)


def load_adapter(model: Any, path: Path) -> Any:
    """It is freed with its model."""
    native.forget_errors()
    adapter = lib.llama_adapter_lora_init(model, os.fsencode(path))
    if not adapter:
        raise InputError(
            f"{path} is not a LoRA adapter for this model ({native.first_error()}). "
            "Give a GGUF adapter, and with -m the model that it was trained on."
        )
    if lib.llama_adapter_get_alora_n_invocation_tokens(adapter):
        raise InputError(f"{path} is an activated LoRA, which is not supported. Use a plain one.")
    return adapter


def window(model: Any) -> int:
    """The span of its sliding-window layers, or 0."""
    return max(int(lib.llama_model_n_swa(model)), 0)


def has_recurrent_layers(model: Any) -> bool:
    return bool(lib.llama_model_is_recurrent(model) or lib.llama_model_is_hybrid(model))


def has_longrope(model: Any) -> bool:
    """Its files give an original context, and often no type of scaling."""
    original = _metadata(model, "rope.scaling.original_context_length")
    return bool(original) and _metadata(model, "rope.scaling.type") not in ("yarn", "linear")


def value(model: Any, key: str) -> str:
    """As text, and empty if the file lacks it. Arrays are not kept with a model."""
    buffer = ctypes.create_string_buffer(256)
    lib.llama_model_meta_val_str(model, key.encode(), buffer, len(buffer))
    return buffer.value.decode(errors="replace")


def byte_array(path: Path, key: str) -> bytes:
    """Empty if the file lacks it. llama.cpp must have loaded the file, and so checked its type."""
    with _header(path) as file:
        at = ctypes.c_int64(_gguf("find_key", ctypes.c_int64, file, ctypes.c_char_p(key.encode())))
        if at.value < 0:
            return b""
        size = _gguf("get_arr_n", ctypes.c_size_t, file, at)
        return ctypes.string_at(_gguf("get_arr_data", ctypes.c_void_p, file, at), size)


def layer_bytes(parts: list[Path]) -> list[int]:
    """The weights in the order that they go to a GPU: the output, then the last layer first."""
    sizes: dict[bytes, int] = {}
    for path in parts:
        with _header(path) as file:
            for at in map(ctypes.c_int64, range(_gguf("get_n_tensors", ctypes.c_int64, file))):
                name = _gguf("get_tensor_name", ctypes.c_char_p, file, at)
                sizes[name] = _gguf("get_tensor_size", ctypes.c_size_t, file, at)
    output, layers = 0, collections.Counter[int]()
    for name, size in sizes.items():
        if layer := re.match(rb"blk\.(\d{1,4})\.", name):
            layers[int(layer[1])] += size
        elif not name.endswith(b"token_embd.weight"):  # embeddings stay with the CPU
            output += size
    if b"output.weight" not in sizes:
        output += sizes.get(b"token_embd.weight", 0)
    return [output, *(layers[at] for at in range(max(layers, default=-1), -1, -1))]


@contextlib.contextmanager
def _header(path: Path) -> Iterator[ctypes.c_void_p]:
    name = ctypes.c_char_p(os.fsencode(path))
    file = ctypes.c_void_p(_gguf("init_from_file", ctypes.c_void_p, name, _HeaderOnly(True, None)))
    if not file:
        raise BudwoodError(f"{path} changed while it was being loaded. Try again.")
    try:
        yield file
    finally:
        _gguf("free", None, file)


def _gguf(name: str, result: Any, *arguments: Any) -> Any:
    function = ctypes.CFUNCTYPE(result, *map(type, arguments))
    return function((f"gguf_{name}", lib.llama_cpp._lib))(*arguments)


def without_tokenizer(architecture: str, tokens: int) -> Any:
    """Overrides that spare llama.cpp the indexing of its vocabulary."""
    overrides = (lib.llama_model_kv_override * 3)()
    kind, size, _ = overrides
    kind.key, kind.tag = b"tokenizer.ggml.model", lib.LLAMA_KV_OVERRIDE_TYPE_STR
    size.key, size.tag = f"{architecture}.vocab_size".encode(), lib.LLAMA_KV_OVERRIDE_TYPE_INT
    kind.value.val_str, size.value.val_i64 = b"none", tokens
    return overrides


def _metadata(model: Any, key: str) -> str:
    return value(model, f"{value(model, 'general.architecture')}.{key}")

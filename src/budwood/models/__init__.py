"""Name → file: find a model, and download or convert it if need be.

Every start passes through here, so what needs numpy, gguf or the hub's client is imported late.
"""

from budwood.models.gguf_files import gguf_parts
from budwood.models.info import ModelInfo
from budwood.models.inventory import list_models, remove_model
from budwood.models.names import DEFAULT_EMBEDDER, DEFAULT_MODEL, NO_EMBEDDER
from budwood.models.resolver import is_at_hand, resolve
from budwood.models.unloadable import load_error

__all__ = [
    "DEFAULT_EMBEDDER",
    "DEFAULT_MODEL",
    "NO_EMBEDDER",
    "ModelInfo",
    "gguf_parts",
    "is_at_hand",
    "list_models",
    "load_error",
    "remove_model",
    "resolve",
]

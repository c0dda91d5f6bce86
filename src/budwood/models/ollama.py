"""The models that ollama holds. Its blobs are GGUF files, and its manifests name them."""

import json
import os
import re
from pathlib import Path

from budwood.models.companions import companion_by_content
from budwood.models.gguf_files import has_gguf_magic
from budwood.models.info import ModelInfo
from budwood.util.paths import as_path

_WEIGHTS = "application/vnd.ollama.image.model"
_DIGEST = re.compile(r"sha256[:-]([0-9a-f]{64})")
# Where the Linux service keeps models, as installed by ollama's script and by distributions.
_SERVICE_FOLDERS = (Path("/usr/share/ollama/.ollama/models"), Path("/var/lib/ollama"))


def find(name: str) -> ModelInfo | None:
    wanted = _short_name(name if ":" in name else f"{name}:latest").lower()
    return next((model for model in models() if model.name.lower() == wanted), None)


def models() -> list[ModelInfo]:
    found = (
        _read_manifest(folder, manifest) for folder in _folders() for manifest in _manifests(folder)
    )
    return [model for model in found if model]


def _folders() -> list[Path]:
    if chosen := os.environ.get("OLLAMA_MODELS"):
        return [as_path(chosen)]
    return [Path.home() / ".ollama" / "models", *_SERVICE_FOLDERS]


def _manifests(folder: Path) -> list[Path]:
    try:
        return sorted(folder.glob("manifests/*/*/*/*"))
    except OSError:
        return []


def _read_manifest(folder: Path, manifest: Path) -> ModelInfo | None:
    """None for what cannot be used: a cloud model, an unfinished pull, a stray file."""
    try:
        layers = json.loads(manifest.read_bytes())["layers"]
        [digest] = (layer["digest"] for layer in layers if layer["mediaType"] == _WEIGHTS)
        if not (match := _DIGEST.fullmatch(digest)):
            return None
        blob = folder / "blobs" / f"sha256-{match[1]}"
        if not has_gguf_magic(blob) or companion_by_content(blob):
            return None
        *repository, tag = manifest.parts[-4:]
        name = _short_name(f"{'/'.join(repository)}:{tag}")
        return ModelInfo(name, blob, blob.stat().st_size, "ollama")
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _short_name(name: str) -> str:
    return name.removeprefix("registry.ollama.ai/").removeprefix("library/")

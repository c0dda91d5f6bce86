"""What a listing says of a model."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ModelInfo:
    """A model on this machine. `resolve` accepts its `name`."""

    name: str
    path: Path
    bytes: int
    source: str  # "budwood", "ollama" or "lmstudio"

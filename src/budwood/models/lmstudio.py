"""The models that LM Studio holds, as `publisher/repository/file.gguf`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from budwood.models.choice import Offer, offer_in
from budwood.models.companions import not_a_model
from budwood.models.gguf_files import is_whole, total_size
from budwood.models.info import ModelInfo
from budwood.models.names import split_quant


def find(name: str) -> ModelInfo | None:
    source, quant = split_quant(name)
    held = {}
    for model in models():
        repository, _, own = model.name.rpartition(":")
        if name == f"{repository}/{model.path.name}":
            return model
        if repository.lower() == source.lower():
            held[own] = model
    label = Offer({label: model.path.name for label, model in held.items()}, {}).find(quant)
    return held[label] if label else None


def refuse_companion(name: str) -> None:
    for repository, _, offer in _repositories():
        for file, kind in offer.companions.items():
            if name == f"{repository}/{file}":
                raise not_a_model(name, kind)


def models() -> list[ModelInfo]:
    found = []
    for repository, folder, offer in _repositories():
        for quant, file in offer.models.items():
            with suppress(OSError):
                if is_whole(path := folder / file):
                    name = f"{repository}:{quant}"
                    found.append(ModelInfo(name, path, total_size(path), "lmstudio"))
    return found


def _repositories() -> Iterator[tuple[Path, Path, Offer]]:
    """Each one's name, folder and files."""
    for home in _folders():
        # Another program's unreadable folder is no reason to fail.
        with suppress(OSError):
            for folder in sorted(home.glob("*/*/")):
                yield folder.relative_to(home), folder, offer_in(folder, folder.rglob("*.gguf"))


def _folders() -> list[Path]:
    homes = [Path.home() / ".lmstudio", Path.home() / ".cache" / "lm-studio"]
    with suppress(OSError, ValueError):
        homes.insert(0, Path((Path.home() / ".lmstudio-home-pointer").read_text().strip()))
    folders = []
    for home in homes:
        with suppress(OSError, ValueError, KeyError, TypeError):
            settings = json.loads((home / "settings.json").read_bytes())
            folders.append(Path(settings["downloadsFolder"]))
        folders.append(home / "models")
    return list(dict.fromkeys(folder.resolve() for folder in folders if folder.is_absolute()))

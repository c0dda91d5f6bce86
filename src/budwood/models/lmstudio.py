"""The models that LM Studio holds, as `publisher/repository/file.gguf`."""

import json
from contextlib import suppress
from pathlib import Path

from budwood.models.gguf_files import default_quant, is_whole, quants_among, total_size
from budwood.models.info import ModelInfo
from budwood.models.names import split_quant


def find(name: str) -> ModelInfo | None:
    source, quant = split_quant(name)
    held = {}
    for model in models():
        repository, _, label = model.name.rpartition(":")
        if name == f"{repository}/{model.path.name}":
            return model
        if repository.lower() == source.lower():
            held[label] = model
    return held.get(quant or default_quant(held)) if held else None


def models() -> list[ModelInfo]:
    found = []
    for folder in _folders():
        # Another program's unreadable folder is no reason to fail.
        with suppress(OSError):
            for repository in sorted(folder.glob("*/*/")):
                files = (str(file.relative_to(repository)) for file in repository.rglob("*.gguf"))
                for quant, file in quants_among(files).items():
                    if is_whole(path := repository / file):
                        name = f"{repository.relative_to(folder)}:{quant}"
                        found.append(ModelInfo(name, path, total_size(path), "lmstudio"))
    return found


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

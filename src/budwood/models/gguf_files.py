"""GGUF files, told apart by their magic number and by the conventions of their names."""

import re
from pathlib import Path

from budwood.models.companions import companion_by_content, not_a_model
from budwood.util.errors import InputError

_PART = re.compile(r"(.*)-([0-9]{5})-of-(?!0{5})([0-9]{5})\.gguf")


def gguf_parts(path: Path) -> list[Path]:
    """All parts of a split GGUF, in order. A whole one is its only part."""
    return [path.with_name(name) for name in part_names(path.name)]


def part_names(name: str) -> list[str]:
    match = _PART.fullmatch(name)
    if not match:
        return [name]
    stem, _, count = match.groups()
    return [f"{stem}-{number:05}-of-{count}.gguf" for number in range(1, int(count) + 1)]


def stem_of(name: str) -> str:
    return match[1] if (match := _PART.fullmatch(name)) else name[: -len(".gguf")]


def is_whole(path: Path) -> bool:
    return all(part.is_file() for part in gguf_parts(path))


def total_size(path: Path) -> int:
    return sum(part.stat().st_size for part in gguf_parts(path))


def has_gguf_magic(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def check_gguf(path: Path) -> Path:
    """The first part of the model that `path` belongs to, if every part is a GGUF file."""
    parts = gguf_parts(path)
    for part in parts:
        if not part.is_file():
            raise InputError(f"{part} is missing. Put all {len(parts)} parts in one folder.")
        if not has_gguf_magic(part):
            fix = (
                "Give the folder that holds it."
                if part.suffix in (".safetensors", ".json")
                else "If it should be one, download it again."
            )
            raise InputError(f"{part} is not a GGUF file. {fix}")
    if kind := companion_by_content(parts[0]):
        raise not_a_model(parts[0], kind)
    return parts[0]

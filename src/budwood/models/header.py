"""What a GGUF file's header says that it holds.

The `gguf` package needs numpy and takes many seconds over a vocabulary, which no start can afford.
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

# By GGUF's numbers for the types of values.
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_TEXT, _ARRAY = 8, 9
_LARGEST_HEADER = 1 << 28


@dataclass
class Header:
    tensor_count: int
    # An array's value is None.
    values: dict[str, str | float | None] = field(default_factory=dict)
    tensors: list[str] = field(default_factory=list)

    @property
    def architecture(self) -> str:
        return str(self.values.get("general.architecture", ""))

    def count(self, setting: str) -> int:
        value = self.values.get(f"{self.architecture}.{setting}")
        return value if isinstance(value, int) else 0


def read_header(path: Path, *, whole: bool = True) -> Header | None:
    """None if it is damaged. Unless `whole`, it is read only up to the vocabulary."""
    try:
        with path.open("rb") as file:
            return _Reader(file).header(whole)
    except (OSError, ValueError, KeyError, struct.error):
        return None


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._left = _LARGEST_HEADER

    def header(self, whole: bool) -> Header | None:
        magic, _, tensors, keys = struct.unpack("<4sIQQ", self._take(24))
        if magic != b"GGUF":
            return None
        header = Header(tensors)
        for _ in range(keys):
            key = self._text()
            if key == "tokenizer.ggml.tokens" and not whole:
                break
            header.values[key] = self._value(self._integer(4))
        for _ in range(tensors if whole else 0):
            header.tensors.append(self._text())
            # Its sizes, type and offset.
            self._take(8 * self._integer(4) + 12)
        return header

    def _value(self, kind: int) -> str | float | None:
        if kind == _TEXT:
            return self._text()
        if kind != _ARRAY:
            form = struct.Struct(f"<{_NUMBERS[kind]}")
            number: float = form.unpack(self._take(form.size))[0]
            return number
        kind, length = self._integer(4), self._integer(8)
        if kind == _TEXT:
            for _ in range(length):
                self._take(self._integer(8))
        else:
            self._take(length * struct.calcsize(f"<{_NUMBERS[kind]}"))
        return None

    def _text(self) -> str:
        return self._take(self._integer(8)).decode(errors="replace")

    def _integer(self, size: int) -> int:
        return int.from_bytes(self._take(size), "little")

    def _take(self, size: int) -> bytes:
        self._left -= size
        if self._left < 0 or len(content := self._file.read(size)) < size:
            raise ValueError("the header has no end")
        return content

"""A pack's members in a tar file, as a stream that ends in a digest of all their names."""

import hashlib
import itertools
import json
import os
import re
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from budwood.sharing.items import MAX_ITEM_BYTES
from budwood.sharing.pieces import pieces_of
from budwood.store.block import MAX_BLOCK_BYTES
from budwood.util.errors import InputError
from budwood.util.sizes import format_size

KIND, FORMAT, ENCRYPTED_FORMAT = "budwood pack", 2, 3
MAX_HEAD_BYTES = 16_000_000
HEAD = "pack.json"
END_OF_FILE = bytes(2 * tarfile.BLOCKSIZE)

_END = "end.sha256"
_MEMBER = re.compile(r"(items)/([0-9a-f]{64})\.json|(blocks)/([0-9a-f]{64})\.kv")
_LARGEST = {"items": MAX_ITEM_BYTES, "blocks": MAX_BLOCK_BYTES}
# What other programs add when they pack the same files again.
_PASSED_OVER = (tarfile.DIRTYPE, tarfile.XHDTYPE, tarfile.XGLTYPE)


class DamagedPackError(Exception):
    """The fault, in words that follow "is not a whole pack:"."""


@dataclass(frozen=True)
class Member:
    is_block: bool
    name: bytes
    """A block's key, or an item's SHA-256."""
    size: int


def head(format: int, **fields: object) -> bytes:
    return json.dumps({"kind": KIND, "format": format, **fields}).encode()


def header(name: str, size: int) -> bytes:
    """One block, whatever the size. Only GNU's form holds 8 GiB or more."""
    info = tarfile.TarInfo(name)
    info.size, info.mode = size, 0o600
    return info.tobuf(tarfile.USTAR_FORMAT if size < 8**11 else tarfile.GNU_FORMAT)


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def member(name: str, data: bytes) -> tuple[bytes, ...]:
    return header(name, len(data)), data, padding(len(data))


class PackWriter:
    """Each method gives the next pieces of the file, so that they can be signed and encrypted."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()

    def start(
        self, configurations: dict[bytes, dict[str, str]], *, signed: bool
    ) -> Iterable[bytes]:
        described = {fingerprint.hex(): parts for fingerprint, parts in configurations.items()}
        self._digest.update(data := head(FORMAT, configurations=described, signed=signed))
        return member(HEAD, data)

    def item(self, data: bytes) -> Iterable[bytes]:
        name = f"items/{hashlib.sha256(data).hexdigest()}.json"
        self._digest.update(f"\n{name}".encode())
        return member(name, data)

    def block(self, key: bytes, size: int, file: BinaryIO) -> Iterable[bytes]:
        name = f"blocks/{key.hex()}.kv"
        self._digest.update(f"\n{name}".encode())
        return itertools.chain([header(name, size)], pieces_of(file, size), [padding(size)])

    def end(self) -> Iterable[bytes]:
        return *member(_END, self._digest.hexdigest().encode()), END_OF_FILE


class PackReader:
    """No member's name is ever used as a path."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        self._next_at = self._padding_at = 0
        info = self.next_file()
        if info.name != HEAD or info.size > MAX_HEAD_BYTES:
            raise DamagedPackError(f"it does not begin with {HEAD}")
        self._digest = hashlib.sha256(data := file.read(info.size))
        fields, self.configurations = _read_head(data)
        self.is_encrypted = fields["format"] == ENCRYPTED_FORMAT
        self.was_signed = bool(fields.get("signed"))

    def members(self) -> Iterator[Member]:
        """The file stands at each one's content. Only the end shows that none is missing."""
        while (info := self.next_file()).name != _END:
            if not (found := _MEMBER.fullmatch(info.name)):
                raise DamagedPackError(f"it holds {info.name!r}, which no pack does")
            folder, name = filter(None, found.groups())
            if info.size > _LARGEST[folder]:
                raise DamagedPackError(f"{info.name} is over {format_size(_LARGEST[folder])}")
            self._digest.update(f"\n{info.name}".encode())
            yield Member(folder == "blocks", bytes.fromhex(name), info.size)
        if self._file.read(min(info.size, 65)) != self._digest.hexdigest().encode():
            raise DamagedPackError("its members do not match its last digest")
        self.check_end()

    def check_end(self) -> None:
        """tar itself may add more zeros."""
        self._file.seek(self._padding_at)
        rest = pieces_of(self._file, max(self.size - self._padding_at, 0))
        if self.size - self._next_at < len(END_OF_FILE) or any(p.strip(b"\0") for p in rest):
            raise DamagedPackError("it is cut short, or goes on after its end")

    def next_file(self) -> tarfile.TarInfo:
        """The file then stands at its content."""
        while True:
            self._file.seek(self._padding_at)
            if self._file.read(self._next_at - self._padding_at).strip(b"\0"):
                raise DamagedPackError("it has stray bytes between its members")
            try:
                info = tarfile.TarInfo.frombuf(
                    self._file.read(tarfile.BLOCKSIZE), "utf-8", "replace"
                )
            except tarfile.HeaderError:
                fault = "it is cut short or damaged" if self._next_at else "it is no plain tar file"
                raise DamagedPackError(fault) from None
            if not 0 <= info.size <= self.size - self._file.tell():
                size = format_size(min(abs(info.size), 10**15))
                raise DamagedPackError(f"{info.name!r} claims {size}, and the file ends before")
            self._padding_at = self._file.tell() + info.size
            self._next_at = self._padding_at + len(padding(info.size))
            if info.type == tarfile.REGTYPE:
                return info
            if info.type not in _PASSED_OVER:
                raise DamagedPackError(f"{info.name!r} is not a plain file")


def _read_head(data: bytes) -> tuple[dict[str, Any], dict[bytes, object]]:
    try:
        fields = json.loads(data)
        if fields["kind"] == KIND and fields["format"] > ENCRYPTED_FORMAT:
            raise InputError(
                f"The pack is from a newer Budwood (format {fields['format']}; this one reads "
                f"{ENCRYPTED_FORMAT}). Upgrade Budwood."
            )
        if fields == {"kind": KIND, "format": ENCRYPTED_FORMAT}:
            return fields, {}
        if fields["kind"] == KIND and fields["format"] in (1, FORMAT):
            described = fields["configurations"]
            return fields, {bytes.fromhex(key): parts for key, parts in described.items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise DamagedPackError(f"its {HEAD} is not a pack's")

"""A block's keys and its file."""

import hashlib
import io
import os
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from blake3 import blake3
from xxhash import xxh3_128

MAGIC = b"BUDWOOD\n"
VERSION = 2
MAX_TOKENS = 65536
MAX_BLOCK_BYTES = 2_000_000_000

# Magic, version, tokens, start, state length; fingerprint, parent, text parent, state digest.
_FIXED = struct.Struct("<8sIIQQ32s32s32s32s")
_DIGEST_BYTES = 32
_AT_A_TIME = 1 << 19


class DamagedBlockError(Exception):
    """A file is not the block that its name promises."""


@dataclass(frozen=True)
class Link:
    """One chunk of tokens at its place in a chain, or with no tokens, a checkpoint there."""

    fingerprint: bytes
    parent: bytes
    text_parent: bytes
    start: int
    tokens: tuple[int, ...]

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    @cached_property
    def packed_tokens(self) -> bytes:
        return struct.pack(f"<{len(self.tokens)}I", *self.tokens)

    @cached_property
    def key(self) -> bytes:
        return _sha256(self.parent + self.packed_tokens)

    @cached_property
    def text_key(self) -> bytes:
        """The same under every fingerprint. It explains a miss, and never finds a hit."""
        return _sha256(self.text_parent + self.packed_tokens)

    def then(self, tokens: Sequence[int]) -> "Link":
        return Link(self.fingerprint, self.key, self.text_key, self.end, tuple(tokens))

    @cached_property
    def checkpoint(self) -> "Link":
        """The block for a recurrent model's state after these tokens. No other continues it."""
        return self.then(())

    def file_size(self, state_size: int) -> int:
        return _FIXED.size + len(self.packed_tokens) + _DIGEST_BYTES + state_size


class StateCheck:
    """Is fed a state in pieces. Version 1's BLAKE3 is several times slower than reading a file."""

    def __init__(self, version: int = VERSION, expected: bytes = b"") -> None:
        self._hash = blake3() if version == 1 else xxh3_128()
        self._expected = expected

    def update(self, piece: bytes | memoryview) -> None:
        self._hash.update(piece)

    def digest(self) -> bytes:
        return self._hash.digest().ljust(_DIGEST_BYTES, b"\0")

    def finish(self) -> None:
        if self.digest() != self._expected:
            raise DamagedBlockError("its content does not match its digest")


def chain(fingerprint: str, tenant: str, chunks: Iterable[Sequence[int]]) -> list[Link]:
    digest = bytes.fromhex(fingerprint)
    parent = _sha256(b"budwood chain\0" + digest + tenant.encode())
    text_parent = _sha256(b"budwood text\0" + tenant.encode())
    links: list[Link] = []
    for tokens in map(tuple, chunks):
        links.append(
            links[-1].then(tokens) if links else Link(digest, parent, text_parent, 0, tokens)
        )
    return links


def header(link: Link, state: memoryview) -> bytes:
    check = StateCheck()
    check.update(state)
    fields = _FIXED.pack(
        MAGIC,
        VERSION,
        len(link.tokens),
        link.start,
        len(state),
        link.fingerprint,
        link.parent,
        link.text_parent,
        check.digest(),
    )
    return fields + link.packed_tokens + _sha256(fields + link.packed_tokens)


def read_link(path: Path) -> Link:
    """Check the header alone."""
    with path.open("rb") as file:
        return read_file_header(file, path)[0]


def check_file(path: Path) -> None:
    with path.open("rb") as file:
        copy_checked(file, bytes.fromhex(path.stem), os.fstat(file.fileno()).st_size, None)


def copy_checked(source: BinaryIO, key: bytes, size: int, target: BinaryIO | None) -> None:
    """Pass a block's `size` bytes on in small pieces. A fault shows only once they are written."""
    start = source.tell()
    _, left, check = read_header(source, key, size)
    source.seek(start)
    piece = source.read(size - left)
    while piece:
        if target:
            target.write(piece)
        check.update(piece := source.read(min(left, _AT_A_TIME)))
        left -= len(piece)
    check.finish()


def checked_state(data: bytes, wanted: Link) -> memoryview:
    link, size, check = read_header(io.BytesIO(data), wanted.key, len(data))
    state = memoryview(bytearray(memoryview(data)[-size:]))
    if link != wanted:
        raise DamagedBlockError("it was made for another place")
    check.update(state)
    check.finish()
    return state


def read_file_header(file: BinaryIO, path: Path) -> tuple[Link, int, StateCheck]:
    return read_header(file, bytes.fromhex(path.stem), os.fstat(file.fileno()).st_size)


def read_header(file: BinaryIO, key: bytes, file_size: int) -> tuple[Link, int, StateCheck]:
    """The block's place, the length of its state, and the check that the state must pass."""
    fields = file.read(_FIXED.size)
    if len(fields) < _FIXED.size:
        raise DamagedBlockError("it is cut short")
    magic, version, count, start, size, *digests, state_digest = _FIXED.unpack(fields)
    has_a_place = count <= MAX_TOKENS and start + count > 0
    if magic != MAGIC or not 0 < version <= VERSION or not has_a_place or size == 0:
        raise DamagedBlockError("its header is not a block's")
    packed = file.read(4 * count)
    if len(packed) < 4 * count or file.read(_DIGEST_BYTES) != _sha256(fields + packed):
        raise DamagedBlockError("its header does not match its digest")
    fingerprint, parent, text_parent = digests
    link = Link(fingerprint, parent, text_parent, start, struct.unpack(f"<{count}I", packed))
    if link.key != key:
        raise DamagedBlockError("it holds another block")
    if file_size != link.file_size(size):
        raise DamagedBlockError("its length is wrong")
    return link, size, StateCheck(version, state_digest)


def _sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()

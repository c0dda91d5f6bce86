"""A block's keys and its file."""

import contextlib
import hashlib
import io
import mmap
import os
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from blake3 import blake3

MAGIC = b"BUDWOOD\n"
VERSION = 1
MAX_TOKENS = 65536
MAX_BLOCK_BYTES = 2_000_000_000

# Magic, version, tokens, start, state length; fingerprint, parent, text parent, state digest.
_FIXED = struct.Struct("<8sIIQQ32s32s32s32s")
_DIGEST_BYTES = 32
_AT_A_TIME = 1 << 19
_WRONG_CONTENT = "its content does not match its digest"


class DamagedBlockError(Exception):
    """A file is not the block that its name promises."""


@dataclass(frozen=True)
class Link:
    """One chunk of tokens at its place in a chain."""

    fingerprint: bytes
    parent: bytes
    text_parent: bytes
    start: int
    tokens: tuple[int, ...]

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

    def file_size(self, state_size: int) -> int:
        return _FIXED.size + len(self.packed_tokens) + _DIGEST_BYTES + state_size


def chain(fingerprint: str, tenant: str, chunks: Iterable[Sequence[int]]) -> list[Link]:
    digest = bytes.fromhex(fingerprint)
    parent = _sha256(b"budwood chain\0" + digest + tenant.encode())
    text_parent = _sha256(b"budwood text\0" + tenant.encode())
    links, start = [], 0
    for tokens in chunks:
        link = Link(digest, parent, text_parent, start, tuple(tokens))
        links.append(link)
        parent, text_parent, start = link.key, link.text_key, start + len(tokens)
    return links


def header(link: Link, state: memoryview) -> bytes:
    fields = _FIXED.pack(
        MAGIC,
        VERSION,
        len(link.tokens),
        link.start,
        len(state),
        link.fingerprint,
        link.parent,
        link.text_parent,
        blake3(state).digest(),
    )
    return fields + link.packed_tokens + _sha256(fields + link.packed_tokens)


def read_link(path: Path) -> Link:
    """Check the header alone."""
    with path.open("rb") as file:
        return _read_header(file, path)[0]


class BlockReader:
    """Reads checked blocks through one buffer, so memory stays at the size of the largest."""

    def __init__(self) -> None:
        self._buffer = memoryview(b"")

    def read(self, path: Path) -> tuple[Link, memoryview]:
        """The state is valid until the next call.

        It is a private copy: a mapped file could change between the check and its use.
        """
        with path.open("rb") as file:
            link, size, digest = _read_header(file, path)
            if size > len(self._buffer):
                self._buffer = _new_buffer(size)
            state = self._buffer[:size]
            # Each piece is checked while the processor's cache still holds it.
            found, pieces = blake3(), range(0, size, _AT_A_TIME)
            for piece in (state[at : at + _AT_A_TIME] for at in pieces):
                found.update(piece[: file.readinto(piece)])
            if found.digest() != digest:
                raise DamagedBlockError(_WRONG_CONTENT)
        return link, state


def _new_buffer(size: int) -> memoryview:
    buffer = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    # Large pages, where the system has them, spare a first restore thousands of page faults.
    with contextlib.suppress(AttributeError, OSError):
        buffer.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(buffer)


def copy_checked(source: BinaryIO, key: bytes, size: int, target: BinaryIO | None) -> None:
    """Pass a block's `size` bytes on in small pieces. A fault shows only once they are written."""
    start = source.tell()
    _, left, digest = read_header(source, key, size)
    source.seek(start)
    piece, found = source.read(size - left), blake3()
    while piece:
        if target:
            target.write(piece)
        found.update(piece := source.read(min(left, _AT_A_TIME)))
        left -= len(piece)
    if found.digest() != digest:
        raise DamagedBlockError(_WRONG_CONTENT)


def checked_state(data: bytes, wanted: Link) -> memoryview:
    link, size, digest = read_header(io.BytesIO(data), wanted.key, len(data))
    state = memoryview(bytearray(memoryview(data)[-size:]))
    if link != wanted or blake3(state).digest() != digest:
        raise DamagedBlockError(_WRONG_CONTENT)
    return state


def _read_header(file: BinaryIO, path: Path) -> tuple[Link, int, bytes]:
    return read_header(file, bytes.fromhex(path.stem), os.fstat(file.fileno()).st_size)


def read_header(file: BinaryIO, key: bytes, file_size: int) -> tuple[Link, int, bytes]:
    """The block's place, and the length and digest of its state."""
    fields = file.read(_FIXED.size)
    if len(fields) < _FIXED.size:
        raise DamagedBlockError("it is cut short")
    magic, version, count, start, size, *digests, state_digest = _FIXED.unpack(fields)
    if magic != MAGIC or version != VERSION or not 0 < count <= MAX_TOKENS or size == 0:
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
    return link, size, state_digest


def _sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()

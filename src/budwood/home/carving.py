"""Reading records straight from a SQLite file's pages, with neither its schema nor its trees.

https://www.sqlite.org/fileformat2.html has the layout. Budwood has SQLite overwrite what it
deletes, so every record that a page lists is a present one.
"""

import contextlib
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_USUAL_PAGE = 4096
_TABLE_LEAF, _INDEX_LEAF, _INDEX_BRANCH = 13, 10, 2
_BYTES_OF_A_NUMBER = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)
_NONSENSE = (IndexError, ValueError, struct.error)


def records_in(path: Path) -> Iterator[tuple[int | None, list[Any]]]:
    """Each with its rowid, if it has one. What cannot be read is passed over."""
    if path.stat().st_size < _USUAL_PAGE:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        size = int.from_bytes(content[16:18])
        size = (
            size
            if size >= 512 and size.bit_count() == 1 and content[:6] == b"SQLite"
            else _USUAL_PAGE
        )
        for start in range(size, len(content), size):
            page = content[start : start + size].ljust(size, b"\0")
            if page[0] not in (_TABLE_LEAF, _INDEX_LEAF, _INDEX_BRANCH):
                continue
            first = 12 if page[0] == _INDEX_BRANCH else 8
            for at in range(first, min(first + 2 * int.from_bytes(page[3:5]), size), 2):
                with contextlib.suppress(*_NONSENSE):
                    yield _cell(content, page, int.from_bytes(page[at : at + 2]))


def _cell(content: mmap.mmap, page: bytes, at: int) -> tuple[int | None, list[Any]]:
    size, rowid = len(page), None
    length, at = _varint(page, at + 4 * (page[0] == _INDEX_BRANCH))
    if page[0] == _TABLE_LEAF:
        rowid, at = _varint(page, at)
    most = size - 35 if page[0] == _TABLE_LEAF else (size - 12) * 64 // 255 - 23
    if length <= most:
        return rowid, _record(page[at : at + length])
    if length > len(content):
        raise ValueError("longer than the file")
    least = (size - 12) * 32 // 255 - 23
    here = least + (length - least) % (size - 4)
    here = here if here <= most else least
    parts, following = [page[at : at + here]], page[at + here : at + here + 4]
    for _ in range(here, length, size - 4):
        if (start := (int.from_bytes(following) - 1) * size) < size:
            raise ValueError("its chain ends early")
        following = content[start : start + 4]
        parts.append(content[start + 4 : start + size])
    return rowid, _record(b"".join(parts)[:length])


def _record(payload: bytes) -> list[Any]:
    at, in_header = _varint(payload, 0)
    header, values = payload[:at], list[Any]()
    while in_header < len(header):
        kind, in_header = _varint(header, in_header)
        length = (kind - 12) // 2 if kind >= 12 else _BYTES_OF_A_NUMBER[kind]
        raw, at = payload[at : at + length], at + length
        if kind >= 12:
            values.append(raw.decode(errors="replace") if kind % 2 else raw)
        elif kind == 7:
            values.append(struct.unpack(">d", raw)[0])
        else:
            values.append({0: None, 8: 0, 9: 1}.get(kind, int.from_bytes(raw, signed=True)))
    if at != len(payload):
        raise ValueError("its lengths do not add up")
    return values


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 127
        if data[end] < 128:
            return value, end + 1
    return value << 8 | data[at + 8], at + 9

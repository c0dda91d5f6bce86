"""Refusing a zip archive, such as an Office file, that would unpack to too much."""

import zipfile
from collections.abc import Iterable

from budwood.util.errors import InputError
from budwood.util.sizes import format_size

# Far above what real markup packs to. A small file does no harm, however well it packs.
_MOST_RATIO = 250
_HARMLESS_BYTES = 32_000_000


def check_unpacked(members: Iterable[zipfile.ZipInfo], most: int, name: str, fix: str) -> None:
    """The declared sizes are enough, as zipfile never returns more than a member declares."""
    size = packed = 0
    for member in members:
        # Office writes only these two, and zipfile unpacks the others without a bound.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("unusual compression")
        size += member.file_size
        packed += member.compress_size
    if size > most:
        raise InputError(f"{name} unpacks to over {format_size(most)}. {fix}")
    if size > max(_HARMLESS_BYTES, _MOST_RATIO * packed):
        raise InputError(f"{name} unpacks to over {_MOST_RATIO} times its size. {fix}")

"""An encrypted pack: a tar file of a locked key, and of the plain pack encrypted with that key."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from budwood.sharing.encryption import MAX_LOCKED_BYTES, Key
from budwood.sharing.pack import tar
from budwood.sharing.pack.tar import DamagedPackError, PackReader
from budwood.sharing.pieces import pieces_of

_KEY, _PACK = "key.age", "pack.age"


def write_encrypted(file: BinaryIO, pack: Iterable[bytes], key: Key) -> None:
    file.writelines(tar.member(tar.HEAD, tar.head(tar.ENCRYPTED_FORMAT)))
    file.writelines(tar.member(_KEY, key.locked))
    header_at = file.tell()
    file.write(tar.header(_PACK, 0))
    start = file.tell()
    key.encrypt(pack, file)
    size = file.tell() - start
    file.write(tar.padding(size) + tar.END_OF_FILE)
    file.seek(header_at)
    file.write(tar.header(_PACK, size))


def read_encrypted(reader: PackReader, file: BinaryIO) -> tuple[bytes, Iterator[bytes]]:
    """The locked key, and the encrypted pack."""
    if (info := reader.next_file()).name != _KEY or info.size > MAX_LOCKED_BYTES:
        raise DamagedPackError(f"it lacks its {_KEY}")
    locked = file.read(info.size)
    if (info := reader.next_file()).name != _PACK:
        raise DamagedPackError(f"it lacks its {_PACK}")
    start = file.tell()
    reader.check_end()
    file.seek(start)
    return locked, pieces_of(file, info.size)

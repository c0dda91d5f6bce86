"""An encrypted remote's objects, under the names and with the contents of a plain one's."""

import base64
import contextlib
import io
import sys
import tempfile
from typing import BinaryIO, cast

from budwood.sharing.encryption import Key, NotDecryptedError
from budwood.sharing.pieces import pieces_of
from budwood.sharing.remote.objects import Objects
from budwood.util.extras import needing_extra

with needing_extra("remote", "An encrypted remote"):
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_MOST_IN_MEMORY = 32_000_000


class EncryptedObjects:
    """A plain name is a digest of text, so whoever guessed the text could confirm it there.

    Names are hidden by AES-SIV, which gives a name the same form each time, as a lookup needs.
    """

    def __init__(self, objects: Objects, key: Key) -> None:
        self._objects = objects
        self._key = key
        self._names = AESSIV(HKDF(SHA256(), 64, None, b"budwood remote names").derive(key.secret()))

    def sizes(self, folder: str) -> dict[str, int]:
        """As stored. Objects under other names are not ours to touch."""
        sizes = {}
        for name, size in self._objects.sizes(folder).items():
            with contextlib.suppress(ValueError, InvalidTag):
                sizes[self._shown(name)] = size
        return sizes

    def read(self, name: str, most: int) -> bytes | None:
        """`None` if it is not there, and empty if it is too long or does not decrypt."""
        if not (data := self._objects.read(self._hidden(name), most + most // 1000 + 1000)):
            return data
        with contextlib.suppress(NotDecryptedError):
            self._key.decrypt([data], plain := io.BytesIO())
            return plain.getvalue()
        return b""

    def download(self, name: str, target: BinaryIO) -> bool:
        """`target` is left empty if it does not decrypt."""
        if (pieces := self._objects.pieces(self._hidden(name))) is None:
            return False
        try:
            self._key.decrypt(pieces, target)
        except NotDecryptedError:
            target.truncate(target.seek(0))
        return True

    def write(self, name: str, content: bytes | BinaryIO) -> None:
        pieces = [content] if isinstance(content, bytes) else pieces_of(content, sys.maxsize)
        with tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY) as encrypted:
            self._key.encrypt(pieces, file := cast(BinaryIO, encrypted))
            file.seek(0)
            self._objects.write(self._hidden(name), file)

    def delete(self, name: str) -> None:
        self._objects.delete(self._hidden(name))

    def _hidden(self, name: str) -> str:
        """Part by part, so that each fits a file's name, and in letters of one case."""
        parts = name.encode().split(b"/")
        hidden = (self._names.encrypt(parts[at], parts[:at]) for at in range(1, len(parts)))
        encoded = (base64.b32encode(part).rstrip(b"=").lower() for part in hidden)
        return b"/".join([parts[0], *encoded]).decode()

    def _shown(self, name: str) -> str:
        folder, *hidden = name.encode().split(b"/")
        parts = [folder]
        for part in hidden:
            data = base64.b32decode(part + b"=" * (-len(part) % 8), casefold=True)
            parts.append(self._names.decrypt(data, list(parts)))
        return b"/".join(parts).decode()

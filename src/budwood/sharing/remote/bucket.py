"""A remote: its format, whether it is encrypted, and what its objects are named."""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from budwood.sharing.encryption import MAX_LOCKED_BYTES, new_key, unlock
from budwood.sharing.passphrases import HOW_TO_GIVE, PassphraseNeededError, find_passphrase
from budwood.sharing.remote.objects import Objects, RemoteError as RemoteError
from budwood.store.transfer import Listed, parents_first
from budwood.util.errors import InputError
from budwood.util.files import make_private_folder

if TYPE_CHECKING:
    from budwood.sharing.remote.encrypted import EncryptedObjects

# A reader of format 1 would take blocks of version 2 for damaged, and delete them for everyone.
# One of format 2 would push plain text into an encrypted remote.
FORMAT, ENCRYPTED_FORMAT = 2, 3
_KEY = "key.age"
_BLOCK = re.compile(r"blocks/([0-9a-f]{64})/([0-9a-f]{64})-([0-9a-f]{64})\.kv")
_SMALL = 64_000


class NoRemoteError(InputError):
    """Nothing has been pushed there."""


def block_name(fingerprint: bytes, parent: bytes, key: bytes) -> str:
    """A listing then shows whole chains, with no block read."""
    return f"blocks/{fingerprint.hex()}/{parent.hex()}-{key.hex()}.kv"


class Bucket:
    """With a passphrase it is used only if it is encrypted, and without one only if it is plain."""

    def __init__(
        self,
        url: str,
        passphrase: str | None = None,
        home: Path | None = None,
        *,
        silence_s: float = 20,
        retries: int = 5,
    ) -> None:
        """`home` remembers that it was encrypted, so that no swap makes a plain remote of it."""
        self._stored = Objects(url, silence_s, retries)
        self.url = self._stored.url
        self._passphrase = find_passphrase(passphrase)
        self._encrypted: EncryptedObjects | None = None
        name = hashlib.sha256(self.url.encode()).hexdigest()[:16]
        self._reminder = home / "encrypted-remotes" / name if home else None

    @property
    def is_encrypted(self) -> bool:
        return self._passphrase is not None

    @property
    def is_locked(self) -> bool:
        """Whether its key must be read before any object is."""
        return not self._encrypted and (self.is_encrypted or self._was_encrypted())

    def check_format(self, *, create: bool) -> None:
        """With `create`, as before any write, the remote is made or marked as of this format."""
        if create:
            self._stored.make_folder()
        found = self._stored.read("format", _SMALL)
        locked = self._stored.read(_KEY, MAX_LOCKED_BYTES)
        is_new = found is None and locked is None
        if (is_new and not create) or not (found is None or re.fullmatch(rb"[0-9]{1,9}\n", found)):
            raise NoRemoteError(f"{self.url} holds no remote. Check the URL, or push to it first.")
        if (version := int(found or 0)) > ENCRYPTED_FORMAT:
            raise InputError(f"{self.url} is from a newer Budwood. Upgrade Budwood.")
        if is_new and self._passphrase and not (self._holds("items") or self._holds("blocks")):
            self._stored.create(_KEY, new_key(self._passphrase).locked)
            locked = self._stored.read(_KEY, MAX_LOCKED_BYTES)
        if locked is not None or version == ENCRYPTED_FORMAT:
            self._unlock(locked)
        else:
            self._allow_plain()
        if create and version < (ours := ENCRYPTED_FORMAT if self.is_encrypted else FORMAT):
            self._stored.write("format", b"%d\n" % ours)

    def sizes(self, folder: str) -> dict[str, int]:
        return self._objects().sizes(folder)

    def blocks(self) -> list[Listed]:
        """With their sizes as stored."""
        named = ((_BLOCK.fullmatch(name), size) for name, size in self.sizes("blocks").items())
        return parents_first(
            Listed(bytes.fromhex(found[3]), bytes.fromhex(found[2]), bytes.fromhex(found[1]), size)
            for found, size in named
            if found
        )

    def may_hold(self, stored_size: int, size: int) -> bool:
        """age adds to a file, by an amount that varies a little."""
        return stored_size > size if self.is_encrypted else stored_size == size

    def configuration(self, fingerprint: bytes) -> object:
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(self.read(f"configurations/{fingerprint.hex()}.json", _SMALL) or b"")
        return None

    def describe(self, fingerprint: bytes, parts: Mapping[str, str]) -> None:
        self.write(f"configurations/{fingerprint.hex()}.json", json.dumps(dict(parts)).encode())

    def read(self, name: str, most: int) -> bytes | None:
        """`None` if it is not there, and empty if it is over `most` or does not decrypt."""
        return self._objects().read(name, most)

    def download(self, name: str, target: BinaryIO) -> bool:
        return self._objects().download(name, target)

    def write(self, name: str, content: bytes | BinaryIO) -> None:
        self._objects().write(name, content)

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            self._objects().delete(name)

    def _objects(self) -> "Objects | EncryptedObjects":
        if self.is_locked:
            self.check_format(create=False)
        return self._encrypted or self._stored

    def _holds(self, folder: str) -> bool:
        return bool(self._stored.sizes(folder))

    def _unlock(self, locked: bytes | None) -> None:
        from budwood.sharing.remote.encrypted import EncryptedObjects

        if locked is None:
            raise InputError(
                f"{self.url} is encrypted, and its {_KEY} is gone. "
                "Put a copy of that file back, or push to another place."
            )
        if self._passphrase is None:
            raise PassphraseNeededError(f"{self.url} is encrypted. {HOW_TO_GIVE}.")
        key = unlock(locked, self._passphrase, self.url)
        self._encrypted = EncryptedObjects(self._stored, key)
        if self._reminder:
            with contextlib.suppress(OSError):  # The home may be read-only.
                make_private_folder(self._reminder.parent.parent)
                make_private_folder(self._reminder.parent)
                self._reminder.touch(0o600)

    def _allow_plain(self) -> None:
        if self._was_encrypted():
            raise InputError(
                f"{self.url} was encrypted, and now is not. Find out who changed it. "
                f"To use it as a plain remote, delete {self._reminder}."
            )
        if self.is_encrypted:
            raise InputError(
                f"{self.url} is a plain remote, and stays one. To use it, give no passphrase. "
                "For an encrypted remote, push to an empty place."
            )

    def _was_encrypted(self) -> bool:
        return bool(self._reminder and self._reminder.exists())

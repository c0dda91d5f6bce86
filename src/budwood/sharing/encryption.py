"""Encryption with age. A passphrase is slow on purpose, so it only locks a key."""

import io
import re
import threading
from collections.abc import Callable, Iterable
from typing import BinaryIO

import pyrage

from budwood.util.errors import BudwoodError, InputError

MAX_LOCKED_BYTES = 64_000
_AT_A_TIME = 1 << 19
# pyrage sets scrypt's cost, and the most that it accepts, by timing a few milliseconds of it. A
# busy moment would make a weak key or refuse a good one. The age command's own cost is 18.
_ENOUGH_COST, _TIMINGS = 18, 8


class NotDecryptedError(Exception):
    """The bytes are not, or not all of, what was encrypted with this key."""


class Key:
    def __init__(self, identity: pyrage.x25519.Identity, locked: bytes) -> None:
        self._identity = identity
        self.locked = locked
        """An identity file with a passphrase, as `age --identity` takes it."""

    def secret(self) -> bytes:
        return str(self._identity).encode()

    def encrypt(self, pieces: Iterable[bytes], target: BinaryIO) -> None:
        # The public half is stored nowhere, so only those with the passphrase can encrypt to it.
        _Stream(pieces, target).through(pyrage.encrypt_io, self._identity.to_public())

    def decrypt(self, pieces: Iterable[bytes], target: BinaryIO) -> None:
        """What it has written counts only once it returns."""
        stream = _Stream(pieces, target)
        try:
            stream.through(pyrage.decrypt_io, self._identity)
        except (pyrage.DecryptError, OSError):
            if stream.fault:
                raise
            raise NotDecryptedError("it does not decrypt") from None


# Each try takes a second or more, so a process tries a passphrase on a key only once.
_tried: dict[tuple[bytes, str], Key | None] = {}
_trying = threading.Lock()


def new_key(passphrase: str) -> Key:
    identity = pyrage.x25519.Identity.generate()
    tries: list[bytes] = []
    while len(tries) < _TIMINGS and max(map(_cost, tries), default=0) < _ENOUGH_COST:
        tries.append(pyrage.passphrase.encrypt(f"{identity}\n".encode(), passphrase))
    locked = max(tries, key=_cost)
    key = _tried[locked, passphrase] = Key(identity, locked)
    return key


def unlock(locked: bytes, passphrase: str, name: object) -> Key:
    with _trying:
        if (locked, passphrase) not in _tried:
            _tried[locked, passphrase] = _unlocked(locked, passphrase, name)
    if not (key := _tried[locked, passphrase]):
        raise InputError(f"The passphrase is not that of {name}, or else its key is damaged.")
    return key


def _unlocked(locked: bytes, passphrase: str, name: object) -> Key | None:
    for _ in range(_TIMINGS):
        try:
            lines = pyrage.passphrase.decrypt(locked, passphrase).decode().splitlines()
            (line,) = (line for line in lines if line and not line.startswith("#"))
            return Key(pyrage.x25519.Identity.from_str(line), locked)
        except (pyrage.DecryptError, pyrage.IdentityError, OSError, ValueError) as error:
            if "Excessive work" not in str(error):
                return None
    raise BudwoodError(
        f"The key of {name} would take too long to unlock here. "
        "Try again when this machine is idle, or on a faster one."
    )


def _cost(locked: bytes) -> int:
    """The base-2 logarithm of scrypt's N."""
    return int(re.findall(rb"-> scrypt \S+ (\d+)\n", locked)[0])


class _Stream:
    """pyrage's reader. It also does the writing, as pyrage drops an error in its last write."""

    def __init__(self, pieces: Iterable[bytes], target: BinaryIO) -> None:
        self._pieces, self._piece = filter(None, pieces), io.BytesIO()
        self._target, self._output = target, io.BytesIO()
        self.fault: BaseException | None = None
        """What went wrong on our side, and not in age."""

    def through(self, cipher: Callable[..., None], key: object) -> None:
        try:
            cipher(self, self._output, [key])
            self._pass_on()
        except Exception:
            if self.fault:
                raise self.fault from None
            raise

    def read(self, size: int) -> bytes:
        if self._output.tell() > _AT_A_TIME:
            self._pass_on()
        if not (data := self._piece.read(size)):
            try:
                self._piece = io.BytesIO(next(self._pieces, b""))
            except BaseException as error:
                self.fault = error
                raise
        return data or self._piece.read(size)

    def _pass_on(self) -> None:
        try:
            self._target.write(self._output.getvalue())
        except BaseException as error:
            self.fault = error
            raise
        self._output.truncate(self._output.seek(0))

"""Decrypting a pack and checking its signature, before anything in it is read."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from budwood.sharing.encryption import NotDecryptedError, unlock
from budwood.sharing.pack import signatures
from budwood.sharing.pack.envelope import read_encrypted
from budwood.sharing.pack.signatures import Signature, Signers
from budwood.sharing.pack.tar import DamagedPackError, PackReader
from budwood.sharing.passphrases import HOW_TO_GIVE, PassphraseNeededError
from budwood.sharing.pieces import pieces_of
from budwood.util.errors import InputError
from budwood.util.files import open_private
from budwood.util.progress import OnProgress, Progress

_OF_AGE = (b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE")


@dataclass(frozen=True)
class OpenPack:
    file: BinaryIO
    reader: PackReader
    signature: Signature | None
    was_encrypted: bool


@contextlib.contextmanager
def opened(
    path: Path,
    folder: Path,
    passphrase: str | None,
    signers: Signers | None,
    on_progress: OnProgress,
) -> Iterator[OpenPack]:
    """A signed or encrypted pack is read from a private copy, which nobody can change meanwhile."""
    with contextlib.ExitStack() as files:
        file: BinaryIO = files.enter_context(path.open("rb"))
        if file.read(64).startswith(_OF_AGE):
            raise InputError(f"{path} was encrypted by age itself. Decrypt it with `age -d` first.")
        outer, signature = PackReader(file), None
        if outer.is_encrypted or signatures.signature_of(file):
            source, file = file, files.enter_context(open_private(folder / "pack"))
            _copy(path, outer, source, file, passphrase, on_progress)
            if text := signatures.signature_of(file):
                file.truncate(file.tell() - len(text))
                signature = signatures.check(folder / "pack", text, signers, path)
                # Opened anew, as its buffer may still hold what was cut off.
                file = files.enter_context((folder / "pack").open("rb"))
        reader = PackReader(file)
        if reader.was_signed and not signature:
            raise DamagedPackError("it was signed, and does not end in a whole signature")
        if signers and not signature:
            raise InputError(
                f"{path} is not signed, and it must be by a key in {signers.path}. Nothing was "
                "imported. Ask for a pack that was made with `budwood export --sign`."
            )
        yield OpenPack(file, reader, signature, outer.is_encrypted)


def _copy(
    path: Path,
    reader: PackReader,
    source: BinaryIO,
    target: BinaryIO,
    passphrase: str | None,
    on_progress: OnProgress,
) -> None:
    def shown(pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            on_progress(Progress("Opening the pack", source.tell(), reader.size, "bytes"))
            yield piece
        on_progress(Progress("Opening the pack", reader.size, reader.size, "bytes"))

    if not reader.is_encrypted:
        source.seek(0)
        target.writelines(shown(pieces_of(source, reader.size)))
        return
    locked, pieces = read_encrypted(reader, source)
    if passphrase is None:
        raise PassphraseNeededError(f"{path} is encrypted. {HOW_TO_GIVE}.")
    try:
        unlock(locked, passphrase, path).decrypt(shown(pieces), target)
    except NotDecryptedError as error:
        raise DamagedPackError(str(error)) from None

"""Packs and remotes, as users hold them. What they need is imported late."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from budwood.generation.model import Model
from budwood.generation.session import Session
from budwood.sharing.passphrases import find_passphrase
from budwood.sharing.report import Moved
from budwood.store.transfer import BlockTransfer
from budwood.util.errors import InputError
from budwood.util.paths import as_path

if TYPE_CHECKING:
    from budwood.sharing.local_items import LocalItems
    from budwood.sharing.remote.bucket import Bucket

_SIGNERS = "BUDWOOD_SIGNERS"


class Sharing:
    """Each method is safe to interrupt, and to run again.

    Each takes a `passphrase`. The default is the one that `Budwood` was given, or else that of
    BUDWOOD_PASSPHRASE or BUDWOOD_PASSPHRASE_FILE. With one, whatever is written is encrypted.
    """

    def __init__(
        self, model: Model, owner: Session, home: Path, passphrase: str | None = None
    ) -> None:
        self._model, self._session = model, owner
        self._home = home
        self._passphrase = passphrase
        self._on_progress = owner.on_progress

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        collections: Sequence[str] = (),
        only: Sequence[str] = (),
        names: Sequence[str] = (),
        blocks: bool = True,
        sign: str | os.PathLike[str] | None = None,
        passphrase: str | None = None,
    ) -> Moved:
        """Write all of the home into one file, or what fits every selection that is given.

        `only` takes entries, documents, skills and pins. `names` takes entries' ids, documents'
        paths or folders, and the names of skills and pins. `sign` takes the file of an SSH key.
        """
        from budwood.sharing.pack.exporting import Export, choose

        if any(isinstance(given, str) for given in (collections, only, names)):
            raise InputError("A selection takes a list. Put a single name in brackets.")
        key_file, passphrase = _file(sign, "--sign"), self._find(passphrase)
        with self._opened() as (local, transfer):
            chosen = choose(local, collections, only, names)
            return Export(local, transfer, self._on_progress).run(
                as_path(path), chosen, with_blocks=blocks, key_file=key_file, passphrase=passphrase
            )

    def import_(
        self,
        path: str | os.PathLike[str],
        *,
        verify: bool = False,
        verify_sample: int | None = None,
        restore: bool = False,
        signers: str | os.PathLike[str] | None = None,
        passphrase: str | None = None,
    ) -> Moved:
        """Take in a pack. `verify` computes every block again first, `verify_sample` so many.

        With `restore` its items replace those here, and count as made here. With `signers`, or
        else BUDWOOD_SIGNERS, it must be signed by a key that this file allows.
        """
        from budwood.sharing.pack.importing import Import
        from budwood.sharing.pack.signatures import Signers

        if verify_sample is not None and verify_sample < 1:
            raise InputError(f"--verify-sample must be at least 1, not {verify_sample}.")
        checking, sample = verify or verify_sample is not None, None if verify else verify_sample
        listed = _file(signers, "--signers") or _file(os.environ.get(_SIGNERS), _SIGNERS)
        with self._opened() as (local, transfer):
            return Import(local, transfer, self._model, self._session).run(
                as_path(path),
                verify=checking,
                sample=sample,
                restore=restore,
                passphrase=self._find(passphrase),
                signers=Signers.read(listed) if listed else None,
            )

    def push(
        self, url: str | os.PathLike[str], *, blocks: bool = True, passphrase: str | None = None
    ) -> Moved:
        """Send what the remote lacks, and what was removed here."""
        from budwood.sharing.remote.pushing import Push

        with self._opened() as (local, transfer):
            bucket = self._bucket(url, passphrase)
            local.check()
            bucket.check_format(create=True)
            return Push(bucket, local, transfer, self._on_progress).run(with_blocks=blocks)

    def pull(
        self, url: str | os.PathLike[str], *, blocks: bool = True, passphrase: str | None = None
    ) -> Moved:
        """Take what is new on the remote, and remove what was removed from it."""
        from budwood.sharing.remote.pulling import Pull

        with self._opened() as (local, transfer):
            (bucket := self._bucket(url, passphrase)).check_format(create=False)
            work = Pull(bucket, local, transfer, self._on_progress)
            return work.run(self._model, self._session, with_blocks=blocks)

    def _find(self, passphrase: str | None) -> str | None:
        return find_passphrase(self._passphrase if passphrase is None else passphrase)

    def _bucket(self, url: str | os.PathLike[str], passphrase: str | None) -> "Bucket":
        from budwood.sharing.remote.bucket import Bucket

        return Bucket(os.fspath(url), self._find(passphrase), self._home)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple["LocalItems", BlockTransfer]]:
        from budwood.sharing.local_items import LocalItems

        with (
            LocalItems(self._home) as local,
            contextlib.closing(BlockTransfer(local.home)) as transfer,
        ):
            local.home.check_format()
            yield local, transfer


def _file(given: str | os.PathLike[str] | None, name: str) -> Path | None:
    """An empty name is refused, since a script's unset variable must not turn a check off."""
    if given == "":
        raise InputError(f"{name} is empty. Name a file, or leave it out altogether.")
    return None if given is None else as_path(given)

"""Reading a pack: all of it is checked before any of it is taken in."""

import filecmp
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from budwood.generation.model import Model
from budwood.generation.session import Session
from budwood.home.scratch import scratch
from budwood.library.entry import Entry
from budwood.sharing import items
from budwood.sharing.block_filter import BlockFilter
from budwood.sharing.local_items import LocalItems
from budwood.sharing.pack.opening import opened
from budwood.sharing.pack.recomputing import recompute
from budwood.sharing.pack.signatures import Signers
from budwood.sharing.pack.tar import DamagedPackError, Member, PackReader
from budwood.sharing.report import Moved, count_block, tell, tell_of_no_room
from budwood.sharing.versions import PACKS, REMOVED, Version, record
from budwood.store.block import DamagedBlockError, copy_checked, read_header
from budwood.store.transfer import BlockTransfer
from budwood.util.errors import BudwoodError, InputError
from budwood.util.files import open_private
from budwood.util.progress import Progress


class Import:
    def __init__(
        self, local: LocalItems, transfer: BlockTransfer, model: Model, session: Session
    ) -> None:
        self._local = local
        self._transfer = transfer
        self._model, self._session = model, session
        self._on_progress = session.on_progress
        self._moved = Moved()
        self._items: list[tuple[bool, int, Member]] = []
        self._keys: set[bytes] = set()
        self._staged: dict[bytes, Path] = {}
        self._fingerprints: dict[bytes, bytes] = {}
        self._without_room = 0

    def run(
        self,
        path: Path,
        *,
        verify: bool,
        sample: int | None,
        restore: bool,
        passphrase: str | None,
        signers: Signers | None,
    ) -> Moved:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Give one that `budwood export` wrote.")
        block_filter = BlockFilter(self._model, self._session, self._moved, only_ours=verify)
        try:
            with (
                scratch(self._local.home.folder) as folder,
                opened(path, folder, passphrase, signers, self._on_progress) as pack,
            ):
                self._moved.encrypted = pack.was_encrypted
                if signature := pack.signature:
                    self._moved.signing_key, self._moved.signer = signature.key, signature.signer
                for fingerprint, parts in pack.reader.configurations.items():
                    block_filter.describe(fingerprint, parts)
                self._check_and_stage(pack.reader, pack.file, folder, block_filter, verify)
                if verify and self._staged:
                    self._recompute(sample)
                self._take_items(pack.file, restore)
                self._take_blocks(block_filter, trusted=verify and sample is None)
        except DamagedPackError as error:
            raise InputError(f"{path} is not a whole pack: {error}. Get it again.") from None
        except OSError as error:
            raise BudwoodError(
                f"{path} cannot be imported ({error.strerror or error}). "
                "Check the permissions and the free space, and import it again."
            ) from error
        if verify and self._keys and not self._moved.recomputed_blocks:
            fix = "Give the model and options that the pack was made with"
            tell(self._moved.faults, f"No block could be verified, so none came in. {fix}.")
        return self._moved

    def _check_and_stage(
        self,
        reader: PackReader,
        file: BinaryIO,
        folder: Path,
        block_filter: BlockFilter,
        verify: bool,
    ) -> None:
        room = self._local.home.limit()
        for member in reader.members():
            self._on_progress(
                Progress("Checking the pack", start := file.tell(), reader.size, "bytes")
            )
            if not member.is_block:
                content = _read_item(file, member).content
                superseded = isinstance(content, Entry) and content.superseded
                self._items.append((superseded, start, member))
                continue
            key = member.name
            try:
                fingerprint = read_header(file, key, member.size)[0].fingerprint
                file.seek(start)
                self._keys.add(key)
                wanted = block_filter.wants(fingerprint)
                room -= member.size * wanted
                if wanted and (verify or not self._transfer.path(key).exists()):
                    if room >= 0:
                        self._staged[key] = folder / self._transfer.path(key).name
                        self._fingerprints[key] = fingerprint
                        with open_private(self._staged[key]) as staged:
                            copy_checked(file, key, member.size, staged)
                        continue
                    self._without_room += 1
                copy_checked(file, key, member.size, None)
            except DamagedBlockError as error:
                raise DamagedPackError(f"of block {key.hex()[:12]}, {error}") from None
        self._on_progress(Progress("Checking the pack", reader.size, reader.size, "bytes"))

    def _recompute(self, sample: int | None) -> None:
        with self._model.engine(self._session) as engine:
            compared, unchecked = recompute(engine, self._staged, sample, self._on_progress)
        self._moved.recomputed_blocks = compared
        self._moved.left_out_blocks += len(unchecked)
        if unchecked:
            tell(
                self._moved.notes,
                f"{len(unchecked):,} blocks cannot be verified, and are left out: they lack their "
                f"beginning, or lie past the context of {engine.context:,} tokens (see --context).",
            )
        for key in unchecked:
            del self._staged[key]

    def _take_items(self, file: BinaryIO, restore: bool) -> None:
        """What was superseded there goes first, or it could contradict what replaced it."""

        def take(item: items.Item) -> None:
            held, address = self._local.find(item.address), item.address
            is_news = not held or held.text_digest != item.text_digest
            if not self._local.put(item, self._moved, overwrite=restore) or address.kind == "pin":
                return
            if is_news or restore:
                # With no version on record, it counts as made here.
                version = Version(address.id, 0, REMOVED if restore else item.text_digest, "0")
                record(self._local, PACKS, address, version)

        for item in self._read_again(file, [one for one in self._items if one[0]]):
            if self._local.find(item.address):
                take(item)
        for done, item in enumerate(self._read_again(file, self._items)):
            self._on_progress(Progress("Importing", done, len(self._items), "items"))
            take(item)
        self._on_progress(Progress("Importing", len(self._items), len(self._items), "items"))

    def _read_again(
        self, file: BinaryIO, at: list[tuple[bool, int, Member]]
    ) -> Iterator[items.Item]:
        for _, start, member in at:
            file.seek(start)
            yield _read_item(file, member)

    def _take_blocks(self, block_filter: BlockFilter, *, trusted: bool) -> None:
        """A block that was computed again also replaces one that came in unchecked."""

        def is_new(key: bytes) -> bool:
            held = self._transfer.path(key)
            return not held.exists() or (
                trusted and not filecmp.cmp(held, self._staged[key], False)
            )

        new = list(filter(is_new, self._staged))
        for done, key in enumerate(new):
            self._on_progress(Progress("Storing blocks", done, len(new), "items"))
            size, parts = (
                self._staged[key].stat().st_size,
                block_filter.parts.get(self._fingerprints[key]),
            )
            if not self._transfer.take(self._staged[key], parts or {}, self._keys.__contains__):
                self._without_room += len(new) - done
                break
            count_block(self._moved, size)
        self._on_progress(Progress("Storing blocks", len(new), len(new), "items"))
        tell_of_no_room(self._moved, self._without_room)


def _read_item(file: BinaryIO, member: Member) -> items.Item:
    data, name = file.read(member.size), member.name.hex()[:12]
    if hashlib.sha256(data).digest() != member.name:
        raise DamagedPackError(f"item {name} does not match its digest")
    try:
        return items.decode(data)
    except ValueError as error:
        raise DamagedPackError(f"item {name} is malformed ({error})") from None

"""Writing a pack."""

import contextlib
from collections.abc import Collection, Generator, Iterator, Sequence
from pathlib import Path

from budwood.sharing import items
from budwood.sharing.encryption import new_key
from budwood.sharing.items import Address, Kind
from budwood.sharing.local_items import LocalItems, stored_with
from budwood.sharing.pack.envelope import write_encrypted
from budwood.sharing.pack.signatures import signed
from budwood.sharing.pack.tar import DamagedPackError, PackReader, PackWriter
from budwood.sharing.report import Moved, count_block, count_item, tell
from budwood.store.block import DamagedBlockError, copy_checked
from budwood.store.transfer import BlockTransfer, Listed, with_ancestors, with_descendants
from budwood.util.errors import InputError
from budwood.util.files import replacing
from budwood.util.progress import OnProgress, Progress
from budwood.util.sizes import format_size

_KINDS: dict[str, Kind] = {
    "entries": "entry",
    "documents": "document",
    "skills": "skill",
    "pins": "pin",
}


def choose(
    local: LocalItems, collections: Collection[str], only: Collection[str], names: Collection[str]
) -> list[Address] | None:
    """`None` is everything. A selection is never a tenant's. What it reads is checked first."""
    if unknown := set(only) - _KINDS.keys():
        raise InputError(f"--only takes some of {', '.join(_KINDS)}, not {min(unknown)!r}.")
    if not (collections or only or names):
        local.check()
        return None
    kinds, matched = {_KINDS[word] for word in only or _KINDS}, set[str]()
    if collections:
        kinds.discard("pin")
    local.check(kinds, of_tenants=False)

    def wanted(address: Address) -> bool:
        if collections and address.collection not in collections:
            return False
        folders = map(str, Path(address.name).parents if address.kind == "document" else ())
        found = {address.name, *folders}.intersection(names)
        matched.update(found)
        return bool(found or not names)

    chosen = list(filter(wanted, local.addresses(kinds, of_tenants=False)))
    if (missing := set(names) - matched) or not chosen:
        what = f" {min(missing)!r}" if missing else ""
        raise InputError(
            f"Nothing fits the selection{what}. The `list` commands show what is there."
        )
    return chosen


class Export:
    def __init__(self, local: LocalItems, transfer: BlockTransfer, on_progress: OnProgress) -> None:
        self._local = local
        self._transfer = transfer
        self._on_progress = on_progress
        self._writer, self._moved = PackWriter(), Moved()

    def run(
        self,
        path: Path,
        chosen: Sequence[Address] | None,
        *,
        with_blocks: bool,
        key_file: Path | None,
        passphrase: str | None,
    ) -> Moved:
        """Any error leaves the file that was there as it is."""
        _check_target(path, encrypting=passphrase is not None)
        plain = self._pieces(chosen, with_blocks, signed=key_file is not None)
        pieces = signed(plain, key_file) if key_file else plain
        with replacing(path) as file, contextlib.closing(plain), contextlib.closing(pieces):
            if passphrase is None:
                file.writelines(pieces)
            else:
                write_encrypted(file, pieces, new_key(passphrase))
            if _is_nothing(self._moved) and path.exists() and path.stat().st_size:
                raise InputError(
                    f"There is nothing to export, so {path} is left as it is. Check BUDWOOD_HOME."
                )
        self._moved.encrypted = passphrase is not None
        return self._moved

    def _pieces(
        self, chosen: Sequence[Address] | None, with_blocks: bool, *, signed: bool
    ) -> Generator[bytes, None, None]:
        local, moved, keys = self._local, self._moved, set[bytes]()
        configurations = self._transfer.configurations() if with_blocks else {}
        yield from self._writer.start(configurations, signed=signed)
        for item in local.items(list(local.addresses()) if chosen is None else chosen):
            if len(data := items.encode(item)) > items.MAX_ITEM_BYTES:
                size = format_size(items.MAX_ITEM_BYTES)
                tell(moved.faults, f"{item.address} is left out: it is over {size}.")
                continue
            yield from self._writer.item(data)
            count_item(moved, item.address.kind)
            keys |= item.keys
        blocks = self._transfer.blocks() if with_blocks else []
        if blocks and chosen is not None:
            blocks = self._own_blocks(blocks, chosen, keys)
        total = sum(one.size for one in blocks)
        for one in blocks:
            self._on_progress(Progress("Exporting", moved.bytes, total, "bytes"))
            yield from self._block(one)
        self._on_progress(Progress("Exporting", total, total, "bytes"))
        yield from self._writer.end()

    def _own_blocks(
        self, blocks: list[Listed], chosen: Sequence[Address], keys: set[bytes]
    ) -> list[Listed]:
        """A page that was read after another has that one's tokens in its chain."""
        kinds = stored_with({address.kind for address in chosen})
        others = set(self._local.addresses(kinds, of_tenants=False)) - set(chosen)
        theirs = {key for item in self._local.items(others) for key in item.keys}
        return with_ancestors(blocks, keys - with_descendants(blocks, theirs - keys))

    def _block(self, one: Listed) -> Iterator[bytes]:
        """It is checked first, as what has been signed or encrypted cannot be taken back."""
        try:
            with self._transfer.path(one.key).open("rb") as source:
                copy_checked(source, one.key, one.size, None)
                source.seek(0)
                yield from self._writer.block(one.key, one.size, source)
            count_block(self._moved, one.size)
        except FileNotFoundError:
            pass  # Evicted meanwhile.
        except DamagedBlockError as error:
            self._moved.left_out_blocks += 1
            tell(self._moved.notes, f"Block {one.key.hex()[:12]} is left out: {error}.")


def _is_nothing(moved: Moved) -> bool:
    return not (moved.entries or moved.documents or moved.skills or moved.pins or moved.blocks)


def _check_target(path: Path, *, encrypting: bool) -> None:
    if not path.parent.is_dir():
        raise InputError(f"The folder of {path} does not exist. Make it first.")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    with contextlib.suppress(DamagedPackError):
        if path.is_file():
            with path.open("rb") as file:
                if PackReader(file).is_encrypted and not encrypting:
                    raise InputError(
                        f"{path} is encrypted, and this would replace it with a plain pack. "
                        "Add --encrypt, or give another name."
                    )
            return
    raise InputError(f"{path} exists and is not a pack. Give another name.")

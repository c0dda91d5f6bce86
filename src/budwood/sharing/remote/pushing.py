"""Sending a remote what it lacks, and what was removed here."""

from collections.abc import Iterator
from dataclasses import replace

from budwood.library.entry import Entry
from budwood.sharing import items
from budwood.sharing.items import Address, Item
from budwood.sharing.remote.bucket import block_name
from budwood.sharing.remote.sync import FROM_A_PACK, Sync, in_parallel
from budwood.sharing.report import Moved, count_block, count_item, tell
from budwood.sharing.versions import REMOVED, Version
from budwood.store.block import DamagedBlockError, copy_checked
from budwood.store.transfer import Listed, with_descendants
from budwood.util.progress import Progress


class Push(Sync):
    def run(self, *, with_blocks: bool) -> Moved:
        self._needed, self._outdated = set[bytes](), set[bytes]()
        self._there = self._bucket.blocks()
        changes = list(self._changes())
        # Blocks before the items that name them, so that an interrupted push leaves none behind.
        self._remove_blocks(changes)
        for done, (address, version, is_news) in enumerate(in_parallel(self._send, changes)):
            self._on_progress(Progress("Pushing", done, len(changes), "items"))
            self._agreed.record(address, version)
            if version.text == REMOVED:
                self._moved.removed += is_news
            elif is_news:
                count_item(self._moved, address.kind)
        self._on_progress(Progress("Pushing", len(changes), len(changes), "items"))
        if with_blocks:
            self._send_blocks()
        return self._moved

    def _changes(self) -> Iterator[tuple[Address, int | None]]:
        """Each with its place, or with none if it was removed."""
        here = [address for address in self._local.addresses() if address.kind != "pin"]
        for item in self._local.items(here):
            head, agreed = self._head(item.address.id), self._agreed.versions.get(item.address.id)
            if head and agreed and head.text != agreed.text == item.text_digest:
                self._outdated |= item.keys  # It has changed there, and not here.
                if agreed.is_of_a_pack:
                    tell(self._moved.notes, f"{item.address} {FROM_A_PACK}")
                continue
            if head and head.text not in (item.text_digest, REMOVED, agreed and agreed.text):
                if isinstance(item.content, Entry) and not item.content.superseded:
                    continue  # It was superseded there.
                tell(self._moved.notes, f"{item.address} replaces another version there.")
            self._needed |= item.keys
            ours = item.text_digest, item.blocks_digest
            if not head or head != agreed or (head.text, head.blocks) != ours:
                yield item.address, item.place
        for id in self._agreed.versions.keys() - {address.id for address in here}:
            address = self._agreed.addresses[id]
            head, agreed = self._head(id), self._agreed.versions[id]
            if head and head.text in (agreed.text, REMOVED) and not agreed.is_of_a_pack:
                yield address, None

    def _remove_blocks(self, changes: list[tuple[Address, int | None]]) -> None:
        def outdated(change: tuple[Address, int | None]) -> set[bytes]:
            head, item = self._head(change[0].id), self._local.find(change[0])
            stays = not head or (item and item.text_digest == head.text)
            old = None if stays or not head else self._read(head)
            return old.keys if old else set()

        removed, mark_sent = self._local.home.removed_since_push(self._bucket.url)
        keys = removed.union(*in_parallel(outdated, changes)) - self._needed
        doomed = with_descendants(self._there, keys)
        names = [_name(one) for one in reversed(self._there) if one.key in doomed]
        list(in_parallel(lambda name: self._bucket.delete([name]), names))
        mark_sent()
        self._outdated |= keys

    def _send(self, change: tuple[Address, int | None]) -> tuple[Address, Version, bool]:
        address, place = change
        head, item = self._head(address.id), None if place is None else self._local.find(address)
        # Without a head, no higher than was agreed: another machine may know a later one.
        agreed = self._agreed.versions.get(address.id)
        number = head.number + 1 if head else max(agreed.number if agreed else 0, 1)
        if item is None:
            version, data = Version(address.id, number, REMOVED, "0"), b""
        else:
            if head and head.text == item.text_digest and head.blocks != item.blocks_digest:
                item = _with_blocks_of(item, self._read(head))
            version = Version(address.id, number, item.text_digest, item.blocks_digest)
            data = items.encode(replace(item, place=place or 0))
        if head and replace(head, number=number) == version:
            return address, head, False
        self._bucket.write(version.name, data)
        self._bucket.delete([v.name for v in self._versions.get(address.id, ()) if v != version])
        return address, version, not head or head.text != version.text

    def _send_blocks(self) -> None:
        def is_there(one: Listed) -> bool:
            return self._bucket.may_hold(sizes.get(_name(one), 0), one.size)

        blocks, sizes = self._transfer.blocks(), {_name(one): one.size for one in self._there}
        outdated = with_descendants(blocks, self._outdated - self._needed)
        missing = [one for one in blocks if not is_there(one) and one.key not in outdated]
        configurations, total = self._transfer.configurations(), sum(one.size for one in missing)
        for fingerprint in configurations.keys() & {one.fingerprint for one in missing}:
            self._bucket.describe(fingerprint, configurations[fingerprint])
        for one in filter(None, in_parallel(self._send_block, missing)):
            count_block(self._moved, one.size)
            self._on_progress(Progress("Pushing blocks", self._moved.bytes, total, "bytes"))
        self._on_progress(Progress("Pushing blocks", total, total, "bytes"))

    def _send_block(self, one: Listed) -> Listed | None:
        try:
            with self._transfer.path(one.key).open("rb") as file:
                copy_checked(file, one.key, one.size, None)
                file.seek(0)
                self._bucket.write(_name(one), file)
        except FileNotFoundError:
            return None  # Evicted meanwhile.
        except DamagedBlockError as error:
            tell(self._moved.notes, f"Block {one.key.hex()[:12]} is left out: {error}.")
            return None
        return one


def _with_blocks_of(item: Item, other: Item | None) -> Item:
    """Other machines have made blocks of the same text, and a removal must find those too."""
    theirs = other.blocks if other else {}
    texts = item.blocks.keys() | theirs.keys()
    merged = {text: sorted({*item.blocks.get(text, ()), *theirs.get(text, ())}) for text in texts}
    return replace(item, blocks=merged)


def _name(one: Listed) -> str:
    return block_name(one.fingerprint, one.parent, one.key)

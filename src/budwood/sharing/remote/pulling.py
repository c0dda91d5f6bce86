"""Taking from a remote what is new there, and what was removed."""

from functools import partial
from pathlib import Path

from budwood.generation.model import Model
from budwood.generation.session import Session
from budwood.home.scratch import scratch
from budwood.library.entry import Entry
from budwood.sharing.block_filter import BlockFilter
from budwood.sharing.items import Item
from budwood.sharing.remote.bucket import block_name
from budwood.sharing.remote.sync import FROM_A_PACK, Sync, in_parallel
from budwood.sharing.report import Moved, count_block, tell, tell_of_no_room
from budwood.sharing.versions import REMOVED, Version
from budwood.store.block import MAX_BLOCK_BYTES, DamagedBlockError, copy_checked
from budwood.store.transfer import Listed, with_descendants
from budwood.util.files import open_private
from budwood.util.progress import Progress


class Pull(Sync):
    def run(self, model: Model, session: Session, *, with_blocks: bool) -> Moved:
        self._unwanted = self._local.home.removed_since_push(self._bucket.url)[0]
        agreed, entries = self._agreed.versions, []
        heads = list(filter(None, map(self._head, self._versions)))
        for head in heads:
            if head.text == REMOVED and head.id in agreed:
                self._remove(head)
        # What was removed here is read too, to know which blocks to leave there.
        held = {address.id for address in self._local.addresses()}
        news = [
            h for h in heads if h.text != REMOVED and (agreed.get(h.id) != h or h.id not in held)
        ]
        for done, (head, item) in enumerate(zip(news, in_parallel(self._read, news), strict=True)):
            self._on_progress(Progress("Pulling", done, len(news), "items"))
            if item and isinstance(item.content, Entry):
                # The superseded go first, or they could contradict what replaced them.
                order = not item.content.superseded, item.content.created, item.place, head.id
                entries.append((order, head, item))
            elif item:
                self._take(head, item)
        self._on_progress(Progress("Pulling", len(news), len(news), "items"))
        for done, (_, head, item) in enumerate(sorted(entries), 1):
            self._take(head, item)
            self._on_progress(Progress("Verifying entries", done, len(entries), "items"))
        if with_blocks:
            self._take_blocks(BlockFilter(model, session, self._moved))
        return self._moved

    def _remove(self, head: Version) -> None:
        address = self._agreed.addresses[head.id]
        if held := self._local.find(address):
            if held.text_digest == self._agreed.versions[head.id].text:
                self._local.remove(held)
                self._unwanted |= held.keys
                self._moved.removed += 1
                if self._agreed.versions[head.id].is_of_a_pack:
                    tell(self._moved.notes, f"{address} {FROM_A_PACK}")
            else:
                tell(self._moved.notes, f"{address} was removed there, but has changed here.")
        self._agreed.record(address, head)

    def _take(self, head: Version, item: Item) -> None:
        held, agreed = self._local.find(item.address), self._agreed.versions.get(head.id)
        ours, before = held.text_digest if held else None, agreed.text if agreed else None
        if head.text == before != ours:
            self._unwanted |= item.keys - (held.keys if held else set())
        elif held and ours not in (head.text, before) and not isinstance(held.content, Entry):
            keeps = "It is kept as it is here, and a push replaces the remote's"
            tell(self._moved.notes, f"{item.address} has changed on both sides. {keeps}.")
        elif self._local.put(item, self._moved, overwrite=ours == before):
            self._agreed.record(item.address, head)
            self._unwanted -= item.keys
            if agreed and agreed.is_of_a_pack and head.text != before:
                tell(self._moved.notes, f"{item.address} {FROM_A_PACK}")

    def _take_blocks(self, block_filter: BlockFilter) -> None:
        blocks = self._bucket.blocks()
        unwanted = with_descendants(blocks, self._unwanted)
        lacking = [
            b for b in blocks if not self._transfer.path(b.key).exists() and b.key not in unwanted
        ]
        for fingerprint in {one.fingerprint for one in lacking}:
            block_filter.describe(fingerprint, self._bucket.configuration(fingerprint))
        wanted = [
            one
            for one in lacking
            if one.size <= MAX_BLOCK_BYTES and block_filter.wants(one.fingerprint)
        ]
        keys, total = {one.key for one in blocks}, sum(one.size for one in wanted)
        with scratch(self._local.home.folder) as folder:
            files = in_parallel(partial(self._download, folder), wanted)
            for done, (one, file) in enumerate(zip(wanted, files, strict=True)):
                self._on_progress(Progress("Pulling blocks", self._moved.bytes, total, "bytes"))
                if file is None:
                    continue
                size = file.stat().st_size
                if not self._transfer.take(
                    file, block_filter.parts.get(one.fingerprint, {}), keys.__contains__
                ):
                    tell_of_no_room(self._moved, len(wanted) - done)
                    files.close()
                    break
                count_block(self._moved, size)
        self._on_progress(Progress("Pulling blocks", total, total, "bytes"))

    def _download(self, folder: Path, one: Listed) -> Path | None:
        name = block_name(one.fingerprint, one.parent, one.key)
        with open_private(path := folder / self._transfer.path(one.key).name) as file:
            if not self._bucket.download(name, file):
                return None
            size = file.tell()
            file.seek(0)
            try:
                copy_checked(file, one.key, size, None)
            except DamagedBlockError as error:
                self._drop_damaged(name, str(error))
                return None
        return path

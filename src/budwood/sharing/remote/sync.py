"""What a push and a pull share."""

import collections
import contextlib
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from budwood.sharing import items, versions
from budwood.sharing.items import Item
from budwood.sharing.local_items import LocalItems
from budwood.sharing.remote.bucket import Bucket, RemoteError
from budwood.sharing.report import Moved, tell
from budwood.sharing.versions import Agreed, Version
from budwood.store.transfer import BlockTransfer
from budwood.util.progress import OnProgress

FROM_A_PACK = (
    "came in a pack, and is otherwise on the remote, which counts. "
    "To have the pack's count, import it with --restore and push."
)

_AT_ONCE = 8
_Given = TypeVar("_Given")
_Result = TypeVar("_Result")


class Sync:
    def __init__(
        self, bucket: Bucket, local: LocalItems, transfer: BlockTransfer, on_progress: OnProgress
    ) -> None:
        self._bucket = bucket
        self._local = local
        self._transfer = transfer
        self._on_progress = on_progress
        self._versions = versions.by_item(bucket.sizes("items"))
        self._agreed = Agreed(local, bucket.url)
        self._moved = Moved(encrypted=bucket.is_encrypted)

    def _head(self, id: str) -> Version | None:
        """The version that counts. One below what was agreed has only replaced a damaged one."""
        head, agreed = max(self._versions.get(id, ()), default=None), self._agreed.versions.get(id)
        return None if head and agreed and head.number < agreed.number else head

    def _read(self, version: Version) -> Item | None:
        """`None` also where another writer has just replaced it."""
        if version.text == versions.REMOVED:
            return None
        if (data := self._bucket.read(version.name, items.MAX_ITEM_BYTES)) is None:
            return None
        with contextlib.suppress(ValueError):
            item = items.decode(data)
            found = Version(item.address.id, version.number, item.text_digest, item.blocks_digest)
            if found == version and item.address.kind != "pin":
                return item
        self._drop_damaged(version.name, "it is not the item that its name promises")
        return None

    def _drop_damaged(self, name: str, fault: str) -> None:
        """So that the next push from a machine that has it mends it."""
        mend = "It cannot be deleted from here."
        with contextlib.suppress(RemoteError):
            self._bucket.delete([name])
            mend = "It is deleted; a push from where it was made restores it."
        tell(
            self._moved.faults, f"The remote's {name[:19]}…{name[-15:]} is damaged: {fault}. {mend}"
        )


def in_parallel(
    work: Callable[[_Given], _Result], given: Iterable[_Given]
) -> Generator[_Result, None, None]:
    """In order, and never far ahead of the reader. The first error ends it."""
    pool, running = ThreadPoolExecutor(_AT_ONCE), collections.deque[Future[_Result]]()
    try:
        for one in given:
            running.append(pool.submit(work, one))
            if len(running) > 2 * _AT_ONCE:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

"""A store with a remote behind it. The remote's faults cost a bounded wait, never an answer."""

import collections
import contextlib
import logging
import queue
import threading
import time
from collections.abc import Mapping

from budwood.home import Home
from budwood.sharing.passphrases import find_passphrase
from budwood.sharing.remote.bucket import Bucket, NoRemoteError, RemoteError, block_name
from budwood.store import BlockStore, Link
from budwood.store.block import MAX_BLOCK_BYTES, DamagedBlockError, checked_state
from budwood.store.files import Keep
from budwood.util.errors import BudwoodError

WAIT_S = 5.0
UNLOCKING_S = 10.0
REST_S = 30.0
LAST_UPLOADS_S = 30.0

_log = logging.getLogger("budwood")


class SharedStore(BlockStore):
    def __init__(self, home: Home, url: str, passphrase: str | None = None) -> None:
        super().__init__(home)
        passphrase = find_passphrase(passphrase)  # Once, as its file may be a pipe.
        self._reading = Bucket(url, passphrase, home.folder, silence_s=WAIT_S, retries=0)
        self._writing = Bucket(url, passphrase, home.folder, silence_s=LAST_UPLOADS_S, retries=2)
        self._resting_until = 0.0
        self._described: set[bytes] = set()
        self._uploads: collections.deque[tuple[Link, Mapping[str, str]]] = collections.deque()
        self._changed = threading.Condition()
        self.last_fault: str | None = None

    def fetch(self, links: list[Link], parts: Mapping[str, str]) -> None:
        keys = {link.key for link in links}
        for link in links:
            is_wanted = time.monotonic() >= self._resting_until and not self.holds(link)
            if is_wanted and (data := self._download(link)) is not None:
                try:
                    state = checked_state(data, link)
                except DamagedBlockError as error:
                    message = "The remote's block %s is damaged (%s); computing it again."
                    _log.warning(message, link.key.hex()[:12], error)
                    continue
                if not super().put(link, state, parts, keys.__contains__):
                    return

    def put(
        self,
        link: Link,
        state: memoryview,
        parts: Mapping[str, str],
        keep: Keep,
        *,
        is_reply: bool = False,
    ) -> bool:
        stored = super().put(link, state, parts, keep, is_reply=is_reply)
        if stored and time.monotonic() >= self._resting_until:
            with self._changed:
                self._uploads.append((link, parts))
                if len(self._uploads) == 1:
                    threading.Thread(target=self._upload_all, daemon=True).start()
        return stored

    def flush(self, patience_s: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._uploads, patience_s)

    def close(self) -> None:
        if not self.flush(LAST_UPLOADS_S):
            _log.warning("Some blocks are not uploaded yet. `budwood remote push` sends them.")
        super().close()

    def _download(self, link: Link) -> bytes | None:
        outcome: queue.SimpleQueue[bytes | BudwoodError | None] = queue.SimpleQueue()
        wait_s = WAIT_S + UNLOCKING_S * self._reading.is_locked

        def download() -> None:
            try:
                outcome.put(self._reading.read(_name(link), MAX_BLOCK_BYTES))
            except NoRemoteError:
                outcome.put(None)
            except BudwoodError as error:
                outcome.put(error)

        # No timeout of the client's covers a trickle of bytes, or a folder that hangs.
        threading.Thread(target=download, daemon=True).start()
        try:
            found = outcome.get(timeout=wait_s)
        except queue.Empty:
            found = RemoteError("", f"a block took over {wait_s:.0f} s")
        if not isinstance(found, BudwoodError):
            return found
        self._rest(found)
        return None

    def _upload_all(self) -> None:
        """A block stays in the queue until it is up, so an empty queue has no thread."""
        while True:
            try:
                if time.monotonic() >= self._resting_until:
                    self._upload(*self._uploads[0])
            except (BudwoodError, OSError) as error:
                self._rest(error)
            with self._changed:
                self._uploads.popleft()
                if not self._uploads:
                    self._changed.notify_all()
                    return

    def _upload(self, link: Link, parts: Mapping[str, str]) -> None:
        if link.fingerprint not in self._described:
            self._writing.check_format(create=True)
            self._writing.describe(link.fingerprint, parts)
            self._described.add(link.fingerprint)
        with contextlib.suppress(FileNotFoundError), self._files.path(link.key).open("rb") as file:
            self._writing.write(_name(link), file)

    def _rest(self, error: Exception) -> None:
        reason = error.reason if isinstance(error, RemoteError) else str(error)
        self._resting_until, self.last_fault = time.monotonic() + REST_S, reason
        _log.warning("The remote is left alone for %d s: %s.", REST_S, reason.rstrip("."))


def _name(link: Link) -> str:
    return block_name(link.fingerprint, link.parent, link.key)

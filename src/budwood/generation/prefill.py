"""Grafting into one request's sequence what the store has, and depositing what it lacks."""

import bisect
import time
from collections.abc import Container, Sequence
from functools import partial

from budwood.engine import Engine, Fingerprint, KVSequence
from budwood.generation.depositor import Depositor
from budwood.store import Absent, BlockStore, Link
from budwood.store.prefixes import common_length

_WORDS_SHOWN = 8
_CHARACTERS_SHOWN = 48


class Prefill:
    """A computed chunk has the bytes that its block had, so grafting goes on after a gap.

    On a portable engine a token's KV is the same however it was cut, so any block serves for as
    far as it agrees. On a pinned one only the request's own chunks do.
    """

    def __init__(
        self,
        engine: Engine,
        fingerprint: Fingerprint,
        store: BlockStore | None,
        first: Link,
        links: list[Link],
        keep: Container[bytes] = (),
    ) -> None:
        """`links` are those to deposit, and `first` is the chain's, whether among them or not."""
        self._engine, self._fingerprint, self._store = engine, fingerprint, store
        self.uses_store = store is not None
        self._first, self._links = first, links
        self._portable = engine.exactness == "portable"
        self._keys, self._keep = {link.key for link in links}, keep
        self._saved = 0
        self._depositing = self._trusted = True
        self._replies: list[Link] = []
        self._hits: dict[bytes, Link] = {}
        self._stamps: list[tuple[Link, object]] | None = None
        self.miss: str | None = None
        self.compute_until = 0
        """Nothing can be grafted between the sequence's end and here."""
        self._path: tuple[list[Link], int] | None = None

    def restart(self) -> None:
        """The sequence is a new one."""
        self.compute_until, self._path = 0, None

    def shared_with(self, other: "Prefill", ours: Sequence[int], theirs: Sequence[int]) -> int:
        """How much of the other's sequence can stand in ours."""
        is_same_chain = self._first.parent == other._first.parent
        if not (self._store and other._store and other._trusted and is_same_chain):
            return 0
        if self._portable:
            shared = common_length(ours, theirs)
        else:
            pairs = zip(self._links, other._links, strict=False)
            shared = max((one.end for one, its in pairs if one.key == its.key), default=0)
        # An ended request's blocks serve only while their files stand, so removals and damage show.
        standing = 0
        for link, stamp in other._stamps or ():
            if standing >= shared or stamp is None or stamp != self._store.stamp(link):
                break
            standing = link.end
        return shared if other._stamps is None else min(shared, standing)

    def distrust(self) -> None:
        """Let no other request begin with this one's sequence."""
        self._trusted = False

    def note_shared(self, length: int) -> None:
        self._hits |= {link.key: link for link in self._links if link.end <= length}

    def graft(self, sequence: KVSequence, tokens: Sequence[int], limit: int, until: float) -> bool:
        """Restore blocks up to token `limit`, or the time `until`. False if that spoiled it."""
        store = self._store
        try:
            while self.compute_until <= sequence.length < len(tokens):
                own = links_from(self._links, sequence.length)
                grafted = store and self._graft_next(store, sequence, own, tokens[:limit])
                if store and not store.release():
                    assert isinstance(grafted, Link)
                    self.miss = (
                        self.miss or store.reject(grafted, "it changed while it was read").reason
                    )
                    return False
                if not grafted:
                    self.compute_until = self._end_of_gap(own, len(tokens))
                elif time.monotonic() > until:
                    break
            return True
        finally:
            if store:
                store.release()
                store.expect([])

    def deposit(self, sequence: KVSequence, depositor: Depositor, is_last: bool) -> None:
        """The chunks that are whole in the sequence by now. Portable ones can wait for the disk."""
        while self._saved < len(self._links) and self._links[self._saved].end <= sequence.length:
            if self._portable and depositor.is_full and not is_last:
                return
            self._deposit(self._links[self._saved], sequence, depositor)
            self._saved += 1

    def deposit_reply(self, links: list[Link], sequence: KVSequence, depositor: Depositor) -> None:
        self._replies = links
        self._keys |= {link.key for link in links}
        for link in links:
            self._deposit(link, sequence, depositor)

    def settle(self) -> int:
        """For the depositor's thread, after the last deposit. Returns the tokens now stored."""
        self._stamps = []
        if not (store := self._store):
            return 0
        store.record_hits(list(self._hits.values()))
        self._stamps = [(link, store.stamp(link)) for link in (*self._links, *self._replies)]
        return sum(len(link.tokens) for link, stamp in self._stamps if stamp)

    def _graft_next(
        self, store: BlockStore, sequence: KVSequence, own: list[Link], tokens: Sequence[int]
    ) -> Link | None:
        absent = self._restore(store, sequence, own, own[0].end) if own else None
        if own and not absent:
            return own[0]
        if self._portable and sequence.length < len(tokens):
            path, end = self._path = self._path or store.longest_prefix(self._first, tokens)
            if sequence.length < end:
                others = links_from(path, sequence.length)
                if not self._restore(store, sequence, others, min(end, others[0].end)):
                    return others[0]
                self._path = [], 0
        if absent and not self.miss:
            unread = tokens[sequence.length : own[0].end]
            self.miss = self._explain(absent, unread)
        return None

    def _restore(
        self, store: BlockStore, sequence: KVSequence, coming: list[Link], end: int
    ) -> Absent | None:
        link = coming[0]
        store.expect(coming)
        state = store.get(link)
        if isinstance(state, Absent):
            # A damaged block is gone when it is next asked for, and would pass for new text.
            self.miss = self.miss or (state.reason if state.reason == "damaged" else None)
            return state
        part = range(sequence.length - link.start, end - link.start)
        count = len(link.tokens)
        if not (sequence.restore(state, count, part) if count else sequence.resume(state)):
            store.release()
            return store.reject(link, "the engine refused it")
        self._hits[link.key] = link
        return None

    def _end_of_gap(self, own: list[Link], total: int) -> int:
        if not self._portable:
            return own[0].end if own else total
        held = (link.start for link in own[1:] if self._store and self._store.holds(link))
        return next(held, total)

    def _deposit(self, link: Link, sequence: KVSequence, depositor: Depositor) -> None:
        if (store := self._store) and self._depositing:
            depositor.wait_for_room()
            if not store.holds(link):
                state = sequence.save(link.start, link.end)
                depositor.add(partial(self._put, store, link, state), len(state))

    def _put(self, store: BlockStore, link: Link, state: memoryview) -> None:
        if self._depositing:
            is_reply = link.end > (self._links[-1].end if self._links else 0)
            parts = self._fingerprint.parts
            self._depositing = store.put(link, state, parts, self._spare, is_reply=is_reply)

    def _explain(self, absent: Absent, tokens: Sequence[int]) -> str:
        if absent.reason == "new text":
            vocabulary = self._engine.vocabulary
            pieces = (
                b" " if vocabulary.kind(t) == "control" else vocabulary.piece(t) for t in tokens
            )
            words = b"".join(pieces).decode(errors="ignore").split()
            while len(words) > 1 and words[0] in ("system", "user", "assistant", "model", "<file>"):
                del words[0]
            shown = "".join(filter(str.isprintable, " ".join(words[:_WORDS_SHOWN])))[
                :_CHARACTERS_SHOWN
            ]
            return f'new text: "{shown}{"" if shown == " ".join(words) else "…"}"'
        others = map(Fingerprint, filter(None, absent.configurations))
        changes = [self._fingerprint.changes_since(other) for other in others]
        nearest: list[str] = min(changes, key=len, default=[])
        return f"{absent.reason}: {', '.join(nearest)}" if nearest else absent.reason

    def _spare(self, key: bytes) -> bool:
        return key in self._keys or key in self._keep


def links_from(links: list[Link], position: int) -> list[Link]:
    """The one that has this position, and all after it."""
    return links[bisect.bisect(links, position, key=lambda link: link.end) :]

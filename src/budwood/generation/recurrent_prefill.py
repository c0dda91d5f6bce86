"""Grafting and depositing for a model with recurrent layers, whose grafts end at checkpoints."""

import itertools
from collections.abc import Container, Iterable, Sequence
from functools import partial

from budwood.engine import Engine, Fingerprint, KVSequence
from budwood.generation.checkpoints import Plan
from budwood.generation.depositor import Depositor
from budwood.generation.prefill import Prefill, links_from
from budwood.store import Absent, BlockStore, Link

NO_CHECKPOINT = "no checkpoint"


class RecurrentPrefill(Prefill):
    """The chunks after the last checkpoint are computed again, though their KV may be stored."""

    def __init__(
        self,
        engine: Engine,
        fingerprint: Fingerprint,
        store: BlockStore,
        first: Link,
        links: list[Link],
        keep: Container[bytes],
        plan: Plan,
    ) -> None:
        super().__init__(engine, fingerprint, store, first, links, keep)
        self._blocks, self._plan, self._wanted = store, plan, set(plan.stored)
        self._keys |= {link.key for link in plan.among(links)}
        # A store that cannot be written to keeps its damaged blocks.
        self._faulty: set[bytes] = set()
        self._look_again_at = 0

    def restart(self) -> None:
        super().restart()
        self._saved = self._look_again_at = 0

    def note_shared(self, length: int) -> None:
        super().note_shared(length)
        self._note_hits(link for link in self._links if link.end == length)

    def graft(self, sequence: KVSequence, tokens: Sequence[int], limit: int, until: float) -> bool:
        own = links_from(self._links, sequence.length)
        if own and sequence.length >= self._look_again_at:
            held = list(itertools.takewhile(self._is_usable, own))
            reach = len(held)
            while reach and not self._is_usable(held[reach - 1].checkpoint):
                reach -= 1
            if reach and not self._restore_all(sequence, held[:reach]):
                return False
            if own := own[reach:]:
                self._note_gap(sequence, own, len(held) - reach, tokens)
        self.compute_until = self._end_of_gap(own, len(tokens))
        return True

    def deposit(self, sequence: KVSequence, depositor: Depositor, is_last: bool) -> None:
        super().deposit(sequence, depositor, is_last)
        # A read that is broken off goes on from here.
        last = self._links[self._saved - 1] if is_last and self._saved else None
        if last and self._is_worth_a_checkpoint(last, sequence):
            self._deposit_checkpoint(last, sequence, depositor)

    def settle(self) -> int:
        # A checkpoint that requests only pass, as after a system prompt, is still in use.
        self._note_hits([link for link in self._hits.values() if link.end in self._plan.resident])
        super().settle()
        held = itertools.takewhile(self._blocks.holds, self._links)
        return max((link.end for link in held if self._blocks.holds(link.checkpoint)), default=0)

    def _is_usable(self, link: Link) -> bool:
        return link.key not in self._faulty and self._blocks.holds(link)

    def _restore_all(self, sequence: KVSequence, links: list[Link]) -> bool:
        store, coming = self._blocks, [*links, links[-1].checkpoint]
        try:
            for at, link in enumerate(coming):
                absent = self._restore(store, sequence, coming[at:], link.end)
                if not store.release():
                    absent = store.reject(link, "it changed while it was read")
                if absent:
                    self.miss = self.miss or absent.reason
                    self._faulty.add(link.key)
                    return False
            return True
        finally:
            store.release()
            store.expect([])

    def _note_gap(
        self, sequence: KVSequence, own: list[Link], held: int, tokens: Sequence[int]
    ) -> None:
        """The first `held` of these chunks are stored, but lead to no checkpoint."""
        # An earlier prompt parted from this one here, and so may the next.
        if held and self._is_worth_a_checkpoint(own[held - 1], sequence):
            self._wanted.add(own[held - 1].end)
        lacking = own[held] if held < len(own) else own[-1].checkpoint
        self._look_again_at = lacking.end
        absent = None if self.miss else self._blocks.get(lacking)
        self._blocks.release()
        if not isinstance(absent, Absent):
            return
        if lacking.tokens or absent.reason in ("evicted", "damaged"):
            self.miss = self._explain(absent, tokens[lacking.start : lacking.end])
        else:
            self.miss = NO_CHECKPOINT

    def _is_worth_a_checkpoint(self, link: Link, sequence: KVSequence) -> bool:
        others = (at for at in (*self._wanted, *sequence.checkpoints) if at <= link.end)
        return link.end - max(others, default=0) > self._plan.least_gain

    def _note_hits(self, links: Iterable[Link]) -> None:
        checkpoints = (link.checkpoint for link in links if link.tokens)
        self._hits |= {link.key: link for link in checkpoints if self._blocks.holds(link)}

    def _deposit(self, link: Link, sequence: KVSequence, depositor: Depositor) -> None:
        super()._deposit(link, sequence, depositor)
        if link.end in self._wanted:
            self._deposit_checkpoint(link, sequence, depositor)

    def _deposit_checkpoint(self, link: Link, sequence: KVSequence, depositor: Depositor) -> None:
        is_here = sequence.length == link.end
        state = sequence.checkpoint() if is_here else sequence.checkpoints.get(link.end)
        if state is None:
            return
        for at in sequence.checkpoints.keys() - self._plan.resident:
            if at < link.end:
                del sequence.checkpoints[at]
        if self._depositing and not self._blocks.holds(link.checkpoint):
            depositor.add(partial(self._put, self._blocks, link.checkpoint, state), len(state))

"""The one thread that runs the engine. Each step chooses a batch, runs it, and hands out logits."""

import contextlib
import math
import threading
import time
from collections.abc import Iterable, Iterator

from budwood.engine import CancelledError, Engine
from budwood.generation.batching import Batcher, Following
from budwood.generation.depositor import Depositor
from budwood.generation.generation import Generation
from budwood.generation.waiting import WaitingLine

# How long one request may restore blocks before the others have a step.
_GRAFT_S = 0.1


class Scheduler:
    def __init__(self, engine: Engine, parallel: int | None) -> None:
        self._engine = engine
        self.parallel = min(parallel or engine.parallel, engine.max_sequences, engine.max_batch)
        self.preemptions = 0
        self._batcher, self._depositor = Batcher(engine), Depositor()
        self._changed = threading.Condition()
        self._line = WaitingLine()
        self._running: list[Generation] = []
        """The oldest first."""
        self._following: Following = {}
        self._resident: list[Generation] = []
        """Ended, with sequences that the next request may begin with. The latest is last."""
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="budwood-scheduler", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        with self._changed:
            return sum(not one.channel.cancelled for one in self._line.generations)

    def submit(self, generation: Generation) -> None:
        with self._changed:
            if self._closing:
                raise CancelledError("The program is ending.")
            if self.parallel == 1:
                # A thread that asks again has left its stream, and would wait for all of it.
                for earlier in (*self._running, *self._line.generations):
                    earlier.channel.interrupted |= (
                        earlier.channel.streamed_by == threading.get_ident()
                    )
            places = len(self._running) if self._line.too_large else self.parallel
            self._line.join(generation, self._running, places)
            self._changed.notify()

    def cancel_all(self) -> None:
        with self._changed:
            for generation in (*self._running, *self._line.generations):
                generation.channel.interrupted = True

    def forget(self, keeping: int = 0) -> None:
        """Free resident sequences. Another thread may do so only while no request is open."""
        while len(self._resident) > keeping:
            self._resident.pop(0).sequence.keep(0)

    def close(self) -> None:
        self.cancel_all()
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()
        self._depositor.close()

    def _run(self) -> None:
        while True:
            with self._changed:
                while not (self._running or self._line.generations):
                    if self._closing:
                        return
                    self._changed.wait()
            with self._failing(self._running):
                self._step()

    def _step(self) -> None:
        self._drop_cancelled()
        self._admit()
        batch = self._batcher.choose(self._graft(), self._following)
        if not batch:
            return
        started = time.perf_counter()
        try:
            logits = self._engine.run(list(batch.values()), _AllCancelled(batch))
        except Exception as error:
            self._drop_cancelled()
            for generation in batch:
                self._end(generation, error)
            return
        tokens = sum(len(feed.tokens) for feed in batch.values())
        self._batcher.record(tokens, time.perf_counter() - started)
        for (generation, feed), rows in zip(batch.items(), logits, strict=True):
            with self._failing([generation]):
                generation.advance(feed.tokens, rows)
        # Only now, so that nobody's token waits for a copy.
        for generation in batch:
            self._deposit(generation)

    def _drop_cancelled(self) -> None:
        with self._changed:
            everyone = [*self._running, *self._line.generations]
        for generation in everyone:
            if generation.channel.cancelled:
                self._deposit(generation)
                self._end(generation, CancelledError("The request was cancelled."))

    def _admit(self) -> None:
        for follower, (leader, shared) in list(self._following.items()):
            if leader not in self._running or leader.sequence.length >= shared:
                self._share(follower)
        self._make_room()
        while True:
            with self._changed:
                has_place = len(self._running) < self.parallel
                if not (generation := self._line.take(self._running) if has_place else None):
                    return
                self._running.append(generation)
                generation.channel.started = True
            self._share(generation)
            self._make_room()

    def _share(self, generation: Generation) -> None:
        """Begin its sequence with the most that is in memory, or follow one that will have more."""
        self._following.pop(generation, None)
        wanted, earlier = generation.tokens[: generation.graftable], self._running
        shared = {
            other: generation.prefill.shared_with(other.prefill, wanted, other.tokens)
            for other in (*self._resident, *earlier[: earlier.index(generation)])
        }
        ready = {
            other: other.sequence.nearest(min(length, other.sequence.length))
            for other, length in shared.items()
        }
        source, length = max(ready.items(), key=lambda pair: pair[1], default=(None, 0))
        coming = [other for other in earlier if shared.get(other, 0) > length]
        forked = None
        if leader := max(coming, key=shared.__getitem__, default=None):
            self._following[generation] = leader, shared[leader]
        elif source and length and (forked := source.sequence.fork(length)):
            generation.prefill.note_shared(length)
        generation.sequence = forked or self._engine.sequence()
        generation.prefill.restart()
        if not leader:
            # One that the new sequence goes on from has nothing more to give.
            for other in [one for one in self._resident if ready[one] == one.sequence.length]:
                self._resident.remove(other)
                other.sequence.keep(0)

    def _make_room(self) -> None:
        """For all tokens that are known. Resident sequences go first, and then the youngest."""
        while sum(map(self._pages_wanted, self._running)) > self._engine.free_pages:
            if self._resident:
                self.forget(len(self._resident) - 1)
            elif len(self._running) > 1:
                self._set_aside(self._running[-1])
            else:
                return

    def _pages_wanted(self, generation: Generation) -> int:
        reach = generation.sequence.pages_to_reach
        pages = reach(len(generation.tokens) + generation.room_to_guess)
        following = self._following.get(generation)
        return pages - reach(following[1]) + 1 if following else pages

    def _set_aside(self, generation: Generation) -> None:
        """It is grafted back later, or computed again if it is not stored, to the same bits."""
        if generation.has_computed:
            generation.prefill.deposit(generation.sequence, self._depositor, True)
            generation.deposit_reply(self._depositor)
            self.preemptions += 1
        generation.sequence.keep(0)
        self._following.pop(generation, None)
        with self._changed:
            self._running.remove(generation)
            self._line.put_back(generation)

    def _graft(self) -> list[Generation]:
        """Returns those that have tokens to compute."""
        for generation in [one for one in self._running if one not in self._following]:
            if generation.is_decoding or generation.unread:
                continue
            until = time.monotonic() + _GRAFT_S if len(self._running) > 1 else math.inf
            with self._failing([generation]):
                sequence, prefill = generation.sequence, generation.prefill
                if not prefill.graft(sequence, generation.tokens, generation.graftable, until):
                    sequence.keep(0)
                    generation.sequence = self._engine.sequence()
                    prefill.restart()
                generation.report_progress()
            if generation.done:
                self._deposit(generation)
        return [one for one in self._running if one not in self._following]

    def _deposit(self, generation: Generation) -> None:
        if generation in self._running:
            with self._failing([generation]):
                is_last = generation.done or generation.channel.cancelled
                generation.prefill.deposit(generation.sequence, self._depositor, is_last)
                if generation.done:
                    generation.deposit_reply(self._depositor)
                    self._end(generation, None)

    def _end(self, generation: Generation, error: BaseException | None) -> None:
        if generation not in (*self._running, *self._line.generations):
            return
        if generation in self._running and hasattr(generation, "sequence"):
            self._resident.append(generation)
            # They are a cache, and should not take much more than one request may.
            self.forget(self.parallel)
            while sum(one.sequence.length for one in self._resident) > self._engine.context:
                self.forget(len(self._resident) - 1)
        self._following.pop(generation, None)
        with self._changed:
            among = self._running if generation in self._running else self._line.generations
            among.remove(generation)
            self._line.too_large.clear()
        if generation.prefill.uses_store:
            self._depositor.add(lambda: generation.end(error))
        else:
            generation.end(error)

    @contextlib.contextmanager
    def _failing(self, generations: list[Generation]) -> Iterator[None]:
        """An error goes to those whom it concerns, and the others go on."""
        try:
            yield
        except BaseException as error:
            for generation in [one for one in generations if one in self._running]:
                # Its sequence may hold anything by now.
                generation.prefill.distrust()
                self._end(generation, error)


class _AllCancelled(threading.Event):
    """A batch is broken off once nobody wants it."""

    def __init__(self, generations: Iterable[Generation]) -> None:
        super().__init__()
        self._channels = [generation.channel for generation in generations]

    def is_set(self) -> bool:
        return all(channel.cancelled for channel in self._channels)

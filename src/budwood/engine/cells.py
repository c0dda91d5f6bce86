"""The one sequence of a pinned engine, in the cells of llama.cpp's own cache."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from budwood.engine import native
from budwood.engine.native import lib
from budwood.engine.protocol import KVSequence
from budwood.util.errors import BudwoodError

if TYPE_CHECKING:
    from budwood.engine.pinned import PinnedEngine

# llama.cpp saves and restores whole sequences only, so a range travels through a second one.
# The two share cells, and nothing is copied between them.
MAIN, _SCRATCH = 0, 1


class Cells(KVSequence):
    def __init__(self, engine: "PinnedEngine", length: int) -> None:
        super().__init__(engine)
        self._pinned, self._context, self._memory = engine, engine._context, engine._memory
        if engine._current:
            engine._current.length, engine._current.checkpoints = 0, {}
        engine._current, self.length = self, length

    def keep(self, length: int) -> bool:
        if self._pinned._current is not self:
            return False
        if not lib.llama_memory_seq_rm(self._memory, MAIN, length, -1):
            return False
        self.length = length
        return True

    def fork(self, length: int) -> Self | None:
        if not self.keep(length):
            return None
        checkpoints, other = self.checkpoints, type(self)(self._pinned, length)
        other.checkpoints = checkpoints
        return other

    def save(self, start: int, end: int) -> memoryview:
        with self._scratch():
            lib.llama_memory_seq_cp(self._memory, MAIN, _SCRATCH, start, end)
            return self._read_scratch()

    def restore(self, state: memoryview, count: int, part: range | None = None) -> bool:
        assert part in (None, range(count))
        with self._scratch():
            if not (self._write_scratch(state) and self._scratch_is_next(count)):
                return False
            lib.llama_memory_seq_cp(self._memory, _SCRATCH, MAIN, -1, -1)
        self.length += count
        return True

    @contextlib.contextmanager
    def computing(self, tokens: int) -> Iterator[None]:
        """Around a batch. If that is broken off, the sequence is as it was before."""
        try:
            yield
        except BaseException:
            lib.llama_memory_seq_rm(self._memory, MAIN, self.length, -1)
            raise

    def _scratch_is_next(self, count: int) -> bool:
        return self._positions(_SCRATCH) == (self.length, self.length + count - 1)

    def _positions(self, sequence: int) -> tuple[int, int]:
        first = lib.llama_memory_seq_pos_min(self._memory, sequence)
        return first, lib.llama_memory_seq_pos_max(self._memory, sequence)

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[None]:
        try:
            yield
        finally:
            lib.llama_memory_seq_rm(self._memory, _SCRATCH, -1, -1)

    def _read_scratch(self, flags: int = 0) -> memoryview:
        size = lib.llama_state_seq_get_size_ext(self._context, _SCRATCH, flags)
        state = np.empty(size, np.uint8).data
        read = lib.llama_state_seq_get_data_ext
        if read(self._context, _c_bytes(state), size, _SCRATCH, flags) != size:
            raise BudwoodError(f"The engine cannot save its state ({native.first_error()}).")
        return state

    def _write_scratch(self, state: memoryview, flags: int = 0) -> bool:
        write = lib.llama_state_seq_set_data_ext
        return bool(
            write(self._context, _c_bytes(state), len(state), _SCRATCH, flags) == len(state)
        )


class RecurrentCells(Cells):
    """With recurrent layers, whose state is of one position and cannot be wound back.

    In llama.cpp, copying any range of a sequence hands its recurrent state on, shared until it is
    written to. So an empty range carries that state alone.
    """

    def nearest(self, length: int) -> int:
        return max((at for at in self.checkpoints if at <= length), default=0)

    def keep(self, length: int) -> bool:
        if self._pinned._current is not self or length != self.nearest(length):
            return False
        # The state goes back first, since llama.cpp drops no cell that it has seen.
        if length and not self._take_state(self.checkpoints[length], length):
            return False
        self.checkpoints = {at: state for at, state in self.checkpoints.items() if at <= length}
        return super().keep(length)

    def save(self, start: int, end: int) -> memoryview:
        with self._scratch():
            no_state = self._read_scratch(lib.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY)
            lib.llama_memory_seq_cp(self._memory, MAIN, _SCRATCH, start, end)
            self._write_scratch(no_state, lib.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY)
            return self._read_scratch()

    def checkpoint(self) -> memoryview:
        if self.length not in self.checkpoints:
            with self._scratch():
                lib.llama_memory_seq_cp(self._memory, MAIN, _SCRATCH, 0, 0)
                self.checkpoints[self.length] = self._read_scratch()
        return self.checkpoints[self.length]

    def resume(self, state: memoryview) -> bool:
        if not self._take_state(state, self.length):
            return False
        # The last position is the lesser of the two kinds', so it shows KV that is too short.
        if self._positions(MAIN)[1] != self.length - 1:
            return False
        self.checkpoints[self.length] = np.array(state, np.uint8).data
        return True

    @contextlib.contextmanager
    def computing(self, tokens: int) -> Iterator[None]:
        if self.length and self._positions(MAIN)[1] != self.length - 1:
            raise ValueError("The sequence has KV, but no recurrent state to go on from.")
        if tokens == 1:
            # A reply's tokens are not broken off, and llama.cpp reuses their graph in one cell.
            yield
            return
        with self._scratch(), super().computing(tokens):
            lib.llama_memory_seq_cp(self._memory, MAIN, _SCRATCH, 0, 0)
            try:
                yield
            except BaseException:
                lib.llama_memory_seq_cp(self._memory, _SCRATCH, MAIN, 0, 0)
                raise

    def _scratch_is_next(self, count: int) -> bool:
        # Without a recurrent state there is no last position, and without KV no first.
        return self._positions(_SCRATCH) in ((self.length, -1), (-1, -1))

    def _take_state(self, state: memoryview, length: int) -> bool:
        with self._scratch():
            # The first position is the greater of the two kinds', and so the state's.
            if not self._write_scratch(state) or self._positions(_SCRATCH)[0] != length - 1:
                return False
            lib.llama_memory_seq_cp(self._memory, _SCRATCH, MAIN, 0, 0)
        return True


def _c_bytes(view: memoryview) -> Any:
    return ctypes.pointer(ctypes.c_uint8.from_buffer(view))

"""An engine that can put KV where it was not computed. Only the study of positions may use it."""

from budwood.engine.cells import MAIN
from budwood.engine.native import lib
from budwood.engine.pinned import PinnedEngine
from budwood.engine.protocol import KVSequence


class InexactEngine(PinnedEngine):
    @property
    def can_move(self) -> bool:
        return not self._recurrent and bool(lib.llama_memory_can_shift(self._memory))

    def sequence_at(self, position: int) -> KVSequence:
        """An empty one, whose first token will have this position."""
        sequence = self.sequence()
        sequence.length = position
        return sequence

    def move(self, sequence: KVSequence, distance: int) -> None:
        """Rotate all keys onward, as engines do to reuse KV at another place."""
        lib.llama_memory_seq_add(self._memory, MAIN, -1, -1, distance)
        sequence.length += distance

"""An engine that can put KV where it was not computed. Only the study of positions may use it."""

from budwood.engine.llama import MAIN, LlamaEngine
from budwood.engine.native import lib


class InexactEngine(LlamaEngine):
    @property
    def can_move(self) -> bool:
        return not self._recurrent and bool(lib.llama_memory_can_shift(self._memory))

    def restart_at(self, position: int) -> None:
        """Empty the sequence, and give its first token this position."""
        self.reset()
        self._length = position

    def move(self, distance: int) -> None:
        """Rotate all keys onward, as engines do to reuse KV at another place."""
        lib.llama_memory_seq_add(self._memory, MAIN, -1, -1, distance)
        self._length += distance

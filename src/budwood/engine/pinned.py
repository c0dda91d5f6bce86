"""The engine on llama.cpp's own kernels, whose bits hold for one setup and one way of cutting."""

import ctypes
import json
from collections.abc import Sequence
from pathlib import Path
from threading import Event

from budwood.engine import fingerprint, machine, model_file, native
from budwood.engine.cells import Cells, RecurrentCells
from budwood.engine.llama import LlamaEngine
from budwood.engine.native import lib
from budwood.engine.placement import Placement, place
from budwood.engine.protocol import CancelledError, Feed, Fingerprint, KVSequence, Logits
from budwood.engine.settings import EngineSettings, gpu_memory

# Part of a recurrent model's fingerprint. Under 1, each block held the whole recurrent state.
_RECURRENT_LAYOUT = "2"


class PinnedEngine(LlamaEngine):
    """It has one sequence, and starting another empties that.

    Each token's cell is its position, warm or cold, since attention sums in cell order. That holds
    because the sequence only grows from an empty cache.
    """

    exactness = "pinned"
    instruction_set = None
    max_sequences = parallel = 1
    free_pages = 0
    _longest_guess = 7
    _saved_token_bytes: int
    _block_bytes: int

    def __init__(
        self, parts: list[Path], settings: EngineSettings, cache: Path, because: str
    ) -> None:
        self.pinned_because = because
        self._current: Cells | None = None
        super().__init__(parts, settings, cache)

    @property
    def max_outputs(self) -> int:
        return max(self.max_guess + 1, 2)

    def sequence(self) -> KVSequence:
        # The engine may start a recurrent state as the old one times zero, which keeps its signs.
        lib.llama_memory_clear(self._memory, self._recurrent)
        return (RecurrentCells if self._recurrent else Cells)(self, 0)

    def run(self, feeds: Sequence[Feed], cancel: Event | None = None) -> list[Logits]:
        assert self._current
        assert [feed.sequence for feed in feeds] == [self._current]
        try:
            with self._current.computing(len(feeds[0].tokens)):
                return self._decode(feeds, cancel)
        except CancelledError:
            raise
        except BaseException as error:
            if isinstance(error, FloatingPointError):
                # Masked cells are multiplied by zero, which would spread a NaN to later requests.
                lib.llama_memory_clear(self._memory, True)
            self.sequence()
            raise

    def state_bytes(self, tokens: int, blocks: int) -> int:
        return tokens * self._saved_token_bytes + blocks * self._block_bytes

    def _load(self) -> None:
        settings, attention = self._settings, self._settings.attention
        if attention == "auto":
            # On a CPU the plain kernel reads a little slower, and answers much faster.
            attention = "flash" if self._on_gpu or settings.quantised_kv else "plain"
        self._on_worker(lambda: self._measure(flash=attention == "flash"))
        memory = gpu_memory(native.gpu_memory())
        placement = self._on_worker(lambda: self._place(memory))
        self.gpu_layers = placement.gpu_layers
        parameters = model_file.pinned_parameters(placement.gpu_layers)
        # llama.cpp would divide the layers by what is free just now.
        split = (ctypes.c_float * lib.llama_max_devices())(*(max(size, 1) for size in memory))
        parameters.tensor_split = split
        self._on_worker(lambda: self._load_weights(parameters))
        self._open(placement.context, flash=attention == "flash")
        self.window = model_file.window(self._model)
        setup = self._setup | {
            "context": str(self.context),
            "attention": attention,
            "batch": str(self.max_batch),
            "threads": str(self.threads),
            "GPU layers": str(placement.gpu_layers),
        }
        if len(memory) > 1:
            setup["GPU split"] = ":".join(f"{size / max(sum(memory), 1):.6f}" for size in memory)
        if self._recurrent:
            setup["recurrent layout"] = _RECURRENT_LAYOUT
        sizes = json.loads(self._digests.remember(["saved sizes", setup], self._saved_sizes))
        self._saved_token_bytes, self._block_bytes, self.checkpoint_bytes = sizes
        # A GPU's driver compiles its kernels, and only NVIDIA's and Apple's tell their version.
        probe = fingerprint.probe(self, setup, None if self._on_gpu else self._digests)
        if probe == fingerprint.INEXACT:
            self.no_grafts_because = "a trial restore changed its logits"
        self.fingerprint = Fingerprint(setup | {"probe": probe})

    def _place(self, memory: list[int]) -> Placement:
        if not memory:
            return Placement(0, self._host_context())
        return place(
            self._settings,
            self._footprint,
            model_file.layer_bytes(self._parts),
            self._dry_run.compute_bytes,
            memory,
            machine.total_memory(),
        )

    def _saved_sizes(self) -> str:
        (sequence := self.sequence()).read([0, 0])
        one, two = len(sequence.save(0, 1)), len(sequence.save(0, 2))
        checkpoint = len(sequence.checkpoint()) if self._recurrent else 0
        sequence.keep(0)
        return json.dumps([two - one, 2 * one - two, checkpoint])

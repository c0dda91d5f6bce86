"""The engine on Budwood's kernels, whose bits depend on no batch, thread count or CPU."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from threading import Event
from typing import Any

import numpy as np

from budwood import kernels
from budwood.engine import device, fingerprint, machine, model_file
from budwood.engine.llama import LlamaEngine
from budwood.engine.native import lib
from budwood.engine.pages import PagedSequence, PagePool
from budwood.engine.protocol import Feed, Fingerprint, Logits
from budwood.engine.settings import MAX_PARALLEL, fit_parallel, kv_memory


class PortableEngine(LlamaEngine):
    """llama.cpp builds each batch's graph, and knows of no token outside it. The KV is in pages.

    Making one raises `RefusedError` for a model that the kernels cannot run.
    """

    exactness = "portable"
    pinned_because = None
    max_sequences = MAX_PARALLEL
    window = checkpoint_bytes = gpu_layers = 0
    _longest_guess = 15

    def sequence(self) -> PagedSequence:
        return PagedSequence(self, self._pool)

    @property
    def max_outputs(self) -> int:
        return min(2 * MAX_PARALLEL, self.max_batch)

    @property
    def free_pages(self) -> int:
        return self._pool.size - self._pool.used

    def run(self, feeds: Sequence[Feed], cancel: Event | None = None) -> list[Logits]:
        tables, places = [], list[tuple[int, int]]()
        for sequence, tokens, _ in feeds:
            assert isinstance(sequence, PagedSequence)
            sequence.make_room(len(tokens))
            tables.append(np.array([page.address for page in sequence.pages], np.uint64))
            table = tables[-1].ctypes.data
            places += ((sequence.length + at, table) for at in range(len(tokens)))
        try:
            with self._backend.placing(np.array(places, np.uint64)):
                return self._decode(feeds, cancel)
        finally:
            for number in range(len(feeds)):
                lib.llama_memory_seq_rm(self._memory, number, -1, -1)
            self._backend.check()

    def state_bytes(self, tokens: int, blocks: int) -> int:
        return tokens * self._pool.token_bytes

    def _load(self) -> None:
        """Only a model's graph tells whether it can be portable, so a refusal is remembered."""
        self.instruction_set = kernels.instruction_set()
        self._backend = device.Backend(self.instruction_set)
        setup = self._setup | {
            "kernels": self._digests.of_file(device.library_file()),
            "instruction set": self.instruction_set,
        }
        if because := self._digests.recall(["refusal", setup]):
            raise device.RefusedError(because)
        try:
            self._on_worker(lambda: self._measure(flash=True))
            self._on_worker(self._load_packed_weights)
            self._open(self._host_context(), flash=True)
            self._on_worker(self._survey)
            # The context is in some rotary scalings' formulas, and then the probe shows it.
            probe = fingerprint.probe(self, setup | {"context": str(self.context)}, self._digests)
            if probe == fingerprint.INEXACT:
                raise device.RefusedError("a trial on the kernels depended on its batches")
        except device.RefusedError as refusal:
            self._digests.remember(["refusal", setup], refusal.__str__)
            raise
        parts = {name: setup[name] for name in ("model", "adapter", "adapter scale", "KV type")}
        self.fingerprint = Fingerprint(parts | {"arithmetic": kernels.ARITHMETIC, "probe": probe})

    def _load_packed_weights(self) -> None:
        with device.packing(self.threads, from_mapped_file=True) as overrides:
            self._load_weights(model_file.portable_parameters(self._parts, overrides))

    def _survey(self) -> None:
        """Learn from graphs that are not run which tensors hold KV, and which layers slide."""

        def show(*tokens: tuple[int, int]) -> None:
            self._fill_batch([(number, position, [0], 1) for number, position in tokens])
            lib.llama_decode(self._context, self._batch)
            self._backend.check()
            if self._recurrent:
                raise device.RefusedError("it has recurrent layers")

        self._backend.check()
        # Without a window, the masks must let the last position see the first.
        window = model_file.window(self._model) or max(self.context, 4)
        show((0, 0))
        show((1, window - 2))
        lib.llama_memory_seq_cp(self._memory, 0, 1, -1, -1)
        with self._backend.placing(None, window):
            show((1, window - 1), (1, window))
        lib.llama_memory_clear(self._memory, False)
        if not (rows := self._backend.row_bytes()):
            raise device.RefusedError("it keeps no KV")
        memory = kv_memory(machine.total_memory())
        self._pool = PagePool(rows, memory, self.context)
        self.parallel = fit_parallel(memory // self._pool.token_bytes)

    def _opening_context(self) -> AbstractContextManager[Any]:
        return self._backend.offered()

    def _loading_adapter(self) -> AbstractContextManager[Any]:
        # An adapter's matrices are put in the same kind of memory as the model's.
        return device.packing(1, from_mapped_file=False)

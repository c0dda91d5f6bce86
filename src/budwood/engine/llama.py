"""The engine on llama.cpp."""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

import numpy as np

from budwood.engine import fingerprint, machine, model_file, native
from budwood.engine.digests import DigestCache
from budwood.engine.native import lib
from budwood.engine.protocol import CancelledError, Fingerprint, Logits, Vocabulary
from budwood.engine.settings import EngineSettings, fit_batch, fit_context
from budwood.engine.vocabulary import LlamaVocabulary
from budwood.engine.watched import WatchedFile
from budwood.errors import BudwoodError, InputError
from budwood.sizes import format_size

# llama.cpp saves and restores whole sequences only, so a range travels through a second one.
# The two share cells, and nothing is copied between them.
_MAIN, _SCRATCH = 0, 1
_ABORTED = 2
# Asking whether to stop costs a Python call for each node of the graph: too much for decoding.
_LEAST_BATCH_TO_INTERRUPT = 32

_Result = TypeVar("_Result")


class LlamaEngine:
    """Each token's cell is its position, warm or cold, since attention sums in cell order.

    That holds because the sequence only grows from an empty cache.
    """

    def __init__(self, parts: list[Path], settings: EngineSettings, cache: Path) -> None:
        self._resources = ExitStack()
        native.loading.set()
        try:
            self._load(parts, settings, DigestCache(cache))
        except BaseException:
            self.close()
            raise
        finally:
            native.loading.clear()

    def _load(self, parts: list[Path], settings: EngineSettings, digests: DigestCache) -> None:
        # The caller waits in Python while this thread is in the engine, so Ctrl-C is never lost.
        self._worker = self._resources.enter_context(ThreadPoolExecutor(1, "budwood-engine"))
        self._files = [self._resources.enter_context(WatchedFile(path)) for path in parts]
        on_gpu = bool(native.hardware().gpus)
        gpu_layers = (-1 if settings.gpu_layers is None else settings.gpu_layers) if on_gpu else 0
        model = self._on_worker(lambda: model_file.load_model(parts[0], gpu_layers))
        self._resources.callback(lib.llama_model_free, model)
        vocabulary = LlamaVocabulary(model)
        self.vocabulary: Vocabulary = vocabulary
        self._vocabulary_size = vocabulary.size
        self.no_grafts_because = model_file.obstacle_to_grafts(model)
        self.kv_bytes_per_token = model_file.kv_bytes_per_token(model, settings.kv_type)
        self.max_batch = fit_batch(self.kv_bytes_per_token)
        self.trained_context: int = lib.llama_model_n_ctx_train(model)
        self.context = settings.context or fit_context(
            self.trained_context, self.kv_bytes_per_token, machine.total_memory()
        )
        threads = settings.threads or machine.usable_cores()
        attention = settings.attention
        if attention == "auto":
            # On a CPU the plain kernel reads a little slower, and answers much faster.
            attention = "flash" if on_gpu or settings.quantised_kv else "plain"

        self._context = self._on_worker(
            lambda: self._open_context(model, settings, threads, attention == "flash")
        )
        self._resources.callback(lib.llama_free, self._context)
        self._memory = lib.llama_get_memory(self._context)
        self._batch = lib.llama_batch_init(self.max_batch, 0, 1)
        self._resources.callback(lib.llama_batch_free, self._batch)
        self._length = 0

        setup = fingerprint.describe_setup(parts, on_gpu, digests) | {
            "context": str(self.context),
            "KV type": settings.kv_type,
            "attention": attention,
            "batch": str(self.max_batch),
            "threads": str(threads),
            "GPU layers": str(gpu_layers),
        }
        if any(file.changed() or file.replaced() for file in self._files):
            raise BudwoodError(f"{parts[0]} changed while it was being loaded. Try again.")
        probe = fingerprint.probe(self, vocabulary.size, setup, digests)
        if probe == fingerprint.INEXACT:
            self.no_grafts_because = "a trial restore changed its logits"
        self.fingerprint = Fingerprint(setup | {"probe": probe})

    def _open_context(self, model: Any, settings: EngineSettings, threads: int, flash: bool) -> Any:
        kv_bytes = self.context * self.kv_bytes_per_token
        if settings.context and kv_bytes > machine.total_memory() and not native.hardware().gpus:
            raise InputError(
                f"A context of {self.context:,} tokens needs {format_size(kv_bytes)}, more than "
                "this machine's memory. Lower --context, or use --kv-type q8_0."
            )
        parameters = lib.llama_context_default_params()
        parameters.n_ctx = max(self.context, self.max_batch, 256)  # the probe needs room
        parameters.n_batch = parameters.n_ubatch = self.max_batch
        parameters.n_threads = parameters.n_threads_batch = threads
        parameters.n_seq_max = parameters.n_outputs_max = 2
        parameters.kv_unified = True
        parameters.type_k = parameters.type_v = getattr(
            lib, f"GGML_TYPE_{settings.kv_type.upper()}"
        )
        parameters.flash_attn_type = int(flash)
        native.forget_errors()
        # A unified cache makes flash attention gather its rows, which slows one plain sequence.
        with native.switch("LLAMA_KV_ROWS_DISABLE"):
            context = lib.llama_init_from_model(model, parameters)
        if not context:
            raise BudwoodError(
                f"The engine cannot start ({native.first_error()}). "
                "Try a lower --context or --gpu-layers, or --kv-type f16."
            )
        return context

    def reset(self) -> None:
        lib.llama_memory_clear(self._memory, False)
        self._length = 0

    def read(self, tokens: Sequence[int], cancel: Event | None = None) -> None:
        self._decode(tokens, cancel, want_logits=False)

    def predict(self, tokens: Sequence[int], cancel: Event | None = None) -> Logits:
        self._decode(tokens, cancel, want_logits=True)
        pointer = lib.llama_get_logits_ith(self._context, -1)
        logits: Logits = np.ctypeslib.as_array(pointer, (self._vocabulary_size,))
        if not np.isfinite(logits.max()):
            # Masked cells are multiplied by zero, which would spread a NaN to later requests.
            lib.llama_memory_clear(self._memory, True)
            raise BudwoodError(
                "The model gave logits that are not numbers: its file may be damaged. "
                "Fetch it again, or try --kv-type f32."
            )
        return logits

    def save(self, start: int, end: int) -> memoryview:
        lib.llama_memory_seq_cp(self._memory, _MAIN, _SCRATCH, start, end)
        try:
            size = lib.llama_state_seq_get_size(self._context, _SCRATCH)
            state = np.empty(size, np.uint8).data
            if lib.llama_state_seq_get_data(self._context, _c_bytes(state), size, _SCRATCH) != size:
                raise BudwoodError(f"The engine cannot save its state ({native.first_error()}).")
        finally:
            lib.llama_memory_seq_rm(self._memory, _SCRATCH, -1, -1)
        return state

    def restore(self, state: memoryview, length: int) -> bool:
        try:
            used = lib.llama_state_seq_set_data(
                self._context, _c_bytes(state), len(state), _SCRATCH
            )
            first = lib.llama_memory_seq_pos_min(self._memory, _SCRATCH)
            last = lib.llama_memory_seq_pos_max(self._memory, _SCRATCH)
            if (used, first, last + 1) != (len(state), self._length, self._length + length):
                return False
            lib.llama_memory_seq_cp(self._memory, _SCRATCH, _MAIN, -1, -1)
            self._length += length
            return True
        finally:
            lib.llama_memory_seq_rm(self._memory, _SCRATCH, -1, -1)

    def stale(self) -> bool:
        return any(file.changed() for file in self._files)

    def close(self) -> None:
        self._resources.close()

    def _decode(self, tokens: Sequence[int], cancel: Event | None, *, want_logits: bool) -> None:
        if not 0 < len(tokens) <= self.max_batch:
            raise ValueError(f"A batch holds 1 to {self.max_batch} tokens, not {len(tokens)}.")
        stop = cancel or Event()
        if stop.is_set():
            raise CancelledError("The request was cancelled.")
        batch = self._batch
        batch.n_tokens = len(tokens)
        for index, token in enumerate(tokens):
            batch.token[index] = token
            batch.pos[index] = self._length + index
            batch.n_seq_id[index] = 1
            batch.seq_id[index][0] = _MAIN
            batch.logits[index] = False
        batch.logits[len(tokens) - 1] = want_logits

        native.forget_errors()
        # The weights are mapped from their file, and the fingerprint vouches only for what it held.
        self._refuse_if_stale()
        status = self._on_worker(lambda: self._run_batch(stop), stop)
        self._refuse_if_stale()
        if status == _ABORTED:
            raise CancelledError("The request was cancelled.")
        if status != 0:
            raise BudwoodError(f"The engine failed ({native.first_error()}). Run `budwood doctor`.")
        self._length += len(tokens)

    def _refuse_if_stale(self) -> None:
        if self.stale():
            raise BudwoodError("The model's file changed while it was in use. Try again.")

    def _on_worker(self, work: Callable[[], _Result], stop: Event | None = None) -> _Result:
        try:
            running = self._worker.submit(work)
        except RuntimeError as error:
            raise CancelledError("The program is ending.") from error
        try:
            return running.result()
        except BaseException:
            if stop:
                stop.set()
            wait([running])
            raise

    def _run_batch(self, stop: Event) -> int:
        if self._batch.n_tokens < _LEAST_BATCH_TO_INTERRUPT:
            return int(lib.llama_decode(self._context, self._batch))
        should_stop = lib.ggml_abort_callback(lambda _: stop.is_set())
        lib.llama_set_abort_callback(self._context, should_stop, None)
        try:
            return int(lib.llama_decode(self._context, self._batch))
        finally:
            lib.llama_set_abort_callback(self._context, lib.ggml_abort_callback(), None)


def _c_bytes(view: memoryview) -> Any:
    return ctypes.pointer(ctypes.c_uint8.from_buffer(view))

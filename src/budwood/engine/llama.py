"""What both engines have from llama.cpp: the model, its context, and running a batch."""

import ctypes
import itertools
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

import numpy as np

from budwood.engine import fingerprint, machine, model_file, native
from budwood.engine.digests import DigestCache
from budwood.engine.footprint import DryRun
from budwood.engine.native import lib
from budwood.engine.protocol import CancelledError, Engine, Feed, Logits, Vocabulary
from budwood.engine.settings import EngineSettings, fit_batch, fit_context
from budwood.engine.vocabulary import LlamaVocabulary
from budwood.engine.watched import WatchedFile
from budwood.util.errors import BudwoodError, InputError
from budwood.util.sizes import format_size

_ABORTED = 2
# Asking whether to stop costs a Python call for each node of the graph: too much for decoding.
_LEAST_BATCH_TO_INTERRUPT = 32

_Result = TypeVar("_Result")


class _NotNumbersError(BudwoodError, FloatingPointError):
    pass


class LlamaEngine(Engine):
    _longest_guess: int

    def __init__(self, parts: list[Path], settings: EngineSettings, cache: Path) -> None:
        self._resources = ExitStack()
        self._parts, self._settings, self._digests = parts, settings, DigestCache(cache)
        native.loading.set()
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        finally:
            native.loading.clear()

    def _start(self) -> None:
        self._worker = self._resources.enter_context(ThreadPoolExecutor(1, "budwood-engine"))
        settings = self._settings
        self._adapter = adapter = Path(settings.adapter) if settings.adapter else None
        if adapter and not adapter.is_file():
            raise InputError(
                f"The adapter {adapter} is not a file. Give a GGUF file; llama.cpp's "
                "convert_lora_to_gguf.py makes one from a PEFT folder."
            )
        files = [*self._parts, adapter] if adapter else self._parts
        self._files = [self._resources.enter_context(WatchedFile(path)) for path in files]
        self._on_gpu = bool(native.hardware().gpus)
        self.threads = settings.threads or machine.usable_cores()
        self._described = fingerprint.describe_setup(self._parts, self._on_gpu, self._digests)
        self._setup = self._described | {
            "adapter": self._digests.of_file(adapter) if adapter else "none",
            "adapter scale": str(float(settings.adapter_scale) if adapter else 1.0),
            "KV type": settings.kv_type,
        }
        self.no_grafts_because = None
        self._load()

    @abstractmethod
    def _load(self) -> None:
        """Load the weights, open the context, and work out the fingerprint."""

    def _opening_context(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def _loading_adapter(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def _load_weights(self, parameters: Any) -> None:
        self._model = model_file.load_model(self._parts[0], parameters)
        self._resources.callback(lib.llama_model_free, self._model)

    def _measure(self, *, flash: bool) -> None:
        path, kv_type = self._parts[0], self._settings.kv_type
        self._dry_run = DryRun(path, kv_type, flash, self._described, self._digests)
        self._footprint = self._dry_run.footprint()
        self.token_bytes = self._footprint.token_bytes
        self.trained_context = self._footprint.trained_context

    def _host_context(self) -> int:
        fitted = fit_context(self.trained_context, self.token_bytes, machine.total_memory())
        return self._settings.context or fitted

    def _open(self, context: int, *, flash: bool) -> None:
        model = self._model
        remember_tags = partial(self._digests.remember, ["tags", self._described])
        build = self._described["engine build"]
        self.vocabulary: Vocabulary = LlamaVocabulary(model, build, remember_tags)
        self.context_in_formula = model_file.has_longrope(model)
        self._recurrent = model_file.has_recurrent_layers(model)
        self.max_guess = 0 if self._recurrent else self._longest_guess
        self.max_batch = fit_batch(self.token_bytes)
        self.context = context
        self._context = self._on_worker(lambda: self._open_context(flash))
        self._resources.callback(lib.llama_free, self._context)
        self._memory = lib.llama_get_memory(self._context)
        if self._adapter:
            self._apply(self._adapter)
        self._batch = lib.llama_batch_init(self.max_batch, 0, 1)
        self._resources.callback(lib.llama_batch_free, self._batch)
        if any(file.changed() or file.replaced() for file in self._files):
            raise BudwoodError(f"{self._parts[0]} changed while it was being loaded. Try again.")

    def _open_context(self, flash: bool) -> Any:
        settings, kv_bytes = self._settings, self.context * self.token_bytes
        if settings.context and kv_bytes > machine.total_memory() and not self._on_gpu:
            raise InputError(
                f"A context of {self.context:,} tokens needs {format_size(kv_bytes)}, more than "
                "this machine's memory. Lower --context, or use --kv-type q8_0."
            )
        parameters = model_file.context_parameters(
            self.context, self.max_batch, settings.kv_type, flash
        )
        parameters.n_threads = parameters.n_threads_batch = self.threads
        parameters.n_seq_max = max(self.max_sequences, 2)
        parameters.n_outputs_max = self.max_outputs
        native.forget_errors()
        # A unified cache makes flash attention gather its rows, which slows one plain sequence.
        with (
            native.devices_lock,
            native.switch("LLAMA_KV_ROWS_DISABLE"),
            self._opening_context(),
        ):
            context = lib.llama_init_from_model(self._model, parameters)
        if not context:
            raise BudwoodError(
                f"The engine cannot start ({native.first_error()}). "
                "Try a lower --context or --gpu-layers, or --kv-type f16."
            )
        return context

    def _apply(self, path: Path) -> None:
        with self._loading_adapter():
            adapter = model_file.load_adapter(self._model, path)
        adapters = (lib.llama_adapter_lora_p_ctypes * 1)(adapter)
        scales = (ctypes.c_float * 1)(self._settings.adapter_scale)
        if lib.llama_set_adapters_lora(self._context, adapters, 1, scales):
            raise BudwoodError(f"The engine cannot apply the adapter ({native.first_error()}).")

    def stale(self) -> bool:
        return any(file.changed() for file in self._files)

    def close(self) -> None:
        self._resources.close()

    def _decode(self, feeds: Sequence[Feed], cancel: Event | None) -> list[Logits]:
        stop = cancel or Event()
        if stop.is_set():
            raise CancelledError("The request was cancelled.")
        self._fill_batch([(n, f.sequence.length, f.tokens, f.outputs) for n, f in enumerate(feeds)])
        native.forget_errors()
        # The weights are mapped from their file, and the fingerprint vouches only for what it held.
        self._refuse_if_stale()
        status = self._on_worker(lambda: self._run_batch(stop), stop)
        self._refuse_if_stale()
        if status == _ABORTED:
            raise CancelledError("The request was cancelled.")
        if status != 0:
            raise BudwoodError(f"The engine failed ({native.first_error()}). Run `budwood doctor`.")
        ends = list(itertools.accumulate((feed.outputs for feed in feeds), initial=0))
        logits = self._logits(ends[-1])
        for feed in feeds:
            feed.sequence.length += len(feed.tokens)
        return [logits[start:end] for start, end in itertools.pairwise(ends)]

    def _fill_batch(self, runs: Sequence[native.Run]) -> None:
        count = sum(len(tokens) for _, _, tokens, _ in runs)
        if not 0 < count <= self.max_batch:
            raise ValueError(f"A batch holds 1 to {self.max_batch} tokens, not {count}.")
        native.fill_batch(self._batch, runs)

    def _logits(self, rows: int) -> Logits:
        if not rows:
            return np.empty((0, self.vocabulary.size), np.float32)
        pointer = lib.llama_get_logits(self._context)
        logits: Logits = np.ctypeslib.as_array(pointer, (rows, self.vocabulary.size))
        if not np.isfinite(logits.max()):
            raise _NotNumbersError(
                "The model gave logits that are not numbers: its file may be damaged. "
                "Fetch it again, or try --kv-type f32."
            )
        return logits

    def _refuse_if_stale(self) -> None:
        if self.stale():
            raise BudwoodError("The model's file changed while it was in use. Try again.")

    def _on_worker(self, work: Callable[[], _Result], stop: Event | None = None) -> _Result:
        """The main thread waits in Python while another is in the engine, or Ctrl-C is lost."""
        if threading.current_thread() is not threading.main_thread():
            return work()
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

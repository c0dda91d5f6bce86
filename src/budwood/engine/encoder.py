"""Texts to vectors, by a GGUF embedder. It runs on the CPU, also where there is a GPU."""

import ctypes
import hashlib
import itertools
import json
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from budwood import kernels
from budwood.engine import device, fingerprint, machine, model_file, native, unigrams
from budwood.engine.digests import DigestCache
from budwood.engine.native import lib
from budwood.engine.vocabulary import tokenize
from budwood.engine.watched import WatchedFile
from budwood.util.errors import BudwoodError, InputError

Vectors = NDArray[np.float32]

# A text is one batch, whose memory grows with the square of its length.
_LONGEST_WINDOW = 2048
_BATCH_TOKENS, _BATCH_TEXTS = 256, 64
# Tokenizing takes memory for each character, and no vocabulary's tokens are this long on average.
_CHARACTERS_A_TOKEN = 64
_PROBE_TEXTS = ("Graft 12.5 of the naïve Äpfel,  嫁接!", "?")
# Only the rows of a text's own tokens are read from the largest table, so it stays in its file.
_PACKED = rb"^blk\..*\.weight$"


class Encoder:
    """One thread at a time may use it. `pinned_because` is `None` on Budwood's kernels."""

    def __init__(
        self, parts: list[Path], threads: int | None, cache: Path, pinned_because: str | None
    ) -> None:
        self._resources = ExitStack()
        self._parts, self._digests = parts, DigestCache(cache)
        self._threads = threads or machine.usable_cores()
        self.pinned_because = pinned_because
        self._backend = None if pinned_because else device.Backend(kernels.instruction_set())
        # llama.cpp's sums depend on the whole batch, so there each text has one of its own.
        self._most_texts = 1 if pinned_because else _BATCH_TEXTS
        native.loading.set()
        try:
            # llama.cpp logs through Python while it loads, where the main thread loses Ctrl-C.
            with ThreadPoolExecutor(1, "budwood-encoder") as worker:
                self.identity = worker.submit(self._start).result()
        except BaseException:
            self.close()
            raise
        finally:
            native.loading.clear()

    def tokens(self, text: str) -> list[int]:
        """With those that frame every text, and cut to the window. Tags in the text stay text."""
        data = text[: self.most_characters].encode(errors="replace")
        tokens = self.tokenize(data)
        if len(tokens) > self.window:
            del tokens[self.window - self._closing : len(tokens) - self._closing]
        return tokens or [0]

    def embed_first(self, texts: Iterable[str]) -> Vectors:
        """Unit rows for as many of the first texts as fit one batch, and at least one."""
        batch: list[list[int]] = []
        for tokens in map(self.tokens, itertools.islice(texts, self._most_texts)):
            if batch and sum(map(len, batch)) + len(tokens) > _BATCH_TOKENS:
                break
            batch.append(tokens)
        return self._run(batch)

    def close(self) -> None:
        self._resources.close()

    def _run(self, texts: Sequence[Sequence[int]]) -> Vectors:
        lengths = [len(tokens) for tokens in texts]
        rows = np.split(self._token_vectors(texts, lengths), np.cumsum(lengths)[:-1])
        # `cumsum` adds in order, while the order of `sum` is NumPy's to choose.
        pooled = np.array([np.cumsum(r[self._pooled], axis=0, dtype=np.float64)[-1] for r in rows])
        norms = np.sqrt(np.cumsum(pooled * pooled, axis=1)[:, -1:])
        if not (np.isfinite(norms) & (norms > 0)).all():
            raise BudwoodError(
                f"{self._parts[0]} gave a vector that is zero or not numbers: the file may be "
                "damaged. Fetch it again."
            )
        vectors: Vectors = (pooled / norms).astype(np.float32)
        return vectors

    def _start(self) -> str:
        self._files = [self._resources.enter_context(WatchedFile(path)) for path in self._parts]
        self._setup = setup = fingerprint.describe_setup(self._parts, False, self._digests)
        if self._backend is None:
            self._load(model_file.pinned_parameters(0))
            self._open_context()
            return _identity("pinned", setup | {"threads": self._threads, "probe": self._probe()})
        # Only its graph tells whether an embedder can be portable, so the outcome is remembered.
        key = [setup, self._digests.of_file(device.library_file()), kernels.instruction_set()]
        if because := self._digests.recall(["embedder's refusal", key]):
            raise device.RefusedError(because)
        try:
            with device.packing(self._threads, from_mapped_file=True, only=_PACKED) as overrides:
                self._load(model_file.portable_parameters(self._parts, overrides))
            self._open_context()
            probe = self._digests.remember(["embedder's probe", key], self._probe)
        except device.RefusedError as refusal:
            self._digests.remember(["embedder's refusal", key], refusal.__str__)
            raise
        # The tokenizer is llama.cpp's, and a probe cannot vouch for every text.
        parts = {name: setup[name] for name in ("model", "engine version")}
        return _identity("portable", parts | {"arithmetic": kernels.ARITHMETIC, "probe": probe})

    def _load(self, parameters: Any) -> None:
        no_devices = (ctypes.c_void_p * 1)()
        parameters.devices = ctypes.addressof(no_devices)
        # llama.cpp's own packing of weights crashes the process on some CPUs with AMX.
        parameters.use_extra_bufts = False
        key = ["unigrams", unigrams.FORMAT, self._setup["model"], self._setup["engine version"]]
        ours = unigrams.Unigrams(tables) if (tables := self._digests.recall_bytes(key)) else None
        if ours:
            parameters.kv_overrides = model_file.without_tokenizer(ours.architecture, ours.size)
        self._model = model = model_file.load_embedder(self._parts[0], parameters)
        self._resources.callback(lib.llama_model_free, model)
        make_tables = partial(unigrams.tables_of, model, self._parts[0])
        if tables is None and (tables := self._digests.remember_bytes(key, make_tables)):
            ours = unigrams.Unigrams(tables)
        theirs = partial(tokenize, lib.llama_model_get_vocab(model), special=False)
        self.tokenize = ours.tokens if ours else partial(theirs, framed=True)
        # A token that closes every text must outlast a cut.
        self._closing = int(
            bool(ours) or self.tokenize(b"a")[-1:] != theirs(b"a", framed=False)[-1:]
        )
        self._pooled = model_file.pooled_tokens(model)
        self.width: int = lib.llama_model_n_embd_out(model)
        self.window: int = min(lib.llama_model_n_ctx_train(model), _LONGEST_WINDOW)
        self.most_characters = _CHARACTERS_A_TOKEN * self.window
        if self.window <= len(self.tokenize(b"")):
            raise InputError(f"{self._parts[0]} has no room for a text. Choose another embedder.")

    def _open_context(self) -> None:
        size = max(self.window, _BATCH_TOKENS)
        parameters = lib.llama_context_default_params()
        parameters.n_ctx = parameters.n_batch = parameters.n_ubatch = size
        parameters.n_threads = parameters.n_threads_batch = self._threads
        parameters.n_seq_max = self._most_texts
        parameters.kv_unified = parameters.embeddings = True
        # We pool, so that the order of the sums is ours.
        parameters.pooling_type = lib.LLAMA_POOLING_TYPE_NONE
        parameters.flash_attn_type = int(bool(self._backend))
        native.forget_errors()
        with native.devices_lock, self._backend.offered() if self._backend else nullcontext():
            self._context = lib.llama_init_from_model(self._model, parameters)
        if not self._context:
            raise BudwoodError(
                f"The embedder cannot start ({native.first_error()}). Choose another --embedder."
            )
        self._resources.callback(lib.llama_free, self._context)
        self._memory = lib.llama_get_memory(self._context)
        if self._backend and self._memory:
            raise device.RefusedError("it is a decoder, and keeps KV")
        self._batch = lib.llama_batch_init(size, 0, 1)
        self._resources.callback(lib.llama_batch_free, self._batch)
        if any(file.changed() or file.replaced() for file in self._files):
            raise BudwoodError(f"{self._parts[0]} changed while it was being loaded. Try again.")

    def _probe(self) -> str:
        texts = [self.tokens(text) for text in _PROBE_TEXTS]
        apart = b"".join(self._run([tokens]).tobytes() for tokens in texts)
        if self._backend and self._run(texts).tobytes() != apart:
            raise device.RefusedError("a trial on the kernels depended on its batches")
        return hashlib.sha256(apart).hexdigest()

    def _token_vectors(self, texts: Sequence[Sequence[int]], lengths: list[int]) -> Vectors:
        """Valid until the next batch."""
        native.fill_batch(self._batch, [(n, 0, text, len(text)) for n, text in enumerate(texts)])
        places = np.zeros((sum(lengths), 2), np.uint64)
        places[:, 0] = np.concatenate([np.arange(length) for length in lengths])
        native.forget_errors()
        self._refuse_if_stale()
        with self._backend.placing(places) if self._backend else nullcontext():
            if self._memory:
                lib.llama_memory_clear(self._memory, True)
            run = lib.llama_decode if self._memory else lib.llama_encode
            status = run(self._context, self._batch)
        if self._backend:
            self._backend.check()
        self._refuse_if_stale()
        if status != 0 or not (rows := lib.llama_get_embeddings(self._context)):
            raise BudwoodError(
                f"The embedder failed ({native.first_error()}). Choose another --embedder."
            )
        return np.ctypeslib.as_array(rows, (len(places), self.width))

    def _refuse_if_stale(self) -> None:
        """Weights are mapped from their file, and the identity vouches only for what it held."""
        if any(file.changed() for file in self._files):
            raise BudwoodError(f"{self._parts[0]} changed while it was in use. Start again.")


def _identity(exactness: str, parts: dict[str, Any]) -> str:
    return f"{exactness}-{hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()}"

"""What a model will take in memory, from a dry run in which llama.cpp allocates nothing.

Its architectures differ in which layers keep KV, in their heads and in what they share, so it is
asked rather than imitated. It gives these sizes to C++ and to its log, and we read the log.
"""

import contextlib
import ctypes
import json
import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from budwood.engine import model_file, native
from budwood.engine.digests import DigestCache
from budwood.engine.native import lib
from budwood.engine.settings import LARGEST_DEFAULT_CONTEXT, KVType, fit_batch
from budwood.util.errors import BudwoodError

_KV = re.compile(r"llama_kv_cache\w*: size = *([\d.]+) MiB")
_RECURRENT = re.compile(r"llama_memory_recurrent: size = *([\d.]+) MiB")
_KV_LAYER = re.compile(r"llama_kv_cache\w*: layer +(\d+): dev")
_RECURRENT_LAYER = re.compile(r"llama_memory_recurrent, layer +(\d+): dev")
_COMPUTE = re.compile(r"(\S+) compute buffer size = *([\d.]+) MiB")
_MIB = 1 << 20


@dataclass(frozen=True)
class Footprint:
    trained_context: int
    token_bytes: int
    """The KV of one token. A sliding-window layer keeps all of its own, and counts in full."""
    recurrent_bytes: int
    """All that is allocated for recurrent layers, whatever the context."""
    kv_layers: list[int]
    recurrent_layers: list[int]


class DryRun:
    """`setup` names all that the sizes depend on. They are remembered under it."""

    def __init__(
        self, path: Path, kv_type: KVType, flash: bool, setup: object, digests: DigestCache
    ) -> None:
        self._path, self._kv_type, self._flash = path, kv_type, flash
        self._key, self._digests = [setup, kv_type, flash], digests

    def footprint(self) -> Footprint:
        def measure() -> str:
            # The log rounds its sizes, by less than a byte for each of so many tokens.
            tokens = LARGEST_DEFAULT_CONTEXT
            with self._model(on_gpu=False) as model:
                log, trained = self._log(model, tokens, 32), lib.llama_model_n_ctx_train(model)
            kv, recurrent = (sum(map(float, size.findall(log))) for size in (_KV, _RECURRENT))
            layers = (list(map(int, kind.findall(log))) for kind in (_KV_LAYER, _RECURRENT_LAYER))
            found = Footprint(trained, round(kv * _MIB / tokens), round(recurrent * _MIB), *layers)
            return json.dumps(astuple(found))

        return Footprint(*json.loads(self._digests.remember(["caches", self._key], measure)))

    def compute_bytes(self, context: int) -> int:
        """What a batch's graph takes on each GPU, if all layers are there."""

        def measure() -> str:
            with self._model(on_gpu=True) as model:
                log = self._log(model, context, fit_batch(self.footprint().token_bytes))
            on_gpus = (size for name, size in _COMPUTE.findall(log) if not _is_host(name))
            return str(round(max(map(float, on_gpus), default=0) * _MIB))

        return int(self._digests.remember(["graph", self._key, context], measure))

    @contextlib.contextmanager
    def _model(self, *, on_gpu: bool) -> Iterator[Any]:
        parameters, no_devices = model_file.pinned_parameters(-1), (ctypes.c_void_p * 1)()
        parameters.no_alloc, parameters.load_mode = True, lib.LLAMA_LOAD_MODE_NONE
        parameters.use_extra_bufts = False
        if not on_gpu:
            parameters.devices = ctypes.addressof(no_devices)
        model = model_file.load_model(self._path, parameters)
        try:
            yield model
        finally:
            lib.llama_model_free(model)

    def _log(self, model: Any, context: int, batch: int) -> str:
        parameters = model_file.context_parameters(context, batch, self._kv_type, self._flash)
        native.forget_errors()
        with native.listening() as lines:
            opened = lib.llama_init_from_model(model, parameters)
        if not opened:
            raise BudwoodError(
                f"The engine cannot start ({native.first_error()}). Try --kv-type f16."
            )
        lib.llama_free(opened)
        # The host program may have chosen a locale that writes a decimal comma.
        return re.sub(r"(?<=\d),(?=\d\d MiB)", ".", "".join(lines))


def _is_host(buffer_type: str) -> bool:
    return buffer_type.startswith("CPU") or buffer_type.endswith("_Host")

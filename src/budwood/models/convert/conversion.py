"""One checkpoint's conversion: which tensor goes where, and in which type."""

from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind

from budwood.models.checkpoint import CONFIG, Checkpoint
from budwood.models.convert.architecture import read_architecture
from budwood.models.convert.encoder import is_encoder, read_encoder
from budwood.models.convert.network import Network, Slot
from budwood.models.convert.safetensors import Floats, StoredTensor, read_tensors
from budwood.models.convert.writer import Tensor, write_gguf
from budwood.models.disk import require_space
from budwood.util.errors import InputError
from budwood.util.progress import OnProgress

# Every type that we write stores weights or their scales as 16-bit floats.
_LARGEST_WEIGHT = float(np.finfo(np.float16).max)


class Conversion:
    """Making one reads only the small files, so a refusal comes before the weights are fetched.

    The output depends on the files' content alone, never on their names, place or time.
    """

    def __init__(self, checkpoint: Checkpoint, quant: str) -> None:
        self._checkpoint = checkpoint
        self._quant = quant
        read = read_encoder if is_encoder(checkpoint) else read_architecture
        self._network: Network = read(checkpoint)

    def expected_size(self) -> int:
        slots = self._network.slots(self._checkpoint, {})
        return sum(Tensor("", slot.target_shape, self._kind(slot), ()).size for slot in slots)

    def write(self, folder: Path, title: str, on_progress: OnProgress) -> Path:
        """Write the model into `folder`, which the caller has locked, and return its path."""
        tensors = self._tensors(read_tensors(self._checkpoint))
        metadata = {
            "general.file_type": int(gguf.LlamaFileType[f"MOSTLY_{self._quant}"]),
            "general.quantization_version": gguf.GGML_QUANT_VERSION,
            **self._network.metadata(),
        }
        folder.mkdir(parents=True, exist_ok=True)
        # One name for every attempt, so that what a killed one left does not pile up.
        unfinished = folder / "converting"
        unfinished.unlink(missing_ok=True)
        require_space(folder, sum(tensor.size for tensor in tensors))
        task = f"Converting {title} to {self._quant}"
        try:
            write_gguf(unfinished, self._network.name, metadata, tensors, task, on_progress)
            return unfinished.replace(folder / f"{title[:60]}-{self._quant}.gguf")
        finally:
            unfinished.unlink(missing_ok=True)

    def _tensors(self, stored: dict[str, StoredTensor]) -> list[Tensor]:
        tensors = [
            Tensor(name, values.shape, Kind.F32, [values])
            for name, values in self._network.computed().items()
        ]
        slots = list(self._network.slots(self._checkpoint, stored))
        unused = stored.keys() - {name for slot in slots for name in slot.sources}
        if unknown := [name for name in unused if not self._network.can_leave_out(name)]:
            raise self._checkpoint.unsupported(f"it has the unknown tensor {min(unknown)!r}")
        for slot in slots:
            sources = [self._source(stored, name, slot.shape) for name in slot.sources]
            pieces = self._pieces(slot, sources)
            tensors.append(Tensor(slot.target, slot.target_shape, self._kind(slot), pieces))
        return tensors

    def _source(
        self, stored: dict[str, StoredTensor], name: str, shape: tuple[int, ...]
    ) -> StoredTensor:
        source = stored.get(name)
        if source is None or source.shape != shape:
            found = f"has the shape {source.shape}, not {shape}" if source else "is missing"
            raise InputError(
                f"The weights of {self._checkpoint.name} do not fit its {CONFIG}: "
                f"{name} {found}. Get a complete copy of the model."
            )
        return source

    def _kind(self, slot: Slot) -> Kind:
        if slot.exact or len(slot.shape) == 1:
            return Kind.F32
        kind = Kind[self._quant]
        if kind == Kind.Q4_0 and slot.target in ("token_embd.weight", "output.weight"):
            # Errors here reach the logits directly.
            kind = Kind.Q8_0
        block_values, _ = gguf.GGML_QUANT_SIZES[kind]
        return Kind.F16 if slot.shape[-1] % block_values else kind

    def _pieces(self, slot: Slot, sources: list[StoredTensor]) -> Iterator[Floats]:
        for source in sources:
            with self._checkpoint.reading(source.file):
                for piece in source.pieces(slot.rotated or 1, slot.rows):
                    # Only where asked, since adding 0 would change the sign of a negative zero.
                    if (slot.offset, slot.scale) != (0, 1):
                        piece = (piece + np.float32(slot.offset)) * np.float32(slot.scale)
                    # Written so that NaN fails it too.
                    if not np.abs(piece).max() <= _LARGEST_WEIGHT:
                        raise ValueError(f"{slot.source} holds values that are huge or not numbers")
                    yield pair_neighbours(piece, slot.rotated) if slot.rotated else piece


def pair_neighbours(rows: Floats, head_size: int) -> Floats:
    """transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    halves = rows.reshape(len(rows) // head_size, 2, head_size // 2, -1)
    return halves.swapaxes(1, 2).reshape(rows.shape)

"""How many layers go to the GPUs, and how large a context fits beside them.

Both are in a pinned fingerprint, so they follow from the GPUs' total memory, never the free part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from budwood.engine.footprint import Footprint
from budwood.engine.settings import EngineSettings, default_contexts, fit_context

ALL_LAYERS = -1
# Layers leave the GPU rather than that the context falls below this, which holds few prompts.
_LEAST_CONTEXT = 8192


@dataclass(frozen=True)
class Placement:
    gpu_layers: int
    context: int


def place(
    settings: EngineSettings,
    footprint: Footprint,
    layer_bytes: Sequence[int],
    compute_bytes: Callable[[int], int],
    gpu_memory: Sequence[int],
    host_memory: int,
) -> Placement:
    """`layer_bytes` has the weights in the order that they go to a GPU. Given settings stand."""
    count, trained = len(layer_bytes), footprint.trained_context

    def share(layers: int, among: list[int]) -> float:
        """The output goes to the GPU first, and then the last layers."""
        return sum(number >= count - layers for number in among) / max(len(among), 1)

    def fits(layers: int, context: int) -> bool:
        kv = context * footprint.token_bytes
        state = footprint.recurrent_bytes * share(layers, footprint.recurrent_layers)
        held = sum(layer_bytes[:layers]) + kv * share(layers, footprint.kv_layers) + state
        room = (sum(gpu_memory) - held) / len(gpu_memory)
        if layers < count:
            # A layer that stays with the CPU is copied over for each large batch, with its KV.
            room -= max(layer_bytes[layers:]) + kv / max(len(footprint.kv_layers), 1)
        return room >= 0 and room >= compute_bytes(context)

    def host_fits(layers: int, context: int) -> bool:
        token_bytes = round(footprint.token_bytes * (1 - share(layers, footprint.kv_layers)))
        return context <= fit_context(trained, token_bytes, host_memory)

    given = settings.gpu_layers
    wanted = count if given in (None, ALL_LAYERS) else min(given or 0, count)
    contexts = [settings.context] if settings.context else default_contexts(trained)
    if given is None:
        contexts = [size for size in contexts if size >= min(_LEAST_CONTEXT, contexts[0])]
    fitting = (size for size in contexts if fits(wanted, size) and host_fits(wanted, size))
    context = next(fitting, contexts[-1])
    if given is not None:
        return Placement(given, context)
    layers = next((layers for layers in range(count, 0, -1) if fits(layers, context)), 0)
    return Placement(ALL_LAYERS if layers == count else layers, context)

"""A model in a user's folder: converted once, and again when its files change."""

import hashlib
from pathlib import Path

from budwood.models.cache import CachedModel
from budwood.models.checkpoint import SMALL_FILES, WEIGHTS, WEIGHTS_INDEX, Checkpoint
from budwood.models.choice import offer_in
from budwood.models.gguf_files import check_gguf
from budwood.models.names import DEFAULT_CONVERSION, check_conversion
from budwood.util.errors import InputError
from budwood.util.progress import OnProgress


def resolve_folder(folder: Path, quant: str | None, on_progress: OnProgress) -> Path:
    checkpoint = Checkpoint(str(folder), lambda file: (folder / file).is_file(), folder.joinpath)
    if not (checkpoint.has(WEIGHTS) or checkpoint.has(WEIGHTS_INDEX)):
        return _gguf_in(folder, quant)
    quant = check_conversion(str(folder), quant)
    cached = CachedModel.for_folder(folder)
    if held := cached.find(quant, _stamp(checkpoint)):
        return held

    from budwood.models.convert.conversion import Conversion

    with cached.locked(on_progress):
        # Taken before any file is read, so that a change during the conversion shows next time.
        stamp = _stamp(checkpoint)
        if held := cached.find(quant, stamp):
            return held
        conversion = Conversion(checkpoint, quant)
        cached.drop_outdated(stamp)
        converted = conversion.write(cached.work, folder.resolve().name, on_progress)
        return cached.add(quant, [converted], default=DEFAULT_CONVERSION, stamp=stamp)


def _gguf_in(folder: Path, quant: str | None) -> Path:
    offer = offer_in(folder, folder.iterdir())
    if not offer:
        raise InputError(
            f"{folder} holds neither {WEIGHTS} nor a GGUF file. Give the folder of one model."
        )
    return check_gguf(folder / offer.models[offer.choose(str(folder), quant)])


def _stamp(checkpoint: Checkpoint) -> str:
    """The ctime is there because tools that copy or unpack files put the old mtime back."""
    states = [
        (file, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        for file in (*SMALL_FILES, *checkpoint.weight_files())
        if checkpoint.has(file)
        for status in [checkpoint.fetch(file).stat()]
    ]
    return hashlib.sha256(repr(states).encode()).hexdigest()

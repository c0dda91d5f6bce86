"""Putting a repository's model in the cache: converted from safetensors, or as published GGUF."""

import shutil
from pathlib import Path, PurePosixPath

from budwood.models.cache import CachedModel
from budwood.models.checkpoint import WEIGHTS, WEIGHTS_INDEX, CannotConvertError, Checkpoint
from budwood.models.choice import default_quant, offer_among
from budwood.models.companions import companion_by_content, not_a_model
from budwood.models.convert.conversion import Conversion
from budwood.models.disk import require_space
from budwood.models.gguf_files import has_gguf_magic, part_names
from budwood.models.hub.repository import (
    CachedRepository,
    HubUnreachableError,
    OnlineRepository,
    Repository,
)
from budwood.models.names import CONVERSIONS, DEFAULT_CONVERSION, check_conversion
from budwood.util.errors import InputError
from budwood.util.progress import OnProgress


def pull(repo: str, quant: str | None, on_progress: OnProgress) -> Path:
    cached = CachedModel.for_repository(repo)
    with cached.locked(on_progress):
        if held := cached.find(quant):
            return held
        try:
            return _pull_from(OnlineRepository(repo, on_progress), cached, quant, on_progress)
        except HubUnreachableError as unreachable:
            try:
                return _pull_from(CachedRepository(repo), cached, quant, on_progress)
            except InputError:
                # The cache may hold any part of a repository, so what it lacks proves nothing.
                raise unreachable from None


def _pull_from(
    repository: Repository, cached: CachedModel, quant: str | None, on_progress: OnProgress
) -> Path:
    has_safetensors = repository.has(WEIGHTS) or repository.has(WEIGHTS_INDEX)
    refusal = None
    if has_safetensors and quant in (None, *CONVERSIONS):
        try:
            return _convert(repository, cached, quant or DEFAULT_CONVERSION, on_progress)
        except CannotConvertError as error:
            # Some repositories publish both formats.
            refusal = error
            shutil.rmtree(_sources(cached), ignore_errors=True)
    files = repository.list_files()
    offer = offer_among(files, repository.size)
    if offer.models or (offer and not has_safetensors):
        label = offer.choose(cached.source, quant)
        convertible = has_safetensors and not refusal
        default = DEFAULT_CONVERSION if convertible else default_quant(offer.models)
        first = offer.models[label]
        return cached.find(label) or _take_gguf(repository, cached, label, first, default)
    if has_safetensors:
        check_conversion(cached.source, quant)
    if refusal:
        raise refusal
    if files:
        raise InputError(
            f"{cached.source} holds neither {WEIGHTS} nor a GGUF file. "
            "Use a GGUF repository of the model."
        )
    raise InputError(
        f"Unknown model {cached.source!r}: it is no path, and the hub has no such model. "
        "Check the spelling, or set HF_TOKEN if it is private."
    )


def _sources(cached: CachedModel) -> Path:
    return cached.work / "safetensors"


def _convert(
    repository: Repository, cached: CachedModel, quant: str, on_progress: OnProgress
) -> Path:
    sources = _sources(cached)
    checkpoint = Checkpoint(
        cached.source, repository.has, lambda file: repository.fetch(file, sources)
    )
    conversion = Conversion(checkpoint, quant)
    if missing := repository.bytes_to_fetch(checkpoint.weight_files(), sources):
        require_space(cached.folder.parent, missing + conversion.expected_size())
    converted = conversion.write(cached.work, cached.source.partition("/")[2], on_progress)
    path = cached.add(quant, [converted], default=DEFAULT_CONVERSION)
    shutil.rmtree(sources, ignore_errors=True)
    return path


def _take_gguf(
    repository: Repository, cached: CachedModel, quant: str, first: str, default: str
) -> Path:
    names = part_names(first)
    folder = cached.work / f"gguf-{quant}"
    folder.mkdir(parents=True, exist_ok=True)
    require_space(folder, repository.bytes_to_fetch(names, folder))
    fetched = [repository.fetch(name, folder) for name in names]
    parts = []
    for name, path in zip(names, fetched, strict=True):
        if not has_gguf_magic(path):
            shutil.rmtree(folder)
            raise InputError(f"{name} of {cached.source} is not a GGUF file. Choose another.")
        if kind := companion_by_content(path):
            shutil.rmtree(folder)
            raise not_a_model(f"{name} of {cached.source}", kind)
        part = folder / PurePosixPath(name).name
        part.unlink(missing_ok=True)
        if path.parent == folder:
            path.replace(part)
        else:
            part.symlink_to(path.absolute())
        parts.append(part)
    path = cached.add(quant, parts, default=default)
    shutil.rmtree(folder)
    return path

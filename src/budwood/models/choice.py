"""Choosing one model from the GGUF files of a repository or a folder."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from budwood.models.companions import companion_by_content, companions_among, not_a_model
from budwood.models.gguf_files import part_names, stem_of
from budwood.models.names import is_safe_file_name
from budwood.util.errors import InputError

_QUANT = re.compile(
    r"(?<![A-Z0-9])(?:UD-)?(?:[IT]?Q[0-9](?:_[A-Z0-9]{1,3})*|B?FP?16|FP?32|MXFP4(?:_MOE)?)"
    r"(?![A-Z0-9])"
)
# Q4_K_M comes first because it is what ollama and llama.cpp take from a repository.
_PREFERRED = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q5_K_S", "Q6_K", "Q8_0", "F16", "BF16")


@dataclass(frozen=True)
class Offer:
    # Each model's label, and the name of its first part.
    models: dict[str, str]
    # Each other file's name, and what it is.
    companions: dict[str, str]

    def __bool__(self) -> bool:
        return bool(self.models or self.companions)

    def find(self, wanted: str | None) -> str | None:
        """A label of `models`. A file's whole name will always do."""
        if wanted in self.models or (wanted is None and self.models):
            return wanted or default_quant(self.models)
        named = (label for label, name in self.models.items() if wanted in _whole_names(name))
        return next(named, None)

    def choose(self, source: str, wanted: str | None) -> str:
        if label := self.find(wanted):
            return label
        choices = f"Choose from {', '.join(self.models)}."
        for name, kind in self.companions.items():
            if not self.models:
                fix = "No model lies beside it, so give that model's repository or file."
                raise not_a_model(f"{name} of {source}", kind, fix)
            if wanted in _whole_names(name):
                raise not_a_model(f"{name} of {source}", kind, choices)
        for name, kind in self.companions.items():
            if wanted == _quant(name):
                raise InputError(f"{source} has no {wanted} model: {name} is {kind}. {choices}")
        raise InputError(f"{source} has no {wanted} file. {choices}")


def offer_among(files: Iterable[str], size_of: Callable[[str], int]) -> Offer:
    """Judged by names and sizes, which are all that is known before a download."""
    return _offer(_first_parts(files), size_of, {})


def offer_in(folder: Path, files: Iterable[Path]) -> Offer:
    """Judged by content too."""

    def size_of(name: str) -> int:
        return (folder / name).stat().st_size if (folder / name).is_file() else 0

    names = _first_parts(str(file.relative_to(folder)) for file in files)
    known = {name: kind for name in names if (kind := companion_by_content(folder / name))}
    return _offer(names, size_of, known)


def default_quant(labels: Collection[str]) -> str:
    ordered = sorted(labels)
    liked = (label for quant in _PREFERRED for label in ordered if label.endswith(quant))
    return next(liked, ordered[0])


def _first_parts(files: Iterable[str]) -> list[str]:
    names = (name for name in files if name.lower().endswith(".gguf") and is_safe_file_name(name))
    return sorted(name for name in names if name == part_names(name)[0])


def _offer(names: list[str], size_of: Callable[[str], int], known: dict[str, str]) -> Offer:
    def weights(name: str) -> float:
        return 8 * sum(map(size_of, part_names(name))) / _bits(name)

    # The wider a file's type, the better its name says how large a weight is.
    rest = sorted((name for name in names if name not in known), key=_certainty)
    companions = known | companions_among(rest, weights)
    quants = {name: _quant(name) for name in names if name not in companions}
    uses = Counter(quants.values())
    # Where the quantisation does not tell a file from the others, its whole name does.
    models = {
        quant if quant and uses[quant] == 1 else _whole_names(name)[0]: name
        for name, quant in quants.items()
    }
    return Offer(models, companions)


def _quant(name: str) -> str:
    return str(["", *_QUANT.findall(stem_of(name).upper())][-1])


def _bits(name: str) -> float:
    """For each weight, with its share of the scales."""
    named = re.search("[0-9]+", _quant(name))
    return int(named[0]) + 0.5 if named else 8


def _certainty(name: str) -> float:
    return _bits(name) if _quant(name) else 0


def _whole_names(name: str) -> list[str]:
    stem, file = stem_of(name).upper(), PurePosixPath(name.upper())
    return [re.sub("[/:]", "-", stem), PurePosixPath(stem).name, file.name]

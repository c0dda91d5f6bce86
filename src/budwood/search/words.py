"""A text's search terms, for languages with spaces and without."""

import functools
import re
import threading
import unicodedata
from typing import Any

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_INSIDE_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_LONGEST_WORD = 40
_ROOT_LETTERS = 5
_stemming = threading.Lock()


def words(text: str) -> list[str]:
    """In order. An unspaced run gives each pair of neighbouring characters."""
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    found = []
    for run in _RUN.finditer(unicodedata.normalize("NFC", text)):
        if letters := run[1]:
            found += [letters[at : at + 2] for at in range(max(len(letters) - 1, 1))]
            continue
        word = run[0][:_LONGEST_WORD]
        found.append(_stem(word))
        if not word.islower() and len(parts := _INSIDE_CAMEL_CASE.split(word)) > 1:
            found += map(_stem, parts)
    return found


def root(word: str) -> str:
    """A word's first letters, which match its other forms and compounds in most languages."""
    if word.isdigit():
        return word
    return word[: 1 if _IS_UNSPACED.match(word) else _ROOT_LETTERS]


@functools.lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    with _stemming:
        return str(_stemmer().stemWord(word.casefold()))


@functools.cache
def _stemmer() -> Any:
    import Stemmer

    return Stemmer.Stemmer("english")

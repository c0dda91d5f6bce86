"""How alike two short texts are, by their words.

No weight depends on the collection, so a threshold means the same with 3 texts or 100,000.
"""

import functools
import itertools
import math
import re
import unicodedata
from dataclasses import dataclass

# Words that any two problems may share: grammar, and the stock phrases of exercises.
_COMMON = frozenset(
    """a about after all also altogether am an and another answer any are as at be been before
    being both but by calculate can compute could determine did do does each end every exactly
    final find first for from function get give given got had has have he her here hers him his
    how i if in into is it its just left let make many me more much must my need no not now number
    numbers of off on once one only or other our out over per please python result return s she
    should so some state still such t tell than that the their them then there these they this
    those three to total two up us value was we were what when where which while who will with
    work would write you your""".split()  # noqa: SIM905
)
_IDEOGRAPH = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[0-9]+(?:[.,][0-9]+)*|[{_IDEOGRAPH}]|[^\W\d_{_IDEOGRAPH}]+|[+*/^%=<>×÷-]")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ing|ed|es|(?<!s)s|e|y)$")
_NUMBER = "#"
_LONGEST_TEXT = 20_000


@dataclass(frozen=True)
class Profile:
    topics: frozenset[str]
    """The stems of the words that say what the text is about."""
    phrases: frozenset[str]
    """Each word with the next, numbers masked."""
    numbers: int


@functools.lru_cache(maxsize=4096)
def profile(text: str) -> Profile:
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text[:_LONGEST_TEXT]).casefold())
    words = [_NUMBER if token[0].isdigit() else token for token in tokens]
    topics = (_stem(w) for w in words if w not in _COMMON and w not in (_NUMBER, "-", "="))
    phrases = map(" ".join, itertools.pairwise(words))
    return Profile(frozenset(topics), frozenset(phrases), words.count(_NUMBER))


def likeness(one: Profile, other: Profile) -> float:
    """From 0 to 1. A rewording keeps the topics; the same story about other things, the phrases."""
    topics, phrases = _cosine(one.topics, other.topics), _cosine(one.phrases, other.phrases)
    score = 0.8 * max(topics, phrases) + 0.2 * min(topics, phrases)
    # Either way it has as many numbers.
    return score if one.numbers == other.numbers else 0.6 * score


def _stem(word: str) -> str:
    return _ENDING.sub("", word)


def _cosine(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / math.sqrt(len(one) * len(other)) if one and other else 0.0

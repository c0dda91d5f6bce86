"""English words that say what to do with rows. An embedder barely tells most from least."""

import itertools
from collections.abc import Sequence

from budwood.library.reading import vocabulary

_WORDS = {
    "most": """most largest biggest greatest highest longest tallest maximum max top best densest
        hardest heaviest priciest dearest costliest busiest""",
    "least": """least smallest lowest shortest fewest minimum min bottom worst sparsest easiest
        lightest cheapest""",
    "more": """more over above greater higher larger bigger longer exceed exceeds exceeding beyond
        harder >""",
    "less": "less under below fewer lower smaller shorter cheaper easier <",
    "before": "before earlier until prior",
    "after": "after later since",
    "first": "first earliest oldest",
    "last": "last latest newest recent recently",
    "count": "count",
    "mean": "average avg mean",
    "median": "median",
    "share": "percentage percent share proportion ratio",
    "each": "each per",
}
_PAIRS = {
    ("how", "many"): "count",
    ("number", "of"): "count",
    ("at", "least"): "more",
    ("at", "most"): "less",
    ("up", "to"): "less",
    ("other", "than"): "not",
    ("apart", "from"): "not",
    ("outside", "of"): "not",
}
_CUES = {word: cue for cue, words in _WORDS.items() for word in words.split()}
_CUES |= dict.fromkeys((*vocabulary.NEGATIONS, "t", "!=", "outside"), "not")
_ASKING = ("what", "which", "how", "who", "when", "where", "why")
_NO_TOPICS = {"show", "list", "give", "tell", "find", "display", "number", "please"}
_NO_TOPICS |= vocabulary.grammar("en") | _CUES.keys()
_OF_PARTS = {"does max": "most", "does min": "least", "does gt": "more", "does lt": "less"}
_OF_PARTS |= {"selects count": "count", "does avg": "mean"}
_OPPOSITES = (("most", "least"), ("more", "less"), ("before", "after"), ("first", "last"))


def cues_in(words: Sequence[str]) -> frozenset[str]:
    paired = {at: _PAIRS[p] for at, p in enumerate(itertools.pairwise(words), 1) if p in _PAIRS}
    found = (paired.get(at) or _CUES.get(word) for at, word in enumerate(words))
    return frozenset(filter(None, found))


def cues_of_query(
    wordings: Sequence[Sequence[str]], parts: Sequence[str]
) -> tuple[set[str], set[str]]:
    """The cues that a question for it may have, and those that it must have."""
    each = [set(cues_in(words)) for words in wordings]
    # "How many are in stock" counts nothing, and is asked in other ways too.
    optional = set() if "selects count" in parts else {"count"}
    some = set.union(*each) | {_OF_PARTS[part] for part in parts if part in _OF_PARTS}
    return some, set.intersection(*each) - optional


def topics_in(words: Sequence[str]) -> list[str]:
    """The words that say what it is about."""
    return list(dict.fromkeys(word for word in words if word.isalpha() and word not in _NO_TOPICS))


def head_of(words: Sequence[str]) -> tuple[str, str]:
    """Its question word, if that says more than "what", and the first topic after it."""
    start = next((at for at, word in enumerate(words) if word in _ASKING), 0)
    form = " ".join(words[start : start + 1 + (words[start] == "how")])
    head = next(iter(topics_in(words[start:])), "")
    return form * (words[start] in _ASKING[2:]), head


def contradicts(asked: frozenset[str], some: set[str], every: set[str]) -> bool:
    """Whether a question reverses a method, given the cues of some of its wordings and of all."""
    pairs = (*_OPPOSITES, *((other, one) for one, other in _OPPOSITES))
    is_reversed = any(one in asked - some and other in some - asked for one, other in pairs)
    return is_reversed or "not" in (asked - some) | (every - asked)

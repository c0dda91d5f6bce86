"""The ways to read a question as a wording with arguments."""

import collections
import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from budwood.databases import Column, Schema, fold
from budwood.library.queries.mentions import (
    NUMBER,
    Asked,
    Mention,
    is_mark,
    marks_of,
    singulars,
    spells,
    today,
    words_of,
)
from budwood.library.queries.query import Fitted, Query, Slot, Wording
from budwood.library.queries.statement import Name, column_of
from budwood.library.reading import vocabulary
from budwood.library.reading.periods import Period

LookUp = Callable[[Sequence[Column], Sequence[str]], dict[str, dict[Column, tuple[str, ...]]]]
Span = tuple[int, int]
Spellings = dict[tuple[str, str], list[Name]]
"""For a kind and a value, the columns that hold it."""

_LONGEST_VALUE = 16
_MENTIONS_OF_A_KIND = 8
_COMBINATIONS = 200
_ORDERS = 120
_FOR_ITS_PLACE = 0.75
_FOR_FREE_TEXT = 0.8
_QUOTED = re.compile(r"""(?<!\w)(?:"([^"]+)"|“([^”]+)”|'([^']+)'(?!\w)|‘([^’]+)’)""")


@dataclass(frozen=True)
class Reading:
    mentions: tuple[Mention, ...]
    marks: tuple[str, ...]
    prior: float
    """How much more often its mentions' words were values than plain words."""
    unused: tuple[str, ...]
    """The words of its other numbers, periods and names. The method must have them too."""

    @property
    def signature(self) -> tuple[str, ...]:
        return tuple(sorted(mention.kind for mention in self.mentions))


class Reader:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.as_words = collections.Counter(m for w in fitted.wordings for m in w.marks)
        self.wordings: dict[tuple[str, ...], list[Wording]] = {}
        for wording in fitted.wordings:
            self.wordings.setdefault(wording.marks, []).append(wording)
        self._signatures = dict.fromkeys(query.signature for query in fitted.queries)
        slots = [slot for query in fitted.queries for slot in query.slots]
        self._free = sorted({slot.kind for slot in slots if slot.parameter.type == "text"})
        self._taught: dict[str, dict[tuple[str, str], None]] = collections.defaultdict(dict)
        for slot in slots:
            for value in slot.values if slot.parameter.type in ("choice", "text") else ():
                self._taught[fold(value)][slot.kind, value] = None

    def mentions(
        self, question: Asked, schema: Schema, look_up: LookUp, spans: Sequence[Span] | None = None
    ) -> list[Mention]:
        """The texts among its words: values of columns, taught values, and names."""
        size = len(question.words)
        every = [
            (a, b) for a in range(size) for b in range(a + 1, min(a + _LONGEST_VALUE, size) + 1)
        ]
        phrases = {span: _phrases(question.source(*span)) for span in spans or every}
        kinds = self.fitted.kinds.items()
        columns = {c: kind for kind, names in kinds for n in names if (c := column_of(n, schema))}
        wanted = sorted({phrase for some in phrases.values() for phrase in some} - {""})
        held = look_up(list(columns), wanted) if columns else {}
        found: list[Mention] = []
        for span, some in phrases.items():
            phrase = next((one for one in some if one in held or one in self._taught), None)
            if phrase is not None:
                spellings: Spellings = {pair: [] for pair in self._taught.get(phrase, ())}
                for column, values in held.get(phrase, {}).items():
                    for value in values:
                        names = spellings.setdefault((columns[column], value), [])
                        names.append((column.table, column.name))
                found += _spelt(question, span, spellings)
        known = {(mention.first, mention.end, mention.kind) for mention in found}
        covered = {at for mention in (*found, *question.values) for at in mention.places}
        runs = [span for span in self.names(question) if not covered.issuperset(range(*span))]
        # In "mentions screen" only the last word may be the text.
        runs += [(b - 1, b) for a, b in runs if b - a > 1 and question.source(a, b).islower()]
        for (first, end), kind in itertools.product(spans or dict.fromkeys(runs), self._free):
            if (first, end, kind) not in known:
                found.append(Mention(first, end, kind, question.source(first, end), is_free=True))
        return found

    def readings(self, question: Asked, mentions: Sequence[Mention]) -> list[Reading]:
        """Only those that some method can take, and the likeliest first."""
        priors = {mention: self._prior(question, mention) for mention in mentions}
        by_kind = collections.defaultdict(list)
        for mention in sorted(priors, key=lambda one: -priors[one]):
            by_kind[mention.kind].append(mention)
        telling = [*question.values, *(one for one in priors if one.held and priors[one] >= 1)]
        found = []
        for signature in self._signatures:
            choices = (
                itertools.combinations(by_kind[kind][: max(_MENTIONS_OF_A_KIND, count)], count)
                for kind, count in collections.Counter(signature).items()
            )
            for groups in itertools.islice(itertools.product(*choices), _COMBINATIONS):
                chosen = sorted(itertools.chain(*groups), key=lambda one: one.first)
                if all(one.end <= other.first for one, other in itertools.pairwise(chosen)):
                    prior = sum(priors[one] for one in chosen)
                    marks = marks_of(question, chosen)
                    unused = tuple(_unused(question, telling, chosen, marks))
                    found.append(Reading(tuple(chosen), marks, prior, unused))
        return sorted(found, key=lambda reading: -reading.prior)

    def plain_words(self, wording: Wording) -> set[str]:
        """Apart from marks, and the unit that may follow a number's."""
        pairs = itertools.pairwise(("", *wording.marks))
        return {mark for before, mark in pairs if not is_mark(mark) and before != NUMBER}

    def with_words_among(self, keys: Sequence[str]) -> list[Wording]:
        have = set(keys)
        return [wording for wording, needed in self._needed if needed <= have]

    @functools.cached_property
    def _needed(self) -> list[tuple[Wording, set[str]]]:
        return [(wording, self.plain_words(wording)) for wording in self.fitted.wordings]

    def is_name(self, question: Asked, at: int) -> bool:
        word = question.words[at]
        is_small = word.key in vocabulary.grammar(question.language)
        is_capital = at > 0 and not word.text.islower() and word.text[0].isalpha()
        return not is_small and (is_capital or word.key not in self.as_words)

    def names(self, question: Asked) -> Iterator[Span]:
        """What may be a free text: words in quotes, and runs of capitalised or unknown words."""
        words = question.words
        for quote in _QUOTED.finditer(question.text):
            inside = [at for at, w in enumerate(words) if quote.start() < w.start < quote.end()]
            yield from [(inside[0], inside[-1] + 1)] if inside else ()
        tests: tuple[Callable[[int], bool], ...] = (
            lambda at: self.is_name(question, at),
            lambda at: self.is_name(question, at) and not words[at].text.islower(),
        )
        runs = (
            [*run]
            for test in tests
            for is_in, run in itertools.groupby(range(len(words)), test)
            if is_in
        )
        yield from dict.fromkeys((run[0], run[-1] + 1) for run in runs)

    def _prior(self, question: Asked, mention: Mention) -> float:
        keys, small = question.keys[mention.first : mention.end], vocabulary.grammar("en")
        odds = (
            (self.fitted.as_values.get(key, 0) + 1)
            / (self.as_words[key] + 0.3 + 9 * (key in small))
            for key in keys
        )
        logs = [min(max(math.log(one), -3.0), 1.0) for one in odds]
        # Some words in a row are no value by chance, and nor is one in capitals.
        is_phrase = len(keys) > 1 and not mention.is_free
        if len(keys[0]) > 1 and question.words[mention.first].text.isupper() and mention.held:
            is_phrase = not question.text.isupper()
        if mention.is_free and str(mention.value).islower():
            logs = [min(logs)]
        return (
            sum(max(one, 0.5) if is_phrase else one for one in logs)
            - _FOR_FREE_TEXT * mention.is_free
        )


def _unused(
    question: Asked, telling: Sequence[Mention], chosen: Sequence[Mention], marks: Sequence[str]
) -> Iterator[str]:
    used = {at for mention in chosen for at in mention.places}
    for mention in telling:
        keys = question.keys[mention.first : mention.end]
        if used.isdisjoint(mention.places) and keys[-1] in marks and keys != ("one",):
            yield from (key for key in keys if key not in vocabulary.grammar(question.language))


def _phrases(source: str) -> list[str]:
    """As it is, and else in the singular."""
    start, space, last = fold(source).rpartition(" ")
    return [start + space + word for word in (last, *singulars(last))]


def _spelt(question: Asked, span: Span, spellings: Spellings) -> Iterator[Mention]:
    """For each kind, the value that has these very words. Their letter case breaks a tie."""
    keys, source = question.keys[span[0] : span[1]], question.source(*span)
    words = {pair: words_of(unicodedata.normalize("NFC", pair[1])) for pair in spellings}
    fitting = [pair for pair in spellings if spells(keys, [word.key for word in words[pair]])]
    for kind in dict.fromkeys(kind for kind, _ in fitting):
        values = [value for own, value in fitting if own == kind]
        values.sort(key=lambda value: (not spellings[kind, value], value != source))
        held = tuple((value, name) for value in values for name in spellings[kind, value])
        yield Mention(*span, kind, values[0], held=held)


def fills(query: Query, slot: Slot, mention: Mention) -> bool:
    """A unit is never converted, since the column's own is not known."""
    is_other_unit = mention.unit and any(slot.units) and mention.unit not in slot.units
    is_invented = mention.is_free and slot.parameter.type != "text"
    is_share = "percent" in (mention.unit, *slot.units)
    if is_other_unit or is_invented or (is_share and mention.unit not in slot.units):
        return False
    if isinstance(period := mention.value, Period):
        is_other_grain = slot.reach == "computed" and period.grain not in slot.grains
        if is_other_grain or (slot.reach == "until now" and period.last < today()):
            return False
    return slot.kind == mention.kind and query.template.takes(slot.name, mention.value)


def assigned(
    query: Query, reading: Reading, question: Asked, like: Wording
) -> tuple[float, dict[str, Mention]]:
    """The best way to give the mentions to the parameters, and how ill its values fit them.

    Their order in the nearest wording counts, and so do the words beside them.
    """
    best: tuple[float, float, dict[str, Mention]] = (-math.inf, 0.0, {})
    slots = sorted(query.slots, key=lambda slot: slot.kind)
    mentions = sorted(reading.mentions, key=lambda mention: mention.kind)
    groups = (itertools.permutations(g) for _, g in itertools.groupby(mentions, lambda m: m.kind))
    some = [list(itertools.islice(group, _ORDERS)) for group in groups]
    for order in itertools.islice(itertools.product(*some), _ORDERS):
        pairs = list(zip(slots, itertools.chain(*order), strict=True))
        if all(fills(query, *pair) for pair in pairs):
            misfit = sum(_misfit(*pair) for pair in pairs)
            score = sum(_company(slot, mention, question) for slot, mention in pairs) - misfit
            in_order = (slot.name for slot, _ in sorted(pairs, key=lambda pair: pair[1].first))
            score += _FOR_ITS_PLACE * sum(map(str.__eq__, in_order, like.slots))
            if score > best[0]:
                best = score, misfit, {slot.name: mention for slot, mention in pairs}
    return (best[1], best[2]) if best[0] > -math.inf else (math.inf, {})


def _company(slot: Slot, mention: Mention, question: Asked) -> int:
    keys = ("", *question.keys, "")
    beside = f"<{keys[mention.first]}", f"{keys[mention.end + 1]}>"
    return sum(one in slot.neighbours for one in beside)


def _misfit(slot: Slot, mention: Mention) -> float:
    if isinstance(value := mention.value, Fraction):
        low, high = (float(edge or 0) for edge in (slot.parameter.low, slot.parameter.high))
        nearest = min(max(float(value), low), high)
        return min(abs(math.log((abs(value) + 1) / (abs(nearest) + 1))), 2.0) / 2
    if mention.is_free:
        is_unlike = not any(map(str.islower, slot.values)) or (
            len(mention.places) > 1 and not any(" " in one for one in slot.values)
        )
        return 1.0 if str(value).islower() and is_unlike else 0.25
    is_elsewhere = mention.held and not any(name in slot.columns for _, name in mention.held)
    return 0.25 * bool(is_elsewhere)

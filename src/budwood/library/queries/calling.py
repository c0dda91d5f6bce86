"""Reading a question as a call of a verified query."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from budwood.library.entry import Route
from budwood.library.methods.families import corrections
from budwood.library.queries.mentions import (
    ECHO,
    NUMBER,
    PERIOD,
    Asked,
    Mention,
    asked,
    is_mark,
    today,
)
from budwood.library.queries.query import Query, Slot, Wording
from budwood.library.queries.ranking import Candidate
from budwood.library.queries.readings import Reading, Span, fills
from budwood.library.queries.taught import Taught
from budwood.library.queries.template import Filled
from budwood.library.reading.periods import Period

OTHER_WORDS = "the query is verified, but not this reading of the question"
_READINGS_LOOKED_UP = 500


@dataclass(frozen=True)
class Call:
    query: Query
    arguments: Mapping[str, Mention]
    sources: Mapping[str, str]
    """The question's own words for each argument."""
    route: Route
    entry: str
    doubts: tuple[str, ...] = ()
    confidence: float | None = None

    @functools.cached_property
    def filled(self) -> Filled:
        return self.query.template.filled({n: m.value for n, m in self.arguments.items()})

    @property
    def effect(self) -> str:
        return " ".join(self.filled.shown.casefold().rstrip("; \n").split())


@dataclass(frozen=True)
class Incomplete:
    query: Query
    slot: Slot
    words: str
    """Those that stand in the argument's place, and are no value of it."""


class Caller:
    """One question, among one collection's queries."""

    def __init__(self, taught: Taught, question: Asked) -> None:
        self._taught, self._question, self._reader = taught, question, taught.reader
        self._schema, self._looked_up = taught.database.schema(), set[Span]()
        texts = self._reader.mentions(question, self._schema, taught.database.known_values)
        self._mentions = [*question.values, *texts]

    def best(self, least_confidence: float) -> Call | Incomplete | None:
        """The index of values may lag behind the data, so the database is asked about the rest."""
        if not (worded := self._in_taught_wordings()):
            self._look_up([span for _, _, span in self._gaps()] + self._unknown(capitals=True))
            worded = self._in_taught_wordings()
        if len({call.effect for call in worded}) == 1 and not self._is_ambiguous(worded[0]):
            return min(worded, key=lambda call: len(call.doubts))
        if incomplete := None if worded else self._incomplete():
            return incomplete
        ranked = self.ranked(worded)
        if not (worded or _is_sure(ranked, least_confidence)) and self._look_up(self._unknown()):
            return self.best(least_confidence)
        if _is_sure(ranked, least_confidence):
            return ranked[0]
        return None

    def ranked(self, worded: Sequence[Call] | None = None) -> list[Call]:
        """The likeliest first. Calls that would run the same query count as one."""
        worded = self._in_taught_wordings() if worded is None else worded
        ranker, _ = self._taught.ranker()
        known = {call.effect: call for call in worded}
        calls: dict[str, Call] = {}
        odds: dict[str, float] = {}
        for call, candidate in self.weighed():
            if ranker.odds(candidate) > odds.get(call.effect, 0):
                calls[call.effect], odds[call.effect] = call, ranker.odds(candidate)
        total = 1 + sum(odds.values())
        found = []
        for effect in sorted(odds, key=lambda effect: -odds[effect]):
            call = known.get(effect, calls[effect])
            doubts = (OTHER_WORDS, *self._misreadings(call))
            found.append(replace(call, doubts=doubts, confidence=round(odds[effect] / total, 3)))
        return found

    def weighed(self) -> Iterator[tuple[Call, Candidate]]:
        ranker, embed = self._taught.ranker()
        for candidate in ranker.candidates(self._question, self._readings(), embed):
            yield self._call(candidate.query, candidate.arguments, "called"), candidate

    def _readings(self) -> list[Reading]:
        return self._reader.readings(self._question, self._mentions)

    def _in_taught_wordings(self) -> list[Call]:
        calls = []
        for reading in self._readings()[:_READINGS_LOOKED_UP]:
            for wording in self._reader.wordings.get(reading.marks, ()):
                query = self._reader.fitted.queries[wording.query]
                arguments = dict(zip(wording.slots, reading.mentions, strict=True))
                if all(fills(query, slot, arguments[slot.name]) for slot in query.slots):
                    call = self._call(query, arguments, "method", wording.entries[0])
                    doubts = (wording.doubt, *self._misreadings(call), *beyond_evidence(call))
                    doubts += (self._corrected(wording),)
                    calls.append(replace(call, doubts=tuple(filter(None, doubts))))
        sure = [c for c in calls if not any(one.is_free for one in c.arguments.values())]
        return sure or calls

    def _call(
        self, query: Query, given: Mapping[str, Mention], way: Route, entry: str = ""
    ) -> Call:
        arguments = {slot.name: spelt_for(slot, given[slot.name]) for slot in query.slots}
        sources = {name: self._question.source(m.first, m.end) for name, m in arguments.items()}
        return Call(query, arguments, sources, way, entry or query.entries[0])

    def _is_ambiguous(self, call: Call) -> bool:
        """Washington is a state and a city, and a wording for one may be meant for the other."""
        for slot in call.query.slots:
            own = call.arguments[slot.name]
            rivals = (m for m in self._mentions if m.places == own.places and m.kind != own.kind)
            is_new = str(own.value) not in slot.values
            if own.is_free or (is_new and own.held and any(rival.held for rival in rivals)):
                return True
        return False

    def _misreadings(self, call: Call) -> list[str]:
        return [mention.doubt for mention in call.arguments.values() if mention.doubt]

    def _corrected(self, wording: Wording) -> str | None:
        for entry in corrections(self._taught.catalog):
            question = asked(entry.problem, today())
            if question and self._reader.plain_words(wording) <= set(question.keys):
                readings = Caller(self._taught, question)._readings()
                if any(reading.marks == wording.marks for reading in readings):
                    return f"its answer in this wording was corrected, by entry {entry.id}"
        return None

    def _gaps(self) -> Iterator[tuple[Query, Slot, Span]]:
        """Where the question would have a taught wording, if some words were a known value."""
        keys, covered = self._question.keys, self._covered()
        for wording in self._reader.with_words_among(keys):
            query = self._reader.fitted.queries[wording.query]
            slots = {slot.name: slot for slot in query.slots}
            for number, span in _open_places(wording.marks, keys, self._mentions):
                names = [at for at in range(*span) if self._reader.is_name(self._question, at)]
                if set(names) - covered:
                    yield query, slots[wording.slots[number]], span

    def _incomplete(self) -> Incomplete | None:
        for query, slot, (first, end) in self._gaps():
            # Not for "the largest state", which asks for more than the method does.
            if all(self._reader.is_name(self._question, at) for at in range(first, end)):
                return Incomplete(query, slot, self._question.source(first, end))
        return None

    def _covered(self) -> set[int]:
        return {at for mention in self._mentions if not mention.is_free for at in mention.places}

    def _unknown(self, *, capitals: bool = False) -> list[Span]:
        covered, words = self._covered(), self._question.words
        return [
            (first, end)
            for first, end in self._reader.names(self._question)
            if not covered.issuperset(range(first, end))
            if not (capitals and any(word.text.islower() for word in words[first:end]))
        ]

    def _look_up(self, spans: Sequence[Span]) -> bool:
        """Whether the database has any of them."""
        if not (new := sorted(set(spans) - self._looked_up)):
            return False
        self._looked_up.update(new)
        look_up = self._taught.database.find_values
        found = self._reader.mentions(self._question, self._schema, look_up, new)
        held = [mention for mention in found if mention.held and mention not in self._mentions]
        self._mentions += held
        return bool(held)


def spelt_for(slot: Slot, mention: Mention) -> Mention:
    """In the spelling of the parameter's own column."""
    own = list(dict.fromkeys(value for value, column in mention.held if column in slot.columns))
    if len(own) > 1:
        others = ", ".join(f'"{value}"' for value in own[1:3])
        doubt = f'{slot.parameter.column} has "{own[0]}", and also {others}'
        return replace(mention, value=own[0], doubt=doubt)
    return replace(mention, value=own[0]) if own else mention


def beyond_evidence(call: Call) -> Iterator[str]:
    """Dates have no range to keep to, since new data always lies outside it."""
    for slot in call.query.slots:
        value, parameter = call.arguments[slot.name].value, slot.parameter
        if str(value) in slot.values:
            continue
        if len(slot.values) < 2:
            yield f"{slot.name} has had only one value among the verified instances"
        elif isinstance(value, Period):
            if slot.reach == "one end" and value.grain not in slot.grains:
                yield f"{slot.name} was verified only for periods of another length"
            elif slot.days not in (None, (value.last - value.first).days + 1):
                yield f"the query's {slot.days} may be the number of days in the taught periods"
        elif isinstance(value, Fraction):
            low, high = (Fraction(str(edge)) for edge in (parameter.low, parameter.high))
            if not (slot.is_key or low <= value <= high):
                yield f"{slot.name} is outside the verified range, {low} to {high}"
            elif value.denominator > 1 and not any("/" in one for one in slot.values):
                yield f"{slot.name} was a whole number in all verified instances"


def _is_sure(ranked: Sequence[Call], least: float) -> bool:
    return bool(ranked) and (ranked[0].confidence or 0) >= least


def _open_places(
    marks: Sequence[str], keys: Sequence[str], mentions: Sequence[Mention]
) -> Iterator[tuple[int, Span]]:
    """Each argument's number and words, for the ways in which all the others are known."""

    def reach(some: Sequence[str], start: int, forwards: bool) -> set[int]:
        if not some:
            return {start}
        at, step = (start, 1) if forwards else (start - 1, -1)
        moves = [(1, start + step)] * (0 <= at < len(keys) and keys[at] == some[0])
        for one in mentions:
            near, far = (one.first, one.end)[::step]
            if near == start and tuple(some[: len(one.marks)]) == one.marks[::step]:
                moves.append((len(one.marks), far))
        return {end for taken, to in moves for end in reach(some[taken:], to, forwards)}

    places = [at for at, mark in enumerate(marks) if is_mark(mark) and mark != ECHO]
    for number, at in enumerate(places):
        if marks[at] not in (NUMBER, PERIOD):
            for first in reach(marks[:at], 0, True):
                ends = reach(marks[:at:-1], len(keys), False)
                yield from ((number, (first, end)) for end in ends if first < end)

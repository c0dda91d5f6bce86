"""A question as words, and the numbers and periods that its words spell."""

import datetime
import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from budwood.library.reading import read, shown, vocabulary
from budwood.library.reading.periods import Period, around, periods_in

NUMBER, PERIOD, TEXT, ECHO = "<number>", "<period>", "<text>", "<again>"
LONGEST_QUESTION = 2000
MOST_WORDS = 120

_IDEOGRAPH = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[0-9]+(?:[.,:][0-9]+)+|[{_IDEOGRAPH}]|[^\W{_IDEOGRAPH}]+|!=|[^\w\s]")
_SILENT = ".,;:?!'\"’‘“”„`()¿¡。？，、"
_BEFORE_PERIODS = ("in", "during", "on", "for", "im", "am", "en")
_YEARS = range(1900, 2101)

Value = Fraction | Period | str


class Word(NamedTuple):
    key: str
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Mention:
    """Some words of a question, read as a value."""

    first: int
    end: int
    kind: str
    """`NUMBER`, `PERIOD`, `TEXT`, or the mark of the columns that hold the value."""
    value: Value
    unit: str = ""
    is_relative: bool = False
    doubt: str | None = None
    held: tuple[tuple[str, tuple[str, str]], ...] = ()
    """Each spelling of it that the database has, with the table and column."""
    is_free: bool = False
    """Whether it is only a guess that these words are a value."""

    @property
    def places(self) -> range:
        return range(self.first, self.end)

    @property
    def marks(self) -> tuple[str, ...]:
        """What stands for it in a wording."""
        return (self.kind, self.unit) if self.unit else (self.kind,)


@dataclass(frozen=True)
class Asked:
    text: str
    language: str
    words: tuple[Word, ...]
    values: tuple[Mention, ...]
    """Its numbers and periods. They may overlap, since 2025 is both."""

    @functools.cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(word.key for word in self.words)

    def source(self, first: int, end: int) -> str:
        return self.text[self.words[first].start : self.words[end - 1].end]


def today() -> datetime.date:
    return datetime.date.today()


def words_of(text: str, start: int = 0, end: int | None = None) -> tuple[Word, ...]:
    """Punctuation is left out. Signs stay, since B+ is not B."""
    found = []
    for word in _WORD.finditer(text, start, len(text) if end is None else end):
        around_it = text[max(word.start() - 1, 0) : word.start()] + text[word.end() :][:1]
        is_hyphen = word[0] == "-" and len(around_it) == 2 and around_it.isalnum()
        if not (is_hyphen or word[0] in _SILENT):
            found.append(Word(word[0].casefold(), word[0], *word.span()))
    return tuple(found)


def asked(problem: str, day: datetime.date, *, whole: bool = False) -> Asked | None:
    """Relative periods are read against `day`. Greetings are left out, unless it is `whole`."""
    if len(problem) > LONGEST_QUESTION:
        return None
    text = unicodedata.normalize("NFC", " ".join(problem.split()))
    words = words_of(text) if whole else words_of(text, *vocabulary.without_courtesies(text))
    if not 0 < len(words) <= MOST_WORDS:
        return None
    return Asked(text, read(text).language, words, tuple(_values(text, words, day)))


def marks_of(question: Asked, mentions: Iterable[Mention]) -> tuple[str, ...]:
    """Its wording, if these are its arguments. One that it repeats is no word of the wording."""
    spelt: list[tuple[str, ...]] = [(key,) for key in question.keys]
    mentions, keys = list(mentions), question.keys
    for mention in mentions:
        spelt[mention.first : mention.end] = [mention.marks] + [()] * (len(mention.places) - 1)
    for mention in mentions:
        words = [(key,) for key in keys[mention.first : mention.end]]
        source = question.source(mention.first, mention.end)
        for at in range(mention.end, len(keys) - len(words) + 1):
            is_echo = spelt[at : at + len(words)] == words
            if is_echo and question.source(at, at + len(words)) == source:
                spelt[at : at + len(words)] = [(ECHO,)] + [()] * (len(words) - 1)
    return tuple(mark for some in spelt for mark in some)


def singulars(word: str) -> list[str]:
    """What it may be the English plural of."""
    endings = [("ies", "y"), ("es", ""), ("s", "")] if len(word) > 3 and word.isalpha() else []
    return [word.removesuffix(old) + new for old, new in endings if word.endswith(old)]


def spells(keys: Sequence[str], value: Sequence[str]) -> bool:
    """Whether these words are the value's, or its plural."""
    is_alike = len(keys) == len(value) and tuple(keys[:-1]) == tuple(value[:-1])
    return is_alike and value[-1] in (keys[-1], *singulars(keys[-1]))


def is_mark(word: str) -> bool:
    return len(word) > 1 and word[0] == "<"


def _values(text: str, words: tuple[Word, ...], day: datetime.date) -> Iterator[Mention]:
    def places(start: int, end: int) -> tuple[int, int] | None:
        """Part of a word, as the 10 of 10:30 is, spells nothing."""
        inside = [at for at, word in enumerate(words) if word.start < end and word.end > start]
        is_whole = inside and words[inside[0]].start >= start and words[inside[-1]].end <= end
        return (inside[0], inside[-1] + 1) if is_whole else None

    def period(span: tuple[int, int], value: Period, **more: Any) -> Mention:
        """With the preposition that "in March" has and "last month" has not."""
        is_led = span[0] > 0 and words[span[0] - 1].key in (
            *_BEFORE_PERIODS,
            *["over"] * (value.grain == "days"),
        )
        return Mention(span[0] - is_led, span[1], PERIOD, value, **more)

    scanned = read(text)
    dates = [token for token in scanned.tokens if token.kind == "date"]
    for spelt in periods_in(text, scanned.language, day):
        is_part = any(t.start <= spelt.start and spelt.end <= t.end for t in dates)
        if not is_part and (span := places(spelt.start, spelt.end)):
            yield period(span, spelt.period, is_relative=spelt.is_relative, doubt=spelt.doubt)
    for token in scanned.tokens:
        if token.kind not in ("number", "date") or not (span := places(token.start, token.end)):
            continue
        values = dict.fromkeys(shown(reading.value) for reading in token.readings)
        doubt = f'"{token.text}" may be {" or ".join(values)}' if len(values) > 1 else None
        if isinstance(token.value, datetime.date):
            yield period(span, around(token.value, "day"), doubt=doubt)
            continue
        # In English, 1,200 is no decimal.
        doubt = None if scanned.language == "en" and "," in token.text else doubt
        if text[token.start - 1 : token.start] + text[token.end : token.end + 1] == "()":
            doubt = f'"({token.text})" may be a negative amount'
        yield Mention(*span, NUMBER, token.number, "".join(token.units[:1]), doubt=doubt)
        if token.text.isdecimal() and int(token.text) in _YEARS:
            yield period(span, around(datetime.date(int(token.text), 1, 1), "year"))

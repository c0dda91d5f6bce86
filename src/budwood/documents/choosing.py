"""Which pages a question needs, and what each of them is asked."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from budwood.documents.archive import Archive, Source
from budwood.documents.finding import Finder, Found
from budwood.search.languages import key_words
from budwood.search.words import words

DEFAULT_PAGES = 2
SEVERAL_PAGES = 6
SUMMARY_PAGES = 12

# Chosen on the benchmark's tuning split: see docs/benchmarks.md.
_LEAST_COVERAGE = 0.3
_LEAST_NEARNESS = 0.2
# How far a page's score may lie behind the best, and the page still be read.
_MARGIN, _MARGIN_FOR_A_LIST = 0.15, 0.25

_SUMMARY = re.compile(
    r"(?i)\b(?:summari[sz]e|sum up|the gist|tl;?dr|"
    # "A summary dismissal" is no request for one.
    r"(?:an? (?:\w+ )?(?=\w+(?:\W*$|[,.:;]| (?:of|on|about|for|from|in|please)\b))|^)"
    r"(?:summary|overview)|"
    r"(?:main|key) points|zusammenfass\w+|fasse?\b(?=.*\bzusammen\b)|zusammen(?=\W*$)|überblick|"
    r"résume\w*|resumen?(?= (?:el|l[ao]s?|del?)\s)|resumir)\b|^what (?:is|are)(?= .* about\W*$)|"
    r"请?(?:总结|概括|摘要)(?:一下)?(?:这[个份篇])?(?:文[档件章])?"
)
_ANY_DOCUMENT = frozenset(
    words(
        """document file text book handbook manual paper report article whole entire please give
        write short brief briefly few sentences pdf dokument datei bitte kurz"""
    )
)
_LIST = re.compile(
    r"(?i)^\W*(?:please )?(?:list|enumerate|name (?:all|every|the)|liste|nenne)\b|"
    r"\ba list of\b|\b(?:what|which) (?:\w+ ){0,3}(?:are|were) (?:all\b|there\b)|"
    r"^what are the\b|^(?:what|which) (?:kinds|types|sorts) of\b|\bwelche\b.*\bgibt es\b|列出|哪些"
)
_COMPARING = re.compile(
    r"(?i)\b(?:compar\w+|differ\w*|versus|vs|both|than|vergleich\w*|unterschied\w*)\b|比较|区别"
)
_CHOICE = re.compile(
    r"(?i)(?:which|who|what|is|does|do)\b(?>.*?\b(?:more|less|\w{3,}er)\b).*\bor\b"
)
_BETWEEN_THINGS = re.compile(
    r"(?i)\b(?:and|or|than|versus|vs\.?|(?:compared? )?with|compared? to|differs? from|"
    r"und|oder|mit)(?=\s)|[和与或]"
)
_BEFORE_THINGS = re.compile(r"(?i).*(?:[,:]|\b(?:between|compare|zwischen|vergleiche))(?=\s)")
_BETWEEN_QUESTIONS = re.compile(
    r"(?i)(?<=[?？;])\s*|,? (?:and|und) (?=(?:wh(?:o|at|en|ere|ich|y)|how|wer|was|wann|wo|wie)\b)"
)


@dataclass(frozen=True)
class Reading:
    source: Source
    question: str


@dataclass(frozen=True)
class Plan:
    readings: list[Reading]
    combines: bool = False
    """If not, the first page that has an answer gives it."""


def plan_for(question: str, finder: Finder, most: int | None) -> Plan:
    """With no readings if no page fits."""
    is_summary = bool(_SUMMARY.search(question))
    with finder.data.snapshot():
        pages = (
            _whole_documents(question, finder.archive, most or SUMMARY_PAGES) if is_summary else []
        )
    if pages:
        return _from_all([Reading(page, "Summarise the file in two sentences.") for page in pages])
    if len(readings := _for_parts(question, finder)[: most or SEVERAL_PAGES]) > 1:
        return Plan(readings, combines=True)
    found = finder.find(_SUMMARY.sub("", question).strip() or question)
    if is_summary or _LIST.search(question):
        pages = _best(found, _MARGIN_FOR_A_LIST)[: most or SEVERAL_PAGES]
        return _from_all([Reading(page, question) for page in pages])
    return Plan(
        [Reading(page, question) for page in _best(found, _MARGIN)[: most or DEFAULT_PAGES]]
    )


def topic_of(question: str) -> str:
    """Without what marks its kind, so that it can stand inside another question."""
    for mark in (_SUMMARY, _LIST, _COMPARING, _BETWEEN_QUESTIONS):
        question = mark.sub(" ", question)
    return " ".join(re.sub("[?？;]", " ", question).split()).strip(".")


def _from_all(readings: list[Reading]) -> Plan:
    return Plan(readings, combines=len(readings) > 1)


def _best(found: Sequence[Found], margin: float) -> list[Source]:
    fitting = [
        one
        for one in found
        if one.match.coverage >= _LEAST_COVERAGE or (one.match.nearness or 0) >= _LEAST_NEARNESS
    ]
    near = (one.source for one in fitting if one.match.score >= fitting[0].match.score - margin)
    # Copies of a file have the same pages.
    distinct: dict[str, Source] = {}
    for source in near:
        distinct.setdefault(source.text, source)
    return list(distinct.values())


def _for_parts(question: str, finder: Finder) -> list[Reading]:
    """The best page for each question within it, or for each thing that it compares."""
    parts = {part: part for part in _parts(_BETWEEN_QUESTIONS.split(question))}
    if len(parts) < 2 and (_COMPARING.search(question) or _CHOICE.match(question)):
        first, *others = _BETWEEN_THINGS.split(question)
        lead = found[0] if (found := _BEFORE_THINGS.match(first)) else ""
        # Shown the whole question, a model says only that its page lacks the other thing.
        aspect = f' It is for a comparison: "{lead[:-1]}?"' if lead.endswith((",", ":")) else ""
        things = _parts([first.removeprefix(lead), *others])
        parts = {thing: f"What does the file say about {thing}?{aspect}" for thing in things}
    by_page: dict[Source, list[str]] = {}
    for part, asked in parts.items() if len(parts) > 1 else ():
        for page in _best(finder.find(part), 0.0)[:1]:
            by_page.setdefault(page, []).append(asked if "?" in asked else f"{asked}?")
    return [Reading(page, "\n".join(own)) for page, own in by_page.items()]


def _parts(texts: list[str]) -> list[str]:
    return [text.strip(" ,.;?？") for text in texts if key_words(text)][:SEVERAL_PAGES]


def _whole_documents(question: str, archive: Archive, most: int) -> list[Source]:
    """The pages of the documents that it names, evenly spaced if they are too many."""
    topic = set(key_words(_SUMMARY.sub("", question)))

    def names(path: str) -> set[str]:
        return set(words(f"{PurePath(path).name} {archive.title(path)}"))

    fits = {
        document.path: len(topic & name)
        for document in archive.documents()
        if topic - _ANY_DOCUMENT <= (name := names(document.path))
    }
    best = max(fits.values(), default=0)
    items = [item for path, fit in fits.items() if fit == best for item in archive.pages_of(path)]
    if len(items) > most:
        logging.getLogger("budwood").warning(
            "The summary rests on %d of %s pages, evenly spaced. --pages raises that.",
            most,
            f"{len(items):,}",
        )
        items = [items[at * len(items) // most] for at in range(most)]
    return list(map(archive.source, items))

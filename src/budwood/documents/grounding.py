"""Finding, for each sentence of a reply, the sentences of the pages that support it.

The model is not asked for quotations, since it would invent those too. They are cut from the pages.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from budwood.documents.archive import Source
from budwood.search.languages import key_words, language_of, names_in
from budwood.search.meaning import Nearness
from budwood.search.passages import sentences
from budwood.search.words import root, words

UNSUPPORTED = "[not in the documents]"

# Chosen on the benchmark's tuning split: see docs/benchmarks.md.
_LEAST_NEW_SHARE = 0.6
_LEAST_SHARE, _ENOUGH_WORDS = 0.4, 3
_LEAST_NEARNESS = 0.4
_MOST_QUOTES = 3

# What replies are wrapped in.
_FRAME = """yes no ja nein oui non sí according based file document text page state mention say
    provide specify indicate describe answer question information following however therefore
    include summary will may laut datei dokument"""
_DECLINING = re.compile(
    r"(?i)\b(?:documents?|files?|texts?|passage|excerpt|information|it)(?: \w+){0,2} "
    r"(?:(?:do|does|did)(?: not|n['’]t) (?:\w+ly )?(?:say|mention|state|specify|provide|contain|"
    r"give|discuss|address|have (?:any )?information|include (?:any )?information)|"
    r"(?:has|have|says?|contains?|provides?) no(?:thing)?\b)|"
    r"\bno (?:\w+ )?(?:information|mention)\b|"
    r"\bnot (?:\w+ly )?(?:mentioned|specified|stated|discussed)\b|"
    r"\bnot (?:\w+ly )?\w+ (?:in|by) the (?:provided |given )?(?:documents?|files?|text)\b|"
    r"\b(?:document|file|text) (?:only )?(?:discusses|covers|is about)\b.*, (?:but )?not\b|"
    r"\bcannot (?:be )?(?:determined?|answer(?:ed)?)\b|"
    r"\bI (?:can(?:not|['’]t)|do(?: not|n['’]t)|could(?: not|n['’]t)|am (?:sorry|unable))\b|"
    r"\bkeine (?:\w+ )?(?:Informationen|Angaben?)\b|\bnicht (?:erwähnt|genannt|angegeben)\b|"
    r"(?:没有|未)(?:提[到及供]|说明)"
)
_YES_OR_NO = re.compile(r"(?i)\W*(?:yes|no|ja|nein|oui|non|sí)\W*")
_ITEM_MARK = re.compile(r"^\W*\d{1,2}[.)]\s|\[\d+\]")
_SPELT_OUT = re.compile(r"\b([A-Z]{2,8}) \(([^()]{1,100})\)")
_NUMBER = re.compile(r"(\d+(?:[.,]\d+)*)(k\b)?")


@dataclass(frozen=True)
class Support:
    claim: str
    """A sentence of the answer."""
    quote: str
    """A sentence of the page, letter for letter."""
    path: str
    location: str


@dataclass(frozen=True)
class Claim:
    text: str
    end: int
    """In the reply."""
    quotes: list[tuple[Source, str]]
    declines: bool
    """It says that the page lacks something."""
    is_empty: bool
    """It has nothing that could be looked for, as a bare "Yes." has not."""

    @property
    def is_unsupported(self) -> bool:
        return not (self.quotes or self.declines or self.is_empty)


class Checker:
    """For one reply."""

    def __init__(self, question: str, pages: Sequence[Source], nearness: Nearness | None) -> None:
        self._question, self._nearness = question, nearness
        self._language = language_of(" ".join(page.text for page in pages))
        self._asked = _terms(question, language_of(question))
        self._sentences = {
            (page, sentence): _terms(sentence, self._language)
            for page in pages
            for sentence in sentences(page.text)
        }
        names = " ".join(PurePath(page.path).stem for page in pages)
        self._held = _terms(names, self._language).union(*self._sentences.values())
        self._claims: list[Claim] = []

    def begun(self, reply: str) -> list[Claim]:
        """Those of a reply that is still being written: all but its last sentence."""
        return self._go_on(reply, slice(-1))

    def whole(self, reply: str) -> list[Claim]:
        """Those of a reply that has ended. A bare yes or no stands for the question."""
        claims = self._go_on(reply, slice(None))
        if len(claims) == 1 and _YES_OR_NO.fullmatch(claims[0].text):
            return [replace(claims[0], quotes=self._quotes(self._question), is_empty=False)]
        return claims

    def _go_on(self, reply: str, ended: slice) -> list[Claim]:
        end = self._claims[-1].end if self._claims else 0
        for text in sentences(reply[end:])[ended]:
            end = reply.index(text, end) + len(text)
            self._claims.append(self._claim(text, end))
        return self._claims[:]

    def _claim(self, text: str, end: int) -> Claim:
        plain = _SPELT_OUT.sub(_acronym_alone, _ITEM_MARK.sub("", text))
        phrase = _DECLINING.search(plain)
        # A page may itself say that something is not stated.
        declines = phrase is not None and not any(phrase[0] in own for _, own in self._sentences)
        is_empty = not self._said(plain) or plain.rstrip("* ").endswith(":")
        quotes = [] if declines or is_empty else self._quotes(plain)
        return Claim(text, end, quotes, declines, is_empty)

    def _said(self, claim: str) -> set[str]:
        language = language_of(f"{self._question} {claim}")
        return _terms(claim, language) - set(map(root, words(_FRAME)))

    def _quotes(self, claim: str) -> list[tuple[Source, str]]:
        said, language = self._said(claim), language_of(claim) or language_of(self._question)
        new = said - self._asked
        is_translated = bool(language and self._language and language != self._language)
        # A translation spells names in its own way.
        names = "" if is_translated else " ".join(names_in(claim))
        strict = {term for term in new if term.isdigit()} | new & _terms(names, language)
        if not (said and self._sentences and strict <= self._held):
            return []
        found = new & self._held
        is_about_the_page = (
            len(said & self._held) >= _LEAST_SHARE * len(said) or len(found) >= _ENOUGH_WORDS
        )
        if is_about_the_page and len(found) >= _LEAST_NEW_SHARE * len(new):
            quotes = self._by_words(said, new)
            headings = (quote for quote in self._sentences if _is_heading(quote[1]))
            covered = set[str]().union(*(self._sentences[one] for one in (*quotes, *headings)))
            is_enough = covered & new or len(covered & said) >= _LEAST_NEW_SHARE * len(said)
            if quotes and is_enough and all(term in covered for term in strict if term.isdigit()):
                return quotes
        # A wrong answer is near in meaning to the right one, so this cannot vouch for new words.
        if not is_translated and found != new:
            return []
        return self._by_meaning(claim, strict | set(filter(str.isdigit, said)))

    def _by_words(self, said: set[str], new: set[str]) -> list[tuple[Source, str]]:
        """The sentence with most of the claim, and others while they hold much of the rest."""
        quotes, left = list[tuple[Source, str]](), set(said)

        def gain(quote: tuple[Source, str]) -> float:
            # A heading repeats the question's words, and seldom answers it.
            terms = self._sentences[quote] & (new if _is_heading(quote[1]) else self._held)
            # A number alone, in a sentence on something else, is chance.
            is_on_topic = len(terms & (said | self._asked)) > 1
            weights = (
                (4 if term.isdigit() and is_on_topic else 2) if term in new else 1
                for term in terms & left
            )
            return sum(weights) + 0.2 * len(terms & self._asked) - 0.001 * len(terms)

        while len(quotes) < _MOST_QUOTES:
            best = max(self._sentences, key=gain)
            if not self._sentences[best] & left or (quotes and gain(best) < 3.5):
                break
            quotes.append(best)
            left -= self._sentences[best]
        return quotes

    def _by_meaning(self, claim: str, strict: set[str]) -> list[tuple[Source, str]]:
        quotes = [quote for quote, terms in self._sentences.items() if strict <= terms]
        if not (self._nearness and quotes):
            return []
        (row,) = self._nearness([claim], [sentence for _, sentence in quotes])
        return [quotes[row.index(max(row))]] if max(row) >= _LEAST_NEARNESS else []


def answers(claims: Sequence[Claim]) -> bool:
    """Once this holds for a reply's first sentences, it holds for the reply."""
    return any(claim.quotes for claim in claims) and not claims[0].declines


def pages_cited(claims: Sequence[Claim]) -> list[Source]:
    """In the order of their first citation, which gives them their numbers."""
    return list(dict.fromkeys(page for claim in claims for page, _ in claim.quotes))


def marked(reply: str, claims: Sequence[Claim], *, with_numbers: bool) -> str:
    """Up to the last claim, with a mark on each that lacks support, and its pages' numbers."""
    parts, start, numbered = [], 0, pages_cited(claims) if with_numbers else []
    for claim in claims:
        pages = {page for page, _ in claim.quotes}
        numbers = "".join(f"[{at}]" for at, page in enumerate(numbered, 1) if page in pages)
        mark = UNSUPPORTED if claim.is_unsupported else numbers
        parts += [reply[start : claim.end], f" {mark}" * bool(mark)]
        start = claim.end
    return "".join(parts).lstrip()


def _acronym_alone(found: re.Match[str]) -> str:
    """Models like to spell one out, with names that the page lacks."""
    return found[1] if "".join(filter(str.isupper, found[2])) == found[1] else found[0]


def _is_heading(sentence: str) -> bool:
    return sentence.startswith("#")


def _terms(text: str, language: str | None) -> set[str]:
    """The roots of its key words, and its numbers as bare digits, however they are written."""
    from text_to_num import alpha2digit

    if language != "zh":
        text = alpha2digit(text.replace("-", " "), language or "en", threshold=1.5)
    numbers = {
        (re.sub("[.,]", "", digits) + "000" * bool(thousands)).lstrip("0")
        for digits, thousands in _NUMBER.findall(text)
    }
    stems = key_words(re.sub(r"\d+(?:st|nd|rd|th|k)?", " ", text), language or "en")
    # A single ideograph is too common to be a root.
    return {stem if language == "zh" else root(stem) for stem in stems} | numbers - {""}

"""The words of grammar in a few languages, which tell the language and nothing of the topic."""

import functools
import re

from budwood.search.words import words

_GRAMMAR = {
    "en": """a about after all also am an and any anybody anyone are as at be because been before
        being between both but by can could d did do does doing don doesn each for from get got had
        has have he her here him his how i if in into is isn it its just ll m many me might more
        most much must my no not of on or our re s shall she should so some someone such t than that
        the their them then there these they this those to us ve was we were what when where
        whether which while who whom whose why with would you your""",
    "de": """aber als am an auch auf aus bei bin bis da darf das dass dem den der des die diese
        dieser dieses du durch ein eine einem einen einer eines er es für gibt haben hat hatte ich
        ihr ihre im in ist kann können man mein meine mich mir mit muss nach nicht oder sein seine
        sich sie sind um und uns unser vom von vor wann war waren warum was welche welchem welchen
        welcher welches wem wen wenn wer werden wie viel viele wir wird wo wurde wurden zu zum
        zur einige über weshalb wieso wofür womit worüber wozu""",
    "fr": """à au aux avec ce ces combien comment d dans de des du elle en est et il ils je l la le
        les mon ne nous ou où par pas peut pour pourquoi qu quand que quel quelle quelles quels qui
        se son sont sur un une vous""",
    "es": """a al como con cuál cuándo cuánto cuántos de del dónde el en es está la las lo los mi no
        o para por puedo que quién se son su un una y""",
    "zh": "什么 哪里 哪个 多少 是什 为什",
}
_WORD_INSIDE_A_SENTENCE = re.compile(r"(?<=[\w,] )[^\W\d_]{3,40}\b")
_GERMAN_LETTER = re.compile("[äöüß]")
_HAN = re.compile("[\u3400-\u9fff]")


def language_of(text: str) -> str | None:
    """The one whose grammar the text has most of, if it has any."""
    if 4 * len(_HAN.findall(text)) > len(text):
        return "zh"
    stems = words(text)
    counts = {name: sum(map(_grammar(name).__contains__, stems)) for name in _GRAMMAR}
    counts["de"] += bool(_GERMAN_LETTER.search(text))
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def key_words(text: str, language: str | None = None) -> list[str]:
    """The stems that say what it is about, each once and in order."""
    grammar = _grammar(language or language_of(text) or "en")
    return [stem for stem in dict.fromkeys(words(text)) if stem not in grammar]


def names_in(text: str) -> list[str]:
    """By their capitals, which German gives to every noun, and a title to every word."""
    if language_of(text) == "de" or not any(word.islower() for word in text.split()):
        return []
    return list(dict.fromkeys(w for w in _WORD_INSIDE_A_SENTENCE.findall(text) if w[0].isupper()))


@functools.cache
def _grammar(language: str) -> frozenset[str]:
    return frozenset(words(_GRAMMAR[language]))

"""A text's sentences, which are quoted, and its passages, which are embedded."""

import re

FORMAT = 1
"""Raise it with any change to `passages`, so that stored vectors are made again."""

_PASSAGE = 300
_LONGEST_SENTENCE = 500
# An ideograph costs a model about as much as a short word does.
_IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_HEADING = re.compile(r"#{1,6} +(.+)")
_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "St", "Prof", "No", "Nr", "vs", "ca", "bzw", "approx")
_ABBREVIATION = "".join(rf"(?<!\b{word}\.)" for word in (*_ABBREVIATIONS, r"[^\W\d]"))
_ITEM_NUMBER = r"(?<!^\d\.)(?<!^\d\d\.)(?<!^[ ]{2}\d\.)(?<!^[ ]{4}\d\.)"
_GERMAN_ORDINAL = r"(?<=\d\.)[ ](?:Ja[hn]|Febr|März|April|Mai\b|Ju[nl]i|August|Sept|Okt|Nov|Dez)"
# A line's end is not enough, since prose is often wrapped.
_BREAK = re.compile(
    rf"""(?:(?<=[.!?]){_ABBREVIATION}{_ITEM_NUMBER}(?!{_GERMAN_ORDINAL})
        |(?<=[.!?]["'”’)*_])|(?<=[.!?]\*\*))\s+(?=[^\sa-z])
    | (?<=[。！？])(?![”」』])
    | \n[ \t]*\n
    | \n(?=[ \t]*(?:[-*+•|] | \#{{1,6}}[ ] | \d{{1,3}}[.)][ ]))""",
    re.VERBOSE | re.MULTILINE,
)
# An embedder would cut off the end of a longer sentence.
_PIECE = re.compile(r"\S.{0,799}(?!\S)|\S{1,400}")
_LINK_TARGET = re.compile(r"(?<=\])\([^\s()]{1,500}\)")


def sentences(text: str) -> list[str]:
    """Each is a part of the text, letter for letter. So is a heading, an item or a table's row."""
    found: list[str] = []
    for part in _BREAK.split(text):
        first, _, rest = part.strip().partition("\n")
        for one in (first, rest) if _HEADING.match(first) else (part,):
            # Rows, logs and code have no full stops.
            found += one.split("\n") if len(one) > _LONGEST_SENTENCE and _are_rows(one) else [one]
    return [sentence.strip() for sentence in found if any(map(str.isalnum, sentence))]


def passages(text: str, title: str = "") -> list[str]:
    """A few sentences each, behind the heading that they stand under. There is at least one."""
    found: list[str] = []
    held = ""

    def close() -> None:
        nonlocal held
        if held:
            found.append(f"{title}: {held}" if title else held)
        held = ""

    for sentence in sentences(text):
        plain = " ".join(_LINK_TARGET.sub("", sentence).split())
        if heading := _HEADING.match(plain):
            close()
            title = heading[1][:100]
            continue
        for piece in _PIECE.findall(plain):
            if weight_of(held) + weight_of(piece) // 2 > _PASSAGE:
                close()
            held = f"{held} {piece}".strip()
    close()
    return found or [" ".join(text.split())]


def _are_rows(text: str) -> bool:
    """Wrapped prose breaks inside its clauses, so most of its lines begin with a small letter."""
    lines = text.split("\n")
    return 2 * sum(line.lstrip()[:1].islower() for line in lines) < len(lines) or "  " in text


def weight_of(text: str) -> int:
    """Its length, with an ideograph counted as three characters."""
    return len(text) + 2 * len(_IDEOGRAPH.findall(text))

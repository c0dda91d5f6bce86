"""TeX's bitmap fonts, which tell nothing of their glyphs but the places in its T1 encoding."""

import re
from itertools import islice

import pypdfium2
from pypdfium2 import raw

LETTERS = str.maketrans(
    {"\x10": "“", "\x11": "”", "\x15": "–", "\x16": "—"}
    | {"\x1b": "ff", "\x1c": "fi", "\x1d": "fl", "\x1e": "ffi", "\x1f": "ffl"}
)
# LiteParse drops the dashes, so that 2–3 becomes 23, and reads "ff" as "ft" and "fl" as "Th".
_MISREAD = re.compile("(?<=\\S)[\x15\x16]|\x1b|[\x1d\x1f](?=[a-z])")
_ANY = re.compile("[\x10-\x16\x1b-\x1f]")
_MOST_ASKED = 20


def is_used(page: pypdfium2.PdfTextPage, drawn: str) -> bool:
    """A bitmap font has no name."""
    return any(_is_nameless(page, found) for found in islice(_ANY.finditer(drawn), _MOST_ASKED))


def is_misread(drawn: str) -> bool:
    return bool(_MISREAD.search(drawn))


def _is_nameless(page: pypdfium2.PdfTextPage, found: re.Match[str]) -> bool:
    # PDFium counts in units of UTF-16, and counts a name's closing zero.
    at = len(found.string[: found.start()].encode("utf-16-le")) // 2
    index = raw.FPDFText_GetCharIndexFromTextIndex(page.raw, at)
    return bool(raw.FPDFText_GetFontInfo(page.raw, index, None, 0, None) <= 1)

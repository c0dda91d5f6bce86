"""Exponents and footnote marks. Only the place of each character tells them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from budwood.documents.readers.exponents import RAISED
from budwood.documents.readers.pdf.blocks import Block
from budwood.documents.readers.pdf.plain import origin

# Where one may begin. PDFium often puts a line break before it.
_START = re.compile(r"(?<=[^\s\d])\s{0,2}[-−–+]?\d|(?<=\d)\s{0,2}[-−–+]?[^\W_]")
_RISE = (0.2, 0.7)
"""In heights of the character before it."""
_SMALLER = 0.92
_LONGEST = 12
_CONTEXT = 24


class _Character(NamedTuple):
    x: float
    baseline: float
    right: float
    size: float


class _Raised(NamedTuple):
    before: str
    text: str
    x: float
    y: float


def mark_raised(blocks: Sequence[Block], page: pypdfium2.PdfTextPage, drawn: str) -> None:
    """Each is found again in the blocks by where it is, and by the letters before it."""
    for raised in _raised(page, drawn):
        near = sorted(blocks, key=lambda block: not block.box.holds(raised.x, raised.y))
        holding = [block for block in near if block.box.holds(raised.x, raised.y)]
        _mark(holding or near, raised, least_context=1 if holding else 6)


def _raised(page: pypdfium2.PdfTextPage, drawn: str) -> Iterator[_Raised]:
    # PDFium counts in units of UTF-16.
    text = re.sub("[\U00010000-\U0010ffff]", "??", drawn)
    left, _, _, top = page.page.get_cropbox()
    at = 0
    while found := _START.search(text, at):
        at = start = found.end() - len(found[0].lstrip())
        if origin(page, start)[2] <= origin(page, found.start() - 1)[2]:  # As nearly all are.
            at += 1
            continue
        base, first = _character(page, found.start() - 1), _character(page, start)
        if not (_is_above(first, base) and -base.size < first.x - base.right < base.size / 2):
            at += 1
            continue
        while at < min(start + _LONGEST, len(text)) and not text[at].isspace():
            if not _is_above(_character(page, at), base):
                break
            at += 1
        before = text[max(found.start() - _CONTEXT, 0) : found.start()]
        yield _Raised(before, text[start:at], base.x - left, top - base.baseline - base.size / 4)


def _is_above(one: _Character, base: _Character) -> bool:
    rise = one.baseline - base.baseline
    return _RISE[0] * base.size < rise < _RISE[1] * base.size and one.size < _SMALLER * base.size


def _character(page: pypdfium2.PdfTextPage, text_index: int) -> _Character:
    index, x, y = origin(page, text_index)
    box, matrix = raw.FS_RECTF(), raw.FS_MATRIX()
    raw.FPDFText_GetLooseCharBox(page, index, box)
    raw.FPDFText_GetMatrix(page, index, matrix)
    size = abs(raw.FPDFText_GetFontSize(page, index) * matrix.d)
    return _Character(x, y, box.right, size)


def _mark(blocks: Sequence[Block], raised: _Raised, *, least_context: int) -> None:
    """Punctuation and spaces are passed over, as LiteParse changes both."""
    before, own = (
        [re.escape(one) for one in unicodedata.normalize("NFKC", text) if one.isalnum()]
        for text in (raised.before, raised.text)
    )
    sign = r"[-+−]\s?" * (not raised.text[:1].isalnum())
    between = r"[^\w\ufdd0]{0,6}"
    exponent = sign + r"\W?".join(own) + "[-+−]?" * (raised.text[-1:] in "-+−–")
    rows = [row for block in blocks for row in block.rows]
    # The longest context that is there. What was drawn before may be in another cell.
    for start in range(len(before) - least_context + 1 if own else 0):
        context = r"[\W_]{0,6}".join(before[start:])
        pattern = re.compile(rf"({context}{between}?) ?({exponent})")
        for row in rows:
            for index, cell in enumerate(row):
                row[index], count = pattern.subn(rf"\1{RAISED[0]}\2{RAISED[1]}", cell, 1)
                if count:
                    return

"""A page's text in the order in which it is drawn, for a page whose layout is not understood."""

import ctypes
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import pypdfium2
from pypdfium2 import raw

from budwood.documents.readers.content import visible

_PARAGRAPH_STEP = 1.3
_LEAST_KEPT = 0.85
# Ideographs count one by one, as a line may break between any two.
_WORD = re.compile(r"[\u2e80-\ud7ff]|[^\W_\u2e80-\ud7ff]+")


def loses_words(drawn: str, laid_out: str) -> bool:
    all_, kept = (
        Counter(_WORD.findall(unicodedata.normalize("NFKC", visible(text))))
        for text in (drawn, laid_out)
    )
    return (all_ & kept).total() < _LEAST_KEPT * all_.total() - 2


def paragraphs(page: pypdfium2.PdfTextPage) -> Iterator[str]:
    """A PDF knows only lines. A step down that is wider than the page's usual one parts them."""
    lines, steps = [], []
    start, above = 0, None
    for line in page.get_text_range(errors="replace").split("\r\n"):
        end = start + len(line.encode("utf-16-le")) // 2
        if visible(line).strip():
            lines.append(line)
            steps.append(0.0 if above is None else above - origin(page, start)[2])
            # Not the start's height: PDFium joins two lines where a word is hyphenated.
            above = origin(page, end - 1)[2]
        start = end + 2
    down = sorted(step for step in steps if step > 1)
    usual = down[len(down) // 4] if down else 0.0
    paragraph: list[str] = []
    for line, step in zip(lines, steps, strict=True):
        if usual and paragraph and abs(step) > _PARAGRAPH_STEP * usual:
            yield "\n".join(paragraph)
            paragraph = []
        paragraph.append(line)
    if paragraph:
        yield "\n".join(paragraph)


def origin(page: pypdfium2.PdfTextPage, text_index: int) -> tuple[int, float, float]:
    """A character's own index, and where its baseline begins."""
    index = raw.FPDFText_GetCharIndexFromTextIndex(page.raw, text_index)
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(page.raw, index, x, y)
    return index, x.value, y.value

"""The text of a PDF, page by page."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pypdfium2
from liteparse import LiteParse
from liteparse.types import ParsedPage
from pypdfium2 import raw

from budwood.documents.readers import limits
from budwood.documents.readers.content import Content, Lines
from budwood.documents.readers.kinds import damaged, locked
from budwood.documents.readers.pdf import forms, plain, tex
from budwood.documents.readers.pdf.blocks import Block, Box, Piece, block_of, box_of
from budwood.documents.readers.pdf.grids import with_whole_tables
from budwood.documents.readers.pdf.raised import mark_raised
from budwood.documents.readers.pdf.writing import Writer
from budwood.documents.readers.reading import Reading
from budwood.util.errors import InputError
from budwood.util.extras import how_to_install

_BATCHES, _FEWEST_IN_BATCH, _MOST_IN_BATCH = 10, 25, 250
_MOST_PAGES_NAMED = 8
_MOST_STAMPED = 200
"""The characters that a scan may have all the same: a page's number, a stamp, a fax's line."""
_LEAST_COVERED = 0.5
_INSTALL = f"{how_to_install('ocr')}, and add the file again."
_NOWHERE = Box(0, 0, 0, 0)


def read_pdf(data: bytes, reading: Reading) -> Content:
    name, lines = reading.name, Lines(reading.name, "page")
    writer, scans, broken = Writer(lines), [], []
    told = False
    with closing(_open(data, name)) as document:
        _check_count(count := len(document), name)
        for number, parsed in _laid_out(data, count):
            reading.allow(limits.SECONDS * _batch_size(count) / _FEWEST_IN_BATCH, 0)
            try:
                page = document[number - 1]
            except pypdfium2.PdfiumError:
                broken.append(number)
                continue
            with closing(page):
                blocks = _blocks(page, parsed, writer)
                if _is_scan(parsed, blocks) and reading.ocr:
                    reading.tell(number - 1, count)
                    blocks, told = _recognised(page, reading, writer) or blocks, True
                elif _is_scan(parsed, blocks):
                    scans.append(number)
            writer.write(blocks, number)
    if told:
        reading.tell(count, count)
    if not lines.content().text:
        if scans:
            raise InputError(f"{name} is a scan, which needs OCR. {_INSTALL}")
        if broken:
            raise damaged(name)
    if scans:
        lines.warn(f"{name} has an image in place of text on {_pages(scans)}. For OCR: {_INSTALL}")
    if broken:
        lines.warn(f"{name} is damaged on {_pages(broken)}. Only the rest is read.")
    return lines.content()


def read_picture(data: bytes, reading: Reading) -> Content:
    if not reading.ocr:
        raise InputError(f"{reading.name} is a picture, which needs OCR. {_INSTALL}")
    from budwood.documents.readers.pdf.ocr import frames

    lines = Lines(reading.name, "page")
    writer = Writer(lines)
    for number, picture in enumerate(frames(data), 1):
        _check_count(number, reading.name)
        writer.write(_blocks_of_picture(picture, reading, writer), number)
    return lines.content()


def _open(data: bytes, name: str) -> pypdfium2.PdfDocument:
    # Not through PdfDocument(data), which blames a file of no pages for an earlier file's error.
    # PDFium borrows `data`, which the caller holds until it has closed the document.
    if handle := raw.FPDF_LoadMemDocument64(data, len(data), None):
        return pypdfium2.PdfDocument(handle)
    if raw.FPDF_GetLastError() in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
        raise locked(name)
    raise damaged(name)


def _check_count(pages: int, name: str) -> None:
    if pages > limits.MAX_PDF_PAGES:
        raise InputError(f"{name} has over {limits.MAX_PDF_PAGES:,} pages. Split it.")


def _laid_out(data: bytes, count: int) -> Iterator[tuple[int, ParsedPage | None]]:
    # It tells a PDF by its first bytes, and would hand any other file to LibreOffice.
    data = data[data.find(b"%PDF-") :]
    for batch in _parser(max_pages=count).parse_batches(data, _batch_size(count)) if count else ():
        pages = {page.page_num: page for page in batch.result.pages}
        if turns := [(number, turn) for number, page in pages.items() if (turn := _turn(page))]:
            targets = ",".join(str(number) for number, _ in turns)
            again = _parser(target_pages=targets, page_orientation_corrections=turns)
            pages |= {page.page_num: page for page in again.parse(data).pages}
        yield from ((n, pages.get(n)) for n in range(batch.start_page, batch.end_page + 1))


def _batch_size(count: int) -> int:
    """Each batch opens the file again, at a cost that grows with its pages."""
    return min(max(count // _BATCHES, _FEWEST_IN_BATCH), _MOST_IN_BATCH)


def _parser(**options: Any) -> LiteParse:
    return LiteParse(
        ocr_enabled=False,  # Its own would fetch its models.
        output_format="markdown",
        image_mode="off",
        quiet=True,
        continue_on_page_error=True,
        emit_word_boxes=True,
        extract_blocks=True,
        extract_form_fields=True,
        extract_links=False,
        include_complexity=True,
        keep_headers_footers=True,
        preserve_very_small_text=True,
        **options,
    )


def _turn(page: ParsedPage) -> int:
    """The angle of most of its text. A wide table is often set sideways."""
    letters = Counter({0: 0})
    for item in page.text_items:
        letters[round(item.rotation / 90) % 4 * 90] += len(item.text)
    return letters.most_common(1)[0][0]


def _blocks(page: pypdfium2.PdfPage, parsed: ParsedPage | None, writer: Writer) -> list[Block]:
    blocks = _arranged(parsed, writer) if parsed else []
    with closing(page.get_textpage()) as text:
        drawn = text.get_text_range(errors="replace")
        letters = tex.LETTERS if tex.is_used(text, drawn) else {}
        is_spoilt = not blocks or (letters and tex.is_misread(drawn))
        if is_spoilt or plain.loses_words(drawn, " ".join(block.text for block in blocks)):
            blocks = [Block(_NOWHERE, [[one.translate(letters)]]) for one in plain.paragraphs(text)]
        mark_raised(blocks, text, drawn)
    if parsed and parsed.form_fields:
        entered = "\n".join(forms.entries(parsed.form_fields, _pieces(parsed)))
        blocks += [Block(_NOWHERE, [[entered]])] if entered else []
    return blocks


def _arranged(parsed: ParsedPage, writer: Writer) -> list[Block]:
    blocks = [block for block in map(block_of, parsed.blocks or ()) if block.text.strip()]
    blocks = with_whole_tables(blocks, _pieces(parsed), writer.columns)
    # LiteParse leaves out what stands sideways on an upright page, such as an axis's label.
    text = " ".join(block.text for block in blocks)
    turned = (item.text.strip() for item in parsed.text_items if round(item.rotation) % 360)
    left_out = "\n".join(one for one in turned if one not in text)
    return [*blocks, Block(_NOWHERE, [[left_out]])] if left_out else blocks


def _pieces(parsed: ParsedPage) -> list[Piece]:
    return [
        Piece(box_of(one), one.text.strip(), tuple(Piece(box_of(w), w.text) for w in one.words))
        for one in parsed.text_items
        if one.text.strip()
    ]


def _is_scan(parsed: ParsedPage | None, blocks: list[Block]) -> bool:
    """Its words are in a picture, or drawn as outlines. A blank page is none."""
    if not (parsed and (found := parsed.complexity)):
        return False
    characters = sum(len(block.text) for block in blocks)
    if found.full_page_image or found.image_coverage >= _LEAST_COVERED:
        return characters <= _MOST_STAMPED
    return not characters and (found.image_block_count > 0 or "vector-text" in found.reasons)


def _recognised(page: pypdfium2.PdfPage, reading: Reading, writer: Writer) -> list[Block]:
    from budwood.documents.readers.pdf.ocr import LONGEST_SIDE

    picture = page.render(scale=LONGEST_SIDE / max(page.get_size())).to_pil()
    return _blocks_of_picture(picture, reading, writer)


def _blocks_of_picture(picture: Any, reading: Reading, writer: Writer) -> list[Block]:
    from budwood.documents.readers.pdf.ocr import recognised

    reading.allow(limits.SECONDS_FOR_EACH_SCAN, limits.OCR_MEMORY_BYTES)
    typeset = recognised(picture)
    pages = (parsed for _, parsed in _laid_out(typeset, 1) if parsed) if typeset else ()
    return [block for parsed in pages for block in _arranged(parsed, writer)]


def _pages(numbers: list[int]) -> str:
    named = ", ".join(map(str, numbers[:_MOST_PAGES_NAMED]))
    more = len(numbers) - _MOST_PAGES_NAMED
    return f"page{'s' * (len(numbers) > 1)} {named}" + f" and {more:,} more" * (more > 0)

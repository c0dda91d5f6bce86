import io

import pypdfium2
import pytest

from budwood.documents.readers import reader
from tests.documents.files import PICTURE, at, pdf

HEADER = "| Date | Item | Paid out | Paid in |\n|---|---|---|---|\n"


@pytest.fixture
def no_ocr(monkeypatch):
    monkeypatch.setattr(reader, "has_ocr", lambda: False)


def grid(rows, *, ruled=False):
    drawn = b""
    for index, row in enumerate(rows):
        y = 700 - 16 * index
        for x, text in zip((60, 150, 300, 420), row, strict=True):
            drawn += at(x, y, text) * bool(text)
        if ruled:
            drawn += b"55 %d 90 16 re 145 %d 150 16 re 295 %d 120 16 re 415 %d 99 16 re S\n" % (
                (y - 4,) * 4
            )
    return drawn


def ledger(days):
    return [(f"{n} May", "Mulch", *(f"{n}.50", "")[:: -1 if n % 2 else 1]) for n in days]


def written(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


TITLES = ("Date", "Item", "Paid out", "Paid in")


def test_a_pdf_is_cited_by_page_and_a_blank_one_is_no_scan(pages, caplog):
    found = pages("named.txt", pdf(["Größe matters."], [], ["Wait."]))
    assert (found, caplog.text) == ([("page 1", "Größe matters."), ("page 3", "Wait.")], "")


def test_pdfs_with_a_password_or_no_text(read, refused):
    assert read("a.pdf", pdf(["Open"], password=b"")).text == "Open"
    refused("a.pdf", pdf(["Shut"], password=b"secret"), "needs a password")
    refused("a.pdf", pdf(), "no text|damaged")
    refused("a.pdf", pdf([], [" "]), "is empty")


def test_a_pdf_with_a_damaged_page(read, caplog):
    data = pdf(["One"], ["Two"]).replace(b"5 0 R 7 0 R", b"5 0 R 0 0 R")
    assert read("a.pdf", b"\r\n" + data).text == "One"
    assert "damaged on page 2." in caplog.text


@pytest.mark.parametrize("ruled", [False, True])
def test_a_table_keeps_its_columns_and_its_header_on_every_page(pages, ruled):
    # The last page has no value in one column.
    parts = ledger([1, 2]), ledger(range(3, 9)), ledger([9, 11, 13])
    drawn = [grid([TITLES, *parts[0]], ruled=ruled), *(grid(one, ruled=ruled) for one in parts[1:])]
    found = pages("a.pdf", pdf(*(page + at(280, 30, "Ledger") for page in drawn)))
    assert [text for _, text in found] == [f"{HEADER}{written(one)}\n\nLedger" for one in parts]


def test_a_cell_that_wraps_does_not_end_its_table(read):
    rows = ledger(range(1, 9))
    drawn = grid([TITLES, *rows[:4], ("", "for the east field", "", ""), *rows[4:]])
    rows[3] = ("4 May", "Mulch for the east field", "4.50", "")
    assert read("a.pdf", pdf(drawn)).text == HEADER + written(rows)


def test_a_small_table_in_one_of_two_columns(read):
    prose = b"".join(
        at(x, 700 - 12 * n, "the season is long and the work is hard")
        for x, count in ((60, 20), (320, 8))
        for n in range(count)
    )
    rows = [("Grade", "Days", "Pay"), ("A", "20", ""), ("B", "", "300"), ("C", "25", "410")]
    cells = ((x, y, text) for y, row in enumerate(rows) for x, text in enumerate(row) if text)
    drawn = b"".join(at(320 + 65 * x, 585 - 12 * y, text) for x, y, text in cells)
    assert f"|---|\n{written(rows[1:])}" in read("a.pdf", pdf(prose + drawn)).text


def test_a_new_table_on_the_next_page_keeps_its_own_header(pages):
    other = ("Day", "Crop", "Sown", "Sold")
    found = pages("a.pdf", pdf(*(grid([one, *ledger(range(1, 5))]) for one in (TITLES, other))))
    assert found[1][1].startswith(written([other]))


def test_a_table_that_is_set_sideways(read):
    rows = ledger(range(1, 7))
    drawn = b"0 1 -1 0 800 0 cm\n" + grid([TITLES, *rows])
    assert read("a.pdf", pdf(drawn)).text == HEADER + written(rows)


def test_words_that_stand_sideways_in_the_margin_are_kept(read):
    prose = b"".join(
        at(90, 700 - 12 * n, "the season is long and the work is hard") for n in range(9)
    )
    assert (
        "Draft of May"
        in read("a.pdf", pdf(prose + b"0 1 -1 0 30 400 cm " + at(0, 0, "Draft of May"))).text
    )


def test_columns_that_are_drawn_row_by_row_are_read_one_after_the_other(read):
    left = ["The upper orchard is mown", "from April until the end of", "June by the old tractor."]
    right = [
        "The lower orchard is never",
        "mown and stays closed during",
        "the whole of the spring.",
    ]
    drawn = b"".join(
        at(60, 700 - 14 * n, one, 11) + at(320, 700 - 14 * n, other, 11)
        for n, (one, other) in enumerate(zip(left, right, strict=True))
    )
    assert read("a.pdf", pdf(drawn)).text == f"{' '.join(left)}\n\n{' '.join(right)}"


def test_exponents_stay_apart_and_plain_numbers_stay_whole(read):
    def up(text):
        return f"/F 7 Tf 4 Ts ({text}) Tj /F 11 Tf 0 Ts"

    shown = f"(Lot 106 holds 10) Tj {up(6)} ( spores, or 10) Tj {up(-4)} ( g a m) Tj {up(2)}"
    text = read("a.pdf", pdf(f"BT /F 11 Tf 60 700 Td {shown} ET".encode())).text
    assert text == "Lot 106 holds 10^6 spores, or 10^-4 g a m^2"


def test_a_form_gives_each_value_beside_its_label(read):
    fields = [
        "/FT/Tx/T(f1)/V(Quillon Farm)/Rect[170 695 370 712]",
        "/FT/Tx/T(f2)/Rect[170 665 370 682]",
        "/FT/Btn/T(f3)/V/Yes/AS/Yes/AP<</N<</Yes 6 0 R>>>>/Rect[60 637 72 649]",
        "/FT/Btn/T(f4)/V/Off/AS/Off/Rect[200 637 212 649]",
    ]
    labels = at(60, 700, "Customer:") + at(60, 670, "Phone:")
    labels += at(76, 640, "Deliver") + at(216, 640, "Collect")
    text = read("a.pdf", pdf(labels, fields=fields)).text
    assert text.endswith("\n\nCustomer: Quillon Farm\n☒ Deliver\n☐ Collect")


def test_without_ocr_a_scan_is_named(read, refused, no_ocr, caplog):
    scan = PICTURE + at(280, 20, "Page 2 of 2")
    assert read("a.pdf", pdf(["The terms follow."], scan)).text.startswith("The terms follow.")
    assert "an image in place of text on page 2." in caplog.text
    refused("a.pdf", pdf(PICTURE), r"is a scan, which needs OCR.*\[ocr\]")
    refused("a.png", b"\x89PNG\r\n\x1a\n", r"is a picture, which needs OCR.*\[ocr\]")


def test_a_scan_is_read_with_its_table(pages):
    pytest.importorskip("rapidocr")
    rows = ledger(range(1, 5))
    page = pypdfium2.PdfDocument(pdf(grid([TITLES, *rows])))[0]
    picture = page.render(scale=2.5, crop=(40, 610, 100, 70)).to_pil()
    picture.rotate(0.7, resample=3, fillcolor="white").save(data := io.BytesIO(), "PDF")
    ((location, text),) = pages("a.pdf", data.getvalue())
    assert (location, text.replace(" ", "")) == (
        "page 1",
        (HEADER + written(rows)).replace(" ", ""),
    )


def test_the_ligatures_and_dashes_of_texs_bitmap_fonts(read):
    # Each glyph is drawn by the second page's stream.
    names = [b"/a%d" % code for code in range(128)]
    font = (
        b"<</Type/Font/Subtype/Type3/FontBBox[0 0 500 700]/FontMatrix[.001 0 0 .001 0 0]"
        b"/FirstChar 0/LastChar 127/Widths[%s]/Encoding<</Differences[0%s]>>/CharProcs<<%s>>>>"
    ) % (b"500 " * 128, b"".join(names), b"".join(name + b" 8 0 R" for name in names))
    line = at(50, 700, "Those who left \x1cnd 2\x153 di\x1berent \x1doors in the o\x1ece ba\x1fing")
    text = read("a.pdf", pdf(line, b"500 0 0 0 500 700 d1 0 0 450 700 re f", font=font)).text
    assert text == "Those who left find 2–3 different floors in the office baffling"

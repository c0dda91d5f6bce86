import datetime
import io
import struct

import openpyxl
import pytest
from hypothesis import given, settings, strategies as st
from openpyxl.cell.rich_text import CellRichText, InlineFont, TextBlock

from budwood.documents.pages import LARGEST_PAGE, pages_of
from budwood.documents.readers import Content
from budwood.documents.readers.cells import cell_text
from tests.documents.files import compound, docx, opendocument, p, pptx, table

HEADER = ["Variety", "Paid out", "Paid in"]
ROWS = [[f"Pippin no. {n}. Late", *[f"{n}.5", ""][:: -1 if n % 2 else 1]] for n in range(150)]


def each(rows, row, cell):
    return "".join(row.format("".join(cell.format(text) for text in cells)) for cells in rows)


def saved(book):
    book.save(data := io.BytesIO())
    return data.getvalue()


def xlsx(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return saved(book)


def xls(rows):
    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def begin(kind):
        return record(0x809, struct.pack("<4H2I", 0x600, kind, 1, 1997, 0, 6))

    def cell(row, column, value):
        if isinstance(value, str):
            return record(
                0x204, struct.pack("<4HB", row, column, 0, len(value), 0) + value.encode()
            )
        return record(0x203, struct.pack("<3Hd", row, column, value[1], value[0]))

    styles = (record(0xE0, struct.pack("<3H14x", 0, kind, 0xFFF4)) for kind in (0, 10, 14))
    book = begin(5) + b"".join(styles)
    book += record(0x85, struct.pack("<IHBB", len(book) + 21, 0, 5, 0) + b"Stock") + record(10)
    cells = (cell(r, c, value) for r, row in enumerate(rows) for c, value in enumerate(row))
    return compound({"Workbook": book + begin(16) + b"".join(cells) + record(10)})


def open_table(rows, name="T"):
    cell = "<table:table-cell><text:p>{}</text:p></table:table-cell>"
    inside = each(rows, "<table:table-row>{}</table:table-row>", cell)
    return f'<table:table table:name="{name}">{inside}</table:table>'


def slide_table(rows):
    cell = "<a:tc><a:txBody><a:p><a:r><a:t>{}</a:t></a:r></a:p></a:txBody></a:tc>"
    return (
        f"<p:graphicFrame><a:graphic><a:graphicData><a:tbl>{each(rows, '<a:tr>{}</a:tr>', cell)}"
        "</a:tbl></a:graphicData></a:graphic></p:graphicFrame>"
    )


def markdown(rows):
    return each([rows[0], [":--"] * 3, *rows[1:]], "|{}\n", " {} |")


def rtf(rows):
    row = r"\trowd\cellx2000\cellx4000\cellx6000 {}\row "
    return "{\\rtf1 " + each(rows, row, r"\intbl {}\cell ") + "}"


WRITERS = {
    "a.csv": lambda rows: "".join(",".join(row) + "\r\n" for row in rows),
    "semicolons.csv": lambda rows: "Stock, 2030\n\n" + each(rows, "{}\n", '"{}";'),
    "a.tsv": lambda rows: "\n".join(map("\t".join, rows)).encode("utf-16"),
    "a.md": markdown,
    "a.html": lambda rows: f"<table>{each(rows, '<tr>{}', '<td>{}')}</table>",
    "a.docx": lambda rows: docx(table(*([p(text) for text in row] for row in rows))),
    "a.xlsx": xlsx,
    "a.ods": lambda rows: opendocument("spreadsheet", open_table(rows)),
    "a.odt": lambda rows: opendocument("text", open_table(rows)),
    "a.pptx": lambda rows: pptx(slide_table(rows)),
    "a.rtf": rtf,
    "a.eml": lambda rows: f"Content-Type: text/html\n\n<table>{each(rows, '<tr>{}', '<td>{}')}",
}


def cells(text):
    lines = (line for line in text.split("\n") if line.startswith("|") and "--" not in line)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


@pytest.mark.parametrize("name", WRITERS)
def test_every_page_of_a_table_has_its_header_and_whole_rows(pages, name):
    found = [cells(text) for _, text in pages(name, WRITERS[name]([HEADER, *ROWS]))]
    assert len(found) > 2
    assert [rows[0] for rows in found] == [HEADER] * len(found)
    assert [row for rows in found for row in rows[1:]] == ROWS


@pytest.mark.parametrize("name", ["a.csv", "a.md", "a.xlsx", "a.ods"])
def test_a_page_is_cited_by_its_own_rows(pages, name):
    for location, text in pages(name, WRITERS[name]([HEADER, *ROWS]))[1:]:
        first, last = (int(n) - 2 - (name == "a.md") for n in location.split()[-1].split("-"))
        assert cells(text)[1:] == ROWS[first : last + 1]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["a|b\n", "-|-\n", "字|" * 150, "x. " * 400, "\n", "1|2\n" * 300])))
def test_a_page_with_its_header_still_fits_and_loses_nothing(parts):
    text, at = "".join(parts), 0
    for page in pages_of(Content(text, "line")):
        assert len(page.text) <= LARGEST_PAGE
        at += len("".join(page.text.split()))
    assert at >= len("".join(text.split()))


@pytest.mark.parametrize(
    ("written", "read_as"),
    [
        ("a;b\n1,5;2,5\n3,5;4\n", "| a | b |\n|---|---|\n| 1,5 | 2,5 |\n| 3,5 | 4 |"),
        ('sep=,\na,b\n"x|\ny",5" nail\n', '| a | b |\n|---|---|\n| x\\| y | 5" nail |'),
        ('a,b\n"open,1\nnext,2\n', '| a | b |\n|---|---|\n| "open | 1 |\n| next | 2 |'),
        ("a,b\n,kg\nx,1\n", "| a | b kg |\n|---|---|\n| x | 1 |"),
        (
            ",May,,June,\nFarm,a,b,a,b\nx,1,2,3,4",
            f"| Farm | May a | May b | June a | June b |\n{'|---' * 5}|\n| x | 1 | 2 | 3 | 4 |",
        ),
        ("Ann,12\nBo,7\n", "| Ann | 12 |\n| Bo | 7 |"),
        ("Farm,2029,2030\nEast,1,2\n", "| Farm | 2029 | 2030 |\n|---|---|---|\n| East | 1 | 2 |"),
        (
            "Account,7\nDay,Out,In\n3,,4\n",
            "Account 7\n\n| Day | Out | In |\n|---|---|---|\n| 3 |  | 4 |",
        ),
        (
            "Farm,Sold,\n,May,June\nEast,1,2\n",
            "| Farm | Sold May | Sold June |\n|---|---|---|\n| East | 1 | 2 |",
        ),
        (
            "a,b\nx,1\n\nc,d\ny,2\n",
            "| a | b |\n|---|---|\n| x | 1 |\n\n| c | d |\n|---|---|\n| y | 2 |",
        ),
        ("a,b\nx,1\n\ny,2\nz,3\n", "| a | b |\n|---|---|\n| x | 1 |\n| y | 2 |\n| z | 3 |"),
    ],
)
def test_where_the_header_is(read, written, read_as):
    assert read("a.csv", written).text == read_as


def test_a_row_too_wide_for_a_page_names_each_value(pages):
    names = [f"Reading of meter {n}" for n in range(200)]
    found = pages("a.csv", f"{','.join(names)}\n{','.join(map(str, range(200)))}")
    lines = [line for _, text in found for line in text.split("\n")]
    assert lines == [f"{name}: {n}" for n, name in enumerate(names)]


MERGED = "| Farm | Sold May | Sold June |\n|---|---|---|\n| East | 1 | 2 |\n| East | 3 | 4 |"


def test_merged_cells(read):
    html = "<table><tr><th rowspan=2>Farm<th colspan=2>Sold<tr><th>May<th>June"
    html += "<tr><td rowspan=2>East<td>1<td>2<tr><td>3<td>4"
    down, wide = "<w:tcPr><w:vMerge/></w:tcPr>", '<w:tcPr><w:gridSpan w:val="2"/></w:tcPr>'
    word = table(
        [p("Farm"), wide + p("Sold")],
        [down, p("May"), p("June")],
        [p("East"), p(1), p(2)],
        [down, p(3), p(4)],
    )
    book = openpyxl.Workbook()
    for row in ["Farm", "Sold"], [None, "May", "June"], ["East", 1, 2], [None, 3, 4]:
        book.active.append(row)
    for span in "A1:A2", "B1:C1", "A3:A4":
        book.active.merge_cells(span)
    assert read("a.html", html).text == read("a.docx", docx(word)).text == MERGED
    assert read("a.xlsx", saved(book)).text == f"# Sheet\n\n{MERGED}"


def test_a_workbook_is_cited_by_sheet_and_row(pages, caplog):
    book = openpyxl.Workbook()
    book.active.title = "Stock 2030"
    book.active["C5"], book.active["C9"] = "Filtered", "=1+1"
    book.active.row_dimensions[5].hidden = True
    book.create_sheet("Empty")
    book.create_sheet("Hidden").append(["no"])
    book["Hidden"].sheet_state = "hidden"
    dose = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "6"))
    book.create_sheet("Doses")["B7"] = dose
    assert pages("a.xlsx", saved(book)) == [
        ("sheet Stock 2030, row 5", "# Stock 2030\n\nFiltered"),
        ("sheet Doses, row 7", "# Doses\n\n10^6"),
    ]
    assert "never computed, on the sheet 'Stock 2030'" in caplog.text


def test_an_old_workbook(pages):
    text = "# Stock\n\n| Share | Day |\n|---|---|\n| 12.50% | 2030-03-04 |"
    data = xls([[], ["Share", "Day"], [(0.125, 1), (47546, 2)]])
    assert pages("a.xls", data) == [("sheet Stock, rows 2-3", text)]


def test_rows_that_opendocument_repeats_are_counted(pages):
    gap = '<table:table-row table:number-rows-repeated="{}"><table:table-cell/></table:table-row>'
    sheet = open_table([["Late"]]).replace('"T">', '"T">' + gap.format(40))
    sheet = sheet.replace("</table:table>", gap.format(1_000_000) + "</table:table>")
    assert pages("a.ods", opendocument("spreadsheet", sheet)) == [
        ("sheet T, row 41", "# T\n\nLate")
    ]


@pytest.mark.parametrize(
    ("value", "form", "text"),
    [
        (0.125, "0%", "12.5%"),
        (0.07, "0.00%", "7.00%"),
        (7, '0"%"', "7%"),
        (0.1 + 0.2, "General", "0.3"),
        (-1234.5, '#,##0.00\\ "€";[Red]\\-#,##0.00', "-1234.50 €"),
        (5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$5.00"),
        (5, "[$£-809]#,##0", "£5"),
        (1234, "00000", "01234"),
        (4000123412341234, "General", "4000123412341234"),
        (1_500_000, '0.0,,"M"', "1500000"),
        (1e-7, "0.00E+00", "0.0000001"),
        (datetime.datetime(2030, 3, 4), "m/d/yy", "2030-03-04"),
        (datetime.datetime(2030, 3, 4, 9, 30), "m/d/yy h:mm", "2030-03-04 09:30"),
        (datetime.timedelta(hours=37.5), "[h]:mm", "37:30"),
        (True, "General", "TRUE"),
    ],
)
def test_a_value_keeps_its_meaning(value, form, text):
    assert cell_text(value, form) == text

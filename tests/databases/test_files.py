"""Files as people save them."""

import datetime

import openpyxl
import pytest

from budwood import InputError
from budwood.databases import Connections
from budwood.databases.files import copies
from tests.documents.test_tables import xls

CLEAN = "item,zip,sold,price\nCafé,00123,2024-01-15,1234.5\nTea,10115,2024-02-03,-2\n"
ROWS = [("Café", "00123", "2024-01-15", 1234.5), ("Tea", "10115", "2024-02-03", -2)]
GERMAN = "item;zip;sold;price\nCafé;00123;15.01.2024;1.234,50 €\nTea;10115;03.02.2024;-2,00 €\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


@pytest.fixture
def connect(budwood, folder):
    def connected(content=None):
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (folder / "sales.csv").write_bytes(data)
        budwood.connect(folder)
        return Connections(budwood._session.tenant).open("default")

    return connected


def table(database, name="sales"):
    result = database.run(f"SELECT * FROM {name}")
    return result.columns, list(result.rows)


SAVED = {
    "clean": CLEAN,
    "German": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "wide tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "titles": "sep=;\nSales report;;;\nExported:;2024-03-01;;\n;;;\n" + GERMAN,
    "totals and notes": CLEAN + "Total,,,1232.5\n\nSource: the till\n",
    "joined and padded": CLEAN.replace("\nTea", "\n\nitem,zip,sold,price\nTea").replace(",", " , "),
    "American": 'item,zip,sold,price,\nCafé,="00123",1/15/24,"$1,234.50",\nTea,10115,2/3/24,($2),',
    "named months": CLEAN.replace("2024-01-15", "15-Jan-24").replace("2024-02-03", '"Feb 3, 2024"'),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_reads_like_a_clean_one(connect, form):
    assert table(connect(SAVED[form])) == (("item", "zip", "sold", "price"), ROWS)


def test_a_column_has_a_type_only_if_every_value_has(connect, caplog):
    columns = {
        "gaps": (["1", "N/A", ""], [1, None, None]),
        "country": (["NA", "DE", "-"], ["NA", "DE", "-"]),
        "mixed": (["1", "2", "many"], ["1", "2", "many"]),
        "share": (["12.5%", "7%", "-100%"], [0.125, 0.07, -1]),
        "phone": (["+4930123456", "+15551234567", ""], ["+4930123456", "+15551234567", None]),
        "long": (["1" * 20, "2", "3"], ["1" * 20, "2", "3"]),
        "large": (["1.5E+20", "2", "-3e-02"], [1.5e20, 2, -0.03]),
        "money": (["$1", "€2", "3"], ["$1", "€2", "3"]),
        "version": (["1.2.10", "1.3.11", ""], ["1.2.10", "1.3.11", None]),
        "paid": (["TRUE", "false", ""], [True, False, None]),
        "at": (
            ["2024-01-02T03:04:05", "2024-01-02 3:04 PM", "2024/1/2"],
            ["2024-01-02 03:04:05", "2024-01-02 15:04:00", "2024-01-02 00:00:00"],
        ),
        "cents": (["0.1", "0.2", "0"], [0.1, 0.2, 0]),
    }
    rows = zip(*([name, *texts] for name, (texts, _) in columns.items()), strict=True)
    database = connect("\n".join(map(",".join, rows)))
    names, found = table(database)
    assert dict(zip(names, map(list, zip(*found, strict=True)), strict=True)) == {
        name: cells for name, (_, cells) in columns.items()
    }
    assert database.run("SELECT sum(cents) FROM sales").rows == ((0.3,),)
    assert "'many' on line 4, under 'mixed', so that column is text" in caplog.text
    assert "mixes units in 'money'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,day\nx,01/02/2024\ny,03/04/2024", "'01/02/2024' on line 2, under 'day', whose month"),
        ("a,day\nx,13/02/2024\ny,02/13/2024", "month is not always in the same place"),
        ("a,day\nx,2024-02-01\ny,2024-02-30", "'2024-02-30' on line 3.*no date"),
        ("a;n\nx;1.234\ny;5", "'1.234' on line 2.*decimal mark or a thousands mark"),
        ("We met on a fine day, and then we left.\nIt rained.\nSo, it, goes.", "is prose"),
        ("name\nNeil, Ada\nBo\nCy", "more cells on line 2"),
        ("a,n\nx,1\nNeil, Ada,2\ny,3", "more cells on line 3"),
    ],
)
def test_what_is_in_doubt_gets_a_message(connect, content, message):
    with pytest.raises(InputError, match=message):
        connect(content)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("a;n;m\nx;1.234;0,5", ("a", "n", "m"), [("x", 1234, 0.5)]),
        ("name\nAda\nBo", ("name",), [("Ada",), ("Bo",)]),
        (",a,A\n0,x,y\n1,z,w", ("column_1", "a", "A_2"), [(0, "x", "y"), (1, "z", "w")]),
        ("x,5\ny,6", ("column_1", "column_2"), [("x", 5), ("y", 6)]),
        ("a,2023,2024\nx,5,6", ("a", "2023", "2024"), [("x", 5, 6)]),
        ("firm,n\nShell,5\nTotal,6", ("firm", "n"), [("Shell", 5), ("Total", 6)]),
        ("firm,n\nShell,5\nBP,6\nTotal,11", ("firm", "n"), [("Shell", 5), ("BP", 6)]),
        ('a,n\n"two\nlines",1\nlast,', ("a", "n"), [("two\nlines", 1), ("last", None)]),
        ("a,n\n", ("a", "n"), []),
    ],
)
def test_layouts(connect, content, names, rows):
    assert table(connect(content)) == (names, rows)


def test_a_total_among_the_rows_is_pointed_out(connect, caplog):
    assert len(table(connect("a,b,n\nx,y,1\n,Subtotal,1\nz,y,2"))[1]) == 3
    assert "may have totals in row 3" in caplog.text


def test_a_large_file_is_streamed(connect, monkeypatch):
    monkeypatch.setattr("budwood.util.text.MAX_TEXT_BYTES", 10)
    assert table(connect("\ufeffsep=;\r\n" + GERMAN))[1] == ROWS
    with pytest.raises(InputError, match="is not UTF-8"):
        connect(GERMAN.encode("cp1252"))


def test_a_workbook_has_a_table_for_each_visible_sheet(connect, folder):
    book = openpyxl.Workbook()
    sales = book.active
    sales.title = "Sheet1"
    for row in (
        [None, "Sales report"],
        [],
        [None, "item", "zip", "sold", "price"],
        [None, "Café", 123, datetime.date(2024, 1, 15), 1234.5],
        [None, "Tea", "10115", datetime.datetime(2024, 2, 3), -2],
    ):
        sales.append(row)
    sales["C4"].number_format = "00000"
    regions = book.create_sheet("By region")
    for row in (["region", "rate"], ["North", 1.234], [None, 0.1 + 0.2], ["South", "#DIV/0!"]):
        regions.append(row)
    regions.merge_cells("A2:A3")
    book.create_sheet("Empty")
    book.create_sheet("Hidden").append(["secret"])
    book["Hidden"].sheet_state = "hidden"
    book.save(folder / "Sales.xlsx")
    (folder / "~$Sales.xlsx").write_text("open in Excel")

    database = connect()
    assert list(database.schema().tables) == ["by_region", "sales"]
    assert table(database) == (("item", "zip", "sold", "price"), ROWS)
    assert table(database, "by_region")[1] == [("North", 1.234), ("North", 0.3), ("South", None)]
    regions["B2"] = "=1+1"
    book.save(folder / "Sales.xlsx")
    with pytest.raises(InputError, match="formula in B2 that was never computed"):
        table(database)


def test_an_old_workbook(connect, folder):
    (folder / "sales.xls").write_bytes(xls([["zip", "price"], ["00123", (1.234, 0)]]))
    database = connect()
    assert table(database, *database.schema().tables) == (("zip", "price"), [("00123", 1.234)])


def test_a_folder_is_followed_and_only_what_changed_is_loaded(connect, folder, home, monkeypatch):
    database, loaded, load = connect(CLEAN), [], copies.load
    monkeypatch.setattr(copies, "load", lambda *given: loaded.append(given[0]) or load(*given))
    (folder / "Stock 2024.tsv").write_text("item\tleft\nTea\t4\n")
    join = 'SELECT price * "left" FROM sales JOIN stock_2024 USING (item)'
    assert database.run(join).rows == ((-8,),)
    database.close()
    (folder / "sales.csv").touch()
    assert database.run(join).rows == ((-8,),)
    assert [sheet.place for sheet in loaded] == [str(folder / "Stock 2024.tsv")]

    (folder / "Stock 2024.tsv").unlink()
    assert list(database.schema().tables) == ["sales"]
    (copy,) = home.glob("derived/*/*/*.parquet")
    copy.write_bytes(b"damaged")
    assert table(database)[1] == ROWS

import os
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given, settings, strategies as st

from budwood.documents.readers import Content, limits, read_document, reader
from budwood.documents.readers.formats import read_any
from budwood.documents.readers.html import read_html
from budwood.documents.readers.reading import Reading
from budwood.util.errors import InputError
from tests.documents.files import compound, docx, item, p, pdf, placed, run, table, zipped


def test_importing_loads_no_library():
    code = "import sys, budwood.documents.readers; print({'lxml', 'psutil'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_text_keeps_its_own_lines(read, encoding):
    text = "\n# Größe\n\n\n  <b>%PDF-1.4</b>\n"
    assert read("a.md", text.replace("\n", "\r\n").encode(encoding)) == Content(text, "line")


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.html"])
@pytest.mark.parametrize(
    ("text", "encoding", "letter"),
    [
        ("Kotel se zapíná ve čtvrtek a běží do rána.", "cp1250", "è"),
        ("Piec działa od rana do wieczora.", "iso8859_2", "³"),
        ("Kazan her sabah çalışmaya başlar.", "cp1254", "ý"),
        ("Tôi đi ăn cơm trưa", "cp1258", "ð"),
    ],
)
def test_letters_that_may_be_another_languages_are_named(read, name, text, encoding, letter):
    (warning,) = read(name, text.encode(encoding)).warnings
    assert f" {letter}" in warning.partition("Windows-1252")[2]
    assert not read(name, text.encode()).warnings


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b"", "is empty"),
        ("a.txt", b" \r\n", "is empty"),
        ("a.html", b"<script>draw()</script>", "is empty"),
        ("a.txt", b"\x7fELF\2\1\1" + bytes(99), "is a binary file"),
        ("a.html", bytes(range(1, 256)), "is a binary file"),
        ("a.png", b"\x89PNG\r\n\x1a\n", "is damaged|is a picture"),
        ("a.ipynb", b'{"cells": [', "damaged"),
        ("a.html", b"<meta charset=shift_jis>\x81 \x81 ", "which it declares"),
        ("a.doc", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "damaged"),
        ("a.pdf", b"%PDF-1.7\nand no more", "damaged"),
        ("a.pdf", bytes(100), "damaged"),
        ("a.docx", b"PK\x03\x04 and no more", "damaged"),
        ("a.docx", compound({"EncryptedPackage": b"x"}), "password"),
        ("a.db", compound({"Catalog": b"x"}), "is a binary file"),
    ],
)
def test_unreadable_files(refused, name, data, cause):
    refused(name, data, cause)


def test_control_characters_between_fields_make_no_binary(read):
    assert read("fix.log", "8=FIX\x0135=D\x01" * 99).text == "8=FIX\x0135=D\x01" * 99


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in ("pipe", "not a regular file"), (".", "a folder"), ("no", "not exist"):
        with pytest.raises(InputError, match=cause):
            read_document(tmp_path / name)


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads every file")
def test_no_permission(tmp_path):
    (tmp_path / "a.txt").touch(mode=0)
    with pytest.raises(InputError, match="permissions"):
        read_document(tmp_path / "a.txt")


PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><title>Pears &amp; quinces</title>
<style>p { color: red }</style><script>if (a < b) write("<p>no</p>")</script></head>
<body><!-- no
--><h2>Gr&ouml;&szlig;e
  <em>und</em> Form</h2>
<p class="a"
   >Cut <b>be</b>low a   bud,
then bind.<br>Wait 10<sup>3</sup> h.<p hidden>no<p>Wä&shy;rme
<template><p>no</p></template><span style="display: none">no</span>
<ol start="3"><li><p>Cut</p><ul><li>clean<li>dry</ul>
<li>Bind</ol>
<table><tr><th>Stock<th>Age<th>Note
<tr><td><p>Quince</p>
<td><td>dwarf<br>form
<tr><td colspan="2">All<td>9</table>
<pre>
def f():

    return <i>1</i> &lt; 2
</pre>AT&T"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_web_page(read, encoding, end, caplog):
    content = read("page", PAGE.replace("\n", end).encode(encoding))
    assert content.text == (
        "# Pears & quinces\n\n## Größe und Form\n\nCut below a bud,\nthen bind.\nWait 10^3 h.\n\n"
        "Wärme\n\n3. Cut\n  - clean\n  - dry\n4. Bind\n\n"
        "| Stock | Age | Note |\n|---|---|---|\n| Quince |  | dwarf form |\n| All |  | 9 |\n\n"
        "def f():\n\n    return 1 < 2\n\nAT&T"
    )
    places = [2, 5, 8, 9, 9, 9, 11, 11, 11, 12, 13, 13, 14, 16, 18, 20, 21]
    assert (content.unit, [place for place, _ in placed(content)]) == ("line", places)
    assert not caplog.records


def test_a_telling_extension_keeps_markup_as_source(read):
    assert read("page.j2", PAGE) == read("page.md", PAGE) == Content(PAGE, "line")
    assert read("export.doc", PAGE) == read("index.html.1", PAGE) == read("A.HTM", PAGE)


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("Shift_JIS", "cp932", "接ぎ木の表①"),
        ("gb2312", "gbk", "嫁接的藝術"),
        ("ISO-2022-JP", "iso2022_jp", "接ぎ木"),
        ("windows-1251", "cp1251", "Прививка"),
        ("iso-8859-1", "cp1252", "„Größe“"),
        ("gbk", "utf-8", "嫁接"),
        ("gbk", "utf-16", "嫁接"),
        ("utf-16", "utf-8", "Größe"),
        ("rot13", "utf-8", "Größe"),
    ],
)
def test_declared_encodings(read, label, codec, text):
    meta = f'<meta http-equiv="Content-Type" content="text/html; charset={label}">'
    assert read("a.html", f"<!-- <meta charset=koi8-r> -->{meta}{text}".encode(codec)).text == text


def test_a_byte_order_mark_outranks_what_is_declared(refused):
    refused("a.html", "<meta charset=koi8-r>Größe".encode("utf-8-sig") + b"\xe9", "mixes UTF-8")


def test_deep_nesting_and_late_lines(read):
    page = "<div>" * 5000 + "deep" + "</b>" * 5000 + "\n" * 70_000 + "</div>late"
    assert placed(read("a.html", page)) == [(1, "deep"), (70_001, "late")]


def test_a_page_laid_out_with_a_table_keeps_its_paragraphs(read):
    long = "word " * 120 + "end"
    page = f"<table><tr><td><p>{long}\n<p>Next<h2>Part</h2><td>Side</table>"
    assert placed(read("a.html", page)) == [(1, long), (2, "Next"), (2, "## Part"), (2, "Side")]


def test_a_heading_ends_at_any_other(read):
    assert read("a.html", "<h1>One</h2>Text<h2>Two<h3>Three").text == (
        "# One\n\nText\n\n## Two\n\n### Three"
    )


def test_markup_that_never_ends_is_told(read, caplog):
    assert read("a.html", "<![odd]>Seen\n<!-- " + "<a " * 50_000).text == "Seen"
    assert "on line 2 that never ends" in caplog.text


TAGS = ["p", "pre", "h1", "ol", "li", "table", "tr", "td", "br", "sup", "title", "script"]
SOUP = [f"<{end}{tag}>" for tag in TAGS for end in ("", "/")]
SOUP += ["\n", " ", "a", "<", "&#0;", "&#xd800;", "&#13;", "\f", "\u2028", "<![", "&shy;"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(SOUP), max_size=30).map("".join))
def test_any_markup_gives_a_place_for_each_line(page):
    content = read_html(page.encode(), "a")
    assert len(content.places) == len(content.text.splitlines())
    assert content.places == sorted(content.places)
    assert b"\0" not in content.text.encode()


def test_a_word_document(read):
    box = f"<w:txbxContent>{p('Boxed')}</w:txbxContent>"
    changes = (
        f"<w:del><w:r><w:delText>no</w:delText></w:r></w:del><w:ins>{run(' low')}</w:ins>"
        f"<w:moveFrom>{run('no')}</w:moveFrom><w:r><w:rPr><w:vanish/></w:rPr><w:t>no</w:t></w:r>"
        '<w:r><w:instrText>no</w:instrText><w:footnoteReference w:id="7"/><w:br/></w:r>'
        f"<w:hyperlink>{run('and bind')}</w:hyperlink>"
    )
    body = [
        p("Größe", '<w:pStyle w:val="Own"/>'),
        "<w:p/>",
        p("Cut", "<w:tabs><w:tab/></w:tabs>", changes),
        table([p("Stock"), p("Age")], [p("Quince") + p("A"), table([p("1"), p("2")])]),
        f"<w:sdt><w:sdtContent>{p('Controlled')}</w:sdtContent></w:sdt>",
        p(
            "Beside",
            more=f"<w:r><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r>",
        ),
    ]
    styles = (
        '<w:style w:styleId="berschrift2"><w:name w:val="heading 2"/></w:style>'
        '<w:style w:styleId="Own"><w:basedOn w:val="berschrift2"/></w:style>'
    )
    note = f'<w:footnote w:id="7">{p("In May")}</w:footnote>'
    content = read("a.bin", docx("".join(body), styles=styles, footnotes=note))
    assert content.text == (
        "## Größe\n\nCut low[^1]\nand bind\n[^1]: In May\n\n"
        "| Stock | Age |\n|---|---|\n| Quince A | 1, 2 |\n\nControlled\n\nBeside\nBoxed"
    )
    places = [place for place, _ in placed(content)]
    assert (content.unit, places) == ("paragraph", [1, 2, 2, 2, 3, 3, 4, 5, 6, 6])


def test_word_lists_are_counted(read):
    levels = [("decimal", "%1."), ("lowerLetter", "%1(%2)"), ("upperRoman", "%3"), ("bullet", "o")]
    defined = "".join(
        f'<w:lvl w:ilvl="{index}"><w:numFmt w:val="{kind}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for index, (kind, text) in enumerate(levels)
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{defined}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
        '<w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>'
    )
    body = "".join(item("x", 1, level) for level in (0, 1, 1, 0, 1, 2, 3)) + item("x", 2) * 2
    assert read("a.docx", docx(body, numbering=numbering)).text == (
        "1. x\n  1(a) x\n  1(b) x\n2. x\n  2(a) x\n    I x\n      - x\n1. x\n2. x"
    )


def shifted(text, way="superscript"):
    return f'<w:r><w:rPr><w:vertAlign w:val="{way}"/></w:rPr><w:t>{text}</w:t></w:r>'


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (run("10") + shifted("6"), "10^6"),
        (run("10") + shifted("-") + shifted("3") + run(" g"), "10^-3 g"),
        (run("2") + shifted("n+1"), "2^(n+1)"),
        (run("4") + shifted("th") + run(" Acme") + shifted("®"), "4th Acme®"),
        (
            run("H") + shifted("2", "subscript") + run("O 101") + shifted("2", "subscript"),
            "H2O 101_2",
        ),
        (run("1") + shifted("1") + run("/") + shifted("2", "subscript"), "1 1/2"),
        (run("250") + '<w:r><w:rPr><w:rStyle w:val="Mark"/></w:rPr><w:t>1</w:t></w:r>', "250^1"),
        (
            run("1")
            + f"<w:oMath><w:f><w:num>{run(1)}</w:num><w:den>{run(4)}</w:den></w:f></w:oMath>",
            "1 1/4",
        ),
        (
            f"<w:oMath><w:sSup><w:e>{run('x')}</w:e><w:sup>{run(2)}</w:sup></w:sSup></w:oMath>",
            "x^2",
        ),
        (run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"), "5 μg"),
        (run("eﬃcient"), "efficient"),
        (
            "<w:r><w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData></w:r>" + run(" Yes"),
            "☒ Yes",
        ),
    ],
    ids=range(12),
)
def test_word_keeps_numbers_apart(read, runs, text):
    style = '<w:style w:styleId="Mark"><w:rPr><w:vertAlign w:val="superscript"/></w:rPr></w:style>'
    assert read("a.docx", docx(f"<w:p>{runs}</w:p>", styles=style)).text == text


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("x<sup>2</sup> in 1990<sup><a>[3]</a></sup>", "x^2 in 1990[3]"),
        ("<style>.c{vertical-align:super}</style>10<span class='b c'>6</span>", "10^6"),
        ("10<span style='vertical-align: super'>6</span>", "10^6"),
        ("<math><mfrac><mn>1</mn><msup><mn>2</mn><mn>3</mn></msup></mfrac></math>", "(1)/(2^3)"),
        (
            "Name <input value=Bo><input type=password value=no><input type=checkbox checked>A",
            "Name Bo ☒ A",
        ),
    ],
)
def test_a_web_page_keeps_numbers_apart_and_gives_its_form(read, markup, text):
    assert read("a.html", markup).text == text


def test_word_reads_no_other_file(read, tmp_path):
    (tmp_path / "other").write_text("private")
    prolog = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{(tmp_path / "other").as_uri()}">]>'
    assert read("a.docx", docx(p("Seen &e;"), prolog)).text == "Seen"


def test_archives_that_are_refused(refused):
    refused("a.zip", zipped({"a.txt": "Hello"}), "is a zip archive")
    refused("a.docx", docx("<w:p/>"), "is empty")
    refused("a.docx", docx(p("Cut") + "<w:p>"), "damaged")
    refused("a.docx", docx(p("Cut") + "<w:sdt>" * 3000 + p("x") + "</w:sdt>" * 3000), "damaged")
    refused("a.docx", docx(p("Cut"), method=zipfile.ZIP_BZIP2), "damaged")


@pytest.mark.parametrize(
    ("module", "limit", "data", "cause"),
    [
        (reader, "MAX_TEXT_BYTES", b"Hello", "is over 1 B"),
        (limits, "MAX_FILE_BYTES", pdf(["One"]), "is over 1 B"),
        (limits, "MAX_PDF_PAGES", pdf(["One"], ["Two"]), "over 1 pages"),
        (limits, "MAX_UNPACKED_BYTES", docx(p("Cut")), "unpacks to over 1 B"),
        (limits, "MAX_CHARACTERS", docx(p("Cut")), "over 1 characters"),
    ],
    ids=["text", "file", "pages", "unpacked", "characters"],
)
def test_limits(refused, monkeypatch, module, limit, data, cause):
    monkeypatch.setattr(module, limit, 1)
    monkeypatch.setattr(
        "budwood.documents.readers.process.read_in_child",
        lambda data, name, **_: read_any(data, Reading(name)),
    )
    refused("a", data, cause)

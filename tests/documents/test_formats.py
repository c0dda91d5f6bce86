import json
from email.message import EmailMessage

import pytest

from tests.documents.files import compound, opendocument, pdf, pptx, zipped

RAISED = (
    '<style:style style:name="Up" style:family="text">'
    '<style:text-properties style:text-position="super 58%"/></style:style>'
)
DOSE = '<text:p>Dose 10<text:span text:style-name="Up">6</text:span></text:p>'


def shape(text, more=""):
    return f"<p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r>{more}</a:p></p:txBody></p:sp>"


def test_slides_are_cited_in_the_order_that_they_are_shown(pages):
    six = '<a:r><a:rPr baseline="30000"/><a:t>6</a:t></a:r>'
    deck = pptx(shape("Open day"), "", shape("Dose 10", six))
    assert pages("a.pptx", deck) == [("slide 1", "Open day"), ("slide 3", "Dose 10^6")]


def test_opendocument_slides(pages):
    box = "<draw:page><draw:frame{}><draw:text-box>{}</draw:text-box></draw:frame></draw:page>"
    title = box.format(' presentation:class="title"', "<text:p>Open day</text:p>")
    deck = opendocument("presentation", title + "<draw:page/>" + box.format("", DOSE), RAISED)
    assert pages("a.odp", deck) == [("slide 1", "## Open day"), ("slide 3", "Dose 10^6")]


def epub(body):
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfile full-path="a.opf"/></container>',
            "a.opf": (
                '<package><manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"'
                '/></manifest><spine><itemref idref="a"/></spine></package>'
            ),
            "a.css": ".up { vertical-align: super }",
            "a.xhtml": f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{body}</body></html>',
        }
    )


@pytest.mark.parametrize(
    "data",
    [
        opendocument("text", DOSE, RAISED),
        rb"{\rtf1 Dose 10{\super\fs20 6}\par}",
        rb"{\rtf1 Dose 10\super 6\nosupersub\par}",
        epub("<p>Dose 10<sup>6</sup></p>"),
        epub('<p>Dose 10<span class="up">6</span></p>'),
    ],
    ids=["odt", "rtf", "wordpad", "epub", "styled epub"],
)
def test_an_exponent_in_other_documents(pages, data):
    assert pages("a.bin", data) == [("paragraph 1", "Dose 10^6")]


def letter(subject="Bestellung für Müller", text="Größe: 3\n", **options):
    message = EmailMessage()
    message["Subject"], message["From"] = subject, "Jörg <j@example.org>"
    message.set_content(text, **options)
    return message


LETTER = "# Bestellung für Müller\nFrom: Jörg <j@example.org>\n\nGröße: 3"


@pytest.mark.parametrize("cte", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-1"])
def test_mail_is_decoded(read, cte, charset):
    data = letter(cte=cte, charset=charset).as_bytes()
    assert read("a.eml", data).text == read("a.eml", data.replace(b"\n", b"\r\n")).text == LETTER
    assert read("a.eml", data.replace(cte.encode(), f"{cte} ".encode())).text == LETTER
    assert read("1893456000.M1.host:2,S", data).text == LETTER


def test_mail_gives_one_of_its_forms_and_its_attachments(pages, caplog):
    message = letter()
    message.add_alternative("<p>Größe: <b>3</b>", subtype="html")
    for name, data in ("logo.png", b"\x89PNG"), ("a.pdf", pdf([], ["Pay."])), ("b.pdf", b"%PDF-"):
        message.add_attachment(data, "application", "octet-stream", filename=name)
    message.add_attachment(letter("Earlier", "Yes."))
    assert pages("a.eml", message.as_bytes()) == [
        ("lines 1-4", LETTER),
        ("attachment a.pdf, page 2", "Pay."),
        ("attachment forwarded.eml, lines 1-4", "# Earlier\nFrom: Jörg <j@example.org>\n\nYes."),
    ]
    (warning,) = caplog.messages
    assert "attachment b.pdf is damaged" in warning


def test_mail_nested_too_deep_is_told(read, caplog):
    message = letter()
    for _ in range(10):
        inner, message = message, letter("Fwd")
        message.add_attachment(inner)
    assert read("a.eml", message.as_bytes()).text.count("# Fwd") == 9
    assert "too many messages" in caplog.text


def test_a_mailbox_is_cited_by_message(pages):
    start = b"From j@example.org Mon Mar  4 09:00:00 2030\n"
    second = b"Subject: Two\n\n>From here on.\n"
    assert pages("Inbox", start + letter().as_bytes() + b"\n" + start + second) == [
        ("message 1, lines 1-4", LETTER),
        ("message 2, lines 1-3", "# Two\n\nFrom here on."),
    ]


def test_a_message_from_outlook(read):
    texts = {0x1A: "IPM.Note", 0x37: "Order", 0x1000: "Größe: 3"}
    listed = b"".join(b"\x1f\0" + key.to_bytes(2, "little") + bytes(12) for key in texts)
    streams = {
        f"__substg1.0_{key:04X}001F": text.ljust(2048).encode("utf-16-le")
        for key, text in texts.items()
    }
    data = compound({"__properties_version1.0": bytes(32) + listed} | streams)
    assert read("a.msg", data).text == "# Order\n\nGröße: 3"


def test_a_notebook_gives_its_text_and_no_pictures(pages):
    frame = "<table><tr><th>Plot<th>Tonnes<tr><td>East<td>12</table>"
    outputs = [
        {"text": ["10%\r", "\x1b[32mdone\x1b[0m\n"]},
        {"data": {"image/png": "iVBORw0KGgo=", "text/plain": ["<Figure size 640x480>"]}},
        {"data": {"text/html": [frame], "text/plain": "Plot Tonnes"}},
        {"ename": "KeyError", "evalue": "'West'", "traceback": ["\x1b[31m"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Müller\n", "![](data:image/png;base64,iVBO=)"]},
        {"cell_type": "code", "source": "plot()", "outputs": outputs},
    ]
    text = "# Müller\n![]()\n\n```\nplot()\n```\n\ndone\n\n"
    text += "| Plot | Tonnes |\n|---|---|\n| East | 12 |\n\nKeyError: 'West'"
    assert pages("a.ipynb", json.dumps({"cells": cells})) == [("cells 1-2", text)]


def test_a_logo_in_a_mail_gets_no_warning(read):
    message = EmailMessage()
    message.set_content("Pears.")
    message.add_attachment(b"GIF89a" + bytes(40), "image", "gif", filename="logo.gif")
    content = read("a.eml", bytes(message))
    assert (content.text, content.warnings) == ("Pears.", ())

"""Marks that are put into a file's markup before anydoc reads it.

Its model of a document has neither raised text nor slides, but it passes the marks on as text.
"""

import re
from collections.abc import Callable

from lxml import etree

from budwood.documents.readers.exponents import LOWERED, RAISED, marked, shift_in, shifted_classes
from budwood.documents.readers.package import Element, Package

Edit = Callable[[str, bytes], bytes]

SLIDE = "\ufdd5"
"""It stands before a slide's number, in a paragraph at the slide's start."""

_RTF_SHIFT = re.compile(
    rb"\\(super|sub)(?![a-z])((?:\\(?!nosupersub|plain|u\d|')[a-z]+-?\d*|\s)*+)"
    rb"((?:[^\\{}]|\\'..|\\u-?\d+)+)"
)
_SPAN = re.compile(rb"(<span\s[^<>]*>)([^<]+)(?=</span>)")
_HTML_SHIFT = re.compile(rb"<(/?)su([pb])(?:\s[^<>]*)?(?<!/)>")


def marked_rtf(data: bytes) -> bytes:
    def mark(found: re.Match[bytes]) -> bytes:
        marks = RAISED if found[1] == b"super" else LOWERED
        start, end = (rb"{\uc1\u%d?}" % (ord(one) - 65536) for one in marks)
        return b"\\" + found[1] + found[2] + start + found[3] + end

    return _RTF_SHIFT.sub(mark, data)


def marks_for(package: Package, kind: str) -> Edit:
    if kind == "pptx":
        numbers = {part: number for number, part in enumerate(package.slides(), 1)}
        return lambda part, markup: _pptx(part, markup, numbers)
    if kind == "epub":
        classes = shifted_classes(package.style_sheets())
        return lambda _, markup: _epub(markup, classes)
    return _opendocument


def _epub(markup: bytes, classes: dict[str, tuple[str, str]]) -> bytes:
    def mark_span(found: re.Match[bytes]) -> bytes:
        attributes = found[1].decode(errors="replace")
        by_class = map(classes.get, re.findall(r"[\w-]+", attributes))
        marks = shift_in(attributes) or next(filter(None, by_class), ())
        return found[1] + (found[2].join(b"&#%d;" % ord(one) for one in marks) or found[2])

    def mark(found: re.Match[bytes]) -> bytes:
        marks = RAISED if found[2] == b"p" else LOWERED
        return found[0] + b"&#%d;" % ord(marks[len(found[1])])

    return _SPAN.sub(mark_span, _HTML_SHIFT.sub(mark, markup))


def _pptx(part: str, markup: bytes, numbers: dict[str, int]) -> bytes:
    if part not in numbers and not re.fullmatch(r"ppt/notesslides/[^/]+\.xml", part):
        return markup
    root = _parsed(markup)
    for run in root.iter("{*}r"):
        properties, text = run.find("{*}rPr"), run.find("{*}t")
        shift = "0" if properties is None else properties.get("baseline", "0")
        if text is not None and text.text and shift.strip("-0%"):
            text.text = marked(text.text, LOWERED if shift.startswith("-") else RAISED)
    if part in numbers and (shapes := root.find(".//{*}spTree")) is not None:
        own = etree.QName(shapes).namespace or ""
        drawing = own.replace("presentationml", "drawingml")
        path = [(own, "sp"), (own, "txBody"), (drawing, "p"), (drawing, "r"), (drawing, "t")]
        shapes.insert(0, _nested(path, f"{SLIDE}{numbers[part]}"))
    return etree.tostring(root)


def _opendocument(part: str, markup: bytes) -> bytes:
    if part != "content.xml":
        return markup
    root = _parsed(markup)
    text, draw, style = (root.nsmap.get(prefix, "") for prefix in ("text", "draw", "style"))
    shifts = {}
    for properties in root.iter("{*}text-properties"):
        shift = properties.get(f"{{{style}}}text-position", "0").split()[0]
        if shift.strip("0%") and (owner := properties.getparent()) is not None:
            lowered = shift.startswith(("sub", "-"))
            shifts[owner.get(f"{{{style}}}name")] = LOWERED if lowered else RAISED
    for span in root.iter("{*}span"):
        if (marks := shifts.get(span.get(f"{{{text}}}style-name"))) and span.text:
            span.text = marked(span.text, marks)
    # In the notes, a placeholder such as <number>.
    etree.strip_elements(root, "{*}page-number", with_tail=False)

    for number, page in enumerate(root.findall(".//{*}page"), 1):
        path = [(draw, "frame"), (draw, "text-box"), (text, "p")]
        frame = _nested(path, f"{SLIDE}{number}")
        frame.set(f"{{{root.nsmap.get('presentation', '')}}}class", "title")  # Titles go first.
        page.insert(0, frame)
    return etree.tostring(root)


def _parsed(markup: bytes) -> Element:
    return etree.fromstring(markup, etree.XMLParser(resolve_entities=False))


def _nested(path: list[tuple[str, str]], text: str) -> Element:
    outer = inner = etree.Element(etree.QName(*path[0]))
    for name in path[1:]:
        inner = etree.SubElement(inner, etree.QName(*name))
    inner.text = text
    return outer

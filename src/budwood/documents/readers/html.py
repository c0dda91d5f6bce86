"""The visible text of a web page.

The standard parser is used because it tells the line of every piece of text. It builds no tree,
so no nesting is too deep for it, and it never fetches anything.
"""

import re
from dataclasses import dataclass
from html.parser import HTMLParser

from budwood.documents.readers.charset import decode_page
from budwood.documents.readers.content import Content
from budwood.documents.readers.exponents import LOWERED, RAISED, shift_in, shifted_classes
from budwood.documents.readers.layout import BLOCKS, CELLS, Layout
from budwood.util.errors import InputError

_UNSEEN = {"script", "style", "template", "iframe", "noembed", "datalist", "rp", "desc", "metadata"}
_UNSEEN |= {"annotation", "annotation-xml"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source"}
_VOID |= {"param", "track", "wbr"}
_HEADINGS = {f"h{level}" for level in range(1, 7)}
_SHIFTS = {"sup": RAISED, "sub": LOWERED}
_LISTS = {"ul", "ol", "menu", "dl"}
# End tags that may be left out: a start tag ends these, unless one of those was opened since.
_IMPLIED_ENDS = {
    "li": ({"li"}, _LISTS | {"table"}),
    "tr": ({"tr", "caption", *CELLS}, {"table"}),
    "option": ({"option"}, {"select"}),
    "body": ({"head"}, set()),
    **dict.fromkeys(_HEADINGS, (_HEADINGS, {"table", "template"})),
    **dict.fromkeys(CELLS, (CELLS, {"table"})),
    **dict.fromkeys(("dt", "dd"), ({"dt", "dd"}, _LISTS | {"table"})),
    **dict.fromkeys(("rt", "rp"), ({"rt", "rp"}, {"ruby"})),
}
_NOT_DISPLAYED = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.I)


def read_html(data: bytes, name: str) -> Content:
    layout = Layout(name)
    parser = _Parser(layout)
    try:
        # The last tag flushes the text before it. `close` can take quadratic time, so is not used.
        parser.feed(decode_page(data, name, layout.lines.warn) + "<p>")
    except ValueError:
        raise InputError(f"{name} is damaged HTML. Save it again from a browser.") from None
    if line := parser.unfinished():
        fault = f"{name} has markup on line {line} that never ends."
        layout.lines.warn(f"{fault} The rest is not read.")
    return layout.content()


@dataclass(slots=True)
class _Element:
    tag: str
    hidden: bool
    end_mark: str


class _Parser(HTMLParser):
    """Pairs start and end tags, at a constant cost for each, and passes on what is visible."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout
        self._open: list[_Element] = []
        self._depths: dict[str, list[int]] = {}
        self._shifted: dict[str, tuple[str, str]] = {}

    def unfinished(self) -> int | None:
        """The line of a comment, script or tag that swallowed the rest of the page."""
        return self.getpos()[0] if self.rawdata else None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _IMPLIED_ENDS:
            self._end_implied(*_IMPLIED_ENDS[tag])
        if tag in BLOCKS:
            self._end_implied({"p"}, {"table", "template", "button"})
        attributes = {key: value or "" for key, value in attrs}
        hidden = self._hidden() or self._hides(tag, attributes)
        start_mark, end_mark = self._shift(tag, attributes) or ("", "")
        if not hidden:
            self._layout.start(tag, attributes)
            self._layout.mark(start_mark)
        if tag not in _VOID:
            self._depths.setdefault(tag, []).append(len(self._open))
            self._open.append(_Element(tag, hidden, end_mark))

    def handle_endtag(self, tag: str) -> None:
        # A stray end tag inside a cell does not end the table around it.
        barrier = -1 if tag in ("table", "template") else self._depth("table")
        if tag in _HEADINGS:
            # As in browsers, `</h2>` also ends an `<h1>`.
            tag = max(_HEADINGS, key=self._depth)
        if self._depth(tag) > barrier:
            self._end_from(self._depth(tag))

    def handle_data(self, data: str) -> None:
        if not self._hidden():
            self._layout.text(data, self.getpos()[0])
        elif self._open[-1].tag == "style":
            self._shifted |= shifted_classes(data)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Browsers take `<![anything>` as a comment, where older Pythons raise."""
        end = self.rawdata.find(">", i)
        return end + 1 if end >= 0 else -1

    def _shift(self, tag: str, attributes: dict[str, str]) -> tuple[str, str] | None:
        if tag != "span":
            return _SHIFTS.get(tag)
        by_class = map(self._shifted.get, attributes.get("class", "").split())
        return shift_in(attributes.get("style", "")) or next(filter(None, by_class), None)

    def _hides(self, tag: str, attributes: dict[str, str]) -> bool:
        if tag == "title":
            return self._depth("svg") >= 0
        # Pages hide their whole body until a script has run.
        if tag in ("html", "body"):
            return False
        return (
            tag in _UNSEEN
            or attributes.get("hidden", "until-found") != "until-found"
            or bool(_NOT_DISPLAYED.search(attributes.get("style", "")))
        )

    def _hidden(self) -> bool:
        return bool(self._open) and self._open[-1].hidden

    def _depth(self, tag: str) -> int:
        depths = self._depths.get(tag)
        return depths[-1] if depths else -1

    def _end_implied(self, tags: set[str], barriers: set[str]) -> None:
        barrier = max(map(self._depth, barriers), default=-1)
        if depths := [depth for depth in map(self._depth, tags) if depth > barrier]:
            self._end_from(min(depths))

    def _end_from(self, depth: int) -> None:
        while len(self._open) > depth:
            element = self._open.pop()
            self._depths[element.tag].pop()
            if not element.hidden:
                self._layout.mark(element.end_mark)
                self._layout.end(element.tag)

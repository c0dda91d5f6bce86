"""What stands before a Word paragraph: a heading's `#`, a bullet or a number."""

import re
from dataclasses import dataclass, replace

from budwood.documents.readers.package import Element, Package, attribute, child, value

_LEVELS = 9
_LONGEST_PATTERN = 100
_HEADING = re.compile(r"heading ?([1-9])|title", re.I)
_ROMAN = (
    ("", "c", "cc", "ccc", "cd", "d", "dc", "dcc", "dccc", "cm"),
    ("", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc"),
    ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"),
)


@dataclass(frozen=True)
class _Format:
    """None is a property that is left to the style."""

    style: str | None
    outline: str | None
    numbering: str | None
    level: str | None


@dataclass(frozen=True)
class _Level:
    kind: str = "bullet"
    pattern: str = ""
    start: int = 1


class Markers:
    """Word stores no numbers, only how to count. People ask for "clause 4.2", so this counts."""

    def __init__(self, package: Package) -> None:
        self._styles = {
            attribute(style, "styleId"): _style(style)
            for style in package.elements("styles", "style")
        }
        self._levels: dict[tuple[str, int], _Level] = {}
        self._lists: dict[str, str] = {}
        self._restarts: dict[tuple[str, int], int] = {}
        self._counts: dict[str, dict[int, int]] = {}
        for element in package.elements("numbering", "abstractNum", "num"):
            self._define(element)

    def next(self, paragraph: Element) -> tuple[str, str]:
        """The paragraph's marks as a heading and as an item of a list; either may be empty."""
        chain = [_format(paragraph, value(paragraph, "pPr", "pStyle"))]
        while chain[-1].style in self._styles and len(chain) < _LEVELS * 2:
            chain.append(self._styles[chain[-1].style or ""])
        outline = _integer(next((f.outline for f in chain if f.outline), None), _LEVELS)
        numbering = next((f.numbering for f in chain if f.numbering), "0")
        level = min(_integer(next((f.level for f in chain if f.level), None), 0), _LEVELS - 1)
        item = "" if numbering == "0" else self._count(numbering, level)
        if outline < _LEVELS:
            return "#" * min(outline + 1, 6) + " ", item
        return "", item and "  " * level + item

    def _define(self, element: Element) -> None:
        if (shared := value(element, "abstractNumId")) is not None:
            numbering = attribute(element, "numId")
            self._lists[numbering] = shared
            for override in element.iterchildren("{*}lvlOverride"):
                if restart := value(override, "startOverride"):
                    level = _integer(attribute(override, "ilvl"), 0)
                    self._restarts[numbering, level] = _integer(restart, 1)
        for lvl in element.iterchildren("{*}lvl"):
            key = attribute(element, "abstractNumId"), _integer(attribute(lvl, "ilvl"), 0)
            pattern = (value(lvl, "lvlText") or "")[:_LONGEST_PATTERN]
            start = _integer(value(lvl, "start"), 1)
            self._levels[key] = _Level(value(lvl, "numFmt") or "decimal", pattern, start)

    def _count(self, numbering: str, level: int) -> str:
        shared = self._lists.get(numbering, "")
        levels = [self._levels.get((shared, index), _Level()) for index in range(_LEVELS)]
        counts = self._counts.setdefault(shared, {})
        following = counts.get(level, levels[level].start - 1) + 1
        counts[level] = self._restarts.pop((numbering, level), following)
        for deeper in range(level + 1, _LEVELS):
            counts.pop(deeper, None)
        if levels[level].kind == "bullet":
            return "- "

        def number(match: re.Match[str]) -> str:
            index = int(match[1]) - 1
            return spell(counts.get(index, levels[index].start), levels[index].kind)

        label = re.sub("%([1-9])", number, levels[level].pattern).strip()
        return label and label + " "


def _format(element: Element, style: str | None) -> _Format:
    properties = child(element, "pPr")
    numbering = child(properties, "numPr")
    outline = value(properties, "outlineLvl")
    return _Format(style, outline, value(numbering, "numId"), value(numbering, "ilvl"))


def _style(style: Element) -> _Format:
    found = _format(style, value(style, "basedOn"))
    # A built-in style has its English name in every language; only its id is translated.
    if heading := _HEADING.fullmatch(value(style, "name") or ""):
        return replace(found, outline=str(int(heading[1] or 1) - 1))
    return found


def spell(number: int, kind: str) -> str:
    text = "" if kind == "none" else str(number)
    if 0 < number < 1000 and kind.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif 0 < number < 1000 and kind.endswith("Roman"):
        text = "".join(_ROMAN[place][int(digit)] for place, digit in enumerate(f"{number:03}"))
    return text.upper() if kind.startswith("upper") else text


def _integer(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch("[0-9]{1,9}", text) else default

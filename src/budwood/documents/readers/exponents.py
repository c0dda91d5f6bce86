"""Raised and lowered text, written so that 10⁶ never becomes 106.

A reader only puts marks round such text. What they come to depends on what stands beside them.
"""

import re

# Unicode keeps these for a program's own use, so no text has them.
RAISED = ("\ufdd0", "\ufdd1")
LOWERED = ("\ufdd2", "\ufdd3")
APART = "\ufdd4"
"""It becomes a space where two numbers or words would otherwise join."""

_MARK = re.compile("[\ufdd0-\ufdd4]")
_INSIDE = "([^\ufdd0-\ufdd3\n]*)"
_RAISED, _LOWERED = (re.compile(_INSIDE.join(marks)) for marks in (RAISED, LOWERED))
_FRACTION = re.compile(rf"(\d?){_RAISED.pattern}[/⁄]{_LOWERED.pattern}")
_CSS_SHIFT = re.compile(
    r"vertical-align\s*:\s*(?:super|(sub))|(?<![\w-])top\s*:\s*-0?\.[2-6]\d*em", re.I
)
_ORDINAL = re.compile(r"st|nd|rd|th|e|er|re|ère|ème|o|a")
_ONE_TERM = re.compile(r"[-−–+]?\w+(?:[.,]\w+)*[-−+]?")


def marked(text: str, marks: tuple[str, str]) -> str:
    return marks[0] + text + marks[1]


def shift_in(style: str) -> tuple[str, str] | None:
    """The marks for text with these declarations of CSS."""
    found = _CSS_SHIFT.search(style)
    return found and (LOWERED if found[1] else RAISED)


def shifted_classes(sheet: str) -> dict[str, tuple[str, str]]:
    """Word processors export raised text as a class, rather than as `<sup>`."""
    rules = (rule.rpartition("{") for rule in sheet.split("}"))
    return {
        name: marks
        for selectors, _, style in rules
        if (marks := shift_in(style))
        for name in re.findall(r"\.([\w-]+)\s*(?:,|$)", selectors)
    }


def grouped(text: str) -> str:
    """In brackets, unless it is one term."""
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def spelled_out(text: str) -> str:
    if not _MARK.search(text):
        return text
    text = re.sub(rf"(?<=\w){APART}+(?=\w)", " ", text)
    for start, end in RAISED, LOWERED:
        text = text.replace(end + start, "")
    text = _FRACTION.sub(lambda found: f"{found[1]} {found[2]}/{found[3]}".lstrip(), text)
    return _MARK.sub("", _LOWERED.sub(_lowered, _RAISED.sub(_raised, text)))


def _raised(found: re.Match[str]) -> str:
    text = found[1].strip()
    ordinal = _after_digit(found) and _ORDINAL.fullmatch(text)
    if ordinal or text.startswith("[") or not any(map(str.isalnum, text)):
        return found[1]
    return found[1].replace(text, "^" + grouped(text))


def _lowered(found: re.Match[str]) -> str:
    """H2O is searched for as it is, so only a number's index is set apart."""
    return "_" + found[1] if _after_digit(found) and found[1][:1].isdigit() else found[1]


def _after_digit(found: re.Match[str]) -> bool:
    return found.string[found.start() - 1 : found.start()].isdigit()

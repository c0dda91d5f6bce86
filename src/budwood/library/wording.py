"""When two problems are the same, and when they are the same but for their numbers."""

import hashlib
import json
import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

# Spaces between quotes may be what the problem is about.
_QUOTED_OR_SPACES = re.compile(
    r"""(?<!\w)(?:"[^"]{0,500}"|'[^']{0,500}'(?!\w)|`[^`]{0,500}`|“[^”]{0,500}”|‘[^’]{0,500}’)"""
    r"|([ \t\u00a0]+)"
)
_TWO_WORDS = re.compile(r"[^\W\d_]{2}[,.;:]? +[^\W\d_]{2}")
_DIGITS = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
_PLAIN_NUMBER = re.compile(r"(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,99})?")
_GROUPED_NUMBER = re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{3}){1,30}(?:\.[0-9]{1,99})?")


@dataclass(frozen=True)
class Shape:
    key: str
    """The same for problems that differ only in `numbers`."""
    numbers: tuple[Fraction, ...]


def problem_key(problem: str) -> str:
    return digest(_normalised(problem))


def shape_of(problem: str) -> Shape:
    """A sign is text, and so are digits that are no plain quantity: x2, 007, .5, 1.2.3."""
    text = _normalised(problem)
    between, numbers, at = [], [], 0
    for run in _DIGITS.finditer(text):
        before = text[max(run.start() - 1, 0) : run.start()]
        if re.fullmatch(r"[A-Za-z_.]", before):
            continue
        # In brackets, 1,200 may be a list.
        grouped = _GROUPED_NUMBER.fullmatch(run[0]) and before not in ("[", "(", "{")
        start = run.start()
        for part in [run[0]] if grouped else run[0].split(","):
            if grouped or _PLAIN_NUMBER.fullmatch(part):
                between.append(text[at:start])
                numbers.append(Fraction(part.replace(",", "")))
                at = start + len(part)
            start += len(part) + 1
    return Shape(digest([*between, text[at:]]), tuple(numbers))


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _normalised(problem: str) -> str:
    """Runs of spaces in prose become one. Indented, fenced and wordless lines stay as they are."""
    lines = re.split(r"\r\n?|\n", unicodedata.normalize("NFC", problem).rstrip())
    lines = lines[next((at for at, line in enumerate(lines) if line.strip()), 0) :]
    if len(lines) == 1:
        return _collapsed(lines[0].strip())
    kept, fenced = [], False
    for line in lines:
        fenced ^= line.lstrip().startswith("```")
        is_prose = not fenced and not line[:1].isspace() and _TWO_WORDS.search(line)
        kept.append(_collapsed(line.rstrip()) if is_prose else line)
    return "\n".join(kept)


def _collapsed(line: str) -> str:
    return _QUOTED_OR_SPACES.sub(lambda found: " " if found[1] else found[0], line)

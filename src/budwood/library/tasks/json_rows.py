"""Rows from JSON. Each is parsed alone, so that a broken one does not take the others with it."""

import json
import re
from collections.abc import Iterator

from budwood.library.tasks import limits
from budwood.library.tasks.layouts import Row, field_name, has_problem, row_of

# A string ends with its line at the latest, so that a lost quote spoils one row only.
_TOKEN = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[\[\]{},]')
_OPENING = re.compile(r"[\[{]")
_ONE_LINE = re.compile(r'^\{[ \t]*".*\}[ \t,]*+$', re.MULTILINE)
_START = re.compile(r'\s*+(?:\{\s*+["\'}]|\[\s*+(?:[\[\]{"]|$))')
_COMMENTS = re.compile(r"(?:\s*+(?:#|//).*+)*+")
_LIST_MEMBER = re.compile(r'\s*+"[^"\n]*+"\s*+:\s*+(?=\[\s*+\{)')
_TOO_DEEP = f"The row is nested over {limits.MAX_NESTING} levels deep. Flatten it."


class _Written(float):
    """A number that prints as it was written, with all of its digits."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def starts_as_json(text: str) -> bool:
    return bool(_START.match(text, _after_comments(text)))


def has_json_lines(text: str) -> bool:
    return bool(_ONE_LINE.search(text))


def json_rows(text: str) -> Iterator[Row]:
    line, counted = 1, 0
    for start, end in _spans(text):
        source = text[start:end].lstrip()
        if source:
            line += text.count("\n", counted, end - len(source))
            counted = end - len(source)
            yield _row(line, source.rstrip())


def _after_comments(text: str) -> int:
    comments = _COMMENTS.match(text)
    return comments.end() if comments else 0


def _spans(text: str) -> Iterator[tuple[int, int]]:
    start = len(text) - len(text[_after_comments(text) :].lstrip())
    if text.startswith("[", start) and starts_as_json(text):
        return _values(text, start)
    if text.startswith("{", start) and (inner := _wrapped_list(text, start)):
        return _members(text, inner)
    return _lines(text) if has_json_lines(text) or not _pretty(text) else _values(text, start)


def _pretty(text: str) -> bool:
    """Whether objects run over several lines, as opposed to lines that are each cut short."""
    first, _, rest = text[_after_comments(text) :].lstrip().partition("\n")
    return not first.rstrip(", \t").endswith("}") and not rest.lstrip().startswith("{")


def _lines(text: str) -> Iterator[tuple[int, int]]:
    for line in re.finditer(r"[^\n]+", text):
        source = line[0].strip().lstrip("\ufeff")
        if source and not source.startswith(("#", "//")):
            start = line.start() + line[0].index(source)
            yield start, start + len(source.removesuffix(","))


def _values(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Objects one after another, and the members of arrays one after another."""
    while opening := _OPENING.search(text, start):
        if text[start : opening.start()].strip(", \t\n\ufeff"):
            yield start, opening.start()
        end = opening.end()
        for begin, end in _members(text, opening.start()):
            if opening[0] == "[":
                yield begin, end
        start = min(end + 1, len(text))
        if opening[0] == "{":
            yield opening.start(), start
    yield start, len(text)


def _members(text: str, start: int) -> Iterator[tuple[int, int]]:
    """What lies between the commas of the array or object that opens at `start`."""
    closer = "]" if text[start] == "[" else "}"
    opened: list[str] = []
    start = last = start + 1
    for token in _TOKEN.finditer(text, start):
        gap, last = text[last : token.start()], token.end()
        begins_line = token[0] == "{" and gap.isspace() and "\n" in gap
        if begins_line and closer == "]" and opened[-1:] != ["["]:
            # A new row, even if the one above lost its quote, brace or comma.
            yield start, token.start()
            start, opened = token.start(), ["{"]
        elif token[0] in ("[", "{"):
            opened.append(token[0])
        elif token[0] in ("]", "}") and opened:
            opened.pop()
        elif token[0] in (",", "]", "}") and not opened:
            yield start, token.start()
            if token[0] == closer:
                return
            start = token.end()
    yield start, len(text)


def _wrapped_list(text: str, start: int) -> int | None:
    """Where the list opens in a file such as `{"tasks": [...]}`."""
    lists, end = [], start
    for begin, end in _members(text, start):
        if has_problem([field_name(text[begin : min(end, begin + 200)].partition(":")[0])]):
            return None
        if member := _LIST_MEMBER.match(text, begin, end):
            lists.append(member.end())
    return lists[0] if len(lists) == 1 and text[end:].strip() == "}" else None


def _row(line: int, source: str) -> Row:
    pairs: list[tuple[str, object]] = []

    def keep(found: list[tuple[str, object]]) -> dict[str, object]:
        pairs[:] = found  # The outermost object comes last. A dict would hide a repeated key.
        return dict(found)

    try:
        value = json.loads(source, strict=False, parse_float=_Written, object_pairs_hook=keep)
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}"
        return Row(line, {}, f"The row is not valid JSON ({error.msg}: {place}). Mend it.")
    except ValueError:
        return Row(line, {}, "A number has too many digits. Put it in quotes.")
    except RecursionError:
        return Row(line, {}, _TOO_DEEP)
    if not isinstance(value, dict):
        return Row(line, {}, 'The row is not an object. Write it like {"problem": "..."}.')
    named = ((field_name(key), item) for key, item in pairs if item == item)  # NaN is "missing".
    return row_of(line, named, _TOO_DEEP if _too_deep(value) else None)


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.MAX_NESTING):
        level = [
            item
            for holder in level
            if isinstance(holder, dict | list)
            for item in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(item, dict | list)
        ]
        if not level:
            return False
    return True

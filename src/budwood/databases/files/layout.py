"""Where a sheet's table is: under any title, and above any totals and notes."""

import itertools
import logging
import re
from collections import Counter, deque
from collections.abc import Iterator

from budwood.databases.files.sheets import Line, Sheet
from budwood.util.errors import InputError

MOST_COLUMNS = 2000
TOTAL = "(?i)((grand |sub-? ?)?totals?|sum|summe|gesamt|totale|totaal|合计|合計):?"

_ROWS_SAMPLED = 100
_MOST_NOTES = 20
_VALUE = re.compile(r"[-−+($€£ ]*[0-9][-0-9.,:/'’T\s]*[%$€£)]?")
_YEAR = re.compile("(?:19|20)[0-9]{2}")
_DATE = re.compile(r"[0-9]{4}[-/][0-9]{1,2}.*|[0-9]{1,2}[-./][0-9]{1,2}[-./][0-9]{2,4}")
# A Markdown table has one under its header.
_RULE = re.compile(":?-{3,}:?")

_log = logging.getLogger("budwood")


class Layout:
    """Reads the top of the sheet at once, and the rest when `rows` is called."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._lines = _filled(sheet)
        self._top = list(itertools.islice(self._lines, _ROWS_SAMPLED))
        self.names: list[str] = []
        """Empty if the sheet is. A column without a name has an empty one."""
        self.total: Line | None = None
        """Once `rows` has ended: the last row, which it kept back, if that is labelled a total."""
        self._header: list[str] = []
        if not self._top:
            return
        if titles := _header_place(self._top):
            del self._top[:titles]
            start = self._top[0][0]
            _log.warning("%s has a title above row %d, which is left out.", sheet.place, start)
        if _is_data(self._top):
            _log.warning("%s has no header, so its columns are numbered.", sheet.place)
        else:
            self._header = self._top.pop(0)[1]
        # In a text file, a cell beyond the header comes of a delimiter that lacks its quotes.
        rows = [cells for _, cells, _ in self._top]
        width = max(map(len, [self._header, *rows]))
        if sheet.delimiter and self._header and 2 * sum(len(r) == width for r in rows) <= len(rows):
            width = len(self._header)
        if width > MOST_COLUMNS:
            raise InputError(f"{sheet.place} has over {MOST_COLUMNS:,} columns. Split it.")
        if sheet.delimiter and _is_prose([self._header, *rows]):
            raise InputError(f"{sheet.place} is prose, not a table. `budwood add` reads documents.")
        self.names = [" ".join(name.split()) for name in self._header]
        self.names += [""] * (width - len(self.names))

    def rows(self) -> Iterator[Line]:
        last: deque[tuple[int, list[str], bool]] = deque()
        width = len(self.names)
        for line in itertools.chain(self._top, self._lines):
            # Files that were joined end to end repeat their header.
            if line[1] != self._header or width == 1:
                last.append(line)
            if len(last) > _MOST_NOTES:
                number, cells, _ = last.popleft()
                yield (number, cells) if len(cells) == width else self._fitted(number, cells)
        end = list(last)
        del end[self._notes_place(end) :]
        if end and is_total(end[-1][1]):
            self.total = self._fitted(*end.pop()[:2])
        yield from (self._fitted(number, cells) for number, cells, _ in end)

    def _notes_place(self, end: list[tuple[int, list[str], bool]]) -> int:
        """Notes have one cell. They follow a gap or a total, or else read like notes."""
        place = len(end)
        while place and len(self.names) > 1 and len(end[place - 1][1]) == 1:
            place -= 1
        for start in range(max(place, 1), len(end)):
            number, (text,), after_gap = end[start]
            if after_gap or is_total(end[start - 1][1]) or re.search(r"^[#*(`]|: | \w+ \w+ ", text):
                _log.warning(
                    "%s has notes from row %d on, which are left out.", self._sheet.place, number
                )
                return start
        return len(end)

    def _fitted(self, number: int, cells: list[str]) -> Line:
        if len(cells) > len(self.names) and self._sheet.delimiter:
            raise InputError(
                f"{self._sheet.place} has more cells on line {number} than in its header. "
                f"Put quotes round a cell with {self._sheet.delimiter!r}."
            )
        return number, cells[: len(self.names)] + [""] * (len(self.names) - len(cells))


def is_total(cells: list[str]) -> bool:
    return bool(re.fullmatch(TOTAL, next(filter(None, cells), "")))


def _filled(sheet: Sheet) -> Iterator[tuple[int, list[str], bool]]:
    """Each row that holds anything, without its padding, and whether an empty one came before."""
    after_gap = False
    for number, padded in sheet.lines:
        cells = list(map(str.strip, padded))
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (number < _ROWS_SAMPLED and _is_rule(cells)):
            yield number, cells, after_gap
        after_gap = not cells


def _is_prose(rows: list[list[str]]) -> bool:
    """Sentences for a header, above lines that are not cut as it is."""
    header, *others = rows
    ragged = 2 * sum(len(row) != len(header) for row in others) > len(others)
    return (
        ragged
        and sum(len(name.split()) for name in header) > 3 * len(header)
        and not any(map(_values, rows))
    )


def _is_rule(cells: list[str]) -> bool:
    return all(map(_RULE.fullmatch, filter(None, cells)))


def _header_place(top: list[tuple[int, list[str], bool]]) -> int:
    counts = [sum(map(bool, cells)) for _, cells, _ in top]
    several = Counter(count for count in counts if count > 1)
    first = next((place for place, count in enumerate(counts) if count > 1), 0)
    # One row of several cells among rows of one is a slip in a single column, and no header.
    if not several or (several.total() == 1 and first < len(top) - 1):
        return 0
    usual = max(several, key=lambda count: (several[count], count))
    for place, (_, cells, _) in enumerate(top[:-1]):
        _, below, after_gap = top[place + 1]
        if counts[place] < counts[place + 1]:
            # It is a title, unless it is a header that leaves a column or two unnamed.
            lacks_first = not cells[0] and len(cells) == len(below) and counts[place] + 1 >= usual
            narrow = 2 * counts[place] <= max(usual, 2) and not lacks_first
            names_below = not _values(below) and any(_values(row) for _, row, _ in top[place + 2 :])
            if narrow or after_gap or names_below or cells[0].endswith(":"):
                continue
        elif counts[place] < usual and (2 * counts[place] <= usual or after_gap or _values(cells)):
            continue
        if counts[place] >= usual or not cells[0].endswith(":"):
            return place
    return len(top) - 1


def _is_data(top: list[tuple[int, list[str], bool]]) -> bool:
    """Whether the first row has values just where the second has. Years and dates may be names."""
    if len(top) < 2:
        return False
    first, second = _values(top[0][1]), _values(top[1][1])
    return first.keys() >= second.keys() and any(
        not _YEAR.fullmatch(first[place])
        and bool(_DATE.match(first[place])) == bool(_DATE.match(text))
        for place, text in second.items()
    )


def _values(cells: list[str]) -> dict[int, str]:
    return {place: cell for place, cell in enumerate(cells) if _VALUE.fullmatch(cell[:100])}

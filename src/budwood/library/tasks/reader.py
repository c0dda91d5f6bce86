"""Reading a file of tasks, whose form is judged by its content."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from budwood.library.tasks import limits
from budwood.library.tasks.delimited import delimited_rows
from budwood.library.tasks.formula_rows import json_programs
from budwood.library.tasks.json_rows import has_json_lines, json_rows, starts_as_json
from budwood.library.tasks.layouts import Row, has_problem, task_of
from budwood.library.tasks.task import BadRow, Task
from budwood.library.tasks.workbook import workbook_rows
from budwood.util.errors import InputError
from budwood.util.text import decode, read_bytes

_OTHER_FORMS = {
    b"\xd0\xcf\x11\xe0": "is an .xls or an encrypted workbook. Save it as .xlsx or CSV.",
    b"\x1f\x8b": "is compressed. Unpack it with gunzip.",
    b"PAR1": "is a Parquet file. Save it as JSON lines.",
}


def read_tasks(path: Path) -> list[Task | BadRow]:
    """Every row in order. One without an id gets its position among the rows, from 1."""
    return tasks_in(read_bytes(Path(path)), str(path))


def tasks_in(data: bytes, path: str) -> list[Task | BadRow]:
    """As `read_tasks`, from a file's content. `path` names it in errors."""
    found = _rows(data, path)
    if found is None:
        raise InputError(
            f"{path} has no column called problem, question or prompt in its first "
            f"{limits.MAX_TITLE_ROWS + 1} rows. Add a header row, or give JSON lines."
        )
    rows = list(islice(found, limits.MAX_ROWS + 1))
    if not rows:
        raise InputError(f"{path} holds no tasks. Give it at least one problem.")
    if len(rows) > limits.MAX_ROWS:  # The quick count falls short where quotes are lost.
        raise limits.too_many_rows(path)
    tasks = [task_of(row, position) for position, row in enumerate(rows, 1)]
    if isinstance(first := tasks[0], BadRow) and not any(has_problem(row.fields) for row in rows):
        raise InputError(f"{path} holds no tasks. Line {first.line}: {first.reason}")
    return tasks


def _rows(data: bytes, name: str) -> Iterable[Row] | None:
    if data.startswith(b"PK\x03\x04"):
        return workbook_rows(data, name)
    for start, advice in _OTHER_FORMS.items():
        if data.startswith(start):
            raise InputError(f"{name} {advice}")
    text = _unfenced(decode(data, name))
    if not text or text.isspace():
        return []
    if not starts_as_json(text):
        table = delimited_rows(text, name)
        if table is not None or not has_json_lines(text):
            return table
    return json_programs(json_rows(text, name))


def _unfenced(text: str) -> str:
    """Without the Markdown fence of a file pasted from a chat. Its line keeps its number."""
    fence = re.match(r"(\s*+)```\w*+ *+(?=\n)", text)
    return fence[1] + text[fence.end() :].rstrip().removesuffix("```") if fence else text

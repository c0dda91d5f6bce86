"""One task, checked when it is made."""

import math
import re
from dataclasses import dataclass
from numbers import Number

from budwood.library.formulas import program_of, style_of
from budwood.library.tasks import limits
from budwood.library.tasks.assertions import parse, pieces
from budwood.util.errors import InputError


@dataclass(frozen=True)
class Task:
    """A problem, and what can verify a solution to it.

    `setup` runs before the program. Each of `tests` is a self-contained piece of Python that runs
    after it. `group` is a label that results are reported by. `solution` is a solution in prose,
    and `name` names the method that the task is an instance of. A spreadsheet `formula` is
    translated into the `program`, unless there is one. `sql` is a query on the collection's
    database, in place of a program.
    """

    problem: str
    id: str | None = None
    answer: str | None = None
    tests: tuple[str, ...] = ()
    program: str | None = None
    setup: str = ""
    group: str | None = None
    name: str | None = None
    solution: str | None = None
    formula: str | None = None
    sql: str | None = None

    def __post_init__(self) -> None:
        tidy = {
            "problem": _text(self.problem, "problem", limits.MAX_PROBLEM_CHARS),
            "id": _value(self.id, "id", limits.MAX_NAME_CHARS),
            "answer": _value(self.answer, "answer", limits.MAX_ANSWER_CHARS),
            "tests": _tests(self.tests),
            "program": _text(self.program, "program", limits.MAX_CODE_CHARS) or None,
            "setup": _text(self.setup, "setup", limits.MAX_CODE_CHARS),
            "group": _value(self.group, "group", limits.MAX_NAME_CHARS),
            "name": _value(self.name, "name", limits.MAX_NAME_CHARS),
            "solution": _text(self.solution, "solution", limits.MAX_CODE_CHARS) or None,
            "formula": _text(self.formula, "formula", limits.MAX_CODE_CHARS) or None,
            "sql": _text(self.sql, "sql", limits.MAX_CODE_CHARS).strip() or None,
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        if not self.problem:
            raise InputError("The problem is empty. Give its text as problem, question or prompt.")
        if self.setup:
            parse(self.setup, "The setup")
        if self.formula and not self.program:
            program = program_of(self.formula, style_of(self.answer, self.formula))
            object.__setattr__(self, "program", program)


@dataclass(frozen=True)
class BadRow:
    """A row that is not a task. `line` is where it starts in the file, from 1."""

    line: int
    reason: str
    id: str | None = None


def _text(value: object, name: str, most: int) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise InputError(f"The {name} must be text, not {type(value).__name__}.")
    if len(value) > most:
        raise InputError(f"The {name} is over {most:,} characters. Shorten it.")
    if re.search("[\ud800-\udfff]", value):
        raise InputError(f"The {name} holds half of a surrogate pair. Give it as UTF-8.")
    if "\0" in value:
        raise InputError(f"The {name} holds a NUL character. Remove it.")
    return re.sub(r"\r\n?", "\n", value) if value.strip() else ""


def _value(value: object, name: str, most: int) -> str | None:
    """Numbers become what a program would print for them, as does a list that is an answer."""
    if isinstance(value, float) and math.isnan(value):
        return None  # An empty cell, from pandas.
    if isinstance(value, Number) or (name == "answer" and isinstance(value, list | tuple | dict)):
        try:
            value = re.sub(r"\A(-?[0-9]+)\.0+\Z", r"\1", str(value))
        except ValueError:
            raise InputError(f"The {name} has too many digits. Give it as text.") from None
    return _text(value, name, most).strip() or None


def _tests(value: object) -> tuple[str, ...]:
    items = [value] if value is None or isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise InputError("The tests must be Python assertions: one text, or a list of texts.")
    texts = [text for item in items if (text := _text(item, "test", limits.MAX_TESTS_CHARS))]
    if len(texts) > limits.MAX_TESTS or sum(map(len, texts)) > limits.MAX_TESTS_CHARS:
        raise InputError(
            f"The tests are over {limits.MAX_TESTS:,} pieces or {limits.MAX_TESTS_CHARS:,} "
            "characters. Give fewer."
        )
    return pieces(texts)

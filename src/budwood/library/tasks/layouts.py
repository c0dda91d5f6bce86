"""From a row's fields to a task: Budwood's own layout and those of the public data sets."""

import ast
import contextlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from budwood.library.answers import boxed_answer
from budwood.library.tasks import limits
from budwood.library.tasks.assertions import names_in, parse
from budwood.library.tasks.task import BadRow, Task
from budwood.util.errors import InputError

PROBLEM_FIELDS = ("problem", "question", "prompt")
ANSWER_FIELDS = ("answer", "final_answer", "expected_answer")
_ID_FIELDS = ("id", "task_id", "problem_id", "problem_idx", "unique_id")
KNOWN_FIELDS = frozenset(
    (
        *PROBLEM_FIELDS,
        *ANSWER_FIELDS,
        *_ID_FIELDS,
        *("tests", "test", "program", "setup", "group", "solution", "name", "formula", "sql"),
        *("body", "equation"),
        *("entry_point", "canonical_solution"),
        *("text", "code", "test_list", "test_imports", "test_setup_code"),
    )
)
# Tables have columns of these names for other purposes too. A value that does not fit is ignored.
LOOSE_FIELDS = frozenset(("name", "solution", "formula"))
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{2}/[0-9]{2}/[0-9]{4}")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")

Fields = dict[str, object]


@dataclass(frozen=True)
class Row:
    """A row's known fields, or with `fault` the reason why they cannot be trusted."""

    line: int
    fields: Fields
    fault: str | None = None
    others: dict[str, str] = field(default_factory=dict)
    """In a JSON row with a formula, every value that it may refer to."""


def field_name(header: str) -> str:
    return "_".join(re.findall(r"[^\s_\-:*\"'\ufeff\u200b]+", header.casefold()))


def has_problem(names: Iterable[str]) -> bool:
    present = set(names)
    return not present.isdisjoint(PROBLEM_FIELDS) or {"text", "test_list"} <= present


def row_of(line: int, pairs: Iterable[tuple[str, object]], fault: str | None = None) -> Row:
    fields: Fields = {}
    repeated = set()
    for name, value in pairs:
        blank = value is None or (isinstance(value, str) and not value.strip())
        if name not in KNOWN_FIELDS or blank or not _fits(name, value):
            continue
        if fields.setdefault(name, value) != value:
            if name in LOOSE_FIELDS and not (name == "formula" and str(value).startswith("=")):
                repeated.add(name)
            else:
                fault = fault or f"There are two different values for {name}. Keep one."
    return Row(line, {name: fields[name] for name in fields if name not in repeated}, fault)


def _fits(name: str, value: object) -> bool:
    if name not in LOOSE_FIELDS:
        return True
    if name == "formula" or not isinstance(value, str):
        return isinstance(value, str) and not _DATE.fullmatch(value)
    most = limits.MAX_NAME_CHARS if name == "name" else limits.MAX_CODE_CHARS
    # A number or a date has no letter.
    is_words = any(map(str.isalpha, value)) and not re.search("[\0\ud800-\udfff]", value)
    return is_words and len(value) <= most


def task_of(row: Row, position: int) -> Task | BadRow:
    given = _first(row.fields, _ID_FIELDS)
    name = str(position)
    try:
        # Checked alone, so that a row that is bad otherwise can still be named.
        name = Task("-", id=given).id or name  # type: ignore[arg-type]
        if row.fault:
            return BadRow(row.line, row.fault, name)
        return Task(id=name, **_arguments(row.fields))  # type: ignore[arg-type]
    except InputError as error:
        return BadRow(row.line, str(error), name)


def _arguments(fields: Fields) -> Fields:
    own: Fields = {
        "problem": _first(fields, PROBLEM_FIELDS),
        "answer": known_answer(fields),
        "tests": _listed(_first(fields, ("tests", "test"))),
        "program": fields.get("program"),
        "setup": _lines(fields.get("setup"), "setup"),
        "group": fields.get("group"),
        "name": fields.get("name"),
        "solution": fields.get("solution"),
        "formula": fields.get("formula"),
        "sql": fields.get("sql"),
    }
    if "entry_point" in fields and "test" in fields:
        published = _humaneval(fields)
    elif "test_list" in fields:
        published = _mbpp(fields)
    elif "body" in fields and "question" in fields:
        published = _svamp(fields)
    else:
        return own
    return own | {name: value for name, value in published.items() if value and name not in fields}


def _first(fields: Fields, names: tuple[str, ...]) -> object:
    return next((fields[name] for name in names if name in fields), None)


def _string(fields: Fields, name: str) -> str:
    value = fields.get(name, "")
    if not isinstance(value, str):
        raise InputError(f"The {name} must be text, not {type(value).__name__}.")
    return value


def known_answer(fields: Fields) -> object:
    answer = _first(fields, ANSWER_FIELDS)
    if answer is None and isinstance(solution := fields.get("solution"), str):
        return boxed_answer(solution)
    if isinstance(answer, str) and (
        final := re.search(r"(?<!\S)#### *([^\s#][^\n#]*)\Z", answer.rstrip())
    ):
        grouped = re.fullmatch(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+", final[1])
        return final[1].replace(",", "") if grouped else final[1]
    return answer


def _listed(value: object) -> object:
    """A table holds a list as its JSON or its Python spelling."""
    if not isinstance(value, str) or len(value) > limits.MAX_TESTS_CHARS:
        return value
    text = value.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return value
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    with contextlib.suppress(InputError):
        match parse(text, "The list").body:
            case [ast.Expr(ast.List(items))] if all(isinstance(i, ast.Constant) for i in items):
                return [ast.literal_eval(item) for item in items]
    return value


def _lines(value: object, name: str) -> str:
    items = _listed(value or "")
    items = items if isinstance(items, list) else [items]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"The {name} must be Python: one text, or a list of texts.")
    return "\n".join(map(str, items))


def _humaneval(fields: Fields) -> Fields:
    prompt, test = _string(fields, "prompt"), _string(fields, "test")
    function = _string(fields, "entry_point").strip()
    if not function.isidentifier():
        raise InputError("The entry_point is not a function's name. Mend it.")
    start = re.search(rf"^(?:async )?def {function}\b", prompt, re.MULTILINE)
    helpers = prompt[: start.start()].strip() if start else ""
    if len(helpers) + len(test) <= limits.MAX_TESTS_CHARS:
        tree = parse(test, "The test")
        if any(getattr(node, "name", "") == "check" for node in tree.body):
            test = f"{test.strip()}\n\n\ncheck({function})"
        # A helper that the test calls is defined again, so that a program cannot replace it.
        if names_in(tree) & set(re.findall(r"^def (\w+)", helpers, re.MULTILINE)):
            test = f"{helpers}\n\n\n{test}"
    solution = _string(fields, "canonical_solution")
    return {"tests": test, "setup": helpers, "program": solution and prompt + solution}


def _mbpp(fields: Fields) -> Fields:
    tests = _listed(fields["test_list"])
    # It builds objects of the program's classes, so it cannot run before the program.
    if prepare := _string(fields, "test_setup_code"):
        tests = f"{prepare}\n{_lines(tests, 'test_list')}"
    return {
        "problem": _first(fields, (*PROBLEM_FIELDS, "text")),
        "tests": tests,
        "program": fields.get("code"),
        "setup": _lines(fields.get("test_imports"), "test_imports"),
    }


def _svamp(fields: Fields) -> Fields:
    problem = f"{_string(fields, 'body').strip()} {_string(fields, 'question').strip()}"
    return {"problem": problem, "program": _program(str(fields.get("equation", "")))}


def _program(equation: str) -> str | None:
    """Each number gets a variable, so that the program can be run again with other numbers."""
    numbers = _NUMBER.findall(equation)
    if not 0 < len(numbers) <= 26 or not re.fullmatch(r"[-+*/(). 0-9]{1,1000}", equation):
        return None
    names = [chr(ord("a") + index) for index in range(len(numbers))]
    formula = _NUMBER.sub("{}", equation).format(*names).strip()
    try:
        formula = ast.unparse(parse(formula, "The equation"))
    except InputError:
        return None
    values = (re.sub(r"\A0+(?=[0-9])|\.0+\Z", "", number) for number in numbers)
    lines = [f"{name} = {value}\n" for name, value in zip(names, values, strict=True)]
    return f"{''.join(lines)}print({formula})\n"

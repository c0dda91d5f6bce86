"""How large a task and a file of tasks may be. docs/tasks.md states the same figures."""

from budwood.util.errors import InputError

MAX_PROBLEM_CHARS = 100_000
MAX_ANSWER_CHARS = 10_000
MAX_NAME_CHARS = 200
MAX_CODE_CHARS = 200_000
MAX_TESTS_CHARS = 1_000_000
MAX_TESTS = 2_000

MAX_ROWS = 1_000_000
MAX_BROKEN_JSON_ROWS = 1_000
MAX_COLUMNS = 256
MAX_LINE_CHARS = 4_000_000
MAX_TITLE_ROWS = 50
MAX_NESTING = 32
MAX_SHEET_CELLS = 2_000_000
MAX_UNPACKED_BYTES = 128_000_000


def too_many_rows(name: str) -> InputError:
    return InputError(f"{name} has over {MAX_ROWS:,} rows. Split it.")


def too_many_columns(name: str) -> InputError:
    return InputError(f"{name} has over {MAX_COLUMNS} columns. Leave some out.")

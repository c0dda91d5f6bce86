"""What a model is told, and how its solution is read from its reply."""

import re
import textwrap

from budwood.library.entry import Entry
from budwood.prompt.messages import Message
from budwood.prompt.parser import without_thinking

PROGRAM_START = "```python\n"
QUERY_START = "```sql\n"
FENCE = "```"
RECITAL_START = "The answer is"

_FOR_ANSWER = "Solve each problem with a short Python program that prints the answer."
_FOR_CODE = "Write the Python code that each task asks for, with no tests and no explanation."
_FOR_QUERY = "Answer each question with one {} query that only reads. These are the tables:"
_FOR_PROSE = "Solve each problem in brief steps, and end with the final answer in \\boxed{}."
_BLOCK = re.compile(r"^[ \t]*```[ \t]*(\w*)[ \t]*\n(.*?)(?:```|\Z)", re.DOTALL | re.MULTILINE)

# Without one example of the form, small models write programs that wait for input.
_FIXED_ANSWER_EXAMPLE = (
    "A shelf holds 14 jars. A cook fills 6 shelves and then gives 9 jars away. "
    "How many jars are left?",
    "jars_per_shelf = 14\nshelves = 6\ngiven_away = 9\n"
    "jars_left = jars_per_shelf * shelves - given_away\nprint(jars_left)",
)
_FIXED_CODE_EXAMPLE = (
    "Write a function that doubles each item of a list.\n"
    "It must pass: assert double_all([1, 4]) == [2, 8]",
    "def double_all(items):\n    return [item * 2 for item in items]",
)
_FIXED_WRITTEN_EXAMPLE = (
    _FIXED_ANSWER_EXAMPLE[0],
    "The 6 shelves hold 6 * 14 = 84 jars. With 9 given away, 84 - 9 = 75 are left.\n"
    "The answer is \\boxed{75}.",
)


def instruction(wants_code: bool) -> tuple[Message, ...]:
    return (Message("system", _FOR_CODE if wants_code else _FOR_ANSWER),)


def worked_example(
    entry: Entry | None, wants_code: bool, written: bool = False
) -> tuple[Message, ...]:
    """All that comes before the problem. For an entry, it depends on that entry alone."""
    if entry.solution if entry else written:
        problem, solution = (entry.problem, entry.solution) if entry else _FIXED_WRITTEN_EXAMPLE
        shown = Message("assistant", (solution or "").strip())
        return Message("system", _FOR_PROSE), question(problem, ()), shown
    if entry:
        wants_code = entry.answer is None
        problem, program = question(entry.problem, entry.tests).content, entry.program or ""
    else:
        problem, program = _FIXED_CODE_EXAMPLE if wants_code else _FIXED_ANSWER_EXAMPLE
    return (*instruction(wants_code), Message("user", problem), _fenced(program))


def for_query(dialect: str, schema: str, entry: Entry | None) -> tuple[Message, ...]:
    system = Message("system", f"{_FOR_QUERY.format(dialect)}\n{schema.strip()}")
    if entry is None:
        return (system,)
    return system, question(entry.problem, ()), _fenced(entry.sql or "", QUERY_START)


def question(problem: str, tests: tuple[str, ...]) -> Message:
    """The first test tells the model what to call its function."""
    shown = [f"It must pass: {test.strip()}" for test in tests[:1] if is_assertion(test)]
    return Message("user", "\n".join([problem.strip("\n"), *shown]))


def is_assertion(test: str) -> bool:
    return test.lstrip().startswith("assert") and "\n" not in test.strip()


def feedback(program: str, fault: str) -> tuple[Message, ...]:
    return _fenced(program), Message("user", f"That is not right: {fault}. Write it again.")


def bare_question(problem: str) -> tuple[Message, ...]:
    ask = 'Reason briefly, and end with "The answer is" and the answer.'
    return Message("system", ask), Message("user", problem)


def recital(entry: Entry, problem: str) -> tuple[Message, ...]:
    return (
        Message("system", "State the verified answer, and nothing else."),
        Message("user", entry.problem),
        Message("assistant", f"{RECITAL_START} {entry.answer}."),
        Message("user", problem),
    )


def program_in(reply: str, language: str = "py") -> str:
    """The first block in that language after any thinking, or all of a reply that has no block."""
    reply = without_thinking(reply).replace("\r\n", "\n")
    blocks = sorted(
        _BLOCK.findall(reply), key=lambda block: not block[0].lower().startswith(language)
    )
    return textwrap.dedent(blocks[0][1] if blocks else reply).strip("\n").rstrip()


def prose_in(reply: str) -> str:
    """What follows any thinking. Thinking that never ends leaves nothing."""
    return without_thinking(reply).replace("\r\n", "\n").strip()


def _fenced(program: str, start: str = PROGRAM_START) -> Message:
    return Message("assistant", f"{start}{program.strip()}\n{FENCE}")

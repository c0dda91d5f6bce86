"""The verifiers: a known answer, unit tests, and the user's own function."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from budwood import sandbox
from budwood.library.answers import printed_answer, same_answer
from budwood.library.programs import Value, instrument, run_trials
from budwood.library.tasks import Task

Verifier = Callable[[str, str], bool]
"""Takes the problem and the program's result, and says whether that is right."""

_MOST_LITERALS_CHANGED = 40
_ANY_NUMBER = re.compile(r"[0-9]{1,100}(?:\.[0-9]{1,100})?")
_NUMBER_WORDS = {
    **dict(enumerate("zero one two three four five six seven eight nine ten eleven".split())),  # noqa: SIM905
    12: "twelve|dozen",
    15: "fifteen",
    20: "twenty",
    30: "thirty",
    40: "forty",
    50: "fifty",
    2: "two|twice|half|double",
    3: "three|thrice|third|triple",
    100: "hundred",
}


@dataclass(frozen=True)
class Verdict:
    passed: bool
    answer: str | None
    """What the program printed last, if it ran to its end."""
    detail: str
    """The evidence, or the fault. A fault never holds the known answer, so a model may see it."""
    ran: bool = True


def can_verify(task: Task, verifier: Verifier | None) -> bool:
    return task.answer is not None or bool(task.tests) or verifier is not None


def verify(program: str, task: Task, verifier: Verifier | None = None) -> Verdict:
    """Run `program`, and hold it to every check that there is. With none, it cannot pass."""
    if not program.strip():
        return Verdict(False, None, "the program is empty", ran=False)
    evidence, answer = [], None
    if task.tests:
        outcome = sandbox.run(task.setup, program, *task.tests)
        if not outcome.finished:
            test = (outcome.failed_part or 0) - 2
            what = f"it failed `{task.tests[test][:200]}`" if test >= 0 else "it failed"
            return Verdict(False, None, f"{what}: {outcome.error}", ran=test >= 0)
        evidence.append(f"passed {len(task.tests)} test{'s' * (len(task.tests) != 1)}")
    if not task.tests or task.answer is not None or verifier:
        # Without the tests, whose own output is not the program's result.
        outcome = sandbox.run(task.setup, program)
        if not outcome.finished:
            return Verdict(False, None, f"it failed: {outcome.error}", ran=False)
        if (answer := printed_answer(outcome.stdout)) is None:
            return Verdict(False, None, "it printed nothing")
        if task.answer is not None:
            if not same_answer(answer, task.answer):
                return Verdict(False, answer, f"it printed {answer[:200]}, which is wrong")
            evidence.append(f"printed the known answer, {task.answer}")
        if verifier:
            if not verifier(task.problem, answer):
                return Verdict(False, answer, f"it printed {answer[:200]}, which was refused")
            evidence.append(f"accepted by {getattr(verifier, '__name__', 'a function')}")
        last_line = outcome.stdout.strip().rpartition("\n")[2].strip()
        if evidence and not task.tests and not _works_it_out(program, task, last_line):
            fault = "it only states a result, and does not work it out from the problem's numbers"
            return Verdict(False, answer, fault)
    return Verdict(bool(evidence), answer, "; ".join(evidence) or "nothing checks it")


def _works_it_out(program: str, task: Task, last_line: str) -> bool:
    """Whether the result changes when something that the program took from the problem does."""
    parsed = instrument(f"{task.setup}\n{program}")
    if parsed is None or not parsed.computes:
        return False
    literals = parsed.literals
    stated = [same_answer(str(value), last_line) for value in literals]
    given = _given_in(task.problem)
    places = [at for at, value in enumerate(literals) if given(value)]
    if not places:
        # "How many seconds has a week?" gives a program nothing to take.
        return not any(stated) and not _ANY_NUMBER.search(task.problem)
    # A literal that is the result itself shows nothing, even if the problem holds it too.
    places = [at for at in places if not stated[at]] or places
    jobs = [
        (*literals[:at], other, *literals[at + 1 :])
        for at in places[:_MOST_LITERALS_CHANGED]
        for other in _changes(literals[at])
    ]
    before = printed_answer(last_line) or ""
    trials = run_trials(parsed, jobs, unlike=last_line)
    return any(trial.answer and not same_answer(trial.answer, before) for trial in trials)


def _given_in(problem: str) -> Callable[[Value], bool]:
    ungrouped = re.sub(r"(?<=[0-9]),(?=[0-9]{3})", "", problem)
    found = _ANY_NUMBER.findall(f"{problem} {ungrouped}")
    numbers: set[float] = {float(text) if "." in text else int(text) for text in found}
    numbers |= {n for n, word in _NUMBER_WORDS.items() if re.search(rf"(?i)\b({word})\b", problem)}
    numbers |= {number / 100 for number in numbers if "%" in problem or "percent" in problem}
    numbers |= {number + 1 for number in numbers}  # the end of a range

    def given(value: Value) -> bool:
        if isinstance(value, str):
            return len(value) > 1 and bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", problem))
        return value in numbers

    return given


def _changes(value: Value) -> Iterator[Value]:
    if isinstance(value, str):
        yield from (value[1:], value + value[0], value * 2)
    else:
        yield from (value + 1, value * 2 + 1, value - 1, 2, 0, value * 10)

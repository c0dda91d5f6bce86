import pytest

from budwood import Task
from budwood.library.verify import verify
from tests.library.support import DOUBLE

PEARS = Task("Mira has 6 boxes of 7 pears. How many pears?", answer="42")


@pytest.mark.parametrize(
    "program",
    [
        "print(42)",
        "print('42')",
        "answer = 42\nprint(answer)",
        "print(40 + 2)",
        "print(round(42.0, 6))",
        "boxes = 6\npears = 7\ntotal = boxes * pears\nprint(42)",
        "boxes = 6\nprint(42 + 0 * boxes)",
        "def f(boxes, pears):\n    return 42\nprint(f(6, 7))",
        "assert 6 * 7 == 42\nprint(42)",
        "print(f'{6} boxes')\nprint(int('4' + '2'))",
    ],
)
def test_a_program_that_only_prints_the_answer_is_not_verified(program):
    verdict = verify(program, PEARS)
    assert (verdict.passed, verdict.answer) == (False, "42")


@pytest.mark.parametrize(
    ("problem", "program", "answer"),
    [
        (PEARS.problem, "print(6 * 7)", "42"),
        (PEARS.problem, "total = 6 * 7\nprint(f'Total: {total} pears')", "42"),
        ("What is 1,000 times two?", "print(1000 * 2.0)", "$2,000"),
        ("What is the larger of 3 and 9?", "print(max(3, 9))", "9"),
        ("Is 91 prime?", "n = 91\nprint(all(n % d for d in range(2, n)))", "False"),
        ("Add the numbers from 1 to 10.", "print(sum(range(11)))", "55"),
        ("Reverse the word stock.", "print('stock'[::-1])", "kcots"),
        ("5 pens at $3?", "from decimal import Decimal as D\nprint(D('5') * D('3'))", "15 dollars"),
        ("Postage for 2 kg?", "kg = 2\nprint(5 if kg <= 30 else 9)", "5"),
        ("Gold plan for 2025?", "plans = {'gold': 9, 'tin': 4}\nprint(plans['gold'] * 12)", "108"),
        ("Share $2 million among sixteen.", "print(2_000_000 / 16)", "125000"),
        ("How many hours has a week?", "print(7 * 24)", "168"),
    ],
)
def test_a_program_that_works_it_out_is_verified(problem, program, answer):
    assert verify(program, Task(problem, answer=answer)).passed


def test_an_answer_that_stands_in_the_problem_must_still_be_worked_out():
    assert not verify("print(9)", Task("What is the larger of 3 and 9?", answer="9")).passed


@pytest.mark.parametrize(
    "ending", ["import sys\nsys.exit(0)", "import os\nos._exit(0)", "raise SystemExit", "exit()"]
)
def test_a_program_that_exits_before_its_tests_is_not_verified(ending):
    assert verify(DOUBLE.program, DOUBLE).passed
    assert not verify(f"{DOUBLE.program}\n{ending}", DOUBLE).passed


def test_a_fault_names_the_failed_test_and_never_the_answer():
    assert "assert double(0) == 0" in verify("def double(x):\n    return 4", DOUBLE).detail
    wrong = verify("print(6 + 7)", PEARS)
    assert (wrong.passed, "13" in wrong.detail, "42" in wrong.detail) == (False, True, False)


def test_the_users_own_function(library):
    def is_even(problem, answer):
        return int(answer) % 2 == 0

    tasks = [Task(f"Add 3 and {n}.", program=f"print(3 + {n})") for n in (5, 6)]
    even, odd = library.learn(tasks, verifier=is_even)
    assert (even.verified, odd.verified) == (True, False)
    entry = library.entry(even.entry)
    assert (entry.answer, entry.evidence) == ("8", "accepted by is_even")
    assert "no answer and no tests" in library.learn(tasks[1:])[0].error


def test_multiplying_by_one_is_no_working():
    assert not verify("print(72 * 1)", Task("1 box has 8 rows of 9.", answer="72")).passed

from budwood import Task, Usage
from budwood.library.writers import Draft


def boxes(
    count, each, lost, program="boxes = {}\neach = {}\nlost = {}\nprint(boxes * each - lost)"
):
    problem = (
        f"Mira packs {count} boxes with {each} pears each and drops {lost}. How many are left?"
    )
    answer = str(count * each - lost)
    return Task(problem, answer=answer, program=program and program.format(count, each, lost))


BOXES = [boxes(4, 6, 3), boxes(12, 9, 7)]
DOUBLE = Task(
    "Write a function that doubles a value.",
    tests=("assert double(2) == 4", "assert double(0) == 0"),
    program="def double(x):\n    return x * 2",
)


def fenced(program, *, confidence=0.5, cut_off=False):
    return Draft(f"```python\n{program}", cut_off, Usage(100, 0, 10), confidence)


def learned(library, tasks):
    results = library.learn(tasks)
    assert [result.error for result in results] == [None] * len(results)
    return [result.entry for result in results]

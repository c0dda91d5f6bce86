"""`learn` and `solve`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from budwood import BadRow, InputError, Learned, Library, Solution, Task, read_tasks
from budwood.cli.options import (
    ClusterFlags,
    Collection,
    EffortFlags,
    Json,
    ModelFlags,
    ReceiptFlags,
    with_groups,
)
from budwood.cli.output import bars, note, one_line, print_json, savings
from budwood.cli.run import piped_texts
from budwood.library.learner import DEFAULT_BUDGET
from budwood.library.queries.output import as_csv, as_table
from budwood.util.defaults import DEFAULT_CONFIDENCE
from budwood.util.text import well_formed

TasksFile = Annotated[
    Path, Argument(readable=False, help="JSON lines, a JSON array, CSV or a spreadsheet.")
]
Csv = Annotated[bool, Option("--csv", help="Print a query's rows as CSV.")]

_PREVIEW = 20
_MOST_WITH_METHODS_SHOWN = 100


@with_groups
def learn(
    tasks: TasksFile,
    *,
    teacher: Annotated[
        str | None,
        Option(help="A local model or an OpenAI-compatible URL that writes the programs."),
    ] = None,
    teacher_model: Annotated[str | None, Option(help="The model to ask at that URL.")] = None,
    budget: Annotated[int, Option(help="The most tokens to generate for a task.")] = DEFAULT_BUDGET,
    retry: Annotated[bool, Option("--retry", help="Try what failed in an earlier run.")] = False,
    replace: Annotated[
        bool, Option("--replace", help="Supersede the entries and methods that it contradicts.")
    ] = False,
    approve: Annotated[
        bool, Option("--approve", help="Show the rows of each query with no answer, and ask.")
    ] = False,
    collection: Collection = "default",
    model: ClusterFlags,
    effort: EffortFlags,
    json: Json = False,
) -> None:
    """Get a program for each task, verify it, and deposit it. Run it again to resume."""

    def show(learned: Learned) -> None:
        if json:
            print_json(learned)
        elif learned.verified:
            old = f"; superseded {', '.join(learned.superseded)}" if learned.superseded else ""
            print(one_line(f"{learned.id}: verified, entry {learned.entry}{old}"), flush=True)
        else:
            print(one_line(f"{learned.id or 'row'}: not verified: {learned.error}"), flush=True)

    rows = read_tasks(tasks)
    with model.open() as budwood:
        library, cluster = budwood.library(collection), model.cluster(budwood)
        results = (partial(cluster.learn, collection) if cluster else library.learn)(
            rows,
            teacher=teacher,
            teacher_model=teacher_model,
            budget=budget,
            retry=retry,
            replace=replace,
            approve=(lambda task, rows: is_approved(task.problem, rows)) if approve else None,
            # What a row supersedes is known only when all are in.
            on_result=(lambda _: None) if replace else show,
            **effort.effort(),
        )
        for result in results if replace else ():
            show(result)
        for old in (library.entry(id) for result in results for id in result.superseded):
            answered = f", which answered {old.answer}" if old.answer else ""
            note(one_line(f"Superseded {old.id}{answered}: {old.problem[:200]}"))
        if any(isinstance(row, Task) and row.sql for row in rows):
            _show_queries(library, {result.entry for result in results if result.new})
    if replace and not any(result.superseded for result in results):
        note(
            "Nothing was superseded. If these rows replace a method that has other words, give "
            "them its `name`, which `budwood library methods` shows."
        )
    note(
        f"{sum(result.verified for result in results):,} of {len(results):,} verified, "
        f"{sum(result.new for result in results):,} of them new, "
        f"for {sum(result.tokens for result in results):,} tokens."
    )
    refuse_bad_rows(tasks, [row for row in rows if isinstance(row, BadRow)])
    if not any(result.verified for result in results):
        raise Exit(1)


@with_groups
def solve(
    problem: Annotated[str | None, Argument(help="Or pipe it in.")] = None,
    *,
    tasks: Annotated[
        Path | None, Option(readable=False, help="Solve each task of this file.")
    ] = None,
    test: Annotated[
        list[str] | None, Option(help="An assertion that the code must pass. May be repeated.")
    ] = None,
    no_library: Annotated[bool, Option("--no-library", help="Ignore the library.")] = False,
    no_shortcuts: Annotated[
        bool, Option("--no-shortcuts", help="Skip the routes recalled, method and called.")
    ] = False,
    no_guess: Annotated[
        bool, Option("--no-guess", help="Decline what no verified entry or method answers.")
    ] = False,
    min_confidence: Annotated[
        float, Option(help="What it takes for other words to be read as a verified query.")
    ] = DEFAULT_CONFIDENCE,
    collection: Collection = "default",
    model: ModelFlags,
    effort: EffortFlags,
    receipting: ReceiptFlags,
    csv: Csv = False,
    json: Json = False,
) -> None:
    """Answer a problem by the cheapest route that is safe."""
    if tasks and (problem is not None or test):
        raise InputError("Give a problem or --tasks, not both.")
    if csv and (tasks or json):
        raise InputError("--csv is for one problem's rows. Leave out --tasks and --json.")
    with receipting.open() as receipts, model.open() as budwood:
        library = budwood.library(collection)
        options: dict[str, Any] = {"library": not no_library, "shortcuts": not no_shortcuts}
        options |= {"guess": not no_guess, "min_confidence": min_confidence, **effort.effort()}
        if not tasks:
            task = Task(_given(problem), tests=tuple(test or ()))
            solution = library.solve(task, **options)
            if receipts:
                receipts.add(task, solution, effort.effort())
            show_solution(solution, json, csv)
            return
        rows, bad = read_tasks(tasks), []
        for row, outcome in zip(rows, library.solve_all(rows, **options), strict=True):
            if isinstance(outcome, BadRow):
                bad.append(outcome)
                if json:
                    print_json({"id": row.id, "answer": None, "error": _fault(outcome)})
            elif isinstance(row, Task):
                if receipts:
                    receipts.add(row, outcome, effort.effort())
                _show_row(row, outcome, json)
    bars.close()
    refuse_bad_rows(tasks, bad)


def show_solution(solution: Solution, json: bool, csv: bool = False) -> None:
    if json:
        print_json(solution)
    elif not csv:
        print(solution.text)
    elif solution.columns is not None:
        print(as_csv(solution.columns, solution.rows or ()), end="")
    elif solution.answer is not None:
        print(as_csv(["answer"], [[solution.answer]]), end="")
    note(_account(solution))
    if origin := _origin(solution):
        note(one_line(f"{origin[0].upper()}{origin[1:]}."))
    if solution.sql and solution.route != "recalled":
        sure = "" if solution.confidence is None else f", at confidence {solution.confidence:.2f}"
        note(f"The query{sure}: {' '.join((solution.program or '').split())}")
    if csv and solution.columns is None and solution.answer is None:
        raise Exit(1)
    if solution.more_rows:
        shown = f"Only the first {len(solution.rows or ()):,} rows are shown"
        note(f"warning: {shown}. BUDWOOD_QUERY_ROWS raises the limit.")


def is_approved(problem: str, solution: Solution) -> bool:
    """The person's word, from the terminal or the next line of the input."""
    bars.close()
    rows = solution.rows or ()
    more = f"{len(rows):,}{' and more' * solution.more_rows} rows in all" * (len(rows) > _PREVIEW)
    table = as_table(solution.columns or (), rows[:_PREVIEW])
    print(*filter(None, (f"\n{problem}", solution.program, table, more)), sep="\n", file=sys.stderr)
    print("Do these rows answer the question? [y/N] ", end="", file=sys.stderr, flush=True)
    return bool(sys.stdin) and sys.stdin.readline().strip().casefold() in ("y", "yes")


def refuse_bad_rows(path: Path, bad: list[BadRow]) -> None:
    """After all other rows are done."""
    for row in bad:
        note(f"{path}, {_fault(row)}")
    if bad:
        rows = "1 row" if len(bad) == 1 else f"{len(bad):,} rows"
        raise InputError(f"{rows} could not be used; the others were. Mend and run it again.")


def _show_queries(library: Library, new: set[str | None]) -> None:
    """A value that did not become a parameter shows here, before any question misses."""
    for method in library.methods() if 0 < len(new) <= _MOST_WITH_METHODS_SHOWN else ():
        if method.sql and any(entry.id in new for entry in library.instances(method.name)):
            note(f"{method}: {method.instances:,} instance{'s' * (method.instances != 1)}")


def _fault(row: BadRow) -> str:
    return f"line {row.line}: {row.reason}" if row.line else row.reason


def _given(problem: str | None) -> str:
    if problem is not None:
        return well_formed(problem, "The problem")
    for text in piped_texts():
        return text
    raise InputError("There is no problem. Give one, or --tasks FILE.")


def _show_row(task: Task, solution: Solution, json: bool) -> None:
    origin = f" {_origin(solution)}".rstrip()
    if json:
        print_json({"id": task.id} | vars(solution))
    elif solution.answer is not None:
        print(one_line(f"{task.id}: {solution.answer} ({_standing(solution)}){origin}"), flush=True)
    elif solution.route == "declined":
        print(one_line(f"{task.id}: no answer ({_standing(solution)})"), flush=True)
    else:
        heading = one_line(f"{task.id}: ({_standing(solution)}){origin * bool(solution.sql)}")
        print(heading, solution.text, sep="\n", flush=True)


def _origin(solution: Solution) -> str:
    """What tells an answer by a verified rule from a guess."""
    kind = "query" if solution.sql else "rule"
    if solution.arguments and solution.reading:
        read = [
            f"{name} = {value}" + f' from "{source}"' * (source != str(value))
            for (name, value), source in zip(
                solution.arguments.items(), solution.reading.values(), strict=True
            )
        ]
        return f"by the verified {kind} {solution.method}, with {', '.join(read)}"
    if solution.sql and solution.method:
        return f"by the verified query {solution.method}"
    is_guess = solution.route in ("grafted", "solved") and solution.status != "verified"
    return "the model's GUESS, which nothing has checked" if is_guess else ""


def _standing(solution: Solution) -> str:
    entry = f", entry {solution.entry}" if solution.entry else ""
    deposited = f"; deposited as {solution.deposited}" if solution.deposited else ""
    return f"{solution.status}, route {solution.route}{entry}: {solution.reason}{deposited}"


def _account(solution: Solution) -> str:
    free = f"No model tokens, {solution.timings.total_s * 1000:.0f} ms"
    return f"{_standing(solution)}. {savings(solution) if solution.fingerprint else free}"

"""`library`."""

from typing import Annotated

from typer import Argument, Option, Typer

from budwood import BudwoodError, Entry, InputError
from budwood.cli.options import Collection, EmbedderName, Json, without_model
from budwood.cli.output import note, one_line, print_json, print_table
from budwood.cli.solving import Csv, is_approved, show_solution
from budwood.util.text import well_formed

app = Typer(help="Look after the verified solutions.")

_WIDTH = 70


@app.command("list")
def list_(
    every: Annotated[bool, Option("--all", help="With those that were superseded.")] = False,
    collection: Collection = "default",
    json: Json = False,
) -> None:
    """Show the entries, oldest first."""
    with without_model() as budwood:
        entries = budwood.library(collection).entries(superseded=every)
    if json:
        print_json(entries)
    elif entries:
        print_table(
            (entry.id, _short(_result(entry), 20), _short(entry.problem)) for entry in entries
        )
    else:
        note(f"The collection {collection!r} is empty. Fill it with `budwood learn TASKS`.")


@app.command()
def show(id: str, collection: Collection = "default", json: Json = False) -> None:
    """Show an entry whole."""
    with without_model() as budwood:
        entry = budwood.library(collection).entry(id)
    if json:
        print_json(entry)
        return
    facts = {"id": entry.id, "answer": _result(entry), "evidence": entry.evidence}
    facts |= {"author": entry.author, "tokens": f"{entry.tokens:,}", "created": entry.created}
    print_table(facts.items())
    texts = (
        entry.problem,
        entry.setup,
        entry.program,
        entry.sql,
        entry.solution,
        "\n".join(entry.tests),
    )
    for text in filter(None, texts):
        print(f"\n{text}")


@app.command()
def rm(id: str, collection: Collection = "default", json: Json = False) -> None:
    """Remove an entry, with its blocks and its evidence for a method."""
    with without_model() as budwood:
        entry = budwood.library(collection).remove(id)
    print_json(entry) if json else print(f"Removed {entry.id}.")


@app.command()
def correct(
    problem: str,
    answer: Annotated[str, Option(help="The right answer.")],
    collection: Collection = "default",
    json: Json = False,
) -> None:
    """Supersede a wrong answer, and suspend any method that contradicts the right one."""
    with without_model() as budwood:
        entry = budwood.library(collection).correct(well_formed(problem, "The problem"), answer)
    print_json(entry) if json else print(f"Corrected, as entry {entry.id}.")


@app.command()
def methods(collection: Collection = "default", json: Json = False) -> None:
    """Show the verified programs and queries that can be called, with their parameters."""
    with without_model() as budwood:
        found = budwood.library(collection).methods()
    if json:
        print_json(found)
    elif not found:
        note(f"The collection {collection!r} has no method. Teach one with `budwood learn TASKS`.")
    for method in () if json else found:
        instances = f"{method.instances:,} instance{'s' * (method.instances != 1)}"
        print(
            one_line(str(method)), f"    {instances}, such as: {_short(method.problem)}", sep="\n"
        )


@app.command()
def call(
    name: str,
    arguments: Annotated[list[str] | None, Argument(metavar="ARG=VALUE...")] = None,
    collection: Collection = "default",
    csv: Csv = False,
    json: Json = False,
) -> None:
    """Run a method with the given arguments."""
    given: dict[str, str] = {}
    for argument in arguments or ():
        key, equals, value = well_formed(argument, "An argument").partition("=")
        if not equals or key in given:
            raise InputError(f"Give each argument once, as NAME=VALUE, not {argument!r}.")
        given[key] = value
    with without_model() as budwood:
        solution = budwood.library(collection).call(well_formed(name, "The name"), **given)
    show_solution(solution, json, csv)


@app.command()
def approve(
    problem: str,
    answer: Annotated[str | None, Option(help="The answer that you have checked.")] = None,
    sql: Annotated[str | None, Option(help="The query that answers the problem.")] = None,
    collection: Collection = "default",
    embedder: EmbedderName = None,
    json: Json = False,
) -> None:
    """Keep this wording as an instance of the method that gives this answer for it.

    Without --answer, it shows the rows of the query and asks whether they are right.
    """
    problem = well_formed(problem, "The problem")
    with without_model(embedder) as budwood:
        library = budwood.library(collection)
        if answer is None:
            shown = (
                library.query(sql) if sql else library.solve(problem, guess=False, min_confidence=0)
            )
            if shown.rows is None:
                raise InputError("No query answers this problem. Give --answer, or one with --sql.")
            if not is_approved(problem, shown):
                raise BudwoodError("The rows were not approved, and nothing was kept.")
            sql = shown.program
        entry = library.approve(problem, answer, sql=sql)
    of_method = f", an instance of {entry.name}" if entry.name else ""
    print_json(entry) if json else print(one_line(f"Approved, as entry {entry.id}{of_method}."))


@app.command()
def collections(json: Json = False) -> None:
    """Show the collections, with their numbers of entries."""
    with without_model() as budwood:
        counts = budwood.library().collections()
    print_json(counts) if json else print_table((name, f"{n:,}") for name, n in counts.items())


def _result(entry: Entry) -> str:
    return ("superseded: " if entry.superseded else "") + (
        entry.answer or ("(query)" if entry.sql else "(code)")
    )


def _short(text: str, width: int = _WIDTH) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1] + "…"

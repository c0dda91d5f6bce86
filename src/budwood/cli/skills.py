"""`skills`."""

import textwrap
from typing import Annotated

from typer import Argument, Option, Typer

from budwood.cli.options import Collection, Json, without_model
from budwood.cli.output import note, print_json, print_table

app = Typer(help="Keep manuals for `run --skill`.")


@app.command()
def add(
    path: Annotated[str, Argument(help="A folder with a SKILL.md, or a manual.")],
    name: Annotated[str | None, Option(help="Default: its own, or the file's.")] = None,
    collection: Collection = "default",
    json: Json = False,
) -> None:
    """Keep a manual. It is deposited on first use, or by `warm --skill NAME`."""
    with without_model() as budwood:
        skills = budwood.skills(collection)
        before = {skill.name for skill in skills.list()}
        skill = skills.add(path, name=name)
    verb = "Replaced" if skill.name in before else "Added"
    print_json(skill) if json else print(f"{verb} the skill {skill.name}.")


@app.command("list")
def list_(collection: Collection = "default", json: Json = False) -> None:
    """Show the skills."""
    with without_model() as budwood:
        skills = budwood.skills(collection).list()
    if json:
        print_json(skills)
    elif skills:
        print_table((skill.name, textwrap.shorten(skill.description, 80)) for skill in skills)
    else:
        note("There are no skills. Add one with `budwood skills add PATH`.")


@app.command()
def rm(name: str, collection: Collection = "default", json: Json = False) -> None:
    """Remove a skill and its blocks."""
    with without_model() as budwood:
        skill = budwood.skills(collection).remove(name)
    print_json(skill) if json else print(f"Removed the skill {skill.name}.")

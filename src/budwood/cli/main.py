"""The `budwood` command: its verbs, and how errors become exit statuses."""

import io
import logging
import os
import sys
from typing import Annotated, NoReturn

import typer

import budwood
from budwood import BudwoodError, InputError
from budwood.cli import (
    audit,
    demo,
    doctor,
    documents,
    evaluate,
    library,
    models,
    run,
    serve,
    sharing,
    skills,
    solving,
    store,
)
from budwood.cli.output import Warnings, bars, note

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    run.run,
    run.warm,
    solving.learn,
    solving.solve,
    serve.serve,
    models.pull,
    doctor.doctor,
    demo.demo,
):
    app.command()(command)
for command in (documents.add, documents.search, documents.ask):
    app.command()(command)
app.add_typer(documents.app, name="docs")
app.add_typer(skills.app, name="skills")
app.command("eval")(evaluate.evaluate)
app.add_typer(library.app, name="library")
app.command()(sharing.export)
app.command("import")(sharing.import_)
app.add_typer(sharing.app, name="remote")
app.add_typer(audit.app, name="audit")
app.add_typer(models.app, name="models")
app.add_typer(store.app, name="store")


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Run local models that never read the same text twice, and answer as if they had."""
    if version:
        print(f"budwood {budwood.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main() -> NoReturn:
    sys.stderr = sys.stderr or io.StringIO()  # None, if the caller closed it
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    logging.getLogger("budwood").addHandler(Warnings())
    sys.exit(execute(sys.argv[1:]))


def execute(arguments: list[str]) -> int:
    try:
        try:
            status = app(arguments, prog_name="budwood", standalone_mode=False)
        finally:
            bars.close()
        sys.stdout.flush()
    except BudwoodError as error:
        note(f"error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except typer.TyperException as error:
        note(f"error: {error.format_message()} See --help.")
        return 2
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            note(f"error: {error}. Check the permissions and the free space there.")
        # Else Python tries to flush stdout again at exit, and prints a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status if isinstance(status, int) else 0

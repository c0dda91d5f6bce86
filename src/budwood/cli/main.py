"""The `budwood` command: its verbs, and how errors become exit statuses."""

import gc
import importlib
import io
import logging
import os
import sys
from typing import Annotated, NoReturn

import typer

import budwood
from budwood import BudwoodError, InputError
from budwood.cli.output import Warnings, bars, note
from budwood.util.terminal import guard_terminals

# Each verb's module, and its name there. Only the one that is typed is imported.
_VERBS = {
    "run": "run.run",
    "warm": "run.warm",
    "learn": "solving.learn",
    "solve": "solving.solve",
    "connect": "connect.connect",
    "disconnect": "connect.disconnect",
    "eval": "evaluate.evaluate",
    "experiment": "experiment.experiment",
    "add": "documents.add",
    "search": "documents.search",
    "ask": "documents.ask",
    "serve": "serve.serve",
    "mcp": "mcp.mcp",
    "export": "sharing.export",
    "import": "sharing.import_",
    "pull": "models.pull",
    "doctor": "doctor.doctor",
    "demo": "demo.demo",
    "library": "library.app",
    "docs": "documents.app",
    "skills": "skills.app",
    "audit": "audit.app",
    "remote": "sharing.app",
    "models": "models.app",
    "store": "store.app",
}


def build_app(only: str = "") -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    helping = {"help_option_names": ["-h", "--help"]}
    app.callback(invoke_without_command=True, context_settings=helping)(root)
    for verb in [only] if only in _VERBS else _VERBS:
        module, name = _VERBS[verb].split(".")
        found = getattr(importlib.import_module(f"budwood.cli.{module}"), name)
        app.add_typer(found, name=verb) if name == "app" else app.command(verb)(found)
    return app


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
    # Nothing here multiplies matrices in NumPy, and starting its threads takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stderr = sys.stderr or io.StringIO()  # None, if the caller closed it
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    guard_terminals()
    os.environ["PYTHON_COLORS"] = "0"  # The colours of a traceback would be spelled out too.
    logging.getLogger("budwood").addHandler(Warnings())
    status = execute(sys.argv[1:])
    gc.freeze()  # Collecting all modules on the way out would only cost time.
    sys.exit(status)


def execute(arguments: list[str]) -> int:
    try:
        try:
            app = build_app(*arguments[:1])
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

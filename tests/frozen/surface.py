"""Lists the public API, flags and routes, and writes the command reference.

After adding to them, run `python -m tests.frozen.surface`. It never takes a line away.
"""

import dataclasses
import inspect
from pathlib import Path

import typer

import budwood
from budwood.api import RunOptions
from budwood.cli.main import build_app
from budwood.cli.options import ClusterFlags
from budwood.library.library import EffortOptions
from budwood.server.answering import answer
from budwood.server.app import create_app
from budwood.server.settings import ServerSettings

LISTED = Path(__file__).with_name("surface.txt")
REFERENCE = Path(__file__).parents[2] / "docs" / "commands.md"


def surface():
    lines = set()
    for name in budwood.__all__:
        lines |= _described(name, getattr(budwood, name))
    for path, command in _commands():
        flags = (flag for one in command.params for flag in (*one.opts, *one.secondary_opts))
        lines |= {path} | {f"{path} {flag}" for flag in flags}
    lines |= {f"budwood {one.opts[0]}" for one in typer.main.get_command(build_app()).params}
    for options in (RunOptions, EffortOptions):
        lines |= {f"{options.__name__}[{name}]" for name in options.__annotations__}
    paths = create_app(None, ServerSettings(), None, answer).openapi()["paths"]
    return lines | {f"{method.upper()} {path}" for path in paths for method in paths[path]}


def reference():
    shared = {field.name for field in dataclasses.fields(ClusterFlags)} - {"remote", "ray"}
    parts = [
        "# Commands\n\nOptions follow the verb. `--json` prints only JSON on stdout. The exit "
        "status is 0 when done, 1 when a check found a fault or the work failed, and 2 for bad "
        "usage or input. This page is made from the commands' own help."
    ]
    for path, command in _commands():
        arguments = [one for one in command.params if not one.opts[0].startswith("-")]
        usage = (one.name.upper() if one.required else f"[{one.name.upper()}]" for one in arguments)
        parts += [f"## `{' '.join([path, *usage])}`", " ".join(command.help.split())]
        if any(one.name == "model" and one not in arguments for one in command.params):
            parts[-1] += " It takes [the engine's options](running.md#the-engine)."
        own = [o for o in command.params if o not in arguments and o.name not in {*shared, "json"}]
        rows = [f"| `{'`, `'.join(o.opts)}` | {o.help or ''} | {_default(o)} |" for o in own]
        parts += [
            "\n".join(["| Option | Meaning | Default |", "| --- | --- | --- |", *rows])
        ] * bool(own)
    return "\n\n".join(parts) + "\n"


def _default(option):
    return "" if option.default is False or option.default in (None, "") else f"`{option.default}`"


def _commands(path="budwood", group=None):
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from _commands(f"{path} {name}", command)
        else:
            yield f"{path} {name}", command


def _described(name, thing):
    lines = {name}
    if dataclasses.is_dataclass(thing):
        lines |= {f"{name}.{field.name}" for field in dataclasses.fields(thing)}
    if inspect.isfunction(thing) or name in ("Budwood", "Receipts"):
        parameters = inspect.signature(thing).parameters.values()
        named = (p for p in parameters if p.name != "self" and p.kind is not p.VAR_KEYWORD)
        lines |= {f"{name}({parameter.name})" for parameter in named}
    for member, value in vars(thing).items() if inspect.isclass(thing) else ():
        if not member.startswith("_"):
            lines |= _described(f"{name}.{member}", value if inspect.isfunction(value) else None)
    return lines


if __name__ == "__main__":
    LISTED.touch()
    LISTED.write_text("\n".join(sorted(surface() | set(LISTED.read_text().splitlines()))) + "\n")
    REFERENCE.write_text(reference())

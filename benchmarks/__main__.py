"""Run one benchmark, and print its figures as a table. Run nothing else meanwhile."""

import argparse
import importlib
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.setting import Setting, add_common_options
from budwood.engine import machine

# Each is a module with `add_options(parser)`, and `PARTS`: functions that take a `Setting`.
COMMANDS = {
    name: importlib.import_module(f"benchmarks.{name}")
    for name in (
        *("files", "refusals", "guarding", "agents", "install"),
        *("peers", "perplexity", "graft", "speculation", "start", "store", "reuse", "builds"),
        *("problems", "library", "everyday", "sandbox", "documents", "holding", "embedder"),
        *("server", "trace", "batching", "soak", "sharing", "hybrid", "calls", "queries"),
    )
}


def parse(arguments: Sequence[str] | None) -> Setting:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="SUBCOMMAND")
    for name, module in COMMANDS.items():
        about = module.__doc__
        command = commands.add_parser(name, help=about.splitlines()[0], description=about)
        add_common_options(command, [part.__name__ for part in module.PARTS])
        module.add_options(command)
    return parser.parse_args(arguments, Setting())


def main(arguments: Sequence[str] | None = None) -> int:
    setting = parse(arguments)
    for part in COMMANDS[setting.command].PARTS:
        if part.__name__ in setting.parts:
            with tempfile.TemporaryDirectory() as work:
                setting.work = Path(work).resolve()
                part(setting)
            if setting.json:
                setting.json.write_text(json.dumps(setting.figures))
    print(f"{machine.cpu_name()}, {setting.threads} threads\n\n{setting.table()}")
    for fault in setting.faults:
        print(f"fault: {fault}", file=sys.stderr)
    return int(bool(setting.faults))


if __name__ == "__main__":
    sys.exit(main())

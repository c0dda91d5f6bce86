"""`demo`: the real commands, each in its own process, on a store that is thrown away."""

import json as json_text
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from typer import Exit

from budwood import BudwoodError
from budwood.cli.options import Json, ModelFlags, with_groups
from budwood.cli.output import note, print_json

# Small enough to fetch and run in a minute or two, and large enough to answer rightly.
DEMO_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_DOCUMENT = Path(__file__).with_name("orchard-handbook.md")
_FIRST_QUESTION = "At what temperature is budwood kept in the cold store?"
_SECOND_QUESTION = "Where does the key to the cold store hang?"


@dataclass(frozen=True)
class Tour:
    folder: Path
    model_flags: list[str]
    quiet: bool

    def say(self, text: str = "") -> None:
        if not self.quiet:
            print(text, flush=True)

    def budwood(self, *arguments: str) -> dict[str, Any]:
        self.say(f"   $ budwood {shlex.join(arguments)}")
        done = subprocess.run(
            [sys.executable, "-m", "budwood", *arguments, *self.model_flags, "--json"],
            cwd=self.folder,
            env=os.environ | {"BUDWOOD_HOME": str(self.folder / "home")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        if done.returncode:
            raise Exit(done.returncode if done.returncode == 2 else 1)
        result: dict[str, Any] = json_text.loads(done.stdout)
        return result


@with_groups
def demo(model: ModelFlags, json: Json = False) -> None:
    """A short tour on a real model, SmolLM2-360M unless told. Your store is left alone."""
    model = replace(model, model=model.model or os.environ.get("BUDWOOD_MODEL") or DEMO_MODEL)
    note(f"Getting {model.model} ready.")
    settings = vars(model) | {"model": model.open().pull()}
    flags = [f"--{name.replace('_', '-')}={v}" for name, v in settings.items() if v is not None]
    with tempfile.TemporaryDirectory(prefix="budwood-demo-") as folder:
        result = _graft(Tour(Path(folder), flags, quiet=json))
    if json:
        print_json(result)
    if not result["equal"]:
        raise BudwoodError("The graft changed the logits. Please report it, with `budwood doctor`.")
    if not result["grafted"]["usage"]["grafted_tokens"]:
        raise BudwoodError("Nothing was grafted, for the reason above. Try another model.")


def _graft(tour: Tour) -> dict[str, Any]:
    (tour.folder / _DOCUMENT.name).write_bytes(_DOCUMENT.read_bytes())

    def ask(title: str, question: str, *flags: str) -> dict[str, Any]:
        tour.say(f"\n{title}")
        answer = tour.budwood("run", "-f", _DOCUMENT.name, question, "--max-tokens=40", *flags)
        tour.say(f"   {answer['text'].strip()}")
        return answer

    cold = ask("1. Read a document and answer. Its KV state is deposited.", _FIRST_QUESTION)
    grafted = ask("2. Another question, in a new process. The state is grafted.", _SECOND_QUESTION)
    fresh = ask("3. That question again, with no store.", _SECOND_QUESTION, "--fresh")

    tour.say(f"\n{'':9}{'first token':>11}  SHA-256 of the logits")
    for name, answer in (("grafted", grafted), ("fresh", fresh)):
        seconds = answer["timings"]["first_token_s"]
        tour.say(f"{name:9}{seconds:9.2f} s  {answer['logits_sha256']}")
    equal = grafted["logits_sha256"] == fresh["logits_sha256"]
    speed_up = fresh["timings"]["first_token_s"] / grafted["timings"]["first_token_s"]
    verdict = "equal, byte for byte" if equal else "NOT equal"
    tour.say(f"\nThe logits are {verdict}. The first token came {speed_up:.0f}× sooner.")
    return {"cold": cold, "grafted": grafted, "fresh": fresh, "equal": equal, "speed_up": speed_up}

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

from budwood import BudwoodError, sandbox
from budwood.cli.options import Json, ModelFlags, with_groups
from budwood.cli.output import note, print_json
from budwood.library.answers import same_answer

# Small enough to fetch and run in a minute or two, and large enough to answer rightly.
DEMO_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_DOCUMENT = Path(__file__).with_name("orchard-handbook.md")
_FIRST_QUESTION = "At what temperature is budwood kept in the cold store?"
_SECOND_QUESTION = "Where does the key to the cold store hang?"
_PROBLEM = (
    "A nursery grafts {} trees on each of {} days. {}% of the grafts fail, "
    "and {} more trees are lost to frost. How many trees are left?"
)
_PROGRAM = """per_day = {}
days = {}
fail_percent = {}
frozen = {}
grafted = per_day * days
print(grafted - grafted * fail_percent / 100 - frozen)"""
_REWORDED = (
    "The nursery grafts 150 trees a day for 8 days. Of the grafts 10% fail, "
    "and then frost kills 30 trees. How many trees survive?"
)


@dataclass(frozen=True)
class Tour:
    folder: Path
    model_flags: list[str]
    quiet: bool

    def say(self, text: str = "") -> None:
        if not self.quiet:
            print(text, flush=True)

    def budwood(self, *arguments: str) -> dict[str, Any]:
        """The last line of its JSON."""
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
        result: dict[str, Any] = json_text.loads(done.stdout.splitlines()[-1])
        return result


@with_groups
def demo(model: ModelFlags, json: Json = False) -> None:
    """A short tour on a real model, SmolLM2-360M unless told. Your store is left alone."""
    model = replace(model, model=model.model or os.environ.get("BUDWOOD_MODEL") or DEMO_MODEL)
    note(f"Getting {model.model} ready.")
    # The tour runs in another folder, and must not touch a team's remote unless told to.
    model = replace(model, remote=model.remote or "")
    settings = model.given() | {"model": model.open().pull().absolute()}
    if model.adapter:
        settings["adapter"] = Path(model.adapter).absolute()
    if model.remote and "://" not in model.remote:
        settings["remote"] = Path(model.remote).absolute()
    flags = [] if settings.pop("speculate", True) else ["--no-speculate"]
    flags += [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory(prefix="budwood-demo-") as folder:
        tour = Tour(Path(folder), flags, quiet=json)
        result = _graft(tour) | {"wheel": _wheel(tour), "documents": _documents(tour)}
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


def _wheel(tour: Tour) -> dict[str, Any]:
    try:
        sandbox.describe()
    except BudwoodError as error:
        note(f"The rest of the tour runs programs, and is left out. {error}")
        return {}

    def solve(title: str, problem: str, right: str, *flags: str) -> dict[str, Any]:
        tour.say(f"\n{title}")
        solution = tour.budwood("solve", problem, "--max-tokens=120", "--samples=1", *flags)
        correct = solution["answer"] is not None and same_answer(solution["answer"], right)
        verdict = "right" if correct else f"wrong, it is {right}"
        cost = f"{solution['route']}, {solution['usage']['completion_tokens']} tokens generated"
        tour.say(f"   {solution['answer'] or 'No answer'}: {verdict} ({cost})")
        return solution | {"correct": correct}

    # Numbers and answer: two to be verified, and a third that never is.
    first, second, variant = (
        {
            "problem": _PROBLEM.format(*numbers),
            "answer": answer,
            "program": _PROGRAM.format(*numbers),
        }
        for *numbers, answer in (
            (300, 12, 15, 40, "3020"),
            (60, 5, 5, 8, "277"),
            (200, 9, 10, 25, "1595"),
        )
    )
    shown = {
        "alone": solve("4. A problem, with an empty library.", first["problem"], first["answer"])
    }
    tour.say("\n5. Two solutions are run in the sandbox, checked against known answers, and kept.")
    (tour.folder / "tasks.json").write_text(json_text.dumps([first, second]))
    tour.budwood("learn", "tasks.json")
    return shown | {
        "again": solve("6. The same problem.", first["problem"], first["answer"]),
        "variant": solve("7. Other numbers.", variant["problem"], variant["answer"]),
        "reworded": solve(
            "8. Other words. The solution is grafted as an example.", _REWORDED, "1050"
        ),
    }


def _documents(tour: Tour) -> dict[str, Any]:
    tour.say("\n9. The document is kept as pages. A question grafts the one page that it needs.")
    tour.budwood("add", _DOCUMENT.name, "--warm")
    answer = tour.budwood("ask", "On which day do orders leave?", "--max-tokens=40")
    places = ", ".join(source["location"] for source in answer["sources"])
    tour.say(f"   {answer['text'].strip()} ({_DOCUMENT.name}, {places})")
    return answer

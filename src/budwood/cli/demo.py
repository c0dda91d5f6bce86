"""`demo`: the real commands, each in its own process, on a store that is thrown away."""

import json as json_text
import os
import shlex
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from typer import Exit

from budwood import BudwoodError, kernels, sandbox
from budwood.cli.options import Json, ModelFlags, with_groups
from budwood.cli.output import note, print_json
from budwood.library.answers import same_answer

# Small enough to fetch and run in a minute or two, and large enough to answer rightly.
DEMO_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_DOCUMENT = Path(__file__).with_name("orchard-handbook.md")
_SHOP, _SHOP_QUESTIONS = map(Path(__file__).with_name, ("shop.sqlite", "shop-questions.csv"))
_FIRST_QUESTION = "At what temperature is budwood kept in the cold store?"
_SECOND_QUESTION = "Where does the key to the cold store hang?"
# Scalar code is some ten times slower, so this is short.
_NOTICE = "The cold store is the green shed behind the pear trees."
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

    def budwood(self, *arguments: str, **variables: str) -> dict[str, Any]:
        """The last line of its JSON."""
        settings = "".join(f"{name}={value} " for name, value in variables.items())
        self.say(f"   $ {settings}budwood {shlex.join(arguments)}")
        done = subprocess.run(
            [sys.executable, "-m", "budwood", *arguments, *self.model_flags, "--json"],
            cwd=self.folder,
            env=os.environ | {"BUDWOOD_HOME": str(self.folder / "home")} | variables,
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
        result["queries"] = _queries(tour)
        result["portable"] = across = _portable(tour, result["cold"]["exactness"])
    if json:
        print_json(result)
    if not result["equal"]:
        raise BudwoodError("The graft changed the logits. Please report it, with `budwood doctor`.")
    if not result["grafted"]["usage"]["grafted_tokens"]:
        raise BudwoodError("Nothing was grafted, for the reason above. Try another model.")
    if across and not (across["equal"] and across["crossed"]):
        fault = "was not grafted by" if across["equal"] else "gave other logits with"
        raise BudwoodError(
            f"The block from scalar code {fault} vector code. "
            "Please report it, with `budwood doctor`."
        )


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
            "8. Other words. The verified program is called, unchanged.", _REWORDED, "1050"
        ),
    }


def _documents(tour: Tour) -> dict[str, Any]:
    tour.say("\n9. The document is kept as pages. A question grafts the one page that it needs.")
    tour.budwood("add", _DOCUMENT.name, "--warm")
    answer = tour.budwood("ask", "On which day do orders leave?", "--max-tokens=40")
    places = ", ".join(source["location"] for source in answer["sources"])
    tour.say(f"   {answer['text'].strip()} ({_DOCUMENT.name}, {places})")
    return answer


def _queries(tour: Tour) -> dict[str, Any]:
    tour.say("\n10. A database is connected, and queries that give known answers are kept.")
    tour.say("    They answer for other values and in other words, with no model.")
    for file in (_SHOP, _SHOP_QUESTIONS):
        (tour.folder / file.name).write_bytes(file.read_bytes())
    replace(tour, model_flags=[]).budwood("connect", _SHOP.name, "--collection=shop")
    tour.budwood("learn", _SHOP_QUESTIONS.name, "--collection=shop")
    shown = {}
    for name, question in (
        ("variant", "How much has verger du moulin spent with us?"),
        ("reworded", "Show me our 3 best customers."),
    ):
        shown[name] = solution = tour.budwood("solve", question, "--collection=shop", "--no-guess")
        tour.say(textwrap.indent(f"{solution['text']}\n({solution['route']})", "   "))
    return shown


def _portable(tour: Tour, exactness: str) -> dict[str, Any] | None:
    in_use, usable = kernels.instruction_set(), kernels.available()
    vector = next((name for name in (in_use, *usable) if name != "scalar"), None)
    if exactness != "portable" or vector is None:
        note("The last step needs vector code and a portable model. See `budwood doctor`.")
        return None
    # With no remote, so that the block can only be the one that is made here.
    flags = [flag for flag in tour.model_flags if not flag.startswith(("--threads", "--remote"))]
    tour = replace(tour, model_flags=[*flags, "--remote="])
    (tour.folder / "notice.txt").write_text(_NOTICE)

    def ask(instruction_set: str, *flags: str) -> dict[str, Any]:
        question = ("-f", "notice.txt", "Which shed?", "--max-tokens=4")
        return tour.budwood("run", *question, *flags, BUDWOOD_KERNELS=instruction_set)

    tour.say("\n11. A block is made on one thread with scalar code, and grafted on all threads")
    tour.say(f"    with {vector} code, as it would be on another machine.")
    runs = {"scalar": ask("scalar", "--threads=1"), "grafted": ask(vector)}
    runs["fresh"] = ask(vector, "--fresh")

    tour.say(f"\n{'':24}{'grafted':>7}  SHA-256 of the logits")
    labels = ("scalar, 1 thread", f"{vector}, all threads", f"{vector}, --fresh")
    for label, run in zip(labels, runs.values(), strict=True):
        tour.say(f"{label:24}{run['usage']['grafted_tokens']:7}  {run['logits_sha256']}")
    equal = len({run["logits_sha256"] for run in runs.values()}) == 1
    # A template's header may be there from an earlier step, so only what goes beyond it counts.
    before, after = (runs[name]["usage"]["grafted_tokens"] for name in ("scalar", "grafted"))
    crossed = after > before and runs["grafted"]["miss"] is None
    verdict = "equal, byte for byte" if equal else "NOT equal"
    tour.say(f"\nThe block was {'' if crossed else 'NOT '}grafted. The logits are {verdict}.")
    return runs | {"instruction_set": vector, "equal": equal, "crossed": crossed}

"""Kill commands at random moments, several at once on one home, and check what they promised."""

import argparse
import collections
import json
import os
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from budwood import Budwood
from tests.library.support import boxes
from tests.support import command, hit, prose
from tests.tiny import write_model

_MODEL = {"threads": 1}


class Trial:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.model = write_model(work / "tiny.gguf")
        self.entries: set[str] = set()
        self.documents: set[str] = set()
        self.answers: dict[int, str] = {}
        self.usual_s: dict[str, float] = {}

    def start(self, verb: str, number: int) -> subprocess.Popen:
        flags = ["-m", self.model, "--threads=1", "--json"]
        arguments = getattr(self, f"_{verb}")(number, flags)
        return subprocess.Popen(
            command(*arguments),
            env=os.environ | {"BUDWOOD_HOME": str(self.work / "home")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def once(self, verb: str, number: int, share: float | None) -> bool:
        """Whether it was killed, after that share of its usual time."""
        process, started = self.start(verb, number), time.monotonic()
        try:
            out, errors = process.communicate(timeout=share and share * self.usual_s[verb])
            self.usual_s[verb] = time.monotonic() - started
        except subprocess.TimeoutExpired:
            process.kill()
            out, errors = process.communicate()
        found_the_store_full = verb == "add" and b"Make room" in errors
        assert process.returncode in (0, -9) or found_the_store_full, errors
        assert b"damaged" not in errors, errors
        for said in map(json.loads, out.split(b"\n")[:-1]):
            if verb == "learn":
                self.entries.add(said["entry"])
            elif verb == "run":
                self.answers[number] = said["logits_sha256"]
            elif verb in ("add", "import_"):
                self.documents.add(f"{number}.txt")
        return process.returncode == -9

    def check(self) -> None:
        with Budwood(self.model, home=self.work / "home", **_MODEL) as budwood:
            assert budwood.store.check().damaged == []
            entries, documents = budwood.library().entries(), budwood.documents().list()
            assert self.entries <= {entry.id for entry in entries}
            assert self.documents <= {Path(d.path).name.removeprefix("upload:") for d in documents}
            for entry in entries:
                assert budwood.library().solve(entry.problem).answer == entry.answer
            for number, digest in self.answers.items():
                fresh = budwood.run("Why?", system=_text(number % 7), max_tokens=4, fresh=True)
                assert fresh.logits_sha256 == digest
            budwood.store.set_limit("10GB")
            budwood.warm(system=_text(0))
            hit(budwood, system=_text(0))

    def _run(self, number: int, flags: list) -> list:
        return ["run", "Why?", "-s", _text(number % 7), "--max-tokens=4", *flags]

    def _learn(self, number: int, flags: list) -> list:
        tasks = (vars(boxes(number + 2, each, 1)) for each in range(2, 8))
        (file := self.work / f"{number}.jsonl").write_text("\n".join(map(json.dumps, tasks)))
        return ["learn", file, *flags]

    def _add(self, number: int, flags: list) -> list:
        (file := self.work / f"{number}.txt").write_text(_text(number))
        return ["add", file, "--warm", *flags]

    def _import_(self, number: int, flags: list) -> list:
        with Budwood(self.model, home=self.work / f"from-{number}", **_MODEL) as source:
            source.documents().upload(f"{number}.txt", _text(number).encode())
            source.documents().warm()
            source.sharing().export(pack := self.work / f"{number}.pack")
        return ["import", pack, *flags]

    def _gc(self, number: int, flags: list) -> list:
        return ["store", "gc", "--json"]


def _text(seed: int) -> str:
    return prose(seed, 1500)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--at-once", type=int, default=4)
    options = parser.parse_args()
    verbs, draw, killed = ("run", "learn", "add", "import_", "gc"), random.Random(0), []
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(options.at_once) as pool:
        os.environ["BUDWOOD_MODELS"] = work
        trial, number = Trial(Path(work)), len(verbs)
        list(pool.map(trial.once, verbs, range(number), [None] * number))
        while len(killed) < options.kills:
            # The first half of a command's time goes to starting Python.
            batch = [(draw.choice(verbs), number + n, draw.uniform(0.5, 1.2)) for n in range(20)]
            outcomes = pool.map(lambda job: trial.once(*job), batch)
            killed += [
                job[0] for job, was_killed in zip(batch, outcomes, strict=True) if was_killed
            ]
            number += len(batch)
            with Budwood(home=Path(work, "home")) as budwood:
                assert budwood.store.check().damaged == []
                # In every other batch the store is full, so that evictions are killed too.
                is_tight = number // len(batch) % 2
                budwood.store.set_limit(budwood.store.stats().bytes if is_tight else "10GB")
        trial.check()
    promised = f"{len(trial.entries)} entries, {len(trial.documents)} documents"
    print(f"{len(killed)} of {number} were killed: {dict(collections.Counter(killed))}.")
    print(f"All of {promised} and {len(trial.answers)} answers held.")


if __name__ == "__main__":
    main()

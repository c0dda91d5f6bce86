"""Every kind of write, each with what it promises once it has returned."""

import contextlib
import random
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from budwood import Budwood, BudwoodError
from budwood.databases.connections import Connections
from tests.library.support import boxes
from tests.support import as_tenant, prose
from tests.tiny import write_model

RELEASED = Path(__file__).parents[2] / "tests" / "frozen" / "format-1" / "home"
TENANTS = "", "guest"
MIGRATED = "old"
PROBLEMS = [f"What is the code of gate {letter}?" for letter in "ABCDE"]
LEARNED = [boxes(count, count + 3, 2) for count in (20, 30, 40)]
TAUGHT = [boxes(4, 6, 3), boxes(12, 9, 7)]
PROMPTS = [prose(seed, 30) for seed in range(3)]
PACKS = 3

State = dict[tuple[str, str, str], str]
"""Each thing's value, by its tenant, kind and name."""


@dataclass
class Write:
    run: Callable[[Budwood], object]
    promises: dict[tuple[str, str, str], str | None] = field(default_factory=dict)
    """`None` for what is then gone."""
    tenant: str = ""
    on_the_way: tuple[None, ...] = ()
    """What else a thing may be if the write is cut short."""

    def __call__(self, budwood: Budwood) -> None:
        with as_tenant(budwood, self.tenant) if self.tenant else contextlib.nullcontext():
            self.run(budwood)


class Supplies:
    """The model, packs and other inputs. They lie on a disk that no fault reaches."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.first_home = folder, folder / "home"
        self.model = write_model(folder / "tiny.gguf")
        for number in range(PACKS):
            with self.open(folder / f"source-{number}") as source:
                source.documents().upload("packed.txt", document(number).encode())
                source.library().correct(f"Who sent pack {number}?", f"Sender {number}")
                source.warm(system=PROMPTS[number])
                source.sharing().export(folder / f"{number}.pack")
            with contextlib.closing(sqlite3.connect(folder / f"{number}.db")) as data:
                data.execute(f"CREATE TABLE orders_{number} (amount)")
            (folder / f"{number}.md").write_text(manual(number))
        with self.open(self.first_home) as budwood:
            self.logits = [logits_of(budwood, prompt, fresh=True) for prompt in PROMPTS]
            teach(budwood)
            for kind in KINDS:
                # Whatever is imported late is then there for every fork.
                with self.open(folder / "warming") as warming:
                    getattr(Writes(self, random.Random(0), slice(None)), kind)()(warming)

    def open(self, home: Path) -> Budwood:
        return Budwood(self.model, home=home, threads=1, embedder="none", remote="")


def teach(budwood: Budwood) -> None:
    for collection in ("default", "changed"):
        budwood.library(collection).learn(TAUGHT)
    # This method is suspended by a correction alone, so losing that would revive it.
    budwood.library("changed").correct(boxes(7, 8, 5).problem, "1")


def logits_of(budwood: Budwood, prompt: str, *, fresh: bool = False) -> str:
    return budwood.run("Why?", system=prompt, max_tokens=1, fresh=fresh).logits_sha256


def document(seed: int) -> str:
    """Of one to four pages."""
    return "\n\n".join(
        f"Orchard {seed}, part {n}. {'pears-and-quinces ' * 55}" for n in range(1 + seed % 4)
    )


def manual(number: int) -> str:
    return f"How to prune, edition {number}."


class Writes:
    """Each method draws one write. `own` keeps the names of two writers apart."""

    def __init__(self, supplies: Supplies, draw: random.Random, own: slice) -> None:
        self._supplies, self._draw, self._own = supplies, draw, own

    def some(self, kind: str, count: int) -> Iterator[Write]:
        return (getattr(self, kind)() for _ in range(count))

    def learn(self) -> Write:
        task = self._draw.choice(LEARNED)

        def run(budwood: Budwood) -> None:
            library = budwood.library()
            _forget(budwood, task.problem)
            assert library.learn([task])[0].verified

        return Write(run, {("", "answer", task.problem): task.answer}, on_the_way=(None,))

    def correct(self) -> Write:
        tenant, problem, answer = self._tenant(), self._name(PROBLEMS), str(self._draw.random())
        promises = {(tenant, "answer", problem): answer}
        return Write(lambda budwood: budwood.library().correct(problem, answer), promises, tenant)

    def remove(self) -> Write:
        tenant, problem, name = self._tenant(), self._name(PROBLEMS), self._document()

        def run(budwood: Budwood) -> None:
            _forget(budwood, problem)
            if any(one.path == f"upload:{name}" for one in budwood.documents().list()):
                budwood.documents().remove(f"upload:{name}")

        promises = {(tenant, "answer", problem): None, (tenant, "document", name): None}
        return Write(run, promises, tenant)

    def add(self) -> Write:
        tenant, name, text = self._tenant(), self._document(), document(self._draw.randrange(999))
        promises = {(tenant, "document", name): " ".join(text.split())}
        return Write(lambda b: b.documents().upload(name, text.encode()), promises, tenant)

    def skills(self) -> Write:
        tenant, name, number = self._tenant(), self._name("abcd"), self._draw.randrange(PACKS + 1)

        def run(budwood: Budwood) -> None:
            if number < PACKS:
                budwood.skills().add(self._supplies.folder / f"{number}.md", name=name)
            elif any(skill.name == name for skill in budwood.skills().list()):
                budwood.skills().remove(name)

        return Write(
            run, {(tenant, "skill", name): manual(number) if number < PACKS else None}, tenant
        )

    def pins(self) -> Write:
        name, prompt = self._name("ab"), self._draw.choice([*PROMPTS, None])

        def run(budwood: Budwood) -> None:
            if prompt:
                # It returns no pin if the blocks found no room, which is no acknowledgement.
                if budwood.warm(pin=name, system=prompt).pin is None:
                    raise BudwoodError("It was not pinned.")
            elif name in budwood.store.stats().pins:
                budwood.store.unpin(name)

        return Write(run, {("", "pin", name): prompt})

    def blocks(self) -> Write:
        """The store is kept near its limit, so that each deposit evicts too."""
        prompt = prose(self._draw.random(), 40)
        return Write(lambda budwood: logits_of(budwood, prompt))

    def connect(self) -> Write:
        tenant, number = self._tenant(), self._draw.randrange(PACKS + 1)

        def run(budwood: Budwood) -> None:
            connections = Connections(budwood._session.tenant)
            if number < PACKS:
                connections.connect("default", [str(self._supplies.folder / f"{number}.db")])
            else:
                connections.disconnect("default")

        promises = {(tenant, "connection", ""): f"orders_{number}" if number < PACKS else None}
        return Write(run, promises, tenant)

    def import_(self) -> Write:
        number = self._draw.randrange(PACKS)

        def run(budwood: Budwood) -> None:
            budwood.sharing().import_(self._supplies.folder / f"{number}.pack", restore=True)

        promises = {
            ("", "document", "packed.txt"): " ".join(document(number).split()),
            ("", "answer", f"Who sent pack {number}?"): f"Sender {number}",
        }
        return Write(run, promises)

    def snapshots(self) -> Write:
        return Write(lambda budwood: budwood.store.gc())

    def repair(self) -> Write:
        """The campaign damages a database first."""
        return Write(lambda budwood: budwood.store.repair())

    def migrations(self) -> Write:
        """The campaign first gives this tenant the databases of the first release."""
        return Write(lambda b: (b.library().entries(), b.skills().list()), tenant=MIGRATED)

    def _tenant(self) -> str:
        return self._draw.choice(TENANTS)

    def _document(self) -> str:
        return f"{self._name('abcd')}.txt"

    def _name(self, names: list[str] | str) -> str:
        return self._draw.choice(names[self._own])


def give_released_databases(home: Path) -> None:
    (folder := home / "tenants" / MIGRATED).mkdir(parents=True)
    for name in ("library.sqlite", "documents.sqlite"):
        shutil.copyfile(RELEASED / name, folder / name)


def _forget(budwood: Budwood, problem: str) -> None:
    library = budwood.library()
    for entry in library.entries(superseded=True):
        if entry.problem == problem:
            library.remove(entry.id)


KINDS = (
    *("learn", "correct", "remove", "add", "skills", "pins", "blocks", "connect", "import_"),
    *("snapshots", "repair", "migrations"),
)

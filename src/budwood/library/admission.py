"""The one door into the library: a passed verifier, no duplicate and no contradiction."""

from dataclasses import dataclass, replace

from budwood.library.answers import same_answer
from budwood.library.catalog import Catalog
from budwood.library.entry import Entry, Learned
from budwood.library.methods.placing import LONGEST_PROBLEM, form_of, place_entries
from budwood.library.reading import read
from budwood.library.tasks import Task
from budwood.library.verify import Verdict, Verifier, is_volatile
from budwood.library.wording import shape_of
from budwood.library.writers import LocalWriter


@dataclass(frozen=True)
class Admission:
    catalog: Catalog
    verifier: Verifier | None
    local: LocalWriter
    """Makes the blocks, whoever wrote the program."""
    replacing: bool = False
    """Whether a task that passes its check supersedes the entries that give it another answer."""

    def settled(self, task: Task) -> Learned | None:
        """The outcome where the library already has this task, or contradicts it."""
        standing = self.catalog.with_problem(task.problem)
        opposed = [entry for entry in standing if _opposes(entry, task)]
        for entry in opposed:
            if not (self.replacing or is_volatile(entry)):
                fix = "if that is wrong, use `budwood library correct`, or learn with --replace"
                error = f"entry {entry.id} has the answer {entry.answer}; {fix}"
                return Learned(task.id, False, error=error)
        for entry in () if opposed else standing:
            if self._covers(entry, task) and _holds_the_same(entry, task):
                if task.name not in (None, entry.name):
                    self.catalog.rename(entry, task.name or "")
                return Learned(task.id, True, entry.id)
        return None

    def admit(
        self,
        task: Task,
        program: str | None,
        verdict: Verdict,
        author: str,
        tokens: int,
        solution: str | None = None,
    ) -> Learned:
        """Takes a program, or else a written solution."""
        if not verdict.passed:
            return Learned(task.id, False, tokens=tokens, error=verdict.detail)
        task = replace(task, answer=task.answer or verdict.answer)
        with self.catalog.changing():
            # Another process may have learned it meanwhile.
            if settled := self.settled(task):
                return replace(settled, tokens=tokens)
            fields = (task.problem, task.answer, program, task.tests, task.setup, verdict.detail)
            # What is left that covers the task holds a program that the user has since mended.
            replaced = [
                earlier
                for earlier in self.catalog.with_problem(task.problem)
                if _opposes(earlier, task)
                or (self._covers(earlier, task) and earlier.tests == task.tests)
            ]
            for earlier in replaced:
                self.catalog.supersede(earlier)
            entry = self.catalog.add(
                Entry("", *fields, author, tokens, created="", name=task.name, solution=solution)
            )
        self.local.deposit(entry)
        superseded = tuple(earlier.id for earlier in replaced if earlier.id != entry.id)
        return Learned(task.id, True, entry.id, new=True, tokens=tokens, superseded=superseded)

    def _covers(self, entry: Entry, task: Task) -> bool:
        if entry.is_correction or entry.sql or not set(task.tests) <= set(entry.tests):
            return False
        if entry.answer is None:
            return task.answer is None and self.verifier is None
        return self.verifier is None or self.verifier(task.problem, entry.answer)


def _opposes(entry: Entry, task: Task) -> bool:
    return bool(task.answer and entry.answer and not agree(entry.answer, task.answer))


def _holds_the_same(entry: Entry, task: Task) -> bool:
    """A program serves a task that brings only prose, since it can do more."""
    if task.program is not None or entry.program is not None:
        return task.program in (None, entry.program)
    return task.solution in (None, entry.solution)


def contradicted_by(correction: Task, catalog: Catalog) -> list[Entry]:
    """$1,200 and $1200 are two problems to recall, but one to correct. So are Acme and acme."""
    place_entries(catalog)
    text, answer = read(correction.problem[:LONGEST_PROBLEM]), correction.answer or ""
    shape, values = shape_of(correction.problem), [token.readings for token in text.tokens]
    alike = catalog.with_shape(shape.key, -1) + catalog.corrections(shape.key)
    standing = {entry.id: entry for entry in alike if shape_of(entry.problem) == shape}
    standing |= {entry.id: entry for entry in catalog.with_problem(correction.problem) if entry.sql}
    for entry in catalog.where("form = ? AND +superseded = 0", form_of(text)):
        # Among lines, and past the length that is read, the form leaves out too much.
        is_plain = "\n" not in entry.problem and len(entry.problem) < LONGEST_PROBLEM
        if is_plain and [token.readings for token in read(entry.problem).tokens] == values:
            standing[entry.id] = entry
    return [
        entry for entry in standing.values() if not (entry.answer and agree(entry.answer, answer))
    ]


def agree(one: str, other: str) -> bool:
    return same_answer(one, other) or same_answer(other, one)

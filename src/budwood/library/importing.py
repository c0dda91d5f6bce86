"""Taking in an entry that was made elsewhere."""

from collections.abc import Callable
from dataclasses import replace

from budwood.library.admission import agree, contradicted_by
from budwood.library.catalog import Catalog, id_of
from budwood.library.entry import APPROVED, Entry
from budwood.library.methods.fitting import reproduces
from budwood.library.question import Question
from budwood.library.tasks import Task
from budwood.library.verify import is_volatile, run_again
from budwood.util.errors import InputError


def take_in(entry: Entry, catalog: Catalog, remove_blocks: Callable[[list[bytes]], None]) -> None:
    """It counts only once it has passed its verifier here. A correction has none to pass."""
    task = Task(entry.problem, answer=entry.answer, tests=entry.tests, setup=entry.setup)
    if entry.sql is not None:
        _check_query(entry)
    elif entry.program is None and task.answer is None:
        raise InputError("it has neither a program nor an answer.")
    if entry.program is not None and entry.solution is not None:
        raise InputError("it has both a program and a written solution.")
    if not (entry.is_correction or entry.superseded or entry.sql):
        if (verdict := Question(task, bool(task.tests)).check_entry(entry)).passed:
            entry = replace(entry, evidence=verdict.detail)
        elif not _needs_no_more(entry):
            raise InputError(f"it fails its verifier: {verdict.detail}.")
    if entry.id != id_of(entry):
        raise InputError("it was changed after it was made.")
    with catalog.changing():
        if entry.superseded:
            replaced = [catalog.add(entry)]
        elif entry.is_correction:
            replaced = contradicted_by(task, catalog)
            _refuse([e for e in replaced if e.is_correction and e.created > entry.created])
        else:
            replaced, standing = [], catalog.with_problem(entry.problem)
            answered = (e for e in standing if e.answer and entry.answer and not is_volatile(e))
            _refuse([e for e in standing if (e.sql or entry.sql) and e.id != entry.id])
            _refuse([e for e in answered if not agree(e.answer or "", entry.answer or "")])
        remove_blocks([key for one in replaced for key in catalog.blocks(one)])
        for one in replaced:
            catalog.supersede(one)
        if not entry.superseded:
            catalog.add(entry)


def _check_query(entry: Entry) -> None:
    """Its rows were checked on data that may not be here, so it is the sender's word."""
    has_more = entry.answer or entry.program or entry.solution or entry.tests or entry.setup
    if has_more or not Task(entry.problem, sql=entry.sql).sql:
        raise InputError("it is not a question with a query alone.")


def _needs_no_more(entry: Entry) -> bool:
    """A volatile program is run at each use. An approval is a person's word, like a correction."""
    if entry.tests or not (is_volatile(entry) or entry.evidence == APPROVED):
        return False
    answer = run_again(entry).answer
    return answer is not None and (is_volatile(entry) or reproduces(answer, entry))


def _refuse(opposed: list[Entry]) -> None:
    for entry in opposed:
        has = "another query" if entry.sql else f"the answer {entry.answer}"
        raise InputError(
            f"entry {entry.id} here has {has}. "
            f"If that is wrong, use `budwood library {'rm' if entry.sql else 'correct'}`."
        )

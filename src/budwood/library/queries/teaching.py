"""Admitting a query: it gives the stated answer, or a person approves its rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from budwood.databases import Rows
from budwood.library.entry import APPROVED, Entry, Learned
from budwood.library.queries.answering import result_of, with_rows
from budwood.library.queries.calling import Caller
from budwood.library.queries.comparing import gives, same_rows
from budwood.library.queries.fitting import Instance, template_of
from budwood.library.queries.spelling import is_frozen_in_time, is_outdated
from budwood.library.queries.statement import Statement, analyse
from budwood.library.queries.taught import Taught
from budwood.library.question import Result
from budwood.library.tasks import Task
from budwood.library.verify import Verifier
from budwood.util.errors import InputError

Approver = Callable[[Task, Result], bool]
Supersede = Callable[[Sequence[Entry]], object]

_READINGS_RUN = 8
_CLEAR_LEAD = 3
_GAVE_THE_ANSWER = "the query gave the known answer when it was taught"


def learn_query(
    task: Task,
    taught: Taught,
    supersede: Supersede,
    *,
    verifier: Verifier | None = None,
    approver: Approver | None = None,
    replacing: bool = False,
) -> Learned:
    database = taught.database
    try:
        if task.program or task.tests:
            raise InputError("it has a query, and also a program or tests. Keep one")
        standing = taught.catalog.with_problem(task.problem)
        # The data may have changed since, so the stated answer is no longer a check.
        if known := _holding(standing, task.sql or "", task, taught):
            return known
        rows = taught.run(task.sql or "")
        statement = analyse(task.sql or "", database.dialect, database.schema())
        if known := _holding(standing, statement.sql, task, taught):
            return known
        _check_form(task, statement, rows, taught)
        for entry in () if replacing else standing:
            if not _agrees(entry, rows, taught):
                fix = "if that is wrong, learn with --replace, or remove it"
                raise InputError(f"entry {entry.id} gives another answer; {fix}")
        evidence = _evidence(task, with_rows("solved", statement.sql, rows, ""), verifier, approver)
    except InputError as error:
        return Learned(task.id, False, error=str(error).rstrip("."))
    author = "user" if evidence == APPROVED else "supplied"
    new = Entry("", task.problem, None, None, (), "", evidence, author, 0, "", name=task.name)
    with taught.catalog.changing():
        if taught.catalog.with_problem(task.problem) != standing:
            return Learned(task.id, False, error="another process has just changed its entries")
        supersede(standing)
        entry = taught.catalog.add(replace(new, sql=statement.sql))
        taught.keep(entry, statement)
    return Learned(task.id, True, entry.id, True, superseded=tuple(one.id for one in standing))


def approve_query(task: Task, taught: Taught, supersede: Supersede) -> Entry:
    learned = learn_query(task, taught, supersede, approver=lambda *_: True)
    if learned.entry is None:
        raise InputError(f"It cannot be approved: {learned.error}.")
    return taught.catalog.find(learned.entry)


def query_giving(task: Task, taught: Taught) -> Task | None:
    """The task with the likeliest query of a method that gives its answer, if any does."""
    if not (task.answer and (question := taught.question(task.problem))):
        return None
    caller = Caller(taught, question)
    caller.best(1.0)
    results = [result_of(call, taught) for call in caller.ranked()[:_READINGS_RUN]]
    giving = [one for one in results if one.rows and gives(one.rows, task.answer, False)]
    if len(giving) > 1 and (giving[1].confidence or 0) * _CLEAR_LEAD > (giving[0].confidence or 0):
        raise InputError(
            f"Both {giving[0].method} and {giving[1].method} give {task.answer} for this problem, "
            "so the answer does not show which is meant. Give the query with --sql."
        )
    return replace(task, answer=None, sql=giving[0].program) if giving else None


def outdated_by(new: Sequence[Entry], taught: Taught) -> dict[str, list[Entry]]:
    """For each new entry, all instances of the other queries that have its wording or its name."""
    fitted, ids = taught.fitted, {entry.id for entry in new}
    entries = {entry.id: entry for entry in taught.entries()}
    own = {id: n for n, query in enumerate(fitted.queries) for id in query.entries}
    marks = {id: wording.marks for wording in fitted.wordings for id in wording.entries}
    found = {}
    for entry in new:
        rivals = {
            own[id] for id, other in entries.items() if entry.name and other.name == entry.name
        }
        rivals |= {one.query for one in taught.reader.wordings.get(marks.get(entry.id, ()), ())}
        rivals -= {own[id] for id in ids}
        old = (id for n in sorted(rivals) for id in fitted.queries[n].entries)
        found[entry.id] = [entries.pop(id) for id in old if id in entries]
    return found


def _holding(standing: Sequence[Entry], sql: str, task: Task, taught: Taught) -> Learned | None:
    for entry in standing:
        if entry.sql == sql:
            if task.name not in (None, entry.name):
                taught.catalog.rename(entry, task.name or "")
            return Learned(task.id, True, entry.id)
    return None


def _check_form(task: Task, statement: Statement, rows: Rows, taught: Taught) -> None:
    """What will answer is the query with its values bound, so that is checked too."""
    if not statement.needs:
        raise InputError("the query reads no table, so it only states a result")
    instance = Instance.of(Entry("", task.problem, None, None, (), "", "", "", 0, ""), statement)
    if (question := instance.question) and is_frozen_in_time(statement, question, instance.uses):
        moving = (one for one in question.values if one.is_relative)
        fixes = (f', or {m.value} for "{question.source(m.first, m.end)}"' for m in moving)
        raise InputError(
            "the question's dates move with today, and the query's are fixed. "
            f"Use the database's clock{next(fixes, '')}"
        )
    if not instance.uses:
        return
    template, arguments = template_of(instance)
    filled = template.filled(arguments)
    bound = taught.run(filled.sql, filled.values)
    if is_outdated(instance.uses, statement) or same_rows(bound, rows):
        return
    # The data may have changed in between.
    if not same_rows(bound, taught.run(statement.sql)):
        raise InputError(
            f"the query gives other rows when {', '.join(arguments)} is bound as a parameter. "
            "Give it a fixed order, and compare its values plainly"
        )


def _agrees(entry: Entry, rows: Rows, taught: Taught) -> bool:
    if entry.sql is None:
        return gives(rows, entry.answer or "", False)
    try:
        return same_rows(rows, taught.run(entry.sql))
    except InputError:
        return True  # It no longer runs, so this one mends it.


def _evidence(
    task: Task, result: Result, verifier: Verifier | None, approver: Approver | None
) -> str:
    assert result.rows is not None
    text, evidence = result.answer or result.text or "", []
    if task.answer is not None:
        if not gives(result.rows, task.answer, "order by" in (task.sql or "").casefold()):
            count = len(result.rows.rows)
            gave = result.answer or f"{count:,} row{'s' * (count != 1)}: {result.rows.rows[:3]}"
            raise InputError(f"the query gives {gave[:200]} (known answer: {task.answer[:200]})")
        evidence.append(_GAVE_THE_ANSWER)
    if verifier:
        if not verifier(task.problem, text):
            raise InputError(f"the query gives {text[:200]}, which was refused")
        evidence.append(f"accepted by {getattr(verifier, '__name__', 'a function')}")
    if evidence:
        return "; ".join(evidence)
    if not approver:
        raise InputError("it has no answer. State one, or look at its rows with --approve")
    if not approver(task, result):
        raise InputError("its rows were not approved")
    return APPROVED

"""Entries that an agent offers. They may add to the library, and change nothing that stands."""

from budwood.library import calling
from budwood.library.admission import agree, contradicted_by
from budwood.library.entry import Learned
from budwood.library.library import Library
from budwood.library.methods.families import family_name
from budwood.library.methods.method import Method
from budwood.library.queries.answering import by_query
from budwood.library.question import Question
from budwood.library.tasks import Task
from budwood.library.wording import problem_key
from budwood.util.errors import InputError

AGENT = "agent"
"""The author of such an entry."""
_EVIDENCE = "; proposed by an agent, whose own answer or tests were the check"


class _RefusedError(Exception):
    """It also undoes what was written."""


def propose(library: Library, task: Task) -> Learned:
    """As `learn`, in one transaction, so that nobody sees an entry that is then refused."""
    if bool(task.program) == bool(task.sql):
        raise InputError("Give one of program, formula and sql.")
    if task.answer is None and (task.sql or not task.tests):
        raise InputError("Give the answer that it must produce, or for a program its tests.")
    catalog = library._catalog
    try:
        with catalog.changing() as data:
            before = library.methods()
            _check_place(library, task, before)
            owner = _method_for(library, task)
            [learned] = library.learn([task])
            if not learned.verified:
                raise _RefusedError(learned.error)
            _check_effect(learned, owner, before, library.methods())
            if learned.new:
                data.execute(
                    """UPDATE entries SET author = ?, evidence = evidence || ?
                    WHERE collection = ? AND id = ?""",
                    (AGENT, _EVIDENCE, catalog.collection, learned.entry),
                )
            library._session.check()
    except _RefusedError as refusal:
        return Learned(task.id, False, error=str(refusal))
    return learned


def _check_place(library: Library, task: Task, methods: list[Method]) -> None:
    catalog = library._catalog
    # One that a person has superseded would stand again if it were learned again.
    for entry in catalog.where("problem_key = ? ORDER BY superseded", problem_key(task.problem)):
        raise _RefusedError(f"entry {entry.id} has this problem, and only a person may change it")
    if task.answer and not task.sql:
        for entry in contradicted_by(task, catalog):
            raise _RefusedError(f"entry {entry.id} has the answer {entry.answer}")
    for method in methods:
        if method.name == task.name and library.entry(method.entry).author != AGENT:
            raise _RefusedError(f"the method {method.name} is a person's; choose another name")


def _method_for(library: Library, task: Task) -> str | None:
    """The method in whose wording the problem is, if there is one."""
    if taught := calling.in_taught_wording(calling.Finder(library._catalog, task.problem)):
        answer = taught.runs[0].answer
        if task.answer and not agree(answer, task.answer):
            raise _RefusedError(f"the method {taught.method} answers this, with {answer}")
        return taught.method
    result = by_query(Question.of(task), library._queries())
    return result.method if result and result.route != "called" else None


def _check_effect(
    learned: Learned, owner: str | None, before: list[Method], after: list[Method]
) -> None:
    for entry in learned.superseded:
        raise _RefusedError(f"it would replace entry {entry}, which only a person may do")
    old, new = ({(one.name, one.entry) for one in methods} for methods in (before, after))
    families = {family_name(name) for name, _ in old}
    # A method is suspended, renamed, given another program, or given a rival.
    for name, _ in sorted(old ^ new):
        if (family := family_name(name)) in families:
            raise _RefusedError(f"it would change the method {family}, which only a person may do")
    # As anything but an instance, it would take that method's questions away from it.
    counts = [one.instances for one in (*before, *after) if one.name == owner]
    if counts and counts[-1] <= counts[0]:
        raise _RefusedError(f"the method {owner} has this wording, and this is another rule")

"""The ladder: recall, a method, a call of one, a grafted example, and last the model alone."""

import contextlib
from dataclasses import replace

from budwood.library import calling
from budwood.library.calling import Called, Finder
from budwood.library.catalog import Catalog
from budwood.library.drafting import by_model, call_for
from budwood.library.entry import Entry, Route, Status
from budwood.library.methods.fitting import reproduces
from budwood.library.methods.running import VOLATILE, Run
from budwood.library.picking import pick
from budwood.library.queries import answering, guessing
from budwood.library.queries.taught import Taught
from budwood.library.question import Effort, Question, Result
from budwood.library.router import route
from budwood.library.verify import is_volatile, run_again
from budwood.library.writers import Call, Writer
from budwood.prompt.messages import PromptTooLongError
from budwood.util.errors import BudwoodError

_NO_GUESS = "no verified entry or method answers this, and the model may not guess"
_OTHER_WORDS = "the rule is verified, but not this reading of the question"


def solve(
    question: Question,
    catalog: Catalog | None,
    writer: Writer,
    effort: Effort,
    *,
    shortcuts: bool = True,
    guess: bool = True,
    queries: Taught | None = None,
) -> Result:
    queries = None if question.wants_code else queries
    if catalog and shortcuts:
        finder = Finder(catalog, question.task.problem)
        found = _recall(question, catalog, queries) or _by_method(question, finder)
        if found := found or _by_query_or_call(question, finder, writer, queries):
            return found
    if not guess:
        return Result("declined", "unverified", None, None, _NO_GUESS)
    example = catalog and route(catalog, question.task.problem)
    if queries and not (example or effort.written) and queries.is_connected():
        return _verified(question, guessing.by_model(question, queries, writer, effort))
    if example:
        with contextlib.suppress(PromptTooLongError):
            return by_model(question, example, writer, effort)
    return by_model(question, None, writer, effort)


def first_call(
    question: Question, catalog: Catalog | None, effort: Effort, *, shortcuts: bool
) -> Call | None:
    """The program that `solve` would ask for first, as the library stands. It checks nothing."""
    problem = question.task.problem
    if catalog and shortcuts:
        finder, ways = Finder(catalog, problem), (calling.in_taught_wording, calling.in_other_words)
        if catalog.with_problem(problem) or any(way(finder) for way in ways):
            return None
    return call_for(question, route(catalog, problem) if catalog else None, effort, 0)


def result_of(method: str, ran: Run, way: Route, entry: Entry | None) -> Result:
    doubts = ran.doubts
    if way == "called":
        of_reading = (argument.doubt for argument in ran.arguments.by_name.values())
        doubts = (_OTHER_WORDS, *doubts[: sum(map(bool, of_reading))])
    status: Status = "unverified" if doubts else "derived"
    shown = doubts if way == "called" else doubts[:1]
    reason = "; ".join(shown) or f"the program reproduces {ran.rule.instances} verified instances"
    result = Result(way, status, ran.answer, ran.program, reason, entry)
    return replace(result, method=method, arguments=ran.arguments)


def _recall(question: Question, catalog: Catalog, queries: Taught | None) -> Result | None:
    task = question.task
    for entry in catalog.with_problem(task.problem):
        if entry.sql:
            if queries and (found := _accepted(question, answering.by_recall(entry, queries))):
                return found
            continue
        found = Result("recalled", "verified", entry.answer, entry.program, entry.evidence, entry)
        if is_volatile(entry) and not reproduces(answer := run_again(entry).answer, entry):
            if answer is None:
                continue
            found = replace(found, status="unverified", answer=answer, reason=VOLATILE)
        known = set(task.tests) <= set(entry.tests) and task.setup in ("", entry.setup)
        if not known or question.verifier:
            if not (verdict := question.check_entry(entry)).passed:
                continue
            found = replace(found, status="verified", reason=verdict.detail)
        return replace(found, solution=entry.solution)
    return None


def _by_method(question: Question, finder: Finder) -> Result | None:
    if not (called := calling.in_taught_wording(finder)):
        return None
    entry = finder.catalog.get(called.rule.entry)
    return _checked(question, result_of(called.method, called.runs[0], "method", entry))


def _by_query_or_call(
    question: Question, finder: Finder, writer: Writer, queries: Taught | None
) -> Result | None:
    try:
        found = _accepted(question, answering.by_query(question, queries) if queries else None)
    except BudwoodError:
        # A database that is down takes no program's answer with it.
        if called := _by_call(question, finder, writer):
            return called
        raise
    return found or _by_call(question, finder, writer)


def _accepted(question: Question, result: Result | None) -> Result | None:
    """A query's result, unless the user's own function refuses it."""
    if not (result and question.verifier):
        return result
    checked = _verified(question, replace(result, status="unverified"))
    return checked if checked.status == "verified" else None


def _verified(question: Question, result: Result) -> Result:
    verifier, text = question.verifier, result.text or ""
    if not (verifier and result.rows and verifier(question.task.problem, text)):
        return result
    reason = f"accepted by {getattr(verifier, '__name__', 'a function')}"
    return replace(result, status="verified", reason=reason)


def _by_call(question: Question, finder: Finder, writer: Writer) -> Result | None:
    problem = question.task.problem
    called = None if question.wants_code else calling.in_other_words(finder)
    if not called or not (entry := finder.catalog.get(called.rule.entry)):
        return None
    if called.missing:
        # Where a check would catch an invented value, the model may try.
        return None if question.checkable else _incomplete(called, entry)
    ran = pick(called, problem, entry, writer)
    return _checked(question, result_of(called.method, ran, "called", entry))


def _checked(question: Question, result: Result) -> Result | None:
    if not question.checkable:
        return result
    verdict = question.check(result.program or "")
    return replace(result, status="verified", reason=verdict.detail) if verdict.passed else None


def _incomplete(called: Called, entry: Entry) -> Result:
    needed = ", ".join(f"`{called.rule.parameter(name)}`" for name in called.missing)
    reason = f"the method {called.method} needs {needed}"
    if called.unused:
        reason += f", and cannot take {' or '.join(called.unused)} for that"
    result = Result("declined", "unverified", None, None, reason, entry)
    return replace(result, method=called.method, missing=called.missing)

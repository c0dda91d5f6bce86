"""The ways of answering that are compared."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from budwood.library import prompts
from budwood.library.answers import stated_answer
from budwood.library.catalog import Catalog
from budwood.library.drafting import by_model, form_for
from budwood.library.entry import Entry
from budwood.library.question import Effort, Question, Result
from budwood.library.router import LEAST_LIKENESS, route
from budwood.library.solver import solve
from budwood.library.writers import Call, Writer
from budwood.search.likeness import likeness, profile

_RECITAL_TOKENS = 24
_DRAWS_FOR_UNRELATED = 200


@dataclass(frozen=True)
class Setting:
    catalog: Catalog
    examples: list[Entry]
    writer: Writer
    effort: Effort


def _bare(question: Question, on: Setting) -> Result:
    task = question.task
    messages = prompts.bare_question(task.problem)
    if question.wants_code:
        messages = (prompts.question(task.problem, task.tests),)
    draft = on.writer.write(Call(messages, on.effort.for_sample(0)))
    answer = stated_answer(prompts.prose_in(draft.text))
    program = prompts.program_in(draft.text) if question.wants_code else None
    return Result("solved", "unverified", answer, program, "", cut_off=draft.cut_off)


def _program(question: Question, on: Setting) -> Result:
    return by_model(question, None, on.writer, replace(on.effort, samples=1))


def _vote(question: Question, on: Setting) -> Result:
    return solve(question, None, on.writer, on.effort)


def _unrelated(question: Question, on: Setting) -> Result:
    problem = question.task.problem
    draws = (
        random.Random(problem).choices(on.examples, k=_DRAWS_FOR_UNRELATED) if on.examples else []
    )
    unlike = (e for e in draws if likeness(profile(problem), profile(e.problem)) < LEAST_LIKENESS)
    usable = (entry for entry in unlike if form_for(question, entry, on.effort)[1])
    if (entry := next(usable, None)) is None:
        return Result("solved", "unverified", None, None, NOT_RUN)
    return by_model(question, entry, on.writer, replace(on.effort, samples=1))


def _graft(question: Question, on: Setting) -> Result:
    return solve(question, on.catalog, on.writer, on.effort, shortcuts=False)


def _library(question: Question, on: Setting) -> Result:
    return solve(question, on.catalog, on.writer, on.effort)


def _recite(question: Question, on: Setting) -> Result:
    entry = route(on.catalog, question.task.problem)
    if entry is None or entry.answer is None:
        return Result("solved", "unverified", None, None, "no result to recite")
    length = _RECITAL_TOKENS + len(entry.answer)
    sampling = replace(on.effort.for_sample(0), max_tokens=length, stop=("\n", ". "))
    messages = prompts.recital(entry, question.task.problem)
    draft = on.writer.write(Call(messages, sampling, prompts.RECITAL_START, entry))
    return Result(
        "grafted", "unverified", stated_answer(prompts.prose_in(draft.text)), None, "", entry
    )


NOT_RUN = "the library has no unrelated entry"
WITHOUT_LIBRARY = ("bare", "program", "vote")
ARMS: dict[str, Callable[[Question, Setting], Result]] = {
    "bare": _bare,
    "program": _program,
    "vote": _vote,
    "unrelated": _unrelated,
    "graft": _graft,
    "library": _library,
    "recite": _recite,
}

"""Running the arms over the tasks, against a frozen library."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from budwood.library import prompts
from budwood.library.catalog import Catalog
from budwood.library.evaluation.arms import ARMS, NOT_RUN, WITHOUT_LIBRARY, Setting
from budwood.library.evaluation.calls import ChargedWriter, MadeCalls
from budwood.library.evaluation.meter import Meter
from budwood.library.evaluation.report import Evaluation, Scored, summarise
from budwood.library.question import Effort, Question
from budwood.library.router import route
from budwood.library.tasks import Task
from budwood.library.wording import shape_of
from budwood.library.writers import Writer
from budwood.util.errors import InputError
from budwood.util.progress import OnProgress, Progress

# Part of the key of each saved result: raise it when prompts, routing or scoring change.
_RULES = 3


def evaluate(
    tasks: Sequence[Task],
    arms: Sequence[str],
    catalog: Catalog,
    new_writer: Callable[[], Writer],
    effort: Effort,
    *,
    label: object,
    resume: bool,
    on_progress: OnProgress,
) -> Evaluation:
    """Each result is saved as it comes. `label` holds what else saved results must share."""
    if not arms or set(arms) - ARMS.keys():
        raise InputError(f"--arms takes some of {', '.join(ARMS)}, not {','.join(arms)!r}.")
    arms = list(dict.fromkeys(arms))
    if not tasks:
        raise InputError("There is no task to evaluate. Each needs an answer or tests.")
    for task in tasks:
        if task.answer is None and not task.tests:
            raise InputError(f"Task {task.id} cannot be scored. Give it an answer or tests.")
    meter, results = Meter(), []
    model, identity = new_writer().name, new_writer().identity()
    with catalog.frozen() as frozen:
        state = frozen.state()
        examples = [
            entry
            for entry in frozen.all()
            if not (entry.is_correction or entry.superseded or entry.sql)
        ]
        for done, task in enumerate(tasks):
            on_progress(Progress("Evaluating", done, len(tasks), "items"))
            group, writer, made = _group(task, frozen), new_writer(), MadeCalls(meter)
            for arm in arms:
                key = ["scored", _RULES, identity, label, asdict(effort), asdict(task), arm]
                key.append(None if arm in WITHOUT_LIBRARY else state)
                if resume and (saved := catalog.recollect(key)):
                    # Results from before there were portable engines do not say.
                    saved.setdefault("exactness", "pinned" if saved.get("fingerprint") else None)
                    results.append(Scored(**saved | {"group": group, "task": done}))
                    continue
                charged = ChargedWriter(writer, made)
                setting = Setting(frozen, examples, charged, effort)
                if scored := _score(task, arm, group, setting, charged):
                    catalog.remember(key, asdict(scored))
                    results.append(replace(scored, task=done))
    on_progress(Progress("Evaluating", len(tasks), len(tasks), "items"))
    return Evaluation(model, meter.energy_source, summarise(results), results)


def held_out(task: Task) -> Task:
    """An arm may see one assertion, for the function's name. It is scored on the others."""
    shown = int(len(task.tests) > 1 and prompts.is_assertion(task.tests[0]))
    return replace(task, tests=task.tests[shown:])


def _score(
    task: Task, arm: str, group: str, setting: Setting, writer: ChargedWriter
) -> Scored | None:
    scoring = held_out(task)
    question = Question.of(replace(task, tests=task.tests[: len(task.tests) - len(scoring.tests)]))
    question = replace(question, wants_code=bool(task.tests))
    scored, result = writer.score(scoring, arm, group, lambda: ARMS[arm](question, setting))
    return None if result.reason == NOT_RUN else scored


def _group(task: Task, catalog: Catalog) -> str:
    """What the library holds is recurring, whatever the task's own label says."""
    if catalog.with_problem(task.problem):
        return "recurring"
    if task.group:
        return task.group
    if catalog.with_shape(shape_of(task.problem).key, 1):
        return "new-number"
    return "reworded" if route(catalog, task.problem) else "unrelated"

"""One collection of the library, as users hold it."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from budwood.databases import Connection
from budwood.generation.model import Model
from budwood.generation.request import Sampling
from budwood.generation.session import Session
from budwood.library import solver, vectors
from budwood.library.admission import Admission, contradicted_by
from budwood.library.approval import approve
from budwood.library.catalog import Catalog
from budwood.library.entry import Entry, Learned, Solution
from budwood.library.evaluation.arms import ARMS
from budwood.library.evaluation.experiment import DEFAULT_WRITTEN_TOKENS, experiment
from budwood.library.evaluation.report import Evaluation, Experiment
from budwood.library.evaluation.run import evaluate
from budwood.library.learner import DEFAULT_BUDGET, Learner
from budwood.library.methods import families
from budwood.library.methods.given import Given, given_arguments
from budwood.library.methods.method import Method
from budwood.library.methods.placing import place_entries
from budwood.library.methods.running import run
from budwood.library.queries import answering
from budwood.library.queries.given import by_name
from budwood.library.queries.taught import Taught
from budwood.library.queries.teaching import approve_query, learn_query, outdated_by, query_giving
from budwood.library.question import Effort, Question, Result
from budwood.library.replacing import changes_by
from budwood.library.tasks import BadRow, Task, read_tasks
from budwood.library.teacher import TeacherClient
from budwood.library.verify import Verdict, Verifier
from budwood.library.writers import LocalWriter, RemoteWriter, Writer
from budwood.prompt.messages import PromptTooLongError
from budwood.search.embedder import Embedder
from budwood.util.defaults import DEFAULT_CONFIDENCE, DEFAULT_PROGRAM_TOKENS, DEFAULT_SAMPLES
from budwood.util.errors import BudwoodError, InputError
from budwood.util.progress import Progress

Tasks = str | os.PathLike[str] | Iterable[Task | BadRow]
_TASKS_AT_ONCE = 8
_AS_GIVEN = "the query was run as it was given"


class EffortOptions(TypedDict, total=False):
    """How a model writes programs."""

    samples: int
    max_tokens: int
    temp: float
    top_p: float
    seed: int | None
    think: bool
    written: bool
    fresh: bool


class Library:
    def __init__(
        self,
        model: Model,
        session: Session,
        collection: str,
        learning_with: Callable[[LocalWriter], Writer] = lambda local: local,
        *,
        embedder: Embedder | None = None,
    ) -> None:
        self._model, self._session, self._on_progress = model, session, session.on_progress
        self._catalog = Catalog(session.tenant, collection, embedder)
        self._learning_with = learning_with

    def learn(
        self,
        tasks: Tasks,
        *,
        teacher: str | None = None,
        teacher_model: str | None = None,
        verifier: Verifier | None = None,
        budget: int = DEFAULT_BUDGET,
        retry: bool = False,
        replace: bool = False,
        approve: Callable[[Task, Solution], bool] | None = None,
        on_result: Callable[[Learned], None] = lambda _: None,
        **options: Unpack[EffortOptions],
    ) -> list[Learned]:
        """Verify and deposit a program for each task. Each entry is durable before `on_result`.

        With `replace`, the tasks supersede what they contradict. Only the list has all of that.
        `approve` shows a person the rows of a query that has no answer, and returns their word.
        """
        rows, effort, results = rows_of(tasks), _effort(options), []
        with self._teacher(teacher, teacher_model, options) as teaching:
            for done, row in enumerate(rows):
                self._session.check()
                self._on_progress(Progress("Learning", done, len(rows), "items"))
                if isinstance(row, BadRow):
                    learned = Learned(row.id, False, error=f"line {row.line}: {row.reason}")
                elif row.sql:
                    learned = self._learn_query(row, verifier, approve, replace)
                else:
                    local = self._writer(self._model, options)
                    admission = Admission(self._catalog, verifier, local, replace)
                    writer = teaching or self._learning_with(local)
                    learned = Learner(admission, writer, effort, budget, retry).learn(row)
                results.append(learned)
                on_result(learned)
        learned_entries = self._entries_of(results)
        if replace:
            results = self._replace(results, learned_entries)
        if any(entry.sql for entry in learned_entries):
            self._queries().prepare()
        families.fit_those_of(self._catalog, learned_entries, self._on_progress)
        # No download: the first question that needs the embedder fetches it.
        if self._catalog.embedder and self._catalog.embedder.at_hand():
            vectors.embed_all(self._catalog, self._on_progress)
        self._on_progress(Progress("Learning", len(rows), len(rows), "items"))
        return results

    def solve(
        self,
        problem: str | Task,
        *,
        verifier: Verifier | None = None,
        library: bool = True,
        shortcuts: bool = True,
        guess: bool = True,
        min_confidence: float = DEFAULT_CONFIDENCE,
        **options: Unpack[EffortOptions],
    ) -> Solution:
        """Answer by the cheapest safe route. What a model writes is deposited if it is verified."""
        question = Question.of(
            Task(problem) if isinstance(problem, str) else problem, verifier, min_confidence
        )
        writer, catalog = self._writer(self._model, options), self._catalog if library else None
        return self._solve(question, catalog, writer, _effort(options), shortcuts, guess)

    def solve_all(
        self,
        tasks: Tasks,
        *,
        library: bool = True,
        shortcuts: bool = True,
        guess: bool = True,
        min_confidence: float = DEFAULT_CONFIDENCE,
        **options: Unpack[EffortOptions],
    ) -> Iterator[Solution | BadRow]:
        """For each task in turn, what `solve` gives or why it cannot. Several share each batch."""
        rows, effort, catalog = rows_of(tasks), _effort(options), self._catalog if library else None
        writers: dict[int, LocalWriter] = {}
        writes_programs = guess and not (catalog and self.connection())
        try:
            for number, row in enumerate(rows):
                self._session.check()
                self._on_progress(Progress("Solving", number, len(rows), "items"))
                for ahead in range(number + 1, number + self._model.room_for(_TASKS_AT_ONCE)):
                    task = rows[ahead] if ahead < len(rows) else None
                    if writes_programs and ahead not in writers and isinstance(task, Task):
                        # If an earlier task changes the library, this call is only dropped.
                        call = solver.first_call(
                            Question.of(task), catalog, effort, shortcuts=shortcuts
                        )
                        writers[ahead] = self._writer(self._model, options)
                        writers[ahead].expect([call] if call else [])
                if isinstance(row, BadRow):
                    yield row
                    continue
                writer = writers.pop(number, None) or self._writer(self._model, options)
                question = Question.of(row, None, min_confidence)
                try:
                    yield self._solve(question, catalog, writer, effort, shortcuts, guess)
                except PromptTooLongError as error:
                    yield BadRow(0, f"task {row.id}: {error}", row.id)
        finally:
            for writer in writers.values():
                writer.expect([])
        self._on_progress(Progress("Solving", len(rows), len(rows), "items"))

    def evaluate(
        self,
        tasks: Tasks,
        *,
        arms: Sequence[str] = tuple(ARMS),
        resume: bool = True,
        **options: Unpack[EffortOptions],
    ) -> Evaluation:
        """Compare the arms on the same tasks. Nothing is added to the library."""
        rows = rows_of(tasks)
        if bad := next((row for row in rows if isinstance(row, BadRow)), None):
            raise InputError(f"The task on line {bad.line} cannot be used: {bad.reason}")
        place_entries(self._catalog, self._on_progress)
        vectors.embed_all(self._catalog, self._on_progress)
        return evaluate(
            [row for row in rows if isinstance(row, Task)],
            arms,
            self._catalog,
            lambda: self._writer(self._model, options),
            _effort(options),
            label=options.get("fresh", False),
            resume=resume,
            on_progress=self._on_progress,
        )

    def experiment(
        self, tasks: Tasks, *, resume: bool = True, **options: Unpack[EffortOptions]
    ) -> Experiment:
        """The paper's experiment: answer, then solve and deposit, then answer again."""
        options = {"written": True, "max_tokens": DEFAULT_WRITTEN_TOKENS, **options}
        rows, effort = rows_of(tasks), _effort(options)
        return experiment(rows, self._model, self._session, self._catalog, effort, options, resume)

    def entries(self, *, superseded: bool = False) -> list[Entry]:
        """Oldest first. `superseded` adds those that a correction or a mended program replaced."""
        return [entry for entry in self._catalog.all() if superseded or not entry.superseded]

    def entry(self, id: str) -> Entry:
        """The start of an id will do."""
        return self._catalog.find(id)

    def remove(self, id: str) -> Entry:
        """Remove an entry with its blocks, and its evidence for a method."""
        entry = self._catalog.find(id)
        self._model.remove_blocks(self._catalog.blocks(entry))
        self._catalog.remove(entry)
        return entry

    def correct(self, problem: str, answer: str) -> Entry:
        """Take the user's word. Entries and methods that say otherwise are no longer used."""
        task = Task(problem, answer=answer)
        if task.answer is None:
            raise InputError("The answer is empty. Give it with --answer.")
        evidence = "corrected by the user"
        correction = Entry("", task.problem, task.answer, None, (), "", evidence, "user", 0, "")
        with self._catalog.changing():
            self._supersede(contradicted_by(task, self._catalog))
            return self._catalog.add(correction)

    def methods(self) -> list[Method]:
        """The verified programs and queries that can be called, by name."""
        found = list(families.all_methods(self._catalog, self._on_progress))
        try:
            found += (query.method() for query in self._queries().callable())
        except BudwoodError as error:
            logging.getLogger("budwood").warning("The queries are not listed. %s", error)
        return sorted(found, key=lambda method: method.name)

    def instances(self, method: str) -> list[Entry]:
        """The entries that a method is made from. Removing them all removes it."""
        for query in self._queries().callable():
            if query.name == method:
                return list(map(self._catalog.find, query.entries))
        first = self._catalog.find(families.named(self._catalog, method).entry)
        place = families.place_of(self._catalog, first)
        wordings = families.wordings_of(self._catalog, place[1]) if place else {}
        return [entry for entries in wordings.values() for entry in entries]

    def call(self, method: str, /, **arguments: Given) -> Solution:
        """Run a method. A text is read as in a question, so "25 lb" does for kilograms."""
        writer, queries = self._writer(self._model, {}), self._queries()
        try:
            rule = families.named(self._catalog, method)
        except InputError:
            if not (call := by_name(method, arguments, queries)):
                raise
            return answering.result_of(call, queries).solution_with(writer.account(), None)
        (ran,) = run(rule, [given_arguments(method, rule, arguments)])
        if ran is None:
            raise InputError(f"The program of {method} fails on these arguments.")
        result = solver.result_of(method, ran, "method", self._catalog.get(rule.entry))
        return result.solution_with(writer.account(), None)

    def approve(self, problem: str, answer: str | None = None, *, sql: str | None = None) -> Entry:
        """Keep this wording as an instance of the method that gives this answer for it.

        With `sql`, it takes a person's word that this query's rows answer the problem.
        """
        task, queries = Task(problem, answer=answer, sql=sql), self._queries()
        if task.sql:
            return approve_query(task, queries, self._supersede)
        try:
            return approve(task, Admission(self._catalog, None, self._writer(self._model, {})))
        except InputError:
            if not (with_query := query_giving(task, queries)):
                raise
            return approve_query(with_query, queries, self._supersede)

    def query(self, sql: str) -> Solution:
        """Run a query that only reads, to see its rows before approving them."""
        writer, text = self._writer(self._model, {}), Task("?", sql=sql).sql or ""
        result = answering.with_rows("solved", text, self._queries().run(text), _AS_GIVEN)
        return result.solution_with(writer.account(), None)

    def connection(self) -> Connection | None:
        """The database that this collection's queries run on."""
        return self._queries().connections.get(self._catalog.collection)

    def collections(self) -> dict[str, int]:
        """All collections of this home, with their numbers of entries. A connected one counts."""
        connected = self._queries().connections.collections()
        return dict.fromkeys(connected, 0) | self._catalog.collections()

    def _solve(
        self,
        question: Question,
        catalog: Catalog | None,
        writer: LocalWriter,
        effort: Effort,
        shortcuts: bool,
        guess: bool,
    ) -> Solution:
        if catalog and not catalog.with_problem(question.task.problem):
            place_entries(catalog, self._on_progress)
        try:
            result = solver.solve(
                question,
                catalog,
                writer,
                effort,
                shortcuts=shortcuts,
                guess=guess,
                queries=self._queries() if catalog else None,
            )
        finally:
            writer.expect([])
        account, deposited = writer.account(), None
        if account.seed is not None:
            account = dataclasses.replace(account, seed=effort.sampling.seed or 0)
        # Tests do not check the printed answer, so they cannot make a method's run an instance.
        is_new = result.route in ("grafted", "solved") or (result.method and question.verifier)
        is_kept = result.status == "verified" and is_new and not result.sql
        if catalog and is_kept and catalog.can_write:
            tokens = account.usage.prompt_tokens + account.usage.completion_tokens
            learned = Admission(catalog, question.verifier, writer).admit(
                dataclasses.replace(
                    question.task, name=result.method and families.family_name(result.method)
                ),
                result.program,
                Verdict(True, result.answer, result.reason),
                writer.name if tokens else "method",
                tokens,
                result.solution,
            )
            deposited = learned.entry if learned.new else None
        return result.solution_with(account, deposited)

    def _queries(self) -> Taught:
        return Taught(self._catalog, self._session)

    def _learn_query(
        self,
        task: Task,
        verifier: Verifier | None,
        approve: Callable[[Task, Solution], bool] | None,
        replace: bool,
    ) -> Learned:
        def approver(task: Task, result: Result) -> bool:
            account = self._writer(self._model, {}).account()
            return bool(approve and approve(task, result.solution_with(account, None)))

        return learn_query(
            task,
            self._queries(),
            self._supersede,
            verifier=verifier,
            approver=approver if approve else None,
            replacing=replace,
        )

    def _entries_of(self, results: Iterable[Learned]) -> list[Entry]:
        ids = dict.fromkeys(one.entry for one in results if one.entry)
        return [entry for entry in map(self._catalog.get, ids) if entry and not entry.superseded]

    def _replace(self, results: list[Learned], new: list[Entry]) -> list[Learned]:
        outdated: dict[str | None, tuple[str, ...]] = {}
        for change in changes_by(new, self._catalog):
            with self._catalog.changing():
                outdated[change.first.id] = self._supersede(change.outdated)
                for entry in change.carried:
                    self._catalog.add(entry)
        if queries := [entry for entry in new if entry.sql]:
            for id, entries in outdated_by(queries, self._queries()).items():
                outdated[id] = self._supersede(entries)
        return [
            dataclasses.replace(one, superseded=one.superseded + outdated.pop(one.entry, ()))
            for one in results
        ]

    def _supersede(self, entries: Sequence[Entry]) -> tuple[str, ...]:
        with self._catalog.changing():
            # Blocks first: a crash then leaves an entry without blocks, which only costs time.
            self._model.remove_blocks([k for one in entries for k in self._catalog.blocks(one)])
            for entry in entries:
                self._catalog.supersede(entry)
        return tuple(entry.id for entry in entries)

    def _writer(self, model: Model, options: EffortOptions) -> LocalWriter:
        return LocalWriter(model, self._session, self._catalog, options)

    @contextlib.contextmanager
    def _teacher(
        self, teacher: str | None, model: str | None, options: EffortOptions
    ) -> Iterator[Writer | None]:
        if teacher and teacher.lower().startswith(("http://", "https://")):
            yield RemoteWriter(TeacherClient(teacher, model))
        elif model:
            raise InputError("--teacher-model names a model on a server. Give --teacher a URL.")
        elif teacher:
            with contextlib.closing(self._model.another(teacher)) as other:
                yield self._learning_with(self._writer(other, options))
        else:
            yield None


def rows_of(tasks: Tasks) -> list[Task | BadRow]:
    rows = read_tasks(Path(tasks)) if isinstance(tasks, str | os.PathLike) else list(tasks)
    if not all(isinstance(row, Task | BadRow) for row in rows):
        raise InputError("Give tasks as a file, or as `Task` objects.")
    return rows


def _effort(options: EffortOptions) -> Effort:
    if unknown := options.keys() - EffortOptions.__annotations__.keys():
        raise TypeError(f"Unknown option {min(unknown)!r}.")
    sampling = Sampling(
        max_tokens=options.get("max_tokens", DEFAULT_PROGRAM_TOKENS),
        temp=options.get("temp", 0.0),
        top_p=options.get("top_p", 1.0),
        seed=options.get("seed"),
    )
    return Effort(sampling, options.get("samples", DEFAULT_SAMPLES), options.get("written", False))

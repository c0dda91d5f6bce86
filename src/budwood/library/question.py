"""What the solver is asked, how hard it may try, and what it finds."""

from dataclasses import dataclass, replace

from budwood.databases import Rows
from budwood.generation.request import Answer, FinishReason, Sampling
from budwood.library.entry import Entry, Route, Solution, Status
from budwood.library.methods.method import Arguments, plain
from budwood.library.tasks import Task
from budwood.library.verify import Verdict, Verifier, can_verify, verify
from budwood.library.written import verify_written
from budwood.util.defaults import DEFAULT_CONFIDENCE, DEFAULT_SAMPLES
from budwood.util.errors import InputError

MAX_SAMPLES = 1000
_RESAMPLING_TEMP = 0.7


@dataclass(frozen=True)
class Effort:
    sampling: Sampling
    samples: int = DEFAULT_SAMPLES
    written: bool = False
    """Whether the model writes solutions in prose, not programs."""

    def __post_init__(self) -> None:
        if not 1 <= self.samples <= MAX_SAMPLES:
            raise InputError(f"--samples must be from 1 to {MAX_SAMPLES:,}, not {self.samples}.")

    def for_sample(self, number: int) -> Sampling:
        """The first as asked. Each later one is sampled, with a seed of its own."""
        temp = self.sampling.temp or (_RESAMPLING_TEMP if number else 0.0)
        return replace(
            self.sampling, temp=temp, seed=(self.sampling.seed or 0) * MAX_SAMPLES + number
        )


@dataclass(frozen=True)
class Question:
    """A task as the solver may see it: with no known answer and no program."""

    task: Task
    wants_code: bool
    verifier: Verifier | None = None
    min_confidence: float = DEFAULT_CONFIDENCE
    """What it takes for a question in other words to be a call of a query."""

    def __post_init__(self) -> None:
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"--min-confidence must be from 0 to 1, not {self.min_confidence}.")

    @classmethod
    def of(
        cls,
        task: Task,
        verifier: Verifier | None = None,
        min_confidence: float = DEFAULT_CONFIDENCE,
    ) -> "Question":
        bare = Task(task.problem, tests=task.tests, setup=task.setup)
        return cls(bare, bool(task.tests), verifier, min_confidence)

    @property
    def checkable(self) -> bool:
        return can_verify(self.task, self.verifier)

    def check(self, program: str) -> Verdict:
        return verify(program, self.task, self.verifier, supplied=True)

    def check_entry(self, entry: Entry) -> Verdict:
        if entry.solution is not None:
            return verify_written(entry.solution, self.task, self.verifier)
        return self.check(entry.program or "")


@dataclass(frozen=True)
class Result:
    route: Route
    status: Status
    answer: str | None
    program: str | None
    reason: str
    entry: Entry | None = None
    cut_off: bool = False
    thinking: str = ""
    solution: str | None = None
    method: str | None = None
    arguments: Arguments | None = None
    missing: tuple[str, ...] = ()
    sql: str | None = None
    rows: Rows | None = None
    text: str | None = None
    """What to show, where that is not the answer or the program."""
    confidence: float | None = None

    def solution_with(self, account: Answer, deposited: str | None) -> Solution:
        """`account` has what the model's calls cost."""
        text = self.answer or self.program or self.solution or ""
        text = text if self.text is None else self.text
        if self.route == "declined":
            text = f"No answer: {self.reason}."
        reason: FinishReason = "length" if self.cut_off else "stop"
        account = replace(account, text=text, finish_reason=reason, content=text)
        by_name = self.arguments.by_name if self.arguments else {}
        return Solution(
            **vars(replace(account, thinking=self.thinking)),
            answer=self.answer,
            route=self.route,
            status=self.status,
            entry=self.entry.id if self.entry else None,
            program=self.program,
            reason=self.reason,
            deposited=deposited,
            solution=self.solution,
            method=self.method,
            arguments={name: plain(one.value) for name, one in by_name.items()} or None,
            reading={name: one.source for name, one in by_name.items()} or None,
            missing=self.missing,
            sql=self.sql,
            columns=self.rows.columns if self.rows else None,
            rows=self.rows.rows if self.rows else None,
            more_rows=bool(self.rows and self.rows.more),
            confidence=self.confidence,
        )

"""Running a program with other values for its literals, and seeing which path it takes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from budwood import sandbox
from budwood.library.answers import printed_answer
from budwood.library.programs.instrument import Instrumented, Value, instrument

__all__ = ["Instrumented", "Trial", "Value", "instrument", "run_trials"]

_SECONDS_A_TRIAL = sandbox.Limits().seconds
_LIMITS = sandbox.Limits(seconds=30, output_bytes=8_000_000)


@dataclass(frozen=True)
class Trial:
    answer: str | None
    """`None` if the run failed or printed nothing."""
    path: str
    """A digest of its decisions."""


def run_trials(
    program: Instrumented, jobs: Sequence[Sequence[Value]], *, unlike: str | None = None
) -> list[Trial]:
    """One trial for each list of values, all in one sandbox.

    With `unlike`, the trials end at the first that prints something else.
    """
    arguments = (program.source, [list(job) for job in jobs], _SECONDS_A_TRIAL, unlike)
    outcome = sandbox.run(_driver(), f"__result__ = run_all(*{arguments!r})", limits=_LIMITS)
    try:
        trials = [Trial(printed_answer(line), str(path)) for line, path in outcome.result]
    except (TypeError, ValueError, AttributeError):
        trials = []
    return (trials + [Trial(None, "")] * len(jobs))[: len(jobs)]


@functools.cache
def _driver() -> str:
    return resources.files(__name__).joinpath("driver.py").read_text()

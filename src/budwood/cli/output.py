"""What the command line prints: results on stdout, all else on stderr."""

import dataclasses
import json
import logging
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from budwood import Answer, Progress
from budwood.util.sizes import format_size
from budwood.util.terminal import guard_terminals, unguarded

if TYPE_CHECKING:
    import rich.progress

_QUIET_FOR_S = 0.3
_LOG_LINE_EVERY_S = 30.0


def print_json(value: object) -> None:
    def plain(item: Any) -> Any:
        is_record = dataclasses.is_dataclass(item) and not isinstance(item, type)
        return dataclasses.asdict(item) if is_record else str(item)

    print(json.dumps(value, default=plain), flush=True)


def print_table(rows: Iterable[Sequence[str]]) -> None:
    table = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def note(message: str) -> None:
    print(one_line(message), file=sys.stderr, flush=True)


def one_line(text: str) -> str:
    """For a name in a list or a message, where a line break or a tab would pass for layout."""
    return "".join(character if character.isprintable() else " " for character in text)


def savings(answer: Answer) -> str:
    usage, timings = answer.usage, answer.timings
    parts = [
        f"{usage.grafted_tokens:,} tokens grafted",
        f"{usage.prompt_tokens - usage.grafted_tokens:,} computed",
        f"{usage.completion_tokens:,} generated"
        + (" (cut at the limit)" if answer.finish_reason == "length" else ""),
        f"first token in {timings.first_token_s:.2f} s",
        f"{timings.total_s:.2f} s in all",
    ]
    if answer.context:
        parts.append(f"context {answer.context:,}")
    if answer.seed is not None:
        parts.append(f"seed {answer.seed}")
    return ", ".join(parts) + (f"; miss: {answer.miss}" if answer.miss else "")


class Warnings(logging.Handler):
    """Many blocks can be damaged at once, so a run of one kind of warning is cut short."""

    _MOST_OF_A_KIND = 3

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._kind, self._count = "", 0

    def emit(self, record: logging.LogRecord) -> None:
        self._count = self._count + 1 if record.msg == self._kind else 1
        self._kind = record.msg
        if self._count <= self._MOST_OF_A_KIND:
            more = " More of these are not shown." if self._count == self._MOST_OF_A_KIND else ""
            note(f"warning: {record.getMessage()}{more}")


@dataclass
class _Task:
    progress: Progress
    shown_at: float
    row: "rich.progress.TaskID | None" = None


class Bars:
    """On a terminal, a bar for each task that takes a while. In a log, a line now and then."""

    def __init__(self) -> None:
        self._tasks: dict[str, _Task] = {}
        self._display: rich.progress.Progress | None = None

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        self._tasks.setdefault(progress.task, _Task(progress, now)).progress = progress
        if progress.done >= progress.total:
            self._finish(progress.task)
        for task in self._tasks.values():
            step = task.progress
            # The next step of a long prompt may take many seconds, so its bar does not wait.
            long_prompt = step.unit == "tokens" and step.total - step.done > 128
            if sys.stderr.isatty():
                if task.row is not None or long_prompt or now - task.shown_at > _QUIET_FOR_S:
                    self._draw(task)
            elif now - task.shown_at > _LOG_LINE_EVERY_S:
                note(f"{step.task}: {_amount(step)}")
                task.shown_at = now

    def close(self) -> None:
        for name in list(self._tasks):
            self._finish(name)

    def _finish(self, name: str) -> None:
        row = self._tasks.pop(name).row
        if self._display and row is not None:
            self._display.remove_task(row)
            if not self._display.tasks:
                self._display.stop()
                self._display = None

    def _draw(self, task: _Task) -> None:
        if self._display is None:
            self._display = _new_display()
            self._display.start()
            # Until it stops, the display has streams of its own in place, which obey codes.
            guard_terminals()
        step = task.progress
        if task.row is None:
            task.row = self._display.add_task(
                one_line(step.task), total=step.total, completed=step.done, amount=_amount(step)
            )
        self._display.update(task.row, completed=step.done, total=step.total, amount=_amount(step))


def _new_display() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        progress.TimeRemainingColumn(),
        # What is printed meanwhile passes through it, and is no markup.
        console=Console(file=unguarded(sys.stderr), markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=2,
        speed_estimate_period=300,
    )


def _amount(progress: Progress) -> str:
    if progress.unit == "bytes":
        return f"{format_size(progress.done)} of {format_size(progress.total)}"
    return f"{progress.done:,} of {progress.total:,}" + " tokens" * (progress.unit == "tokens")


bars = Bars()

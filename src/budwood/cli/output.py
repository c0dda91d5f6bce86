"""What the command line prints: results on stdout, all else on stderr."""

import dataclasses
import json
import logging
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from budwood import Answer, Progress
from budwood.sizes import format_size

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
    """Names and paths may hold line breaks or terminal codes."""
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


class Bars:
    """One bar at a time on a terminal; in a log, a line now and then."""

    def __init__(self) -> None:
        self._task: str | None = None
        self._bar: rich.progress.Progress | None = None
        self._shown_at = 0.0

    def __call__(self, progress: Progress) -> None:
        if progress.task != self._task:
            self.close()
            self._task, self._shown_at = progress.task, time.monotonic()
        waited = time.monotonic() - self._shown_at
        if progress.done >= progress.total:
            self.close()
        elif sys.stderr.isatty():
            # The next step of a long prompt may take many seconds, so its bar does not wait.
            long_prompt = progress.unit == "tokens" and progress.total - progress.done > 128
            if waited > _QUIET_FOR_S or long_prompt:
                self._draw(progress)
        elif waited > _LOG_LINE_EVERY_S:
            note(f"{progress.task}: {_amount(progress)}")
            self._shown_at = time.monotonic()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._task = self._bar = None

    def _draw(self, progress: Progress) -> None:
        if self._bar is None:
            from rich import progress as rich_progress
            from rich.console import Console

            self._bar = rich_progress.Progress(
                rich_progress.TextColumn("{task.description}", markup=False),
                rich_progress.BarColumn(),
                rich_progress.TextColumn("{task.fields[amount]}"),
                rich_progress.TimeRemainingColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=sys.stdout.isatty(),
                refresh_per_second=2,
                speed_estimate_period=120,
            )
            self._bar.add_task(
                one_line(progress.task), completed=progress.done, amount=_amount(progress)
            )
            self._bar.start()
        self._bar.update(
            self._bar.task_ids[0],
            completed=progress.done,
            total=progress.total,
            amount=_amount(progress),
        )


def _amount(progress: Progress) -> str:
    if progress.unit == "bytes":
        return f"{format_size(progress.done)} of {format_size(progress.total)}"
    return f"{progress.done:,} of {progress.total:,}" + " tokens" * (progress.unit == "tokens")


bars = Bars()

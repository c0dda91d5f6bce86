"""Turn what a child left behind into an outcome."""

import json
import re
import signal
from collections.abc import Iterable
from pathlib import Path

from budwood.sandbox.interpreter import last_line
from budwood.sandbox.outcome import Limits, Outcome, SandboxUnavailableError
from budwood.sandbox.process import Trace

_MAX_ERROR = 240
_START_SECONDS = 0.75  # The child's total includes starting, which is not the program's to pay.
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_NOT_JSON = "__result__ is not a JSON value"


def judge(trace: Trace, parts: int, limits: Limits, roots: Iterable[Path]) -> Outcome:
    records = _records(trace)
    if "ready" not in records:
        reason = "it timed out" if trace.stopped_for == "time" else last_line(bytes(trace.channel))
        raise SandboxUnavailableError(
            f"The sandbox could not start ({reason}). Raise the memory limit if it is very low; "
            "else run Budwood outside any other sandbox, or in a standard Linux container."
        )
    stdout = trace.stdout[: limits.output_bytes].decode(errors="replace")
    error = _limit_passed(trace, records, limits) or _failure(trace, records, roots)
    if error is None:
        try:
            return Outcome(True, stdout, None, None, json.loads(records["done"]))
        except (ValueError, RecursionError):
            error = _NOT_JSON
    indices = {str(index): index for index in range(parts)}
    return Outcome(False, stdout, error, indices.get(records.get("part", "0")), None)


def _records(trace: Trace) -> dict[str, str]:
    """The last text of each kind, from whole lines that carry the secret."""
    lines = trace.channel.decode(errors="replace").split("\n")[:-1]
    fields = (line.split(" ", 2) for line in lines if line.startswith(trace.secret))
    return {row[1]: row[2] for row in fields if len(row) == 3}


def _limit_passed(trace: Trace, records: dict[str, str], limits: Limits) -> str | None:
    if len(trace.stdout) > limits.output_bytes:
        return f"printed more than {limits.output_bytes:,} bytes"
    result = records.get("done", "null")
    if trace.stopped_for == "flood" or (result != "null" and len(result) > limits.output_bytes):
        return f"returned more than {limits.output_bytes:,} bytes"
    if trace.stopped_for == "memory" or "memory" in records:
        return f"needed more than {limits.memory_bytes / 1e6:g} MB of memory"
    if (
        trace.stopped_for == "time"
        or trace.exit_code in (-signal.SIGPROF, -signal.SIGXCPU)
        or trace.cpu_seconds > limits.seconds + _START_SECONDS
    ):
        return f"took more than {limits.seconds:g} s"
    return None


def _failure(trace: Trace, records: dict[str, str], roots: Iterable[Path]) -> str | None:
    if "error" in records:
        return _tidy(records["error"], roots)
    if "unencodable" in records:
        return _NOT_JSON
    if "done" in records:
        return None
    if trace.exit_code is not None and trace.exit_code < 0:
        names = {known.value: known.name for known in signal.Signals}
        return f"was killed by {names.get(-trace.exit_code, 'a signal')}"
    return "exited before its end"


def _tidy(record: str, roots: Iterable[Path]) -> str:
    """Errors go into prompts, so they must not vary with the run or the installation."""
    line, _, text = record.partition(" ")
    for root in map(re.escape, map(str, roots)):
        text = re.sub(rf" \({root}/[^)]*\)", "", text)  # As an ImportError cites its module.
        text = re.sub(root, "<stdlib>", text)
    text = "".join(c if c.isprintable() else "?" for c in _ADDRESS.sub("", text))
    if len(text) > _MAX_ERROR:
        text = text[: _MAX_ERROR - 3] + "..."
    return f"{text} (line {line})" if re.fullmatch(r"[1-9][0-9]{0,8}", line) else text

"""Runs inside the sandbox, as text: an instrumented program, once for each list of values.

A path is the set of decisions that a run made: each branch, whether each division or rounding was
exact, whether each difference was negative, and which argument each min or max chose.
"""

import io
import operator
import signal
import sys


class OutOfTime(BaseException):
    pass


def run_all(
    source: str, jobs: "list[list[object]]", seconds: float, unlike: "str | None"
) -> "list[tuple[str, list[str]]]":
    def out_of_time(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGPROF, out_of_time)
    code, results, real_stdout = compile(source, "program", "exec"), [], sys.stdout
    for values in jobs:
        path = Path()
        names = {"__name__": "__main__", "_bw_values": values, "_bw_branch": path.branch}
        names |= {"_bw_operate": path.operate, "_bw_deciding": path.deciding}
        sys.stdout = printed = io.StringIO()
        try:
            signal.setitimer(signal.ITIMER_PROF, seconds)
            exec(code, names)
            line = printed.getvalue().strip().rpartition("\n")[2][:10_000]
        except BaseException:
            line = ""
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.stdout = real_stdout
        results.append((line, [f"{site}:{outcome}" for site, outcome in path.decisions]))
        if unlike is not None and line.strip() not in ("", unlike):
            break
    return results


class Path:
    def __init__(self) -> None:
        self.decisions: set[tuple[int, object]] = set()

    def branch(self, site: int, value: object) -> object:
        self.decisions.add((site, bool(value)))
        return value

    def operate(self, site: int, name: str, left: object, right: object) -> object:
        result = getattr(operator, name)(left, right)
        if _is_number(left) and _is_number(right):
            negative = name.endswith("sub") and result < 0
            self.decisions.add((site, negative if name.endswith("sub") else _divides(left, right)))
        return result

    def deciding(self, site: int, name: str, function: object) -> object:
        def call(*arguments: object, **options: object) -> object:
            result = function(*arguments, **options)  # type: ignore[operator]
            if name in ("min", "max"):
                listed = len(arguments) == 1 and isinstance(arguments[0], list | tuple)
                choices = list(arguments[0] if listed else arguments)  # type: ignore[call-overload]
                self.decisions.add((site, choices.index(result) if result in choices else None))
            elif name == "divmod":
                self.decisions.add((site, _divides(*arguments)))
            elif arguments and _is_number(arguments[0]):
                self.decisions.add((site, result == arguments[0]))
            return result

        return call


def _is_number(value: object) -> bool:
    return hasattr(value, "as_integer_ratio")


def _divides(left: object, right: object) -> bool:
    return not operator.mod(left, right)

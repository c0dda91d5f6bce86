"""The child's first step: make the interpreter the same on every run."""

import _random
import _signal  # type: ignore[import-not-found]
import builtins
import posix
import sys


def main() -> None:
    for name in posix.environ:
        posix.unsetenv(name)
    posix.environ.clear()

    # The limits kill by these signals. Python ignores one, and the parent may have blocked any.
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    for number in (_signal.SIGPROF, _signal.SIGXFSZ, _signal.SIGXCPU, _signal.SIGALRM):
        _signal.signal(number, _signal.SIG_DFL)

    # Seeding the base class spares programs that never import `random` the cost of that import.
    seeds = iter(range(sys.maxsize))

    class Random(_random.Random):
        def seed(self, n: object = None, /) -> None:
            super().seed(next(seeds) if n is None else n)

    vars(_random)["Random"] = Random
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # `site` would have added them.
    sys.set_int_max_str_digits(0)  # The time limit already guards against huge conversions.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    sys.argv = ["program"]

"""The child's second step: give up its rights. Any failure ends it before it runs a program."""

import posix
import resource

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 4, 22, 38
_SIGKILL = 9
_SECCOMP_MODE_FILTER = 2
_LANDLOCK_RESTRICT_SELF = 446
_CAPABILITY_VERSION = 0x20080522
# Root may need these two to reach an interpreter in another user's home. Landlock overrules them.
_CAP_DAC_OVERRIDE_AND_READ_SEARCH = 0b110


def main(
    rlimits: dict[str, int],
    parent: int,
    preload: tuple[str, ...] = (),
    ruleset: int | None = None,
    seccomp: bytes | None = None,
) -> None:
    for name in preload:
        try:
            __import__(name)
        except ImportError:
            continue  # This build lacks it, and a program that wants it will be told so.
    if seccomp is None:
        _limit(rlimits)
    else:
        _confine_linux(rlimits, parent, ruleset, seccomp)


def _limit(rlimits: dict[str, int]) -> None:
    for name, value in rlimits.items():
        kind = getattr(resource, name)
        hard = resource.getrlimit(kind)[1]
        if hard != resource.RLIM_INFINITY:
            value = min(value, hard)
        resource.setrlimit(kind, (value, value))


def _confine_linux(
    rlimits: dict[str, int], parent: int, ruleset: int | None, seccomp: bytes
) -> None:
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def call(what: str, function: str, *arguments: int) -> None:
        padded = (*arguments, 0, 0, 0, 0)[:5]  # prctl insists that unused arguments are zero.
        if getattr(libc, function)(*map(ctypes.c_ulong, padded)) != 0:
            raise OSError(f"{what} failed: {posix.strerror(ctypes.get_errno())}")

    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    held = (ctypes.c_uint32 * 6)()
    call("reading capabilities", "capget", ctypes.addressof(header), ctypes.addressof(held))
    keep = held[0] & _CAP_DAC_OVERRIDE_AND_READ_SEARCH
    kept = (ctypes.c_uint32 * 6)(keep, keep)
    call("dropping capabilities", "capset", ctypes.addressof(header), ctypes.addressof(kept))

    call("tying the child to its parent", "prctl", _PR_SET_PDEATHSIG, _SIGKILL)
    if posix.getppid() != parent:
        raise OSError("the parent has gone")
    # A crash handler named in core_pattern would write a dump whatever RLIMIT_CORE says.
    call("forbidding core dumps", "prctl", _PR_SET_DUMPABLE, 0)
    call("giving up new privileges", "prctl", _PR_SET_NO_NEW_PRIVS, 1)
    if ruleset is not None:
        call("Landlock", "syscall", _LANDLOCK_RESTRICT_SELF, ruleset)
        posix.close(ruleset)

    instructions = ctypes.create_string_buffer(seccomp)
    program = (ctypes.c_uint64 * 2)(len(seccomp) // 8, ctypes.addressof(instructions))
    _limit(rlimits)
    call("seccomp", "prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program))

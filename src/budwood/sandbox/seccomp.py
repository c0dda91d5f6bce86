"""The system calls that a program may make, as a seccomp filter. All others fail with EPERM."""

import errno
import struct

# Each machine's column in the tables below, and its AUDIT_ARCH value.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

_Numbers = tuple[int | None, int | None]

# Each of these acts on the process itself, on a descriptor that it holds, or only reads metadata.
_FREE: dict[str, _Numbers] = {
    "read": (0, 63),
    "write": (1, 64),
    "close": (3, 57),
    "stat": (4, None),
    "fstat": (5, 80),
    "lstat": (6, None),
    "poll": (7, None),
    "lseek": (8, 62),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "munmap": (11, 215),
    "brk": (12, 214),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "pread64": (17, 67),
    "readv": (19, 65),
    "writev": (20, 66),
    "select": (23, None),
    "sched_yield": (24, 124),
    "mremap": (25, 216),
    "madvise": (28, 233),
    "dup": (32, 23),
    "dup2": (33, None),
    "pause": (34, None),
    "nanosleep": (35, 101),
    "getitimer": (36, 102),
    "alarm": (37, None),
    "setitimer": (38, 103),
    "getpid": (39, 172),
    "exit": (60, 93),
    "uname": (63, 160),
    "getcwd": (79, 17),
    "gettimeofday": (96, 169),
    "getrusage": (98, 165),
    "times": (100, 153),
    "getuid": (102, 174),
    "getgid": (104, 176),
    "geteuid": (107, 175),
    "getegid": (108, 177),
    "getppid": (110, 173),
    "rt_sigpending": (127, 136),
    "sigaltstack": (131, 132),
    "gettid": (186, 178),
    "time": (201, None),
    "futex": (202, 98),
    "getdents64": (217, 61),
    "restart_syscall": (219, 128),
    "clock_gettime": (228, 113),
    "clock_getres": (229, 114),
    "clock_nanosleep": (230, 115),
    "exit_group": (231, 94),
    "newfstatat": (262, 79),
    "pselect6": (270, 72),
    "ppoll": (271, 73),
    "dup3": (292, 24),
    "getrandom": (318, 278),
    "statx": (332, 291),
}
# These are allowed for some arguments only.
_GUARDED: dict[str, _Numbers] = {
    "open": (2, None),
    "ioctl": (16, 29),
    "kill": (62, 129),
    "fcntl": (72, 25),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "openat": (257, 56),
}

# Any access but reading, O_CREAT, O_TRUNC, O_PATH and O_TMPFILE. Early Landlock misses some.
_NOT_PLAIN_READING = 0o3 | 0o100 | 0o1000 | 0o10000000 | 0o20000000
# F_DUPFD, F_GETFD, F_SETFD, F_GETFL and F_DUPFD_CLOEXEC. Others lock files or direct signals.
_FCNTL_COMMANDS = (0, 1, 2, 3, 1030)

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # Offsets in struct seccomp_data.


def _op(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)


_ALLOW = _op(_RETURN, 0x7FFF0000)
_DENY = _op(_RETURN, 0x00050000 | errno.EPERM)
_NOT_A_TERMINAL = _op(_RETURN, 0x00050000 | errno.ENOTTY)
_KILL = _op(_RETURN, 0x80000000)


def build(machine: str, pid: int, *, may_open: bool) -> bytes:
    """`may_open` is safe only under Landlock, since a filter cannot see paths."""
    column, architecture = MACHINES[machine]
    rules = dict.fromkeys(_FREE, _ALLOW)
    rules["ioctl"] = _NOT_A_TERMINAL  # The one refusal that Python's I/O takes in its stride.
    rules["fcntl"] = _one_of(1, _FCNTL_COMMANDS)
    rules["kill"] = rules["tkill"] = rules["tgkill"] = _one_of(0, (pid,))
    if may_open:
        rules["open"] = _without_bits(1, _NOT_PLAIN_READING)
        rules["openat"] = _without_bits(2, _NOT_PLAIN_READING)

    # Another architecture's calls have other numbers. x32's match nothing below.
    program = [_op(_LOAD, _ARCHITECTURE), _op(_IF_EQUAL, architecture, 1), _KILL]
    program.append(_op(_LOAD, _NUMBER))
    numbers = _FREE | _GUARDED
    for name, rule in rules.items():
        if (number := numbers[name][column]) is not None:
            program += [_op(_IF_EQUAL, number, 0, len(rule) // 8), rule]
    return b"".join([*program, _DENY])


def _argument(index: int) -> bytes:
    # The low half only: the kernel reads each guarded argument as a 32-bit integer.
    return _op(_LOAD, _ARGUMENTS + 8 * index)


def _one_of(index: int, values: tuple[int, ...]) -> bytes:
    tests = (_op(_IF_EQUAL, value, 0, 1) + _ALLOW for value in values)
    return _argument(index) + b"".join(tests) + _DENY


def _without_bits(index: int, bits: int) -> bytes:
    return _argument(index) + _op(_IF_ANY_BIT, bits, 1) + _ALLOW + _DENY

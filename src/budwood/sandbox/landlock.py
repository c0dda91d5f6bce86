"""A Landlock ruleset that allows reading some paths, and nothing else."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable
from pathlib import Path

_CREATE_RULESET, _ADD_RULE = 444, 445  # The same on every architecture.
_ASK_VERSION = 1
_PATH_BENEATH = 1
_READ_FILE, _READ_DIR = 1 << 2, 1 << 3
# The rights of the first ABI. Later ones (truncation, device ioctls, TCP) are denied by seccomp.
_HANDLED = (1 << 13) - 1
_O_PATH = 0o10000000

_libc = ctypes.CDLL(None, use_errno=True)


def available() -> bool:
    try:
        return _call(_CREATE_RULESET, 0, 0, _ASK_VERSION) >= 1
    except OSError:
        return False


def ruleset(readable: Iterable[Path]) -> int:
    """A descriptor that any number of children can restrict themselves with."""
    rules = _call(_CREATE_RULESET, struct.pack("=Q", _HANDLED), 8, 0)
    for path in readable:
        try:
            target = os.open(path, _O_PATH)
        except OSError:
            continue  # What we cannot reach stays denied.
        try:
            is_folder = stat.S_ISDIR(os.fstat(target).st_mode)
            rights = _READ_FILE | _READ_DIR if is_folder else _READ_FILE
            _call(_ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
        finally:
            os.close(target)
    return rules


def _call(*arguments: int | bytes) -> int:
    result: int = _libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(f"Landlock failed: {os.strerror(ctypes.get_errno())}")
    return result

"""Run once, unconfined and without any program: print the files that this interpreter needs."""

import posix
import sys

# The standard modules that link to libraries outside Python and are of use without a network.
_LINKED = (
    "_bz2", "_ctypes", "_decimal", "_hashlib", "_lzma", "_sqlite3", "_ssl", "_uuid", "_zstd",
    "binascii", "math", "pyexpat", "zlib",
)  # fmt: skip


def main() -> None:
    for name in _LINKED:
        try:
            __import__(name)
        except ImportError:
            continue
    images = _images_macos() if sys.platform == "darwin" else _images_linux()
    fields = [*map(_to_bytes, sys.path), b"", *images]
    sys.stdout.buffer.write(b"\0".join(fields))


def _to_bytes(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def _images_linux() -> list[bytes]:
    with open("/proc/self/maps", "rb") as maps:  # noqa: PTH123 (pathlib is slow to import)
        rows = [line.rstrip(b"\n").split(None, 5) for line in maps]
    return [row[5] for row in rows if len(row) == 6 and b"x" in row[1] and row[5][:1] == b"/"]


def _images_macos() -> list[bytes]:
    """The executable first: a framework build's `python` only launches it."""
    import ctypes

    system = ctypes.CDLL(None)
    executable = ctypes.create_string_buffer(4096)
    system.proc_pidpath(posix.getpid(), executable, len(executable))
    name_of = system["_dyld_get_image_name"]
    name_of.restype = ctypes.c_char_p
    return [executable.value, *map(name_of, range(system["_dyld_image_count"]()))]

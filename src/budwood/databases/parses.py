"""Statements that have passed, kept on disk, as importing the parser takes longer than a query."""

import contextlib
import functools
import hashlib
import json
from pathlib import Path

from budwood import __version__
from budwood.databases.schema import Dialect
from budwood.databases.statement import Statement, read_statement
from budwood.util.files import make_private_folder, open_private

# Each statement has one of these files, and takes it over from any other.
_SLOTS = 1024


@functools.lru_cache(maxsize=4096)
def parsed(sql: str, dialect: Dialect, folder: Path) -> Statement:
    key = repr((__version__, dialect, sql))
    slot = folder / "statements" / str(int(_digest(key), 16) % _SLOTS)
    with contextlib.suppress(OSError, ValueError):
        digest, _, kept = slot.read_text("ascii").partition("\n")
        if digest == _digest(key + kept):
            return Statement(*map(tuple, json.loads(kept)))
    statement = read_statement(sql, dialect)
    kept = json.dumps([statement.texts, statement.marks])
    with contextlib.suppress(OSError):
        for made in (folder, slot.parent):
            make_private_folder(made)
        with open_private(slot) as file:
            file.write(f"{_digest(key + kept)}\n{kept}".encode())
    return statement


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

"""What each kind of database provides. Any thread may call a driver, and several at once."""

import contextlib
import threading
import time
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

from budwood.databases.limits import Watch
from budwood.databases.schema import Dialect, Schema
from budwood.databases.statement import Statement
from budwood.util.errors import BudwoodError
from budwood.util.files import settled_stamp

Value = None | bool | int | float | Decimal | str | date
Result = tuple[Sequence[str], Iterable[Sequence[Any]]]
"""The columns' names, and the rows as they come."""

SETTLING_S = 2.0
"""For this long after a change, a file can change again and keep its times."""


class Driver(Protocol):
    dialect: Dialect
    name: str
    """For messages. It holds no password."""

    def prepare(self, cancel: threading.Event | None) -> None:
        """Slow work that is no part of a query, such as loading a file that has changed."""

    def version(self, watch: Watch) -> str | None:
        """The same text means the same data. `None` if that cannot be told just now."""

    def schema(self, watch: Watch) -> Schema: ...

    def query(
        self, statement: Statement, values: Sequence[Value], watch: Watch, most_rows: int | None
    ) -> contextlib.AbstractContextManager[Result]:
        """Has the database refuse all but reading. No more than `most_rows` will be taken."""

    def close(self) -> None: ...


def file_version(path: Path, log_path: Path) -> str | None:
    """Of a database file and its write-ahead log."""
    try:
        stamp = settled_stamp(path)
    except OSError as error:
        raise unreadable(path, error.strerror) from None
    log = None
    with contextlib.suppress(OSError):
        # A reader makes an empty log, and may touch the ctime of a full one.
        if (status := log_path.stat()).st_size:
            if time.time_ns() - status.st_mtime_ns < SETTLING_S * 1e9:
                return None
            log = status.st_ino, status.st_size, status.st_mtime_ns
    return None if stamp is None else repr((stamp, log))


def unreadable(path: object, cause: object) -> BudwoodError:
    return BudwoodError(
        f"{path} cannot be read ({cause}). Put it right, or run `budwood connect` again."
    )

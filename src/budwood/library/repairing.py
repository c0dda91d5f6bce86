"""What a check and a repair must know about the library's database."""

import sqlite3
from collections.abc import Iterator

from budwood.home import seals
from budwood.home.repairing import Meaning, Rows
from budwood.home.tables import ENTRIES
from budwood.library.catalog import entry_in, index_again
from budwood.search import shortlist


class LibraryMeaning(Meaning):
    def faults(self, data: sqlite3.Connection) -> Iterator[str]:
        for row in seals.all_rows(data, ENTRIES):
            if not entry_in(row):
                yield f"{ENTRIES.describe(row)} does not match its id"
        if not shortlist.holds_just(
            data, {n for (n,) in data.execute("SELECT number FROM shapes")}
        ):
            yield "its index of words does not match the entries"

    def weed(self, rows: Rows) -> Iterator[str]:
        for table, entries in rows.items():
            for key, row in list(entries.items()) if table.kind == ENTRIES.kind else ():
                # An earlier format lacks the last columns.
                if not entry_in(row + (None,) * (len(ENTRIES.columns) - len(row))):
                    yield table.describe(entries.pop(key))

    def rebuild(self, data: sqlite3.Connection) -> None:
        index_again(data)

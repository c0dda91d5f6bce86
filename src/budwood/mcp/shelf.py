"""The library's methods, kept between requests until the library changes."""

import threading
from collections.abc import Container

from budwood import Library, Method
from budwood.mcp.schemas import valid_name
from budwood.search.likeness import likeness, profile


class Shelf:
    def __init__(self, library: Library, taken: Container[str]) -> None:
        """`library` needs a connection of its own, since SQLite reports only others' changes."""
        self._library, self._taken = library, taken
        self._lock = threading.Lock()
        self._version: int | None = None
        self._methods: dict[str, Method] = {}

    def version(self) -> int:
        with self._library._catalog.data.reading() as data:
            return int(data.execute("PRAGMA data_version").fetchone()[0])

    def methods(self) -> dict[str, Method]:
        """By the names of their tools. Those with the most verified instances come first."""
        with self._lock:
            if (version := self.version()) != self._version:
                found = sorted(self._library.methods(), key=lambda method: -method.instances)
                self._methods = {valid_name(one.name, self._taken): one for one in found}
                self._version = version
            return self._methods

    def like(self, words: str) -> list[Method]:
        """The nearest first, or all if there are no words."""
        methods, wanted = list(self.methods().values()), profile(words.replace("_", " "))
        if not words.strip():
            return methods
        scored = [
            (likeness(wanted, profile(f"{one.name.replace('_', ' ')} {one.problem}")), one)
            for one in methods
        ]
        scored.sort(key=lambda pair: (pair[1].name != words, -pair[0]))
        return [method for score, method in scored if score > 0 or method.name == words]

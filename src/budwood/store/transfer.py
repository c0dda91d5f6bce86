"""Whole block files, on their way into or out of a store."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from budwood.home.home import Home
from budwood.store import block
from budwood.store.files import BlockFiles, Keep
from budwood.store.index import Index
from budwood.store.upkeep import reporting_faults
from budwood.util.files import make_private_folder, sync


@dataclass(frozen=True, slots=True)
class Listed:
    key: bytes
    parent: bytes
    fingerprint: bytes
    size: int


class BlockTransfer:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._files = BlockFiles(home)
        self.path = self._files.path

    def blocks(self) -> list[Listed]:
        def listed(index: Index) -> list[Listed]:
            self._files.adopt_all(index)
            return [Listed(*row) for row in index.rows()]

        with reporting_faults(self._home):
            return parents_first(self._files.survey(listed))

    def configurations(self) -> dict[bytes, dict[str, str]]:
        with reporting_faults(self._home):
            return self._files.survey(Index.configurations)

    def take(self, file: Path, parts: Mapping[str, str], keep: Keep) -> bool:
        """Move in a checked file from the same disk. False if there is no room for it."""
        link, size = block.read_link(file), file.stat().st_size
        path = self.path(link.key)

        def move(index: Index) -> bool:
            index.remove(link.key)
            if not self._files.evict_to(index, self._home.limit() - size, keep):
                return False
            make_private_folder(path.parent)
            file.replace(path)
            sync(path.parent)
            index.add(link, size)
            if parts:
                index.describe(link.fingerprint, parts)
            return True

        with reporting_faults(self._home):
            sync(file)
            return self._files.change(move)

    def close(self) -> None:
        self._files.close()


def parents_first(blocks: Iterable[Listed]) -> list[Listed]:
    """Chain by chain, so that any first part of the list is of use by itself."""
    by_key, children = {one.key: one for one in blocks}, dict[bytes, list[Listed]]()
    for one in by_key.values():
        children.setdefault(one.parent, []).append(one)
    ordered, pending = [], [one for one in by_key.values() if one.parent not in by_key]
    while pending:
        ordered.append(one := pending.pop())
        pending += children.get(one.key, ())
    return ordered


def with_ancestors(blocks: list[Listed], keys: Collection[bytes]) -> list[Listed]:
    """`blocks` has parents first, here and below."""
    wanted = set(keys)
    for one in reversed(blocks):
        if one.key in wanted:
            wanted.add(one.parent)
    return [one for one in blocks if one.key in wanted]


def with_descendants(blocks: list[Listed], keys: Collection[bytes]) -> set[bytes]:
    found = set(keys)
    for one in blocks:
        if one.parent in found:
            found.add(one.key)
    return found

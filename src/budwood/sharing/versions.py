"""Which version of each item a remote has, and which this home last agreed with it on.

A version is an object that is never rewritten, so writers need no lock. Its name says enough to
compare it without reading it.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from budwood.home.tables import AGREED
from budwood.sharing.items import Address
from budwood.sharing.local_items import LocalItems

REMOVED = "removed"
PACKS = ""
"""Stands for a remote, so that what came in a pack is not taken for a change made here."""

_NAME = re.compile(r"items/([0-9a-f]{32})-([0-9]{1,18})-(\w{1,16})-(\w{1,16})\.json")


@dataclass(frozen=True, order=True)
class Version:
    id: str
    number: int
    text: str
    """The digest of the item's text, or `REMOVED`."""
    blocks: str

    @property
    def is_of_a_pack(self) -> bool:
        return self.number == 0

    @property
    def name(self) -> str:
        return f"items/{self.id}-{self.number}-{self.text}-{self.blocks}.json"

    @classmethod
    def named(cls, name: str) -> "Version | None":
        found = _NAME.fullmatch(name)
        return cls(found[1], int(found[2]), found[3], found[4]) if found else None


def by_item(names: Iterable[str]) -> dict[str, list[Version]]:
    """For each item, the one that counts comes last."""
    versions: dict[str, list[Version]] = {}
    for version in sorted(filter(None, map(Version.named, names))):
        versions.setdefault(version.id, []).append(version)
    return versions


class Agreed:
    """Kept in the same file as the items, so that a lost or restored file is no mass removal."""

    def __init__(self, local: LocalItems, url: str) -> None:
        self._local = local
        self._url = url
        self.addresses: dict[str, Address] = {}
        self.versions: dict[str, Version] = {}
        for tenant in local.tenants():
            for file in (local.catalog(tenant).data, local.archive(tenant).data):
                # A pack's row is the later one, and is read last.
                rows = file.rows(AGREED, "remote IN (?, ?) ORDER BY remote DESC", PACKS, url)
                for _, address, name in rows:
                    if version := Version.named(name):
                        self.addresses[version.id] = Address(*json.loads(address))
                        self.versions[version.id] = version

    def record(self, address: Address, version: Version) -> None:
        record(self._local, self._url, address, version)


def record(local: LocalItems, url: str, address: Address, version: Version) -> None:
    """Nothing is kept of what was removed."""
    key = url, json.dumps(astuple(address))
    owner = local.catalog if address.kind == "entry" else local.archive
    with owner(address.tenant).data.changing() as data:
        data.execute("DELETE FROM agreed WHERE remote IN (?, ?) AND address = ?", (PACKS, *key))
        if version.text != REMOVED:
            data.execute("INSERT INTO agreed VALUES (?, ?, ?)", (*key, version.name))

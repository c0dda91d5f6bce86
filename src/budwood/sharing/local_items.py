"""A home's entries, documents, skills and pins as items, for all tenants and collections."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from budwood.documents.archive import FROM_ELSEWHERE, Archive, Skill, text_digest
from budwood.engine import EngineSettings
from budwood.home import Home, Pin, Tenant
from budwood.home.tenant import TENANT
from budwood.library.catalog import Catalog
from budwood.library.entry import Entry
from budwood.library.importing import take_in
from budwood.prompt.messages import Prompt
from budwood.sharing.items import Address, Item, Kind
from budwood.sharing.report import Moved, count_item, tell
from budwood.store import BlockStore
from budwood.util.errors import InputError

_ANY = "default"
_DATABASES: dict[Kind, str] = {
    "entry": "library",
    "document": "documents",
    "skill": "documents",
    "pin": "settings",
}
ALL_KINDS = tuple(_DATABASES)


def stored_with(kinds: Collection[Kind]) -> set[Kind]:
    """All the kinds in the databases that hold these."""
    return {kind for kind, name in _DATABASES.items() if name in _databases(kinds, "")}


class LocalItems(contextlib.ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.home = self.enter_context(contextlib.closing(Home(folder)))
        self._store = self.enter_context(contextlib.closing(BlockStore(self.home)))
        self._tenants: dict[str, Tenant] = {}

    def tenants(self) -> list[str]:
        """A folder that cannot be read is an error, or it would pass for an empty one."""
        names, parent = [], self.home.folder / "tenants"
        for folder in parent.iterdir() if parent.exists() else ():
            if TENANT.fullmatch(folder.name) and folder.is_dir():
                with contextlib.suppress(FileNotFoundError):
                    (folder / "library.sqlite").lstat()
                names.append(folder.name)
        return ["", *sorted(names)]

    def catalog(self, tenant: str, collection: str = _ANY) -> Catalog:
        return Catalog(self._tenant(tenant), collection)

    def archive(self, tenant: str, collection: str = _ANY) -> Archive:
        return Archive(self._tenant(tenant), collection)

    def check(self, kinds: Collection[Kind] = ALL_KINDS, *, of_tenants: bool = True) -> None:
        """Damage can hide rows, which a backup would then lack and a push take for removed."""
        for tenant in self.tenants() if of_tenants else [""]:
            for name in _databases(kinds, tenant):
                if (data := self._tenant(tenant).database(name)).exists():
                    data.check()

    def addresses(
        self, kinds: Collection[Kind] = ALL_KINDS, *, of_tenants: bool = True
    ) -> Iterator[Address]:
        """It opens only the databases that hold these kinds, and makes none."""
        for tenant in self.tenants() if of_tenants else [""]:
            for name in _databases(kinds, tenant):
                if self._tenant(tenant).database(name).exists():
                    yield from (one for one in self._held_in(name, tenant) if one.kind in kinds)

    def items(self, addresses: Iterable[Address]) -> Iterator[Item]:
        found = filter(None, map(self.find, addresses))
        return (replace(item, place=place) for place, item in enumerate(found))

    def find(self, address: Address) -> Item | None:
        where, name = (address.tenant, address.collection), address.name
        if address.kind == "pin":
            pin = self.home.find_pin(name)
            return Item(address, pin[0], _in_hex({b"": pin[1]})) if pin else None
        if address.kind == "entry":
            catalog = self.catalog(*where)
            entry = catalog.get(name)
            return Item(address, entry, _in_hex({b"": catalog.blocks(entry)})) if entry else None
        archive = self.archive(*where)
        content = archive.skill(name) if address.kind == "skill" else archive.pages(name)
        if not content:
            return None
        texts = [content.text] if isinstance(content, Skill) else [page.text for page in content]
        blocks = {text_digest(text): archive.blocks(text) for text in texts}
        return Item(address, content, _in_hex(blocks))

    def put(self, item: Item, moved: Moved, *, overwrite: bool) -> bool:
        """Whether it is held now. Without `overwrite`, what was made or corrected here stays."""
        held = self.find(item.address)
        if not held or held.text_digest != item.text_digest:
            if held and not overwrite and self._outranks(held):
                if item.address.kind != "entry":
                    tell(moved.notes, f"{item.address} differs here, and is kept as it is.")
                return False
            try:
                self._write(item)
            except InputError as error:
                tell(moved.faults, f"{item.address} is left out: {error}")
                return False
            count_item(moved, item.address.kind)
        self._note_blocks(item)
        return True

    def remove(self, item: Item) -> None:
        address = item.address
        where = address.tenant, address.collection
        if isinstance(item.content, Entry):
            self._store.remove(list(item.keys))
            self.catalog(*where).remove(item.content)
        elif address.kind == "skill":
            self._store.remove(self.archive(*where).put_skill(address.name, None))
        else:
            self._store.remove(self.archive(*where).put(address.name, "", []).unused_blocks)

    def _held_in(self, database: str, tenant: str) -> Iterator[Address]:
        if database == "library":
            for name in self.catalog(tenant).collections():
                entries = self.catalog(tenant, name).all()
                yield from (Address("entry", tenant, name, entry.id) for entry in entries)
        elif database == "documents":
            for name in self.archive(tenant).collections():
                archive = self.archive(tenant, name)
                yield from (Address("document", tenant, name, d.path) for d in archive.documents())
                yield from (Address("skill", tenant, name, one.name) for one in archive.skills())
        else:
            yield from (Address("pin", "", _ANY, name) for name in self.home.pin_names())

    def _tenant(self, name: str) -> Tenant:
        if name not in self._tenants:
            self._tenants[name] = Tenant(self.home.folder, name)
            self.callback(self._tenants[name].close)
        return self._tenants[name]

    def _outranks(self, held: Item) -> bool:
        address = held.address
        if address.kind == "document":
            archive = self.archive(address.tenant, address.collection)
            return archive.stamp(address.name) != FROM_ELSEWHERE
        # Only a later correction ends a correction.
        entry = held.content
        return not isinstance(entry, Entry) or entry.superseded or entry.is_correction

    def _write(self, item: Item) -> None:
        where, name = (item.address.tenant, item.address.collection), item.address.name
        match item.content:
            case Entry() as entry:
                take_in(entry, self.catalog(*where), self._store.remove)
            case Skill() as skill:
                self._store.remove(self.archive(*where).put_skill(name, skill))
            case Pin() as pin:
                _check_recipe(pin)
                self.home.pin(pin, list(item.keys))
            case pages:
                change = self.archive(*where).put(name, FROM_ELSEWHERE, pages)
                self._store.remove(change.unused_blocks)

    def _note_blocks(self, item: Item) -> None:
        where, content = (item.address.tenant, item.address.collection), item.content
        if isinstance(content, Entry):
            self.catalog(*where).note_blocks(content, list(item.keys))
        elif not isinstance(content, Pin):
            archive = self.archive(*where)
            with archive.data.changing():
                for part in content if isinstance(content, list) else [content]:
                    keys = item.blocks.get(text_digest(part.text).hex(), [])
                    archive.note_blocks(part.text, list(map(bytes.fromhex, keys)))


def _databases(kinds: Collection[Kind], tenant: str) -> Collection[str]:
    """Only the owner has pins."""
    held = (kind for kind in ALL_KINDS if kind in kinds and not (tenant and kind == "pin"))
    return dict.fromkeys(_DATABASES[kind] for kind in held)


def _in_hex(blocks: dict[bytes, list[bytes]]) -> dict[str, list[str]]:
    return {text.hex(): [key.hex() for key in keys] for text, keys in blocks.items() if keys}


def _check_recipe(pin: Pin) -> None:
    try:
        EngineSettings(**pin.recipe["settings"])
        Prompt.from_json(pin.recipe["prompt"])
        usable = isinstance(pin.recipe["model"], str) and 0 <= pin.tokens < 2**63
    except (KeyError, TypeError, ValueError):
        usable = False
    if not usable:
        raise InputError("it does not say how to make its blocks.")

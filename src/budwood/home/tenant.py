"""One tenant's databases. Whoever holds a `Tenant` has no way from it to another's."""

import os
import re
from pathlib import Path

from budwood.home.home import prepare_folder
from budwood.home.migrations import MIGRATIONS
from budwood.home.user_data import UserData
from budwood.util.errors import InputError
from budwood.util.files import make_private_folder

TENANT = re.compile("[a-z0-9_-]{1,64}")


class Tenant:
    """The owner's name is empty. Nothing is made on disk until it is needed."""

    def __init__(self, home: Path, name: str = "") -> None:
        if not TENANT.fullmatch(name or "-"):
            raise InputError("A tenant's name has up to 64 small letters, digits, - and _.")
        self.name = name
        self._home = home
        self._folder = home / "tenants" / name if name else home
        self._opened: dict[str, UserData] = {}

    def database(self, name: str) -> UserData:
        """One connection for each name, which all collections share."""
        path = self._folder / f"{name}.sqlite"
        return self._opened.get(name) or self._opened.setdefault(
            name, UserData(path, self._prepare)
        )

    def derived_folder(self) -> Path:
        """For files that can be made again, such as an index of a connected database's values."""
        self._prepare()
        make_private_folder(self._folder / "derived")
        return self._folder / "derived"

    def reconnected(self) -> "Tenant":
        """The same tenant, with connections of its own."""
        return Tenant(self._home, self.name)

    def close(self) -> None:
        for data in self._opened.values():
            data.close()

    def _prepare(self) -> None:
        prepare_folder(self._home)
        if self.name and os.access(self._home, os.W_OK):
            make_private_folder(self._folder.parent)
            make_private_folder(self._folder)


def databases_in(home: Path) -> list[UserData]:
    """Every tenant's that exist, or once did. None is opened."""
    names = sorted(filter(TENANT.fullmatch, (folder.name for folder in home.glob("tenants/*/"))))
    every = (Tenant(home, tenant).database(name) for tenant in ("", *names) for name in MIGRATIONS)
    return [data for data in every if data.exists()]

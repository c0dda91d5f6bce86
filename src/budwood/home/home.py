"""A home's folder, its format version, and what the user chose: the limit and the pins.

Unlike blocks and their index, none of this can be worked out again.
"""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from budwood.home import database
from budwood.home.tables import PINNED, PINS, REMOVED, SETTINGS
from budwood.home.user_data import UserData
from budwood.util.errors import InputError
from budwood.util.files import make_private_folder, write_atomically

FORMAT = 1
DEFAULT_LIMIT = 10_000_000_000
MAX_LIMIT = 10**18
MAX_NAME = 200

_WARMED = "warming of pin "


@dataclass(frozen=True)
class Pin:
    name: str
    recipe: dict[str, Any]
    """All that is needed to make the blocks again. The store does not look inside."""
    tokens: int


class Home:
    """Nothing is made on disk until it is needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._settings = UserData(folder / "settings.sqlite", self.prepare)

    def settle(self, name: str, value: str) -> str:
        """The first value that this setting was ever given."""
        if self._setting(name) is None:
            with self._settings.changing() as data:
                data.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", (name, value))
        return str(self._setting(name))

    def check_format(self) -> None:
        _check_format(self.folder)

    def prepare(self) -> None:
        prepare_folder(self.folder)

    def limit(self) -> int:
        if not self._settings.exists():
            return DEFAULT_LIMIT
        return int(self._setting("limit", DEFAULT_LIMIT))

    def set_limit(self, size: int) -> None:
        if not 0 <= size <= MAX_LIMIT:
            raise InputError(f"The limit must be from 0 to {MAX_LIMIT:,} bytes, not {size:,}.")
        with self._settings.changing() as data:
            data.execute("REPLACE INTO settings VALUES ('limit', ?)", (size,))

    def find_pin(self, name: str) -> tuple[Pin, list[bytes]] | None:
        check_name("pin", name)
        with self._settings.snapshot():
            rows, keys = self._settings.group(PINS, name), self._pinned_keys(name)
        return (_pin(*rows[0]), keys) if rows else None

    def pin(self, pin: Pin, keys: list[bytes]) -> None:
        """Replaces a pin of the same name."""
        with self._settings.changing() as data:
            row = (pin.name, json.dumps(pin.recipe), pin.tokens)
            data.execute("REPLACE INTO pins VALUES (?, ?, ?)", row)
            data.execute("DELETE FROM pinned WHERE pin = ?", (pin.name,))
            data.executemany("INSERT INTO pinned VALUES (?, ?)", ((pin.name, k) for k in keys))

    def repin(self, pin: Pin, keys: list[bytes]) -> bool:
        """Give a pin other blocks. False if it was unpinned or replaced since it was read."""
        with self._settings.changing():
            found = self.find_pin(pin.name)
            if not found or found[0].recipe != pin.recipe:
                return False
            self.pin(pin, keys)
        return True

    def note_warmed(self, name: str, fingerprint: str, keys: list[bytes]) -> None:
        """The note holds only while the pin has these keys, whichever version changes them."""
        with self._settings.changing() as data:
            row = (_WARMED + name, _warming(fingerprint, keys))
            data.execute("REPLACE INTO settings VALUES (?, ?)", row)

    def pins_not_warmed_under(self, fingerprint: str) -> list[Pin]:
        """Known from the notes, since tokenizing each pin would slow every start."""
        if not self._settings.exists():
            return []
        with self._settings.snapshot() as data:
            notes = dict(data.execute("SELECT name, value FROM settings"))
            found = (
                self.find_pin(name)
                for name in self.pin_names()
                if notes.get(_WARMED + name) != _warming(fingerprint, self._pinned_keys(name))
            )
            return [pin for pin, _ in filter(None, found)]

    def unpin(self, name: str) -> None:
        if name not in self.pin_names():
            raise InputError(f"There is no pin {name!r}. `budwood store stats` lists the pins.")
        with self._settings.changing() as data:
            data.execute("DELETE FROM pins WHERE name = ?", (name,))
            data.execute("DELETE FROM settings WHERE name = ?", (_WARMED + name,))
            data.execute("DELETE FROM pinned WHERE pin = ?", (name,))

    def pin_names(self) -> list[str]:
        return [row[0] for row in self._settings.rows(PINS, "1 ORDER BY name")]

    def pins(self) -> list[Pin]:
        return [_pin(*row) for row in self._settings.rows(PINS, "1 ORDER BY name")]

    def is_pinned(self, key: bytes) -> bool:
        with self._settings.reading() as data:
            return bool(data.execute("SELECT 1 FROM pinned WHERE key = ?", (key,)).fetchone())

    def note_removed(self, keys: list[bytes]) -> None:
        """A remote may hold these blocks though it never heard of their text."""
        with self._settings.changing() as data:
            data.executemany("INSERT INTO removed VALUES (NULL, ?)", ((key,) for key in keys))

    def removed_since_push(self, remote: str) -> tuple[set[bytes], Callable[[], None]]:
        """Their keys, and what to call once the remote has none of them."""
        name = f"removals sent to {remote}"
        unsent = self._settings.rows(REMOVED, "number > ?", self._setting(name, 0))
        rows = {row[0]: row[1] for row in unsent}

        def mark_sent() -> None:
            with self._settings.changing() as data:
                data.executemany(
                    "REPLACE INTO settings VALUES (?, ?)", [(name, max(rows))] if rows else []
                )

        return set(rows.values()), mark_sent

    def close(self) -> None:
        self._settings.close()

    def _setting(self, name: str, default: object = None) -> Any:
        return next((value for _, value in self._settings.group(SETTINGS, name)), default)

    def _pinned_keys(self, name: str) -> list[bytes]:
        return [key for _, key in self._settings.group(PINNED, name)]


def prepare_folder(folder: Path) -> None:
    _check_format(folder)
    make_private_folder(folder)
    if not (folder / "format").exists() and os.access(folder, os.W_OK):
        write_atomically(folder / "format", [b"%d\n" % FORMAT])


def _check_format(folder: Path) -> None:
    try:
        found = int((folder / "format").read_text())
    except (OSError, ValueError):
        return
    if found > FORMAT:
        raise database.NewerFormatError(folder, found, FORMAT)


def _pin(name: str, recipe: str, tokens: int) -> Pin:
    return Pin(name, json.loads(recipe), tokens)


def _warming(fingerprint: str, keys: list[bytes]) -> str:
    return hashlib.sha256(b"".join([fingerprint.encode(), *sorted(keys)])).hexdigest()


def check_name(kind: str, name: str) -> str:
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise InputError(f"A {kind}'s name needs 1 to {MAX_NAME} printable characters.")
    return name

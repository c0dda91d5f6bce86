"""Where a passphrase comes from. No message holds one."""

import os
from pathlib import Path

from budwood.util.errors import InputError
from budwood.util.text import decode, read_bytes, well_formed

VARIABLE, FILE_VARIABLE = "BUDWOOD_PASSPHRASE", "BUDWOOD_PASSPHRASE_FILE"
HOW_TO_GIVE = f"Give its passphrase in {VARIABLE}, or in a file that {FILE_VARIABLE} names"


class PassphraseNeededError(InputError):
    """A pack or a remote is encrypted, and no passphrase was given. Nothing has changed."""


def find_passphrase(given: str | None) -> str | None:
    """An empty one is refused: a secret that a script failed to load must not mean plain text."""
    if given is not None:
        return _checked(given, "The passphrase")
    text, file = os.environ.get(VARIABLE), os.environ.get(FILE_VARIABLE)
    if text is not None and file is not None:
        raise InputError(f"Both {VARIABLE} and {FILE_VARIABLE} are set. Unset one.")
    if file is None:
        return None if text is None else _checked(text, VARIABLE)
    return read_passphrase(Path(_checked(file, FILE_VARIABLE)), FILE_VARIABLE)


def read_passphrase(file: Path, option: str) -> str:
    """The file's one line. What an editor hides is refused, as nobody would type it later."""

    def refuse(_: str) -> None:
        raise InputError(f"{file} is not UTF-8, so its letters are in doubt. Save it as UTF-8.")

    try:
        data = read_bytes(file)
    except InputError:
        # The name is not shown, since it may be the passphrase, put there by mistake.
        raise InputError(f"{option} names no file that can be read. Check the path.") from None
    lines = [line for line in decode(data, str(file), refuse).split("\n") if line.strip()]
    if len(lines) != 1:
        raise InputError(f"{file} must hold the passphrase on one line, and has {len(lines):,}.")
    if lines[0] != lines[0].strip() or not lines[0].isprintable():
        raise InputError(
            f"The passphrase in {file} has a space at one end, or a character that cannot be seen. "
            f"Take that out, or give the passphrase in {VARIABLE} if it belongs there."
        )
    return lines[0]


def _checked(text: str, name: str) -> str:
    if not text.strip():
        raise InputError(f"{name} is empty. Give a passphrase, or leave it out altogether.")
    return well_formed(text, name)

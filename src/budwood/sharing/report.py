"""What a pack or a remote took or gave."""

import logging
from dataclasses import dataclass, field

_COUNTS = {"entry": "entries", "document": "documents", "skill": "skills", "pin": "pins"}


@dataclass
class Moved:
    """Counts only what the other side lacked."""

    entries: int = 0
    documents: int = 0
    skills: int = 0
    pins: int = 0
    blocks: int = 0
    bytes: int = 0
    """Of the blocks."""
    removed: int = 0
    """Entries, documents and skills whose removal was passed on."""
    recomputed_blocks: int = 0
    left_out_blocks: int = 0
    notes: list[str] = field(default_factory=list)
    """What was left out or kept as it was, and why."""
    faults: list[str] = field(default_factory=list)
    """What failed a check, and so did not move."""
    encrypted: bool = False
    """Whether the pack or the remote is."""
    signing_key: str | None = None
    """The fingerprint of the key that signed an imported pack."""
    signer: str | None = None
    """That key's name in the list of signers, if a list was given."""

    @property
    def ok(self) -> bool:
        return not self.faults


def count_item(moved: Moved, kind: str) -> None:
    vars(moved)[_COUNTS[kind]] += 1


def count_block(moved: Moved, size: int) -> None:
    moved.blocks, moved.bytes = moved.blocks + 1, moved.bytes + size


def tell(lines: list[str], line: str) -> None:
    lines.append(line)
    logging.getLogger("budwood").warning(line)


def tell_of_no_room(moved: Moved, blocks: int) -> None:
    if blocks:
        moved.left_out_blocks += blocks
        fix = "Raise it with `budwood store limit`, and run this again"
        tell(moved.notes, f"{blocks:,} blocks do not fit the store's limit. {fix}.")

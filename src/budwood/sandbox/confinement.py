"""What an operating system must supply to confine a child."""

from contextlib import AbstractContextManager
from typing import Protocol

from budwood.sandbox.outcome import Limits


class Confinement(Protocol):
    description: str
    command: tuple[str, ...]
    """Starts the interpreter; its own arguments follow."""
    descriptors: tuple[int, ...]
    """Open files that the child inherits."""

    def confining_step(self, pid: int, rlimits: dict[str, int], limits: Limits) -> bytes:
        """The step with which the child confines itself."""

    def tether(self, pid: int) -> AbstractContextManager[object]:
        """While this is held, the child dies if this process does."""

    def over_memory(self, pid: int, limits: Limits) -> bool:
        """Polled, for systems whose kernel does not enforce the limit."""

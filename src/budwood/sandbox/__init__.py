"""Run untrusted Python: no network, no user files, and limits on time, memory and output."""

from budwood.sandbox.outcome import Limits, Outcome, SandboxUnavailableError
from budwood.sandbox.runner import describe, run

__all__ = ["Limits", "Outcome", "SandboxUnavailableError", "describe", "run"]

"""What the audits return."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ExactReport:
    samples: int
    equal: int
    """Those with the digest of their fresh run, and with all but the last chunk grafted."""
    max_kl: float
    argmax_agreement: float
    steps: int
    grafted_tokens: int
    longest_prompt: int
    longest_chain: int
    """In blocks."""
    control_differs: bool
    """Whether a sample that was restored from altered state was told apart."""
    control_kl: float
    faults: list[str]
    fingerprint: str
    configuration: dict[str, str]

    @property
    def ok(self) -> bool:
        return not self.faults


@dataclass(frozen=True)
class PositionRow:
    case: str
    reference: str
    distance: int
    samples: int
    equal: int
    mean_kl: float
    max_kl: float
    argmax_agreement: float


@dataclass(frozen=True)
class PositionsReport:
    model: str
    fingerprint: str
    rows: list[PositionRow]
    """The first is the graft that Budwood makes."""

    @property
    def ok(self) -> bool:
        return self.rows[0].equal == self.rows[0].samples


@dataclass(frozen=True)
class Registered:
    sha256: str
    samples: int
    fingerprint: str


@dataclass(frozen=True)
class ReplayReport:
    verdict: Literal["equal", "not comparable", "differs"]
    sha256: str
    made: str
    samples: int
    equal: int | None
    """`None` if the samples were not run."""
    changes: list[str]
    """How the configuration differs from the registered one."""
    faults: list[str]


@dataclass(frozen=True)
class ReceiptsReport:
    receipts: int
    """Those before the first fault."""
    scored: int
    correct: int
    rescored: int
    last_sha256: str | None
    line: int | None = None
    fault: str | None = None

    @property
    def ok(self) -> bool:
        return self.fault is None

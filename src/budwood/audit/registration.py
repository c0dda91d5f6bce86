"""Saying beforehand what the logits will be, and checking that later."""

import contextlib
import datetime
import itertools
from dataclasses import asdict, dataclass
from pathlib import Path

from budwood.audit import sealed
from budwood.audit.exact import CONTROL_FAULT, faults_among
from budwood.audit.reports import Registered, ReplayReport
from budwood.audit.samples import MAX_SAMPLES, STEPS, Sample
from budwood.audit.trial import Trial
from budwood.engine import EngineSettings, Fingerprint, hardware
from budwood.generation.model import from_anywhere
from budwood.prompt.messages import PromptTooLongError
from budwood.util.errors import InputError
from budwood.util.files import write_atomically

KIND = "registration"
RULE = (
    "Under this fingerprint, each sample is deposited and then grafted whole from disk by another "
    "process. It passes if every logits_sha256 is the expected one, and a control differs."
)


@dataclass(frozen=True)
class Registration:
    sha256: str
    made: str
    rule: str
    model: str
    settings: EngineSettings
    configuration: dict[str, str]
    expected: list[str]
    samples: list[Sample]

    def __post_init__(self) -> None:
        if self.rule != RULE:
            raise InputError("its rule is not one that this version can apply")
        if not 0 < len(self.samples) == len(self.expected) <= MAX_SAMPLES:
            raise InputError(f"it needs 1 to {MAX_SAMPLES:,} samples, each with a digest")
        if any(not s.prompt.messages or s.sampling.max_tokens > STEPS for s in self.samples):
            raise InputError(f"each sample needs a message, and at most {STEPS} steps")


def register(trial: Trial, path: Path, count: int, seed: int) -> Registered:
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"{path} exists, or its folder does not. Give a new file's name.")
    samples, model, loaded = trial.samples(count, seed), trial.model, trial.load()
    engine, fingerprint = loaded.engine, loaded.fingerprint
    # What this machine chose is spelled out where it matters, so that another chooses the same.
    threads = engine.threads if engine.exactness == "pinned" else None
    chosen = {"threads": threads, "context": engine.context}
    if hardware().gpus:
        chosen["gpu_layers"] = engine.gpu_layers
    digest, line = sealed.seal(
        KIND,
        {
            "made": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "rule": RULE,
            "model": _without_home(from_anywhere(model.name)),
            "settings": asdict(model.settings) | chosen,
            "fingerprint": fingerprint.digest,
            "configuration": dict(fingerprint.parts),
            "expected": [answer.logits_sha256 for answer in trial.compute(samples)],
            "samples": list(map(asdict, samples)),
        },
    )
    write_atomically(path, [line])
    return Registered(digest, count, fingerprint.digest)


def _without_home(model: str) -> str:
    """A registration is made to be published."""
    path = Path(model)
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else model


def read_registration(path: Path) -> Registration:
    lines = [line for _, line in itertools.islice(sealed.read_lines(path), 2)]
    if not lines or not sealed.looks_sealed(lines[0]):
        raise InputError(f"{path} is not a registration. `budwood audit register` writes one.")
    registration = sealed.parse(lines[0], KIND, Registration, str(path))
    if lines[1:] or not sealed.checked_hash(lines[0]):
        raise InputError(f"{path} was altered after it was made. Get the original file.")
    return registration


def replay(trial: Trial, registration: Registration, *, anyway: bool) -> ReplayReport:
    now, count = trial.load().fingerprint, len(registration.samples)
    changes, equal, faults = now.changes_since(Fingerprint(registration.configuration)), None, []
    changes = changes or _lack_of_room(trial, registration)
    if anyway or not changes:
        grafted, control = trial.graft(registration.samples)
        faults = faults_among(registration.expected, grafted)
        equal = count - len(faults)
        if not control.hit or control.logits_sha256 == grafted[0].logits_sha256:
            faults.append(CONTROL_FAULT)
    return ReplayReport(
        "not comparable" if changes else "differs" if faults else "equal",
        registration.sha256,
        registration.made,
        count,
        equal,
        changes,
        faults,
    )


def _lack_of_room(trial: Trial, registration: Registration) -> list[str]:
    """A portable fingerprint has no context, yet a full one ends a reply, and so its digest."""
    loaded, registered = trial.load(), registration.settings.context
    if registered is None or registered == loaded.engine.context:
        return []
    with contextlib.suppress(PromptTooLongError):
        # The last token is never fed back.
        needed = max(
            len(trial.chunk(sample.prompt).tokenized.tokens) + sample.sampling.max_tokens - 1
            for sample in registration.samples
        )
        if needed <= min(registered, loaded.engine.context):
            return []
    return [f"context was {registered}"]

"""The process that grafts a trial's samples from disk. It prints a line of JSON for each."""

import json
import logging
import sys
from pathlib import Path

from pydantic import TypeAdapter

from budwood.audit.trial import Grafted, Job, recorded
from budwood.generation.model import Model
from budwood.generation.request import Answer
from budwood.generation.session import Session
from budwood.home import Home, Tenant
from budwood.store import Absent, BlockStore, Link
from budwood.util.errors import BudwoodError

_ALTERED_VALUES = 32
# Shares of a block's length. One may fall on the engine's own headers, which it then refuses.
_PLACES = (0.6, 0.85, 0.35)


class _AlteringStore(BlockStore):
    """The control. It changes a few values after their check, as faulty memory would."""

    place = 0.0
    only_checkpoints = False
    """A model with recurrent layers may have no KV, and then a chunk's block is all headers."""

    def stamp(self, link: Link) -> None:
        """So that nothing is kept in the engine, and each sample comes from the disk."""

    def get(self, link: Link) -> memoryview | Absent:
        state = super().get(link)
        is_spared = self.only_checkpoints and link.tokens
        if self.place and not (is_spared or isinstance(state, Absent)):
            # The top bit of an odd byte is a sign or a low digit in every KV type: never a NaN.
            for at in range(int(len(state) * self.place) | 1, len(state), 2)[:_ALTERED_VALUES]:
                state[at] ^= 0x80
        return state


def _graft(job: Job) -> None:
    home = Home(job.folder)
    store = _AlteringStore(home)
    model, session = Model(job.model, job.settings, home, store), Session(Tenant(job.folder))
    for number, sample in enumerate(job.samples):
        _report(recorded(model, session, sample, job.folder / f"grafted-{number}.npy"))
    store.only_checkpoints = bool(model.load(session).engine.checkpoint_bytes)
    logging.disable(logging.WARNING)
    for place in _PLACES:
        store.place = place
        control = recorded(model, session, job.samples[0], job.folder / "control.npy")
        if not control.miss:
            break
    _report(control)
    model.close()


def _report(answer: Answer) -> None:
    result = Grafted(answer.logits_sha256, answer.usage.grafted_tokens, answer.miss)
    print(json.dumps(vars(result)), flush=True)


if __name__ == "__main__":
    try:
        _graft(TypeAdapter(Job).validate_json(Path(sys.argv[1], "job.json").read_bytes()))
    except (BudwoodError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)

"""Prefixes that are never evicted, and warming them again when an upgrade changes their keys."""

import contextlib
import logging
from dataclasses import replace

from budwood.engine import Engine, EngineSettings
from budwood.generation.loaded import LoadedModel
from budwood.generation.model import Model, from_anywhere
from budwood.generation.request import Warmed
from budwood.generation.session import Session
from budwood.home import Home, Pin
from budwood.prompt.messages import Prompt, PromptTooLongError
from budwood.store import BlockStore
from budwood.util.errors import BudwoodError, InputError
from budwood.util.progress import Progress
from budwood.util.sizes import format_size

_log = logging.getLogger("budwood")


def warm_and_pin(model: Model, home: Home, prompt: Prompt, name: str, owner: Session) -> Warmed:
    links, _ = model.unstored(prompt, owner)
    tokens, keys = sum(len(link.tokens) for link in links), [link.key for link in links]
    size, limit = model.state_bytes(links, owner), home.limit()
    if size > limit:
        raise BudwoodError(
            f"The pin needs {format_size(size)}, but the store's limit is "
            f"{format_size(limit)}. Raise it with `budwood store limit`."
        )
    recipe = {"model": from_anywhere(model.name), "prompt": prompt.to_json()}
    recipe["settings"] = vars(model.settings)
    earlier = home.find_pin(name)
    # First, so that no other process evicts the early blocks while we make the rest.
    home.pin(Pin(name, recipe, tokens), keys)
    warmed = model.warm(prompt, owner).answer()
    if warmed.stored_tokens == tokens:
        home.note_warmed(name, warmed.fingerprint, keys)
        return replace(warmed, pin=name)
    home.pin(*earlier) if earlier else home.unpin(name)
    return warmed


class OutdatedPins:
    """Those that were made for this model and these settings, but not under this fingerprint.

    A pinned engine has none. Its fingerprint follows the environment and the cores that the
    process may use, so one odd run could not be told from an upgrade.
    """

    def __init__(self, model: Model, loaded: LoadedModel, home: Home) -> None:
        self._model, self._home = model, home
        self._fingerprint = loaded.block_fingerprint.digest
        self._pins: list[Pin] = []
        engine, name = loaded.engine, from_anywhere(model.name)
        if engine.exactness == "portable":
            with contextlib.suppress(BudwoodError, OSError):
                found = home.pins_not_warmed_under(self._fingerprint)
                self._pins = [pin for pin in found if _is_for(pin, name, model.settings, engine)]

    def __bool__(self) -> bool:
        return bool(self._pins)

    def warm(self, owner: Session) -> None:
        """It goes on from the last whole chunk after an interruption."""
        # Nobody asked for these blocks now, so they go to no remote.
        with contextlib.closing(BlockStore(self._home)) as store:
            while self._pins:
                # A pin that this context cannot hold waits for a run with a larger one.
                with contextlib.suppress(PromptTooLongError):
                    self._warm(self._pins[0], store, owner)
                del self._pins[0]

    def _warm(self, pin: Pin, store: BlockStore, owner: Session) -> None:
        def on_progress(progress: Progress) -> None:
            owner.on_progress(replace(progress, task=f"Warming the pin {pin.name} again"))

        model, prompt = self._model, Prompt.from_json(pin.recipe["prompt"])
        links, missing = model.unstored(prompt, owner)
        keys, tokens = [link.key for link in links], sum(len(link.tokens) for link in links)
        # First, so that the old blocks can make room for the new.
        if not self._home.repin(replace(pin, tokens=tokens), keys):
            return
        stored = not missing
        if missing and model.state_bytes(links, owner) <= self._home.limit():
            session = Session(owner.tenant, on_progress, owner.cancel)
            stored = model.warm(prompt, session, store=store).answer().stored_tokens == tokens
        if not stored:
            _log.warning(
                "The pin %r could not be stored again after an upgrade. Make room with "
                "`budwood store limit`, and run `budwood store rewarm`.",
                pin.name,
            )
        # Also after a failure, or each command would read the whole text in vain.
        self._home.note_warmed(pin.name, self._fingerprint, keys)


def _is_for(pin: Pin, model: str, settings: EngineSettings, engine: Engine) -> bool:
    try:
        own = EngineSettings(**pin.recipe["settings"])
    except (TypeError, InputError):  # a newer version's
        return False
    # These change no portable block.
    own = replace(own, threads=settings.threads, speculate=settings.speculate)
    if not engine.context_in_formula:
        own = replace(own, context=settings.context)
    return pin.recipe["model"] == model and own == settings

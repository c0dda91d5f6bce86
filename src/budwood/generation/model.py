"""What the layers above may ask of a model. Any number of threads and sessions may share one."""

import atexit
import contextlib
import logging
import time
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from budwood import models
from budwood.engine import Engine, EngineSettings, load_engine
from budwood.engine.protocol import OnToken
from budwood.engine.settings import MAX_PARALLEL
from budwood.generation.events import Channel, Events
from budwood.generation.memory import ModelMemory
from budwood.generation.request import Answer, Request, Warmed
from budwood.generation.session import Session
from budwood.home import Home, Tenant
from budwood.models.names import split_quant
from budwood.prompt.messages import Prompt
from budwood.store import BlockStore, Link
from budwood.util.errors import BudwoodError, InputError
from budwood.util.paths import as_path, digests_folder
from budwood.util.progress import OnProgress

if TYPE_CHECKING:
    from budwood.generation.chunking import Chunked
    from budwood.generation.generation import Generation
    from budwood.generation.loaded import LoadedModel
    from budwood.generation.pins import OutdatedPins

# Requests often come in runs, and a pin that is warmed between them would only be broken off.
_QUIET_BEFORE_PINS_S = 1.0


class Model:
    """It is fetched and loaded when it is first needed."""

    def __init__(
        self,
        name: str,
        settings: EngineSettings,
        home: Home,
        store: BlockStore | None = None,
        *,
        parallel: int | None = None,
        memory: ModelMemory | None = None,
    ) -> None:
        """Of models that share `memory`, one is loaded at a time."""
        if parallel is not None and not 1 <= parallel <= MAX_PARALLEL:
            raise InputError(f"--parallel must be from 1 to {MAX_PARALLEL}, not {parallel}.")
        self.name, self.settings, self.parallel = name, settings, parallel
        self.memory = memory or ModelMemory()
        self.loaded: LoadedModel | None = None
        self._home = home
        self._store = store or BlockStore(home)
        self._outdated_pins: OutdatedPins | None = None

    def another(self, name: str, *, in_its_place: bool = False, **changes: Any) -> "Model":
        """With these settings, but for the adapter, which would not fit it."""
        settings = replace(self.settings, adapter=None, adapter_scale=1.0, **changes)
        store, memory = (self._store, self.memory) if in_its_place else (None, None)
        return Model(name, settings, self._home, store, parallel=self.parallel, memory=memory)

    def generate(
        self, request: Request, session: Session, on_token: OnToken | None = None
    ) -> Events[Answer]:
        """Start a request. `on_token` is called in the scheduler's thread, and must be quick."""

        def renew_pins() -> None:
            if self._outdated_pins and not request.fresh:
                self.warm_when_idle(None, session)

        channel = self._submit(
            lambda loaded: loaded.answering(request, session, on_token), session, not request.fresh
        )
        return Events(channel, renew_pins)

    def warm(
        self,
        prompt: Prompt,
        session: Session,
        keep: Container[bytes] = (),
        store: BlockStore | None = None,
    ) -> Events[Warmed]:
        """Deposit all of `prompt` before its last message's words, evicting none of `keep`."""
        return Events(self._submit(lambda it: it.warming(prompt, session, keep, store), session))

    def warm_when_idle(self, prompt: Prompt | None, session: Session) -> None:
        """Warm `prompt`, and then the pins that an upgrade outdated, until a request comes."""
        idle = Session(session.tenant)

        def work() -> None:
            if prompt:
                self.warm(prompt, idle).answer()
            with self.using(idle):
                pins = self._outdated_pins
            if pins and not idle.cancel.wait(_QUIET_BEFORE_PINS_S):
                pins.warm(Session(Tenant(self._home.folder), cancel=idle.cancel))

        if self.loaded:
            self.memory.when_idle(work, idle)

    def room_for(self, most: int) -> int:
        """How many requests to start together. Only a loaded, portable model gains from several."""
        return min(loaded.scheduler.parallel, most) if (loaded := self.loaded) else 1

    def chunk(self, prompt: Prompt, session: Session) -> "Chunked":
        """Raises if the prompt does not fit."""
        with self.using(session, uses_store=False) as loaded:
            return loaded.chunker.chunk(prompt, session.tenant.name, False)

    def keys_added(self, before: Prompt | None, after: Prompt, session: Session) -> list[bytes]:
        """The blocks that `warm` would deposit for `after`, but not for `before`."""
        if (loaded := self.load(session)).obstacle:
            return []
        shared = self.chunk(before, session).prefix if before else []
        keys = {key for link in shared for key in (link.key, link.checkpoint.key)}
        blocks = _prefix_blocks(loaded, after, self.chunk(after, session))
        return [link.key for link in blocks if link.key not in keys]

    def unstored(self, prompt: Prompt, session: Session) -> tuple[list[Link], list[Link]]:
        """All that `warm` would deposit, and those of them that have no file yet."""
        with self.using(session) as loaded:
            if loaded.obstacle:
                raise InputError(f"Nothing can be deposited: {loaded.obstacle}.")
            chunked = loaded.chunker.chunk(prompt, session.tenant.name, False)
            links = _prefix_blocks(loaded, prompt, chunked)
        missing = [link for link in links if not self._store.holds(link)]
        # The last checkpoint makes the earlier ones needless, and `warm` would pass them by.
        is_whole = not any(link.tokens or link is links[-1] for link in missing)
        return links, [] if is_whole else missing

    def fetch(self, prompt: Prompt, session: Session) -> None:
        """Bring from the store's remote what answering `prompt` has deposited there."""
        from budwood.generation import checkpoints

        loaded, links = self.load(session), self.chunk(prompt, session).links[:-1]
        checkpoints.fetch(self._store, loaded.engine, links, loaded.block_fingerprint.parts)

    def state_bytes(self, links: list[Link], session: Session) -> int:
        """The disk that these blocks take."""
        engine = self.load(session).engine
        return sum(
            link.file_size(engine.state_bytes(count, 1) if count else engine.checkpoint_bytes)
            for link, count in ((link, len(link.tokens)) for link in links)
        )

    def remove_blocks(self, keys: list[bytes]) -> None:
        """With all blocks that continue them. It neither loads the model nor waits for it."""
        if keys:
            with contextlib.closing(BlockStore(self._home)) as store:
                store.remove(keys)

    @contextlib.contextmanager
    def engine(self, session: Session) -> Iterator[Engine]:
        """For work that is no request. All requests wait meanwhile."""
        with self.memory.held(object(), session):
            loaded = self._load(session.on_progress, uses_store=False)
            loaded.scheduler.forget()
            yield loaded.engine

    def load(self, session: Session) -> "LoadedModel":
        with self.using(session, uses_store=False) as loaded:
            return loaded

    def finish_pins(self, on_progress: OnProgress) -> None:
        """Warm now those that idle time did not suffice for. It loads no model."""
        self.memory.end_idle_work()
        try:
            if pins := self._outdated_pins:
                pins.warm(Session(Tenant(self._home.folder), on_progress))
        except (BudwoodError, OSError) as error:
            log = logging.getLogger("budwood")
            log.warning("A pin could not be warmed again after an upgrade. %s", error)

    def unload(self) -> None:
        """Once the open requests have ended. A later one loads the model again."""
        if self.loaded:
            self.memory.end_idle_work()
            with self.memory.held(object(), None):
                self._free()

    def close(self) -> None:
        """As `unload`, but the open requests are cancelled."""
        if loaded := self.loaded:
            loaded.scheduler.cancel_all()
        self.unload()
        self._store.close()

    def _submit(
        self,
        prepare: Callable[["LoadedModel"], "Generation"],
        session: Session,
        uses_store: bool = True,
    ) -> Channel:
        with contextlib.ExitStack() as using:
            loaded = using.enter_context(self.using(session, uses_store=uses_store))
            generation = prepare(loaded)
            # From here the generation keeps the model in memory, whether it is read or not.
            handed_over = contextlib.ExitStack()
            generation.on_end = handed_over.close
            try:
                handed_over.push(using.pop_all())
                loaded.scheduler.submit(generation)
            except BaseException:
                generation.channel.closed = True
                handed_over.close()
                raise
        return generation.channel

    @contextlib.contextmanager
    def using(self, session: Session, *, uses_store: bool = True) -> Iterator["LoadedModel"]:
        with self.memory.loading:
            is_stale = self.loaded and self.loaded.engine.stale()
        if is_stale:
            with self.memory.held(object(), session):
                self._free()
        with self.memory.held(self, session):
            yield self._load(session.on_progress, uses_store=uses_store)

    def _load(self, on_progress: OnProgress, *, uses_store: bool) -> "LoadedModel":
        from budwood.generation.loaded import LoadedModel
        from budwood.generation.pins import OutdatedPins

        if uses_store:
            self._store.check_format()
        with self.memory.loading:
            if self.loaded is None:
                parts = models.gguf_parts(models.resolve(self.name, on_progress))
                if self.memory.free:
                    self.memory.free()
                started = time.perf_counter()
                engine = load_engine(parts, self.settings, digests_folder())
                load_s, speculate = time.perf_counter() - started, self.settings.speculate
                # First, so that it runs after the scheduler has ended the open requests.
                atexit.register(self.memory.end)
                self.loaded = LoadedModel(engine, self._store, self.parallel, speculate, load_s)
                self.memory.free = self._free
            if uses_store and self._outdated_pins is None:
                self._outdated_pins = OutdatedPins(self, self.loaded, self._home)
            return self.loaded

    def _free(self) -> None:
        with self.memory.loading:
            if loaded := self.loaded:
                self.loaded = self._outdated_pins = self.memory.free = None
                atexit.unregister(self.memory.end)
                loaded.close()


def _prefix_blocks(loaded: "LoadedModel", prompt: Prompt, chunked: "Chunked") -> list[Link]:
    from budwood.generation import checkpoints

    return checkpoints.plan(loaded.engine, prompt, chunked, chunked.prefix).among(chunked.prefix)


def from_anywhere(model: str) -> str:
    """A name that means the same model in another working folder."""
    is_path = any(as_path(name).exists() for name in (model, split_quant(model)[0]))
    return str(as_path(model)) if is_path else model

"""The Python API: `Budwood`, the one object that users hold.

Each feature is imported when it is first used, since a warm run takes less time than importing all.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Self, Unpack

from budwood import models
from budwood.engine import Attention, EngineSettings, KVType
from budwood.generation.chat import Chat
from budwood.generation.events import Events, Stream
from budwood.generation.model import Model
from budwood.generation.request import Answer, Warmed
from budwood.generation.session import Session
from budwood.home import Home, Tenant
from budwood.models.names import DEFAULT_DOCUMENT_EMBEDDER
from budwood.options import PathLike, PrefixOptions, RunOptions, prefix_of, prompt_of, request_of
from budwood.prompt.messages import Message, Prompt, before_question
from budwood.search.embedder import Embedder
from budwood.store import BlockStore, CheckReport, Upkeep
from budwood.util.errors import BudwoodError, InputError
from budwood.util.paths import as_path, default_home
from budwood.util.progress import OnProgress, ignore_progress

if TYPE_CHECKING:
    from budwood.audit.audit import Audit
    from budwood.databases import Connection, Connections
    from budwood.documents.collection import Documents
    from budwood.documents.skills import Skills
    from budwood.library.library import Library
    from budwood.sharing.sharing import Sharing

__all__ = ["Budwood", "PrefixOptions", "RunOptions"]


class Budwood:
    """A model and the owner's session on it. Threads may share it, and then share batches."""

    def __init__(
        self,
        model: PathLike | None = None,
        *,
        home: PathLike | None = None,
        threads: int | None = None,
        context: int | None = None,
        kv_type: KVType = "f16",
        gpu_layers: int | None = None,
        attention: Attention = "auto",
        adapter: PathLike | None = None,
        adapter_scale: float = 1.0,
        speculate: bool = True,
        parallel: int | None = None,
        remote: PathLike | None = None,
        passphrase: str | None = None,
        embedder: PathLike | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> None:
        self.model = os.fspath(model or os.environ.get("BUDWOOD_MODEL") or models.DEFAULT_MODEL)
        self.home = as_path(home or default_home())
        self._home = Home(self.home)
        self._session = Session(Tenant(self.home), on_progress)
        self.store = Upkeep(self._home, on_progress, _check_data)
        path = os.fspath(adapter) if adapter else None
        settings = EngineSettings(
            threads, context, kv_type, gpu_layers, attention, path, adapter_scale, speculate
        )
        remote = os.environ.get("BUDWOOD_REMOTE", "") if remote is None else remote
        self.remote = os.fspath(remote) or None
        self._passphrase = passphrase
        self._blocks = _block_store(self._home, self.remote, passphrase)
        self._model = Model(self.model, settings, self._home, self._blocks, parallel=parallel)
        self._embedder = _embedder(embedder, threads)
        self.embedder = self._embedder.name if self._embedder else None

    @property
    def loaded(self) -> bool:
        """Whether the model is in memory."""
        return self._model.loaded is not None

    def run(self, prompt: str | Sequence[Message], **options: Unpack[RunOptions]) -> Answer:
        """Answer a question, or the last of a list of messages."""
        return self.events(prompt, **options).answer()

    def stream(self, prompt: str | Sequence[Message], **options: Unpack[RunOptions]) -> Stream:
        """As `run`, in pieces of text as they come."""
        request = request_of(self._with_skill(prompt_of(prompt, options), options), options)
        return Stream(partial(self._model.generate, request, self._asking(options.get("cancel"))))

    def events(
        self, prompt: str | Sequence[Message], **options: Unpack[RunOptions]
    ) -> Events[Answer]:
        """As `run`, in typed events. It starts at once, so several can be under way together."""
        request = request_of(self._with_skill(prompt_of(prompt, options), options), options)
        return self._model.generate(request, self._asking(options.get("cancel")))

    def chat(self, **options: Unpack[RunOptions]) -> Chat:
        """Start a conversation. Files go with its first message."""
        start, files = prefix_of(options, RunOptions)
        request = request_of(self._with_skill(start, options), options)
        return Chat(self._model, self._asking(options.get("cancel")), request, files)

    def warm(self, *, pin: str | None = None, **options: Unpack[PrefixOptions]) -> Warmed:
        """Deposit a prefix ahead of time. A pinned one is never evicted, and keeps its text."""
        start, files = prefix_of(options, PrefixOptions)
        start = self._with_skill(start, options)
        if not (start.messages or files):
            raise InputError("There is nothing to warm. Give a system prompt, a file or a skill.")
        if pin is None:
            return self._model.warm(before_question(start, files), self._session).answer()
        return self._pin(self._model, before_question(start, files), pin)

    def rewarm(self, model: PathLike | None = None, **settings: Any) -> list[Warmed]:
        """Make each pin's blocks again. It keeps its own model and settings but those given."""
        warmed, failures = [], []
        for pin in self._home.pins():
            name = os.fspath(model or pin.recipe["model"])
            own = Model(name, EngineSettings(**pin.recipe["settings"] | settings), self._home)
            try:
                warmed.append(self._pin(own, Prompt.from_json(pin.recipe["prompt"]), pin.name))
            except BudwoodError as error:
                failures.append(f"Pin {pin.name!r}: {error}")
            finally:
                own.close()
        if failures:
            raise BudwoodError(" ".join([*failures, f"Other pins rewarmed: {len(warmed)}."]))
        return warmed

    def library(self, collection: str = "default", *, cancel: Event | None = None) -> Library:
        """A collection of verified solutions, to learn into and to solve with."""
        from budwood.library.library import Library

        return Library(self._model, self._asking(cancel), collection, embedder=self._embedder)

    def documents(self, collection: str = "default", *, cancel: Event | None = None) -> Documents:
        """A collection of documents, to add to, search and ask."""
        from budwood.documents.collection import Documents

        return Documents(self._model, self._asking(cancel), collection, embedder=self._embedder)

    def skills(self, collection: str = "default") -> Skills:
        """The manuals that the option `skill` can name."""
        from budwood.documents.skills import Skills

        return Skills(self._model, self._session, collection, embedder=self._embedder)

    def connect(
        self,
        *targets: PathLike,
        collection: str = "default",
        tenant: str = "",
        password: str | None = None,
    ) -> Connection:
        """Give a collection a database to query: a file, several, or a PostgreSQL URL."""
        with self._connections(tenant) as connections:
            paths = [os.fspath(target) for target in targets]
            return connections.connect(collection, paths, password=password)

    def disconnect(self, collection: str = "default", *, tenant: str = "") -> Connection | None:
        """Forget a collection's database. Returns the connection that there was."""
        with self._connections(tenant) as connections:
            return connections.disconnect(collection)

    def connection(self, collection: str = "default", *, tenant: str = "") -> Connection | None:
        """The collection's database, if it has one."""
        with self._connections(tenant) as connections:
            return connections.get(collection)

    def audit(self) -> Audit:
        """Proofs of exactness, on this model and machine."""
        from budwood.audit.audit import Audit

        return Audit(self._model, self.home, self._session.on_progress)

    def sharing(self) -> Sharing:
        """Packs and remotes, to move knowledge between machines."""
        from budwood.sharing.sharing import Sharing

        return Sharing(self._model, self._session, self.home, self._passphrase)

    def pull(self) -> Path:
        """Fetch and convert the model now, and return its GGUF file."""
        return models.resolve(self.model, self._session.on_progress)

    def load(self) -> dict[str, str]:
        """Load the model now, and return the parts of its fingerprint."""
        return dict(self._model.load(self._session).fingerprint.parts)

    def close(self, *, finish_pins: bool = True) -> None:
        """Free the models, after warming those pins that an upgrade has outdated."""
        try:
            if finish_pins:
                self._model.finish_pins(self._session.on_progress)
        finally:
            self._model.close()
            if self._embedder:
                self._embedder.close()
            for files in (self._session.tenant, self.store, self._home):
                files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close(finish_pins=error_type is None)

    def _asking(self, cancel: Event | None) -> Session:
        return Session(self._session.tenant, self._session.on_progress, cancel or Event())

    @contextlib.contextmanager
    def _connections(self, tenant: str) -> Iterator[Connections]:
        from budwood.databases import Connections

        with contextlib.closing(Tenant(self.home, tenant)) as opened:
            yield Connections(opened)

    def _pin(self, model: Model, prompt: Prompt, name: str) -> Warmed:
        from budwood.generation.pins import warm_and_pin

        return warm_and_pin(model, self._home, prompt, name, self._session)

    def _with_skill(self, prompt: Prompt, options: PrefixOptions) -> Prompt:
        if (name := options.get("skill")) is None:
            return prompt
        skills = self.skills(options.get("collection", "default"))
        return skills._apply(prompt, name, fresh=bool(options.get("fresh")))


def _embedder(given: PathLike | None, threads: int | None) -> Embedder | None:
    if name := os.fspath(given or os.environ.get("BUDWOOD_EMBEDDER") or ""):
        return None if name.strip().lower() == models.NO_EMBEDDER else Embedder(name, threads)
    return Embedder(models.DEFAULT_EMBEDDER, threads, Embedder(DEFAULT_DOCUMENT_EMBEDDER, threads))


def _check_data(home: Path, repair: bool, on_progress: OnProgress) -> CheckReport:
    from budwood.audit import user_data

    return user_data.check(home, repair, on_progress)


def _block_store(home: Home, remote: str | None, passphrase: str | None) -> BlockStore:
    if remote is None:
        return BlockStore(home)
    from budwood.sharing.remote.read_through import SharedStore

    return SharedStore(home, remote, passphrase)

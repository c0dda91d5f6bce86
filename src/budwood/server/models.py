"""The models that requests may name. One is in memory at a time."""

import contextlib
import re
import threading
from collections.abc import Collection, Iterator
from pathlib import PurePath
from typing import Any

from budwood import list_models
from budwood.engine import Engine
from budwood.generation.loaded import LoadedModel
from budwood.generation.model import Model, from_anywhere
from budwood.generation.session import Session
from budwood.models.names import (
    DEFAULT_DOCUMENT_EMBEDDER,
    DEFAULT_EMBEDDER,
    looks_like_path,
    split_quant,
)
from budwood.search.embedder import Embedder
from budwood.server.refusals import RefusalError

# What a client asks for when nobody has changed its settings.
_STAND_INS = re.compile(r"budwood|(?:gpt-|chatgpt-|claude-|codex-|o[1-9](?:-|$))[\w.\[\]-]*")
_EMBEDDER_STAND_INS = re.compile(r"|default|budwood|text-embedding-[\w.-]*")


@contextlib.contextmanager
def in_memory(model: Model, session: Session) -> Iterator[Engine]:
    """Requests go on meanwhile, so only the vocabulary may be used. It lives as the model does."""
    with model._using(session, uses_store=False) as loaded:
        yield loaded.engine


class Models:
    """A request's name is only ever compared with these. It is never opened or fetched."""

    def __init__(self, default: Model, embedder: Embedder | None = None, **changes: Any) -> None:
        """The others have the default's settings, but for `changes`."""
        self.default_id = _file_id(default.name)
        self.default, self.embedder = default, embedder
        self._changes = changes
        self._opened = {self.default_id: default}
        self._embedders: dict[str, Embedder] = {}
        self._lock = threading.Lock()

    def present(self) -> dict[str, str]:
        """Each id with the name that loads it."""
        names = [DEFAULT_EMBEDDER, DEFAULT_DOCUMENT_EMBEDDER]
        names += [self.embedder.name] if self.embedder else []
        embedders = {_source(from_anywhere(name)) for name in names}
        found = {_id(m.name): m.name for m in list_models() if _source(m.name) not in embedders}
        return {self.default_id: self.default.name} | {
            id: name for id, name in found.items() if id != self.default_id
        }

    def find(self, name: str) -> tuple[str, Model]:
        # The usual names come first, as listing the models reads the disk.
        if name.removesuffix(":latest") in ("", "default", self.default_id, self.default.name):
            return self.default_id, self.default
        if id := _among(present := self.present(), name):
            with self._lock:
                if id not in self._opened:
                    self._opened[id] = self.default.another(
                        present[id], in_its_place=True, **self._changes
                    )
                return id, self._opened[id]
        if _STAND_INS.fullmatch(name):
            return self.default_id, self.default
        raise _not_found(name)

    def is_embedder(self, name: str) -> bool:
        """Whether it names the server's own."""
        return bool(self.embedder and _among([_file_id(self.embedder.name)], name))

    def find_embedder(self, name: str) -> tuple[str, Embedder]:
        """Another model's vectors would pass unnoticed, so an unknown name gets none."""
        plain = name.removesuffix(":latest")
        if not (
            self.is_embedder(name)
            or plain == self.default_id
            or _EMBEDDER_STAND_INS.fullmatch(plain)
        ):
            present = {_id(model.name): model.name for model in list_models()}
            if not (id := _among(present, name)):
                raise _not_found(name)
            with self._lock:
                threads = self.default.settings.threads
                return id, self._embedders.setdefault(id, Embedder(present[id], threads))
        if self.embedder is None:
            message = "This server has no embedder. Start it with --embedder."
        elif not self.embedder.at_hand():
            message = f"The embedder is not here yet. Run `budwood pull {self.embedder.name}`."
        else:
            return _file_id(self.embedder.name), self.embedder
        raise RefusalError(404, message, "model_not_found", param="model")

    def loaded(self) -> list[LoadedModel]:
        return [loaded for model in self.opened().values() if (loaded := model.loaded)]

    def waiting(self) -> int:
        return self.default.memory.waiting + sum(one.scheduler.waiting for one in self.loaded())

    def preemptions(self) -> int:
        return sum(one.scheduler.preemptions for one in self.loaded())

    def unload(self) -> None:
        for model in self.opened().values():
            model.unload()

    def close(self) -> None:
        self.unload()
        for embedder in self._embedders.values():
            embedder.close()

    def opened(self) -> dict[str, Model]:
        with self._lock:
            return dict(self._opened)


def _among(ids: Collection[str], name: str) -> str | None:
    """A name may lack its quantisation, or have the tag that ollama's clients add."""
    wanted = {name.lower(), name.lower().removesuffix(":latest")}
    plain = (id for id in ids if wanted & {id.lower(), _source(id)})
    return name if name in ids else next(plain, None)


def _not_found(name: str) -> RefusalError:
    message = f"There is no model {name!r:.200} here. /v1/models lists them; `budwood pull` adds."
    return RefusalError(404, message, "model_not_found", param="model")


def _file_id(name: str) -> str:
    return _id(name, is_file=PurePath(name).suffix == ".gguf")


def _source(name: str) -> str:
    return split_quant(name)[0].lower()


def _id(name: str, *, is_file: bool = False) -> str:
    """Clients have no need to know the server's folders."""
    return PurePath(name).name.removesuffix(".gguf") if is_file or looks_like_path(name) else name

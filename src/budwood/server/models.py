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
from budwood.models.header import Header, read_header
from budwood.models.names import looks_like_path, split_quant
from budwood.search.embedder import Embedder
from budwood.server.refusals import RefusalError

# What a client asks for when nobody has changed its settings.
_STAND_INS = re.compile(r"budwood|(?:gpt-|chatgpt-|claude-|codex-|o[1-9](?:-|$))[\w.\[\]-]*")
_EMBEDDER_STAND_INS = re.compile(r"|default|budwood|text-embedding-[\w.-]*")


@contextlib.contextmanager
def in_memory(model: Model, session: Session) -> Iterator[Engine]:
    """Requests go on meanwhile, so only the vocabulary may be used. It lives as the model does."""
    with model.using(session, uses_store=False) as loaded:
        yield loaded.engine


def is_encoder(header: Header | None) -> bool:
    """An embedder or a reranker, which writes no text."""
    return bool(header and header.count("pooling_type"))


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
        own = self.embedder and _source(from_anywhere(self.embedder.name))
        writers = (m for m in list_models() if not is_encoder(read_header(m.path, whole=False)))
        found = {_id(m.name): m.name for m in writers if _source(m.name) != own}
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

    def embedders(self) -> dict[str, str]:
        """As `present`. The server's own is the first, if it is here."""
        held = {m.name for m in list_models() if is_encoder(read_header(m.path, whole=False))}
        if not (own := self.embedder):
            return {_id(name): name for name in sorted(held)}
        others = {_id(name): name for name in sorted(held) if _source(name) != _source(own.name)}
        return ({_file_id(own.name): own.name} if own.at_hand() else {}) | others

    def file_name(self, name: str) -> str:
        """What loads this model or embedder."""
        embedders = self.embedders()
        id = _among(embedders, name)
        return embedders[id] if id else self.find(name)[1].name

    def find_embedder(self, name: str) -> tuple[str, Embedder]:
        """Another model's vectors would pass unnoticed, so an unknown name gets none."""
        usual = [self.default_id, *([_file_id(self.embedder.name)] if self.embedder else [])]
        if not (_among(usual, name) or _EMBEDDER_STAND_INS.fullmatch(name.removesuffix(":latest"))):
            if not (id := _among(present := self.embedders(), name)):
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

"""The models that requests may name. One is in memory at a time."""

import re
import threading
from collections.abc import Callable
from pathlib import PurePath

from budwood import Budwood, list_models
from budwood.models.names import looks_like_path, split_quant
from budwood.server.refusals import RefusalError

# What a client asks for when nobody has changed its settings.
_STAND_INS = re.compile(r"budwood|(?:gpt-|chatgpt-|claude-|codex-|o[1-9](?:-|$))[\w.\[\]-]*")


class Models:
    """A request's name is only ever compared with these. It is never opened or fetched."""

    def __init__(self, default: Budwood, open_other: Callable[[str], Budwood]) -> None:
        self.default_id = _id(default.model, is_file=PurePath(default.model).suffix == ".gguf")
        self._default = default
        self._open_other = open_other
        self._opened = {self.default_id: default}
        self._lock = threading.Lock()

    def present(self) -> dict[str, str]:
        """Each id with the name that loads it."""
        found = {_id(model.name): model.name for model in list_models()}
        return {self.default_id: self._default.model} | {
            id: name for id, name in found.items() if id != self.default_id
        }

    def find(self, name: str) -> tuple[str, Budwood]:
        # The usual names come first, as listing the models reads the disk.
        if name in ("", "default", self.default_id, self._default.model):
            return self.default_id, self._default
        present = self.present()
        plain = [id for id in present if name.lower() in (id.lower(), split_quant(id)[0].lower())]
        if id := name if name in present else next(iter(plain), None):
            with self._lock:
                if id not in self._opened:
                    self._opened[id] = self._open_other(present[id])
                return id, self._opened[id]
        if _STAND_INS.fullmatch(name):
            return self.default_id, self._default
        message = (
            f"There is no model {name!r:.200} here. /v1/models lists them; `budwood pull` adds."
        )
        raise RefusalError(404, message, "model_not_found", param="model")

    def loaded(self) -> list[Budwood]:
        with self._lock:
            return [budwood for budwood in self._opened.values() if budwood.loaded]

    def unload(self, *, but: Budwood | None = None) -> None:
        """Only for whoever has the turn."""
        for budwood in self.loaded():
            if budwood is not but:
                budwood.close(finish_pins=False)


def _id(name: str, *, is_file: bool = False) -> str:
    """Clients have no need to know the server's folders."""
    return PurePath(name).name.removesuffix(".gguf") if is_file or looks_like_path(name) else name

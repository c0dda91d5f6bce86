"""Module paths that a release had, which still lead to the names that they held."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_UTIL = (
    "defaults",
    "errors",
    "extras",
    "files",
    "paths",
    "progress",
    "sizes",
    "svg",
    "text",
    "zips",
)
_REMOTE = ("bucket", "pulling", "pushing", "read_through")

# Each with the modules that have its names now.
MOVED = {
    **{name: f"util.{name}" for name in _UTIL},
    "graft.constraint": "prompt.grammar.constraint",
    "graft.reply": "prompt.reply",
    "graft.parts": "prompt.parts prompt.parser",
    "graft.tools": "prompt.formats",
    **{f"graft.{name}": f"generation.{name}" for name in ("chat", "sampling", "speculation")},
    **{f"sharing.{n}": f"sharing.pack.{n}" for n in ("exporting", "importing", "recomputing")},
    **{f"sharing.{name}": f"sharing.remote.{name}" for name in _REMOTE},
    "doctor": "audit.doctor",
    "graft": "",
    "graft.prompt": "prompt.builder prompt.tokens",
    "graft.request": "generation.request prompt.messages",
    "graft.respond": "generation.request",
    "graft.runner": "generation.events generation.model",
    "graft.schedule": "generation.cuts",
    "library.arrival": "library.importing",
    "library.working": "library.dependence",
    "store.database": "home.database home.user_data",
    "store.home": "home.home home.tenant",
    "store.scratch": "home.scratch",
}


class _Finder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        if package != "budwood" or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=not MOVED[old])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for new in MOVED[module.__name__.partition(".")[2]].split():
            names = vars(importlib.import_module(f"budwood.{new}"))
            vars(module).update({n: value for n, value in names.items() if not n.startswith("__")})


def install() -> None:
    sys.meta_path.append(_Finder())

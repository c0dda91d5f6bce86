"""What each tool does. Nothing here knows the protocol, and each call may have its own thread."""

import contextlib
import itertools
import logging
from collections.abc import Callable
from threading import Event
from typing import Any, NoReturn

from pydantic import ValidationError

from budwood import Budwood, BudwoodError, Documents, InputError, Library, Method, Solution, Task
from budwood.generation.model import Model
from budwood.generation.session import Session
from budwood.home import Tenant
from budwood.library.proposing import propose
from budwood.mcp import requests, results
from budwood.mcp.schemas import description_of, schema_of, valid_name
from budwood.mcp.settings import McpSettings
from budwood.mcp.shelf import Shelf
from budwood.search.embedder import Embedder

_FIXED: dict[str, tuple[type[requests.Request], type[results.Result]]] = {
    "solve": (requests.Solve, results.Solved),
    "search": (requests.Search, results.Found),
    "ask": (requests.Ask, results.Answered),
    "methods": (requests.Methods, results.Listed),
    "call": (requests.Call, results.Solved),
    "propose": (requests.Propose, results.Proposed),
}
_PAGES_TO_READ = 3
_LEVEL = "the values can be read in several ways; find the method with `methods`, and call it"

_log = logging.getLogger("budwood")


class _NoModelError(BudwoodError):
    pass


class _Withheld(Model):
    """Even without guessing, the library asks a model to choose between level readings."""

    def using(self, *_: object, **__: object) -> NoReturn:
        raise _NoModelError("That would need a local model, which is not used here.")


class Tools:
    def __init__(self, budwood: Budwood, settings: McpSettings) -> None:
        self._budwood, self._settings = budwood, settings
        self._withheld = _Withheld(budwood.model, budwood._model.settings, budwood._home)
        self._model = budwood._model if settings.uses_model else self._withheld
        self._lacking: set[str] = set()
        self._fixed = [name for name in _FIXED if settings.propose or name != "propose"]
        self._own = Tenant(budwood.home)
        self.shelf = Shelf(Library(self._withheld, Session(self._own), settings.collection), _FIXED)

    def listing(self) -> list[dict[str, Any]]:
        tools = []
        for name in self._fixed:
            request, result = _FIXED[name]
            schema = request.model_json_schema()
            about = " ".join(schema.pop("description").split())
            tools.append(_tool(name, about, schema, result.model_json_schema()))
        try:
            methods = self.shelf.methods()
        except BudwoodError as error:
            # The documents still serve, and each tool of the library will name the fault.
            _log.warning("The methods cannot be listed. %s", error)
            return tools
        solved = results.Solved.model_json_schema()
        for name, one in itertools.islice(methods.items(), self._settings.method_tools):
            tools.append(_tool(name, description_of(one), schema_of(one), solved))
        return tools

    def run(self, name: str, arguments: dict[str, Any], cancel: Event) -> results.Result:
        if name in self._fixed:
            work: Callable[[Any, Event], results.Result] = getattr(self, f"_{name}")
            return work(_checked(_FIXED[name][0], arguments), cancel)
        if method := self.shelf.methods().get(name):
            return self._run_method(method, arguments, cancel)
        raise InputError(f"There is no tool {name[:80]!r}. The tool `methods` lists the methods.")

    def close(self) -> None:
        self._withheld.close()
        self._own.close()

    def _solve(self, asked: requests.Solve, cancel: Event) -> results.Solved:
        library = self._library(cancel)
        try:
            return _solved(library.solve(asked.problem, guess=self._settings.guess), library)
        except _NoModelError:
            return results.Solved(status="unverified", route="declined", reason=_LEVEL)

    def _search(self, asked: requests.Search, cancel: Event) -> results.Found:
        documents = self._documents(cancel)
        return results.Found(sources=list(documents.search(asked.query, results=asked.results)))

    def _ask(self, asked: requests.Ask, cancel: Event) -> results.Answered:
        documents = self._documents(cancel)
        if self._settings.uses_model:
            return results.answered(documents.ask(asked.question))
        return results.pages(list(documents.search(asked.question, results=_PAGES_TO_READ)))

    def _methods(self, asked: requests.Methods, _: Event) -> results.Listed:
        described = [
            results.Described(
                name=one.name, description=description_of(one), parameters=schema_of(one)
            )
            for one in self.shelf.like(asked.query)[asked.offset : asked.offset + asked.limit]
        ]
        return results.Listed(methods=described, total=len(self.shelf.methods()))

    def _call(self, asked: requests.Call, cancel: Event) -> results.Solved:
        for method in self.shelf.methods().values():
            if method.name == asked.method:
                return self._run_method(method, asked.arguments, cancel)
        raise InputError(f"There is no method {asked.method[:80]!r}. Find it with `methods`.")

    def _propose(self, asked: requests.Propose, cancel: Event) -> results.Proposed:
        if asked.program and asked.formula:
            raise InputError("Give one of program, formula and sql.")
        # On a connection of its own, so that other calls need not wait for its transaction.
        with contextlib.closing(Tenant(self._budwood.home)) as tenant:
            session = Session(tenant, cancel=cancel)
            library = Library(self._withheld, session, self._settings.collection)
            learned = propose(library, Task(**asked.model_dump()))
            reason = learned.error or library.entry(learned.entry or "").evidence
        return results.Proposed(accepted=learned.verified, entry=learned.entry, reason=reason)

    def _run_method(self, method: Method, given: dict[str, Any], cancel: Event) -> results.Solved:
        names = {valid_name(one.name): one.name for one in method.parameters}
        for name, value in given.items():
            if isinstance(value, bool) or not isinstance(value, int | float | str):
                raise InputError(f"The argument {name[:80]!r} must be a number or a text.")
        library = self._library(cancel)
        arguments = {names.get(name, name): value for name, value in given.items()}
        return _solved(library.call(method.name, **arguments), library)

    def _library(self, cancel: Event) -> Library:
        session, embedder = self._budwood._asking(cancel), self._usable(self._budwood._embedder)
        return Library(self._model, session, self._settings.collection, embedder=embedder)

    def _documents(self, cancel: Event) -> Documents:
        session, embedder = self._budwood._asking(cancel), self._budwood._embedder
        embedder = self._usable(embedder and embedder.for_documents)
        return Documents(self._model, session, self._settings.collection, embedder=embedder)

    def _usable(self, embedder: Embedder | None) -> Embedder | None:
        """An agent's call is no time to begin a download that nobody asked for."""
        if embedder is None or self._settings.fetch_embedder or embedder.at_hand():
            return embedder
        if embedder.name not in self._lacking:
            self._lacking.add(embedder.name)
            _log.warning("Searching by words alone until `budwood pull %s` has run.", embedder.name)
        return None


def _tool(name: str, about: str, takes: object, gives: object) -> dict[str, Any]:
    hints = {"readOnlyHint": name != "propose", "destructiveHint": False, "openWorldHint": False}
    schemas = {"inputSchema": takes, "outputSchema": gives}
    return {"name": name, "description": about, "annotations": hints} | schemas


def _checked(kind: type[requests.Request], arguments: dict[str, Any]) -> requests.Request:
    try:
        return kind.model_validate(arguments)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"The argument {str(fault['loc'][0])[:80]!r}: {fault['msg']}.") from None


def _solved(solution: Solution, library: Library) -> results.Solved:
    solved = results.Solved.model_validate(solution)
    if solution.entry and solution.route != "grafted":
        with contextlib.suppress(InputError):  # It has just been removed.
            solved.author = library.entry(solution.entry).author
    return solved

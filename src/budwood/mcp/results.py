"""What the tools return. Each class is also the JSON schema that the agent is shown."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from budwood import Cited, Source
from budwood.databases.rows import Cell
from budwood.documents.grounding import Support
from budwood.library.entry import Route, Status

_NO_PAGE = "no page of the documents fits the question"


class Result(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, from_attributes=True)


class Solved(Result):
    answer: str | None = None
    """Null if declined, and where the result is code or several cells."""
    status: Status
    """verified: this very problem was checked. derived: by a verified rule, within its evidence.
    unverified: check it before you rely on it."""
    route: Route
    """recalled, method, called: by the library. grafted, solved: by a model. Or declined."""
    reason: str
    """Why the status is what it is."""
    method: str | None = None
    arguments: dict[str, int | float | str] | None = None
    reading: dict[str, str] | None = None
    """For each argument, the words that it was read from."""
    missing: tuple[str, ...] = ()
    """The parameters that the problem gives no value for."""
    columns: tuple[str, ...] | None = None
    rows: tuple[tuple[Cell, ...], ...] | None = None
    more_rows: bool = False
    """Whether the limit on rows left some out."""
    sql: str | None = None
    confidence: float | None = None
    """For a query in other words, an estimate of the chance that it is the one meant."""
    program: str | None = None
    solution: str | None = None
    """A solution in prose."""
    entry: str | None = None
    author: str | None = None
    """Who wrote the entry. `agent` means that it was proposed, and no person has checked it."""


class Found(Result):
    sources: list[Source]


class Answered(Result):
    answer: str | None
    status: Literal["supported", "unverified", "declined", "pages"]
    """supported: each sentence has a quote. pages: no model ran, so answer from the sources."""
    reason: str
    support: list[Support] = []
    unsupported: list[str] = []
    sources: list[Source]


class Described(Result):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema."""


class Listed(Result):
    methods: list[Described]
    total: int
    """How many the library has."""


class Proposed(Result):
    accepted: bool
    entry: str | None
    reason: str


def answered(cited: Cited) -> Answered:
    if cited.declined:
        reason = "no page supports an answer" if cited.sources else _NO_PAGE
        return Answered(answer=None, status="declined", reason=reason, sources=cited.sources)
    is_whole = bool(cited.support) and not cited.unsupported
    return Answered(
        answer=cited.text,
        status="supported" if is_whole else "unverified",
        reason="a local model wrote it; its quotes are checked for their words, not their logic",
        support=cited.support,
        unsupported=cited.unsupported,
        sources=cited.sources,
    )


def pages(sources: list[Source]) -> Answered:
    if not sources:
        return Answered(answer=None, status="declined", reason=_NO_PAGE, sources=[])
    reason = "no local model is used: answer from these pages if they say, and cite them"
    return Answered(answer=None, status="pages", reason=reason, sources=sources)

"""What the fixed tools take. A class's docstring is what the agent is told of its tool."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from budwood.documents.collection import DEFAULT_RESULTS, MAX_PAGES


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Solve(Request):
    """Answer a question from the user's verified rules, programs and database queries.

    Try it before you work out a price, a date or a figure yourself. Read `status` in the result.
    """

    problem: str
    """The whole question in plain words, with all of its values."""


class Search(Request):
    """Find the pages of the user's documents that best match, by words and meaning."""

    query: str
    results: int = Field(DEFAULT_RESULTS, ge=1, le=MAX_PAGES)


class Ask(Request):
    """Ask the user's documents a question.

    It gives an answer with its quotes if a local model is allowed, and else the pages to read.
    """

    question: str


class Methods(Request):
    """Find verified methods, with their parameters. Not all of them are tools of their own."""

    query: str = Field("", max_length=10_000)
    """Words for what the method does. Leave it out to go through them all."""
    offset: int = Field(0, ge=0)
    limit: int = Field(10, ge=1, le=100)


class Call(Request):
    """Run any method that the tool `methods` has shown."""

    method: str
    arguments: dict[str, Any] = {}
    """By parameter. A quantity may have a unit of its own, as in "25 lb"."""


class Propose(Request):
    """Offer the library a solved problem, so that it and its like are answered from now on.

    Give one of program, formula and sql. It is run, and kept only if it gives the answer or
    passes the tests. It cannot replace an entry or a method. Propose only what you are sure of.
    """

    problem: str
    """The question in plain words, with all of its values."""
    answer: str | int | float | list[Any] | None = None
    """The right answer. For a query with several cells, its rows as a list of lists."""
    tests: list[str] = []
    """Python assertions on the program."""
    program: str | None = None
    """Python that puts the problem's values in variables and prints the answer."""
    formula: str | None = None
    """A spreadsheet formula with the problem's values written in it."""
    sql: str | None = None
    """A SELECT on the connected database, with the problem's values written in it."""
    name: str | None = None
    """A name for its method."""

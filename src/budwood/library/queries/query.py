"""A verified query as a method, and all those of a collection."""

from dataclasses import dataclass

from budwood.library.methods.method import Method, Parameter
from budwood.library.queries.statement import Name
from budwood.library.queries.template import Template


@dataclass(frozen=True)
class Slot:
    """A parameter, with what the instances show of it."""

    parameter: Parameter
    kind: str
    """That of the mentions that can fill it."""
    columns: tuple[Name, ...]
    values: tuple[str, ...]
    units: tuple[str, ...]
    neighbours: tuple[str, ...]
    """The words beside it: `<word` before it, and `word>` after it."""
    is_key: bool
    """Whether it is only ever compared for equality, so that its range says nothing."""
    grains: tuple[str, ...] = ()
    reach: str = ""
    """How a period bounds the rows. With `both ends` it may be any. With `one end`, another grain
    is a doubt. `computed` takes no other grain, and `until now` no period that is over."""
    days: int | None = None
    """The length of all taught periods, if the query has that number too."""

    @property
    def name(self) -> str:
        return self.parameter.name


@dataclass(frozen=True)
class Query:
    name: str
    template: Template
    slots: tuple[Slot, ...]
    entries: tuple[str, ...]
    """Its instances, oldest first."""
    problem: str
    needs: tuple[Name, ...]
    parts: tuple[str, ...]

    @property
    def signature(self) -> tuple[str, ...]:
        return tuple(sorted(slot.kind for slot in self.slots))

    def method(self) -> Method:
        parameters, sql = tuple(slot.parameter for slot in self.slots), self.template.marked()
        instances = len(self.entries)
        return Method(self.name, parameters, instances, self.entries[0], self.problem, sql, sql)


@dataclass(frozen=True)
class Wording:
    query: int
    marks: tuple[str, ...]
    """The question's words, with the marks of a mention in the place of each argument."""
    slots: tuple[str, ...]
    """The parameters, in the order of their marks."""
    entries: tuple[str, ...]
    doubt: str | None


@dataclass(frozen=True)
class Fitted:
    queries: tuple[Query, ...]
    wordings: tuple[Wording, ...]
    kinds: dict[str, tuple[Name, ...]]
    """Columns that hold the same things, such as the names of states, share a mark."""
    as_values: dict[str, int]
    """How often each word was part of an argument."""
    data_words: tuple[str, ...]
    """Those of the names of tables and columns, and of labels such as a status."""

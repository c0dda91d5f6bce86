"""A collection's methods: fitted when their entries have changed, and kept until they do again."""

import functools
import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from budwood.home.tables import FAMILIES, PLACES, WORDINGS
from budwood.library.catalog import Catalog
from budwood.library.entry import Entry
from budwood.library.methods.fitting import fit
from budwood.library.methods.method import Method
from budwood.library.methods.placing import place_entries
from budwood.library.methods.rule import Rule
from budwood.util.errors import InputError
from budwood.util.progress import OnProgress, Progress

# Raise it when fitting or reading changes, so that stored rules are fitted again.
_FITTING = 1

_log = logging.getLogger("budwood")


@dataclass(frozen=True)
class Family:
    name: str
    rules: list[Rule]
    """Several, where other programs reproduce the instances too."""

    def name_of(self, rule: Rule) -> str:
        at = next(at for at, one in enumerate(self.rules) if one is rule)
        return f"{self.name}.{at + 1}" if at else self.name

    def method(self, rule: Rule) -> Method:
        # One with a default is only part of the wording, as the 100 of "per 100 km" is.
        parameters = tuple(p for p in rule.parameters if rule.evidence[p.name].default is None)
        problem = rule.wordings[0].problem
        return Method(
            self.name_of(rule), parameters, rule.instances, rule.entry, problem, rule.program
        )


def family_name(method: str) -> str:
    return re.sub(r"\.[2-9]\Z", "", method)


def fitted(catalog: Catalog, number: int) -> Family:
    rows = catalog.data.group(FAMILIES, number)
    if not rows or rows[0][1] != catalog.collection:
        return Family("", [])
    _, _, name, changes, fitted_at, stored = rows[0]
    if fitted_at == (now := f"{_FITTING} {changes}"):
        return Family(name, _parsed(stored))
    rules = fit(list(wordings_of(catalog, number).values()), corrections(catalog))
    if catalog.can_write:
        with catalog.changing() as data:
            # Not if another process has changed the entries meanwhile.
            query = "UPDATE families SET fitted_at = ?, rules = ? WHERE number = ? AND changes = ?"
            data.execute(query, (now, _as_json().dump_json(rules).decode(), number, changes))
    if not rules and stored and _parsed(stored) and len(wordings_of(catalog, number)) > 0:
        _log.warning(
            "The method %s is suspended, since no program reproduces all of its instances. "
            "If the rule has changed, learn the new one with --replace.",
            name,
        )
    return Family(name, rules)


def wordings_of(catalog: Catalog, family: int) -> dict[int, list[Entry]]:
    """The entries that stand, oldest first."""
    numbers = sorted(row[0] for row in catalog.data.group(WORDINGS, family))
    return {number: found for number in numbers if (found := catalog.in_wording(number))}


def corrections(catalog: Catalog) -> list[Entry]:
    return catalog.in_wording(0)


def place_of(catalog: Catalog, entry: Entry) -> tuple[int, int] | None:
    """Its wording and its family."""
    data = catalog.data
    for *_, wording in data.rows(PLACES, "collection = ? AND id = ?", catalog.collection, entry.id):
        for _, _, family, _ in data.rows(WORDINGS, "number = ?", wording):
            return wording, family
    return None


def fit_those_of(catalog: Catalog, entries: Collection[Entry], on_progress: OnProgress) -> None:
    """So that the next question need not. A lone entry is quick to fit when it is wanted."""
    place_entries(catalog, on_progress)
    places = dict.fromkeys(filter(None, (place_of(catalog, entry) for entry in entries)))
    shared = [family for n, family in places if catalog.where("wording = ? LIMIT 1 OFFSET 1", n)]
    for done, family in enumerate(shared, 1):
        fitted(catalog, family)
        on_progress(Progress("Finding methods", done, len(shared), "items"))


def all_methods(catalog: Catalog, on_progress: OnProgress) -> Iterator[Method]:
    place_entries(catalog, on_progress)
    with catalog.data.reading() as data:
        query = "SELECT number FROM families WHERE collection = ? ORDER BY name"
        numbers = [number for (number,) in data.execute(query, (catalog.collection,))]
    for done, number in enumerate(numbers, 1):
        family = fitted(catalog, number)
        yield from map(family.method, family.rules)
        on_progress(Progress("Finding methods", done, len(numbers), "items"))


def named(catalog: Catalog, name: str) -> Rule:
    place_entries(catalog)
    with catalog.data.reading() as data:
        query = "SELECT number FROM families WHERE collection = ? AND name IN (?, ?)"
        rows = data.execute(query, (catalog.collection, name, family_name(name))).fetchall()
    for family in (fitted(catalog, number) for (number,) in rows):
        for rule in family.rules:
            if family.name_of(rule) == name:
                return rule
    raise InputError(
        f"The collection {catalog.collection!r} has no method {name!r}. "
        "`budwood library methods` lists them."
    )


@functools.lru_cache(maxsize=256)
def _parsed(stored: str) -> list[Rule]:
    return list(_as_json().validate_json(stored))


@functools.cache
def _as_json() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(list[Rule])

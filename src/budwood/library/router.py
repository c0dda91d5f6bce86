"""Finding the entries that a problem is like, by words and by meaning. It never picks an answer."""

from budwood.library.catalog import Catalog
from budwood.library.entry import Entry
from budwood.library.methods.placing import place_entries
from budwood.library.vectors import nearest_wordings
from budwood.library.wording import shape_of
from budwood.search.likeness import likeness, profile

# Chosen on the benchmark's tuning split: see docs/benchmarks.md.
LEAST_LIKENESS = 0.21
LEAST_NEARNESS = 0.68
_SHORTLIST = 40
_NEIGHBOURS = 8

Ranked = list[tuple[float, Entry]]
"""The best first."""


def route(catalog: Catalog, problem: str) -> Entry | None:
    """The one entry to graft as a worked example, if any is like enough."""
    own = (entry for entry in catalog.with_problem(problem) if entry.program or entry.solution)
    if same := next(own, None) or _example(catalog, shape_of(problem).key):
        return same
    for ranking, least in ((by_meaning, LEAST_NEARNESS), (by_words, LEAST_LIKENESS)):
        for score, entry in ranking(catalog, problem)[:1]:
            if score >= least:
                return entry
    return None


def by_words(catalog: Catalog, problem: str) -> Ranked:
    wanted = profile(problem)
    examples = (_example(catalog, shape) for shape in catalog.shapes_like(problem, _SHORTLIST))
    scored = [(likeness(wanted, profile(entry.problem)), entry) for entry in examples if entry]
    return sorted(scored, key=lambda pair: -pair[0])


def by_meaning(catalog: Catalog, problem: str) -> Ranked:
    if catalog.embedder:
        place_entries(catalog)
    newest = "wording = ? AND superseded = 0 ORDER BY number DESC LIMIT 1"
    nearest = nearest_wordings(catalog, problem, _NEIGHBOURS)
    return [(score, entry) for score, n in nearest for entry in catalog.where(newest, n)]


def _example(catalog: Catalog, shape: str) -> Entry | None:
    """One entry stands for all of a shape, so that they share its blocks."""
    return next(iter(catalog.with_shape(shape, 1)), None)

from dataclasses import replace
from threading import Event

import pytest

from budwood import Task
from budwood.engine import CancelledError
from budwood.library.proposing import propose
from tests.library import firm
from tests.library.support import DOUBLE, learned

DIE = Task(
    "Throw a die with 6 sides.",
    answer="6",
    program="import time\nsides = 6\nprint(sides + int(time.time() * 0))",
)
# It agrees with every taught instance, and differs between them.
RIVAL = """kg = {}
lane = {!r}
base = {{'local': 6, 'north': 14, 'island': 31}}[lane]
print(0 if 200 < kg < 300 else round(base + 0.4 * kg, 2))"""


def test_nothing_that_stands_is_changed(library):
    learned(library, [*firm.FREIGHTS, *firm.OFFERS, DOUBLE, DIE, firm.levy(700)])
    library.correct(firm.levy(700).problem, "5")
    library.correct("What is the toll on $1,200?", "5")
    entries, methods = library.entries(superseded=True), library.methods()
    for task, cause in [
        (replace(DOUBLE, program="def double(x):\n    return x + x"), "has this problem"),
        (replace(DIE, answer="12", program="print(6 * 2)"), "has this problem"),
        (replace(firm.FREIGHTS[0], name="mine"), "has this problem"),
        (firm.levy(700), "has this problem"),
        (Task("What is the toll on $1200?", answer="12", program="print(1200 // 100)"), "answer 5"),
        (firm.freight(50, "north", rate=9), "answers this, with 34"),
        (replace(firm.freight(50, "north"), name="mine"), "would change the method"),
        (replace(firm.freight(50, "north"), program=RIVAL.format(50, "north")), "would change"),
        (replace(firm.levy(8), name="offer"), "is a person's"),
    ]:
        refused = propose(library, task)
        assert (refused.verified, refused.entry) == (False, None), task
        assert cause in refused.error
        assert (library.entries(superseded=True), library.methods()) == (entries, methods)


def test_proposals_add_instances_and_methods(library):
    learned(library, firm.FREIGHTS)
    tasks = [firm.freight(50, "north"), DOUBLE, *(replace(t, name="levy") for t in firm.LEVIES)]
    assert [propose(library, task).error for task in tasks] == [None] * 5
    assert [entry.author for entry in library.entries()] == ["supplied"] * 3 + ["agent"] * 5
    assert library.call("levy", turnover=10).status == "derived"


def test_a_cancelled_proposal_leaves_nothing(budwood, monkeypatch):
    library = budwood.library(cancel=(cancel := Event()))
    learn = library.learn
    monkeypatch.setattr(library, "learn", lambda tasks: (learn(tasks), cancel.set())[0])
    with pytest.raises(CancelledError):
        propose(library, firm.levy(2))
    assert library.entries() == []

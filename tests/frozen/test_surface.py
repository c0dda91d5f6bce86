import importlib
import re
from pathlib import Path

import pytest

import budwood
from budwood.moved import MOVED
from tests.frozen.surface import LISTED, REFERENCE, reference, surface

ROOT = Path(__file__).parents[2]
FIX = "run `python -m tests.frozen.surface`"


def test_nothing_public_is_gone_and_nothing_is_public_by_accident():
    listed, now = set(LISTED.read_text().splitlines()), surface()
    assert listed - now == set(), "a program that uses these would break"
    assert now - listed == set(), FIX


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("errors", "BudwoodError InputError"),
        ("progress", "Progress"),
        ("api", "Budwood"),
        ("graft.chat", "Chat"),
        ("graft.request", "Answer Message Timings ToolCall Usage Warmed"),
        ("graft.runner", "Stream"),
        ("sharing.report", "Moved"),
        ("store", "CheckReport GcReport StoreStats Upkeep"),
    ],
)
def test_a_public_name_is_still_where_it_was_released(path, names):
    module = importlib.import_module(f"budwood.{path}")
    assert all(getattr(module, name) is getattr(budwood, name) for name in names.split())


@pytest.mark.parametrize("old", MOVED)
def test_each_moved_module_leads_to_its_names(old):
    module = importlib.import_module(f"budwood.{old}")
    assert module.__name__ == f"budwood.{old}"
    assert any(not name.startswith("_") for name in vars(module)) or old == "graft"


def test_the_command_reference_is_current():
    assert REFERENCE.read_text() == reference(), FIX


def test_the_docs_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
                assert anchor in anchors, (page, path, anchor)

import re
from pathlib import Path

from tests.frozen.surface import LISTED, REFERENCE, reference, surface

ROOT = Path(__file__).parents[2]
FIX = "run `python -m tests.frozen.surface`"


def test_nothing_public_is_gone_and_nothing_is_public_by_accident():
    listed, now = set(LISTED.read_text().splitlines()), surface()
    assert listed - now == set(), "a program that uses these would break"
    assert now - listed == set(), FIX


def test_the_command_reference_is_current():
    assert REFERENCE.read_text() == reference(), FIX


def test_the_docs_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
                assert anchor in anchors, (page, path, anchor)

import shutil

import pytest

from budwood import Budwood
from tests.home.support import NOTES, RULES
from tests.library.support import BOXES, learned
from tests.support import as_tenant


@pytest.fixture(scope="session")
def filled_once(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("filled")
    (folder / "pruning.md").write_text("How to prune pears.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BUDWOOD_MODELS", str(folder))
        with Budwood(tiny, home=folder / "home", threads=1) as budwood:
            learned(budwood.library(), BOXES)
            budwood.library().correct("What is the code?", "open-4711")
            budwood.library().methods()
            budwood.documents().upload("notes.txt", NOTES.encode())
            budwood.skills().add(folder / "pruning.md")
            budwood.warm(pin="rules", system=RULES)
            with as_tenant(budwood, "guest"):
                budwood.library().correct("Who is the guest?", "Mira")
    return folder / "home"


@pytest.fixture
def filled(filled_once, home):
    """A closed home with entries, a method, a document, a skill, a pin and a tenant."""
    return shutil.copytree(filled_once, home)

import pytest

from budwood.sharing.encryption import new_key
from tests.library.support import BOXES, DOUBLE, learned
from tests.sharing.support import NOTE, PASSPHRASE, QUESTION, SYSTEM, running_s3
from tests.support import prose


@pytest.fixture
def here(budwood, tmp_path):
    """A home with one of everything."""
    budwood.warm(system=SYSTEM, pin="rules")
    learned(budwood.library(), [*BOXES, DOUBLE])
    (tmp_path / "farm.txt").write_text(f"The quince press stands in the barn.\n\n{prose(2)}")
    budwood.documents("farm").add(tmp_path / "farm.txt")
    budwood.documents("farm").ask(QUESTION, max_tokens=1)
    (tmp_path / "pruning.md").write_text("How to prune pears.")
    budwood.skills().add(tmp_path / "pruning.md")
    return budwood


@pytest.fixture
def small(budwood):
    """A home with one document and its blocks."""
    budwood.documents().upload("a.txt", NOTE.encode())
    budwood.documents().warm()
    return budwood


@pytest.fixture(scope="session")
def session_key():
    return new_key(PASSPHRASE)


@pytest.fixture
def key(session_key, monkeypatch):
    """One key for every test, as each new one takes seconds to lock."""
    for module in ("pack.exporting", "remote.bucket"):
        monkeypatch.setattr(f"budwood.sharing.{module}.new_key", {PASSPHRASE: session_key}.get)
    return session_key


@pytest.fixture
def there(start, tmp_path):
    return start(home=tmp_path / "there")


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch, request):
    """The URL of an empty place on a real S3 server."""
    return s3_server.use(monkeypatch, f"{abs(hash(request.node.nodeid))}")


@pytest.fixture(params=["folder", "s3"])
def remote(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else str(tmp_path / "remote")

import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from budwood import Budwood
from budwood.engine import hardware
from tests.tiny import write_embedder, write_model

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
# Here and not in a fixture, so that those of every scope see it, and none downloads the default.
os.environ["BUDWOOD_EMBEDDER"] = "none"


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="Refuse to run unless a GPU is used.")


def pytest_sessionstart(session):
    if session.config.getoption("--gpu") and not hardware().gpus:
        raise pytest.UsageError("The engine sees no GPU. `budwood doctor` says how to build it.")


@pytest.fixture(scope="session")
def shared_models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(autouse=True)
def home(tmp_path, shared_models, monkeypatch):
    """No test sees the user's own store or models."""
    monkeypatch.setenv("BUDWOOD_HOME", os.fspath(tmp_path / "home"))
    monkeypatch.setenv("BUDWOOD_MODELS", os.fspath(shared_models))
    for name in ("BUDWOOD_MODEL", "BUDWOOD_REMOTE", "BUDWOOD_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("BUDWOOD_PASSPHRASE", "BUDWOOD_PASSPHRASE_FILE", "BUDWOOD_SIGNERS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture(scope="session")
def tiny_embedder(tmp_path_factory):
    return write_embedder(tmp_path_factory.mktemp("tiny") / "embedder.gguf")


@pytest.fixture
def start(tiny):
    """Opens a `Budwood` on the test's home, with the tiny model unless told otherwise."""
    with contextlib.ExitStack() as opened:
        yield lambda model=tiny, **options: opened.enter_context(
            Budwood(model, **{"threads": 1} | options)
        )


@pytest.fixture
def budwood(start):
    return start()

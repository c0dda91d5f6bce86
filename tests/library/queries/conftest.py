import datetime
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.databases.servers import postgres
from tests.databases.stores import make_store, store

__all__ = ["make_store", "postgres", "store"]

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def data(tmp_path, budwood):
    """A copy of the example shop, connected, and a way to change it."""
    path = shutil.copyfile(EXAMPLES / "shop.sqlite", tmp_path / "shop.sqlite")
    budwood.connect(path)
    connection = sqlite3.connect(path, isolation_level=None)
    yield connection
    connection.close()


@pytest.fixture
def shop(library, data):
    results = library.learn(EXAMPLES / "shop-questions.csv")
    assert [result.error for result in results] == [None] * 12
    return library


@pytest.fixture
def set_today(monkeypatch):
    def to(text):
        for module in ("calling", "given", "readings", "taught"):
            name = f"budwood.library.queries.{module}.today"
            monkeypatch.setattr(name, lambda: datetime.date.fromisoformat(text))

    return to

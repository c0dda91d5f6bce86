import pytest

from budwood.library.writers import LocalWriter


@pytest.fixture
def library(budwood):
    return budwood.library()


@pytest.fixture
def script(monkeypatch):
    """Has the local model write the given drafts in turn, the last for ever. Returns its calls."""

    def play(*drafts):
        calls = []

        def write(_, call):
            calls.append(call)
            return drafts[min(len(calls), len(drafts)) - 1]

        monkeypatch.setattr(LocalWriter, "write", write)
        return calls

    return play

import io
import json
import sys
from dataclasses import dataclass

import pytest

from budwood.cli.main import execute


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capfd, monkeypatch, tiny):
    """Runs a command in this process, on the tiny model."""
    monkeypatch.setenv("BUDWOOD_MODEL", str(tiny))

    def run(*arguments, piped=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        status = execute([*map(str, arguments)])
        return Result(status, *capfd.readouterr())

    return run

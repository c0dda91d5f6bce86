"""The README and the guides say what really happens: their commands are run, in order.

Each line of an `sh` block is a command. In a `console` block a command follows `$ `, and the lines
under it must be among those that it prints, in that order. In them, `…` stands for any text, and a
name such as `<digest>` for a word that is the same throughout the page. A block that cannot run
here follows a line `<!-- not run: why -->`.
"""

import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from benchmarks import chart
from budwood import Budwood
from tests.support import SMOL, until

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))]
MODEL_OF_THE_PAGES, PORT_OF_THE_PAGES = "HuggingFaceTB/SmolLM2-360M-Instruct", ":8000"
MOST_BLOCKS_NOT_RUN = 5
_BLOCK = re.compile(r"(?ms)^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```")


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)


def steps_of(text):
    steps = []
    for not_run, language, body in _BLOCK.findall(text):
        assert language in ("sh", "console", "csv", "toml"), "would it hide a command?"
        if not_run or language not in ("sh", "console"):
            continue
        for line in filter(None, body.replace("\\\n", "").splitlines()):
            if language == "sh" or line.startswith("$ "):
                steps.append(Step(line.removeprefix("$ ")))
            else:
                steps[-1].shown.append(line)
    return steps


def first_missing(shown, printed, names):
    """`names` holds what each `<name>` has stood for so far."""

    def pattern(part):
        if name := re.fullmatch(r"<([a-z]+)>", part):
            return names.get(name[1], rf"(?P<{name[1]}>\w+)")
        return ".*" if part == "…" else re.escape(part)

    lines = (" ".join(line.split()) for line in printed.splitlines())
    for line in shown:
        wanted = "".join(map(pattern, re.split("(…|<[a-z]+>)", " ".join(line.split()))))
        if not (found := next(filter(None, (re.fullmatch(wanted, one) for one in lines)), None)):
            return line
        names |= found.groupdict()
    return None


class Terminal:
    """A shell in a copy of the clone's files. A server runs until the next one is started."""

    def __init__(self, folder):
        for name in ("examples", "evidence"):
            shutil.copytree(ROOT / name, folder / name)
        self.folder, self.server = folder, None
        self.preamble = [
            "set -e -o pipefail",
            "export PYTHONUNBUFFERED=1 no_proxy=127.0.0.1",
            "export OMP_WAIT_POLICY=passive",  # Spinning threads crawl beside another test.
            f'budwood() {{ $first {shlex.quote(sys.executable)} -m budwood "$@"; }}',
        ]
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def run(self, command):
        command = command.replace(MODEL_OF_THE_PAGES, SMOL)
        command = command.replace(PORT_OF_THE_PAGES, f":{self.port}")
        if command.startswith("export "):
            self.preamble.append(command)
            return ""
        if command.startswith("budwood serve"):
            return self._serve(command.replace("serve", f"serve --port {self.port}", 1))
        process = self._start(command, subprocess.PIPE)
        printed = process.communicate(timeout=600)[0].decode()
        assert process.returncode == 0, f"{command}\n{printed}"
        return printed

    def close(self):
        if self.server:
            self.server.terminate()
            self.server.wait(60)

    def _serve(self, command):
        self.close()
        with (log := self.folder / "server.log").open("wb") as output:
            self.server = self._start(f"first=exec; {command}", output)
        until(lambda: "Serving" in log.read_text() or self.server.poll() is not None)
        assert self.server.poll() is None, log.read_text()
        return log.read_text().replace(f":{self.port}", PORT_OF_THE_PAGES)

    def _start(self, command, output):
        return subprocess.Popen(
            ["bash", "-c", "\n".join([*self.preamble, command])],
            cwd=self.folder,
            # A page that names no model must not download the default.
            env=os.environ | {"BUDWOOD_MODEL": "./no-model-was-named"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )


@pytest.mark.real_model
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_shows_what_its_commands_do(page, tmp_path):
    steps, names = steps_of(page.read_text()), {}
    assert any(step.shown for step in steps)
    with Budwood(SMOL) as budwood:
        budwood.pull()
    with contextlib.closing(Terminal(tmp_path / "clone")) as terminal:
        for step in steps:
            printed = terminal.run(step.command)
            missing = first_missing(step.shown, printed, names)
            assert missing is None, f"{step.command}\n{printed}"


def test_few_blocks_are_left_out():
    blocks = [block for page in PAGES for block in _BLOCK.findall(page.read_text())]
    assert sum(bool(not_run) for not_run, *_ in blocks) <= MOST_BLOCKS_NOT_RUN


@pytest.mark.parametrize(
    ("printed", "missing"),
    [
        ("673\nnoise\nin  5 ms: ab\nab", None),
        ("6730\nin 5 ms: ab\nab", "673"),
        ("in 5 ms: ab\n673\nab", "in … ms: <digest>"),
        ("673\nin 5 ms: ab\ncd", "<digest>"),
    ],
)
def test_a_line_that_is_not_printed_is_noticed(printed, missing):
    (step,) = steps_of("```console\n$ ask\n673\nin … ms: <digest>\n<digest>\n```\n")
    assert first_missing(step.shown, printed, {}) == missing


def test_the_chart_is_drawn_from_the_benchmarks():
    assert chart.CHART.read_text() == chart.draw(), "run `python -m benchmarks.chart`"


def test_the_readmes_figures_are_in_the_benchmarks():
    def numbers(text):
        return set(re.findall(r"\d+(?:[.,]\d+)*", re.sub(r"\]\(.*?\)", "", text)))

    _, figures = (ROOT / "README.md").read_text().split("\n## Figures\n")
    quoted = numbers(figures.split("\n## ")[0])
    assert quoted
    assert quoted - numbers(chart.BENCHMARKS.read_text()) == set()

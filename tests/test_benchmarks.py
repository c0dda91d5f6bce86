"""Every part of every benchmark, at a tiny size, so that none rots. No timing is judged."""

import json
import math
import platform
import sqlite3
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

import budwood
from benchmarks import soak
from benchmarks.__main__ import COMMANDS, main
from tests.families import WIDTH
from tests.install.repository import write_repository
from tests.support import on_a_cpu, prose
from tests.tiny import write_embedder, write_model

pytestmark = [on_a_cpu, pytest.mark.skipif(sys.platform != "linux", reason="They read /proc.")]

# For each sub-command: its arguments, and for each part a figure that it must report.
CASES = {
    "files": (
        "--rows=3 --formats csv --files=1 --megabytes=1",
        {"formats": "ratio: CPU s", "folder": "ratio: peak MB", "bomb": "until it is refused"},
    ),
    "batching": (
        "book.txt --baseline=src --clients=2 --reply=8 --prompt=200 --long=3000 --every=0.01 "
        "--idle=20",
        {
            "throughput": "ratio: Budwood without speculation, at once / Budwood without",
            "single": "decoding, tokens a second | ratio: Budwood / baseline",
            "long_prompt": "a short request, beside it",
            "neighbours": "ratio: beside 20 idle connections / alone",
            "refusal": "until 429",
        },
    ),
    "refusals": ("--files nothing", {"refusals": "nothing | peak memory"}),
    "agents": ("--methods=1", {"tools": "1 methods | tools listed | 7 |"}),
    "queries": (
        "queries --embedder=embedder.gguf --rows=100 --chart=queries.svg",
        {
            "accuracy": "GeoQuery | right among those (%) | 100 |",
            "speed": "duckdb | method, beyond that",
            "tune": "by words, small advising | right |",
        },
    ),
    "guarding": (
        "--entries=3 --megabytes=0.01",
        {"checks": "a recall, CPU ms | unchecked", "waiting": "a small add, longest"},
    ),
    "install": (
        "earlier HEAD --repository=repository --keep=clones --prompt=8 --reply=2",
        {"demo": "make demo, seconds | ratio: HEAD / earlier", "speed": "pinned: tokenizing"},
    ),
    "calls": ("", {"conformance": "all | fail"}),
    "builds": ("PYTHON --prompts=1", {"turns": "equal to their build's fresh run | 4 |"}),
    "documents": (
        ". --limit=1 --documents=manual --questions=manual.jsonl",
        {
            "search": "zh, 1 questions | right page first, % | 100 |",
            "paraphrases": "among 1 pages, 1 questions | among three, % | 0 |",
            "latency": "a search among the books | ms",
            "growth": "search, peak MB | ratio: large / small",
            "facts": "page pasted, 1 questions | right",
            "declining": "an article not added, 1 questions | declined",
            "speed": "fresh over warm",
        },
    ),
    "embedder": (
        ". embedder.gguf --python=./reference",
        {
            "agreement": "12 texts | equal token ids | 0 |",
            "paragraphs": "zh questions on en paragraphs, right first, % | 50 |",
            "queries": "towns, 1 questions | right query, % | 100 |",
            "speed": "in a new process | loading, ms",
            "pages": "pages a second | Budwood",
        },
    ),
    "graft": (
        "book.txt --tokens=300 --other-blocks=5 --pairs=2",
        {"question": "ratio: fresh / grafted", "deposit": "all together"},
    ),
    "holding": (
        ". stores --tokens=6000 --pages=1 --kv-type=f16 --context=4096",
        {"fill": "tokens held, to pass 6,000", "compare": "the page was grafted | 1 |"},
    ),
    "hybrid": (
        "book.txt --baseline=src --layers=4 --tokens=60",
        {"disk": "ratio: Budwood / baseline | 1 |"},
    ),
    "library": (
        "sets --failures=1 --entries=20",
        {
            "methods": "numbers, 1 asked | method, derived, right | 1 |",
            "renamed": "renamed, 1 asked | method, derived, right | 1 |",
            "near_misses": "svamp_near_misses, 1 asked | declined | 1 |",
            "router": "routing, new-number | own family | 1 |",
            "recurrence": "recalled | right with no model | 1 |",
            "scale": "20 entries | routing, ms",
            "many_methods": "other words, right with no model, of 20 | 20 |",
            "many_instances": "ratio: 20 instances / 2 instances",
        },
    ),
    "everyday": (
        "--split=tune --rules=1 --edits=8 --learn=sets/tune/learn.jsonl "
        "--ask=sets/tune/numbers.jsonl",
        {
            "wordings": "in other words, 10 asked | right, unverified",
            "edits": "near misses, negated",
            "files": "numbers, 1 asked | right, derived | 1 |",
        },
    ),
    "peers": (
        "book.txt --sizes=200 --plot=peers.svg",
        {
            "speed": "decoding at the start, tokens a second | Budwood",
            "limits": "reading 200 tokens, tokens a second | limit",
            "prefix": "Budwood, restore alone, dropped cache",
            "python": "llama-cpp-python, disk cache",
        },
    ),
    "perplexity": ("book.txt --tokens=256 --context=256", {"kernels": "its standard error"}),
    "problems": (
        ". written",
        {"families": "report/eval.jsonl | reworded", "svamp_pairs": "svamp_near_misses.jsonl"},
    ),
    "reuse": ("--samples=2", {"peers": "plain attention, 2 samples | greatest KL"}),
    "sandbox": (
        "mbpp/one.json HumanEval.jsonl --starts=1",
        {"programs": "HumanEval, passed of 1 | budwood | 1 |"},
    ),
    "server": (
        "book.txt --turns=2 --system=200 --long=200 --requests=10 --context=8192",
        {
            "conversation": "equal to a fresh run | 2 |",
            "agent": "another task | tokens grafted",
            "load": "equal | 9 |",
            "overhead": "95th percentile",
        },
    ),
    "sharing": (
        "book.txt --blocks=1 --characters=500",
        {
            "packs": "peak memory in MB | import",
            "protected": "import, seconds | encrypted",
            "cluster": "one process",
        },
    ),
    "soak": (
        "book.txt --requests=40 --clients=4 --restarts=1 --context=2048",
        {"mixed": "equal to a solo fresh run | 36 |"},
    ),
    "speculation": (
        "sets --split=tune --limit=1",
        {
            "grafted": "grafted route, 1 requests, tokens a second | ratio",
            "chat": "chat, 1 requests, tokens a second | ratio",
        },
    ),
    "start": ("", {"process": "a script"}),
    "store": ("--blocks=20", {"scale": "ratio: 20 blocks / 2 blocks"}),
    "trace": (
        "book.txt --conversations=2 --restarts=1 --characters=200 --pause=0",
        {"conversations": "seconds of waiting | Budwood"},
    ),
}
CANNOT_RUN = {
    "limits": platform.machine() != "x86_64" and "limits.c is for x86-64.",
    "families": not find_spec("reasoning_gym") and "benchmarks/requirements.txt is not installed.",
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in content))
    else:
        path.write_text(json.dumps(content) if path.suffix == ".json" else content)


def jars(shelves, each, **more):
    problem = f"A cellar has {shelves} shelves with {each} jars on each. How many jars has it?"
    return {"id": f"jars-{each}", "problem": problem, "answer": str(shelves * each)} | more


def stand_ins():
    """Files in the shapes of the public data sets, and of the sets that `problems` writes."""
    files = {"book.txt": prose(0, 22_000)}
    files["books/a.txt"] = "\n\n".join(
        " ".join(f"w{paragraph}x{word}" for word in range(30)) + "." for paragraph in range(100)
    )
    asked = {"question": "Who prunes quinces?", "answers": [{"text": "Ada", "answer_start": 0}]}
    articles = [
        {"paragraphs": [{"context": text, "qas": [asked]}]}
        for text in ("Bob sails boats on the lake.", "Ada prunes quinces in the winter.")
    ]
    files |= {f"xquad/xquad.{tongue}.json": {"data": articles} for tongue in ("en", "de", "zh")}
    files["manual/dogs.txt"] = "Dogs must be on a lead."
    files["manual.jsonl"] = [{"question": "Can pets roam?", "file": "dogs.txt", "mark": "a lead"}]
    files["text2sql/towns.json"] = [
        {"sentences": [{"text": text, "question-split": split} for text, split in sentences]}
        for sentences in ([("who rules it", "train")], [("how big", "dev"), ("how big?", "test")])
    ]
    files["queries/geography.json"] = files["queries/advising.json"] = [
        {
            "sql": [f'SELECT Talias0.{column} FROM T AS Talias0 WHERE Talias0.TOWN = "town0" ;'],
            "variables": [{"name": "town0", "example": "ely"}],
            "sentences": [
                {"text": f"{words} {column} of town0", "variables": {"town0": town}}
                | {"question-split": "test" if town == "hove" else "train"}
                for words in ("what is the", "tell me the")
                for town in ("ely", "bath", "rye", "hove")
            ],
        }
        for column in ("SIZE", "MAYOR")
    ]
    # In place of an interpreter that has sentence-transformers.
    files["reference"] = (
        f"#!{sys.executable}\nimport json, sys\nif sys.argv[3:]:\n"
        f"    n = len(json.load(sys.stdin))\n    print([[[0]] * n, [[0.1] * {WIDTH}] * n])"
    )
    for name in ("test", "train-1000"):
        rows = [{"question": f"Count {name} {n}.", "answer": f"#### {n}"} for n in range(520)]
        files[f"gsm8k/{name}.jsonl"] = rows
    pears = {"Equation": "( 7.0 - 3.0 )", "Answer": 4, "Question": "How many are left?"}
    names = ("".join(chr(97 + int(digit)) for digit in str(n)) for n in range(620))
    svamp = [pears | {"ID": name, "Body": f"{name} has 7 pears and eats 3."} for name in names]
    eaten = {"ID": "eaten", "Question": "How many go?", "Equation": "3.0", "Answer": 3}
    files["svamp/SVAMP.json"] = [*svamp, svamp[0] | eaten]
    files["sets/svamp_near_misses.jsonl"] = [jars(2, 2) | {"problem": "How many shelves?"}]
    task = {"test_imports": [], "code": "one = 1", "test_list": ["assert one == 1"]}
    tasks = [task | {"task_id": n, "prompt": f"Set {n}."} for n in range(400)]
    files |= {"mbpp/sanitized-mbpp.json": tasks, "mbpp/one.json": tasks[:1]}
    files["HumanEval.jsonl"] = [
        {"prompt": "def one():\n", "canonical_solution": " return 1", "entry_point": "one"}
        | {"test": "def check(f): assert f() == 1"}
    ]
    files["sets/svamp_learn.jsonl"] = taught = [
        jars(a, b, family="jars", program=f"shelves = {a}\neach = {b}\nprint(shelves * each)")
        for a, b in ((3, 5), (8, 12), (6, 19))
    ]
    for split in ("tune", "report"):
        files[f"sets/{split}/learn.jsonl"] = files[f"sets/{split}/renamed_learn.jsonl"] = taught
        for name in ("numbers", "renamed", "near_misses", "related", "eval"):
            files[f"sets/{split}/{name}.jsonl"] = [jars(4, 9, family="jars", group="new-number")]
        files[f"sets/{split}/unrelated.jsonl"] = [{"problem": "Ann ran. Bo sat. Cy hid. Who won?"}]
    return files


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, content in stand_ins().items():
        write(folder / name, content)
    with sqlite3.connect(folder / "queries/geography.sqlite") as towns:
        towns.execute("CREATE TABLE t (town TEXT, size INT, mayor TEXT)")
        towns.execute("INSERT INTO t VALUES ('ely', 1, 'a'), ('bath', 2, 'b'), ('hove', 3, 'c')")
    (folder / "src").symlink_to(Path(budwood.__file__).parents[1])
    (folder / "reference").chmod(0o700)
    write_model(folder / "tiny.gguf", context=8192)
    write_embedder(folder / "embedder.gguf")
    write_repository(folder / "repository")
    return folder


@pytest.fixture
def run(data, monkeypatch):
    def run(command, *more):
        own = CASES[command][0].replace("PYTHON", sys.executable).split()
        common = ["--model=tiny.gguf", "--threads=1", "--context=4096", "--rounds=1"]
        return main([command, *common, *own, *more])

    monkeypatch.chdir(data)
    return run


def test_every_part_of_every_sub_command_has_a_case():
    parts = {name: [part.__name__ for part in module.PARTS] for name, module in COMMANDS.items()}
    assert {name: list(figures) for name, (_, figures) in CASES.items()} == parts


@pytest.mark.parametrize(("command", "part"), [(c, p) for c in CASES for p in CASES[c][1]])
def test_it_reports_its_figures(run, command, part, capsys, tmp_path):
    if reason := CANNOT_RUN.get(part):
        pytest.skip(reason)
    parts = ["fill", part] if part == "compare" else [part]
    assert run(command, f"--json={tmp_path / 'figures.json'}", "--parts", *parts) == 0
    table = capsys.readouterr().out
    assert CASES[command][1][part] in table
    assert "llama-server" not in table
    rows = json.loads((tmp_path / "figures.json").read_text()).values()
    assert all(math.isfinite(value) for row in rows for values in row.values() for value in values)


def test_the_soak_fails_when_an_answer_differs_from_its_fresh_run(run, monkeypatch, capsys):
    def spoiled(server, body, *key):
        reply = chat(server, body, *key)
        return replace(reply, ours={"logits_sha256": "other"}) if "budwood" in body else reply

    chat = soak.chat
    monkeypatch.setattr(soak, "chat", spoiled)
    assert run("soak", "--requests=2", "--restarts=0") == 1
    assert "equal to a solo fresh run | 0 |" in capsys.readouterr().out

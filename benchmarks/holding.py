"""Millions of tokens of books as real KV blocks, beside a store of a tenth of them.

`fill` is long, and resumes. Delete FOLDER afterwards.
"""

import argparse
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import BUDWOOD, Finished, alternating, in_new_process
from benchmarks.setting import SMALL, Setting
from budwood.documents.archive import Archive
from budwood.documents.choosing import plan_for
from budwood.documents.finding import Finder
from budwood.generation.session import Session
from budwood.home import Tenant

# Fewer than the books have, so that a step does not overshoot.
CHARACTERS_A_TOKEN = 3.4


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a folder with books/*.txt")
    parser.add_argument("folder", type=lambda path: Path(path).resolve(), help="for the stores")
    parser.add_argument("--tokens", type=int, default=2_854_766, help="the size to pass")
    parser.add_argument("--pages", type=int, default=50, help="how many to ask about")
    # llama.cpp's flash attention reads faster than its plain one, and reading is the whole cost.
    parser.set_defaults(model=SMALL, kv_type="q8_0", context=2048, attention="flash")


def fill(setting: Setting) -> None:
    whole, tenth = setting.folder / "whole", setting.folder / "tenth"
    if not tenth.exists():
        _fill_past(setting, whole, setting.tokens // 10)
        shutil.rmtree(copy := setting.folder / "copy", ignore_errors=True)
        shutil.copytree(whole, copy, copy_function=_link_or_copy).rename(tenth)
    _fill_past(setting, whole, setting.tokens)


def _link_or_copy(source: str, target: str) -> None:
    """A block's file never changes, so the two stores can share its disk."""
    (os.link if source.endswith(".kv") else shutil.copy2)(source, target)


def _fill_past(setting: Setting, home: Path, tokens: int) -> None:
    text = "".join(book.read_text() for book in sorted((setting.data / "books").glob("*.txt")))
    pieces = setting.folder / "pieces"
    pieces.mkdir(parents=True, exist_ok=True)
    with setting.budwood(home) as budwood:
        budwood.store.set_limit("1TB")
        documents, started = budwood.documents(), time.perf_counter()
        while True:
            documents.add(pieces, embed=False)
            assert not documents.warm().cold_pages, "the disk is full"
            held = budwood.store.stats().tokens
            print(f"{held:,} tokens after {time.perf_counter() - started:.0f} s", file=sys.stderr)
            if held > tokens:
                setting.record("filling", f"tokens held, to pass {tokens:,}", held)
                return
            used = sum(len(piece.read_text()) for piece in pieces.iterdir())
            size = int((tokens - held + 1000) * CHARACTERS_A_TOKEN)
            assert used < len(text), "the books are too short"
            (pieces / f"{used:09}.txt").write_text(text[used : used + size])


def _questions(homes: list[Path], count: int) -> list[str]:
    """For pages evenly spaced in the first store, words of theirs that find them in every store."""
    archives = [Archive(Tenant(home), "default") for home in homes]
    pages = list(archives[0].page_texts())
    finders = [Finder(one, Session(Tenant(homes[0])), None) for one in archives]

    def candidates(start: int) -> Iterator[str]:
        for page in pages[start:]:
            words = page.split()
            for at in range(0, len(words), 10):
                # The time makes the question new to the store.
                question = f"{' '.join(words[at : at + 10])} {int(time.time()) % 97}?"
                chosen = (plan_for(question, finder, 1).readings for finder in finders)
                if all([one.source.text for one in readings] == [page] for readings in chosen):
                    yield question

    return [next(candidates(at * len(pages) // count)) for at in range(count)]


def compare(setting: Setting) -> None:
    homes = {name: setting.folder / name for name in ("whole", "tenth")}
    flags = [*setting.flags(), "--pages=1", "--embedder=none", "--max-tokens=8", "--json"]

    def ask(home: str, question: str, *more: str) -> Finished:
        return in_new_process(homes[home], *BUDWOOD, "ask", *flags, *more, "--", question)

    def first_token(run: Finished) -> float:
        return run.json["timings"]["first_token_s"]

    def same(*runs: Finished) -> bool:
        return len({run.json["logits_sha256"] for run in runs}) == 1

    for name, home in homes.items():
        with setting.budwood(home) as budwood:
            stats = budwood.store.stats()
        for figure in ("tokens", "blocks", "bytes"):
            setting.record(f"the store, {figure}", name, getattr(stats, figure))
    questions = _questions([homes["whole"]], setting.pages)
    pairs = [(ask("whole", q), ask("whole", q, "--fresh")) for q in questions]
    usages = [warm.json["usage"] for warm, _ in pairs]
    record = partial(setting.record, f"{setting.pages} questions")
    record("different pages", len({json.dumps(warm.json["sources"]) for warm, _ in pairs}))
    record(
        "the page was grafted", sum(2 * u["grafted_tokens"] > u["prompt_tokens"] for u in usages)
    )
    record("equal to fresh", equal := sum(same(*pair) for pair in pairs))
    record("first token, fresh over warm", *(first_token(f) / first_token(w) for w, f in pairs))
    # Both stores hold these pages.
    questions = _questions([homes["tenth"], homes["whole"]], setting.pages)
    runs = [{h: ask(h, q) for h in alternating(homes, n)} for n, q in enumerate(questions)]
    for home in homes:
        setting.record("peak memory, MB", home, *(run[home].peak_mb for run in runs))
        setting.record("first token, seconds", home, *(first_token(run[home]) for run in runs))
    for workload in ("peak memory, MB", "first token, seconds"):
        setting.ratio(workload, *homes)
    record("equal in both stores", alike := sum(same(*run.values()) for run in runs))
    setting.expect(equal == alike == setting.pages, "some logits differ")


PARTS = (fill, compare)

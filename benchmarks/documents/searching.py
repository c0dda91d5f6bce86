"""Whether the right page is found, how soon, and at what cost in a larger collection."""

import json
import sys
from collections.abc import Sequence
from functools import partial

from benchmarks.measuring import BUDWOOD, in_new_process, seconds
from benchmarks.setting import Setting
from budwood import Budwood, Documents
from budwood.search.languages import key_words

from .planted import invent
from .texts import Asked, home_of, with_budwood, write_articles, write_books

CHARACTERS_A_PAGE = 1400


def _score(setting: Setting, name: str, documents: Documents, questions: Sequence[Asked]) -> None:
    found = [
        [asked.is_on(page) for page in documents.search(asked.question, results=10)]
        for asked in questions
    ]
    for figure, count in (("right page first", 1), ("among three", 3), ("among ten", 10)):
        share = sum(any(pages[:count]) for pages in found) / len(found)
        setting.record(f"{name}, {len(found)} questions", f"{figure}, %", 100 * share)


@with_budwood
def search(setting: Setting, budwood: Budwood) -> None:
    """One language's articles are added at a time."""
    documents = budwood.documents("alone" if setting.no_books else "default")
    if not setting.no_books:
        documents.add(books := write_books(setting))
        pages = {d.path: d.pages for d in documents.list() if d.path.startswith(str(books))}
        setting.record("the books", "pages", sum(pages.values()))
        for reworded, kind in enumerate(("in their own words", "in other words")):
            own = [fact for fact in invent(setting.split)[0] if fact.reworded == reworded]
            first = sum(
                any(f.text in s.text for s in documents.search(f.question, results=1)) for f in own
            )
            setting.record(f"{len(own)} planted facts, {kind}", "right page first", first)
    english = [asked.question for asked in write_articles(setting, "en")[1]]
    for language in ("en", "de", "zh"):
        folder, questions = write_articles(setting, language)
        try:
            documents.add(folder)
            _score(setting, language, documents, questions)
            if language == "de":
                crossed = [a._replace(question=q) for a, q in zip(questions, english, strict=True)]
                _score(setting, "en on de pages", documents, crossed)
        finally:
            documents.remove(folder)


@with_budwood
def paraphrases(setting: Setting, budwood: Budwood) -> None:
    """Questions that share no key word with their page, nor with its heading or file's name."""
    if not (setting.documents and setting.questions):
        print("Skipped: give --documents and --questions.", file=sys.stderr)
        return
    documents, questions = budwood.documents("paraphrases"), []
    documents.add(folder := setting.documents.resolve(), embed=False)
    for row in map(json.loads, setting.questions.read_text().splitlines()):
        path = folder / row["file"]
        page = next(
            p
            for p in documents._archive.pages(str(path))
            if row["mark"] in " ".join(p.text.split())
        )
        shared = set(key_words(row["question"], "en"))
        shared &= set(key_words(f"{path.name} {page.heading} {page.text}", "en"))
        setting.expect(not shared, f"{row['question']} shares {', '.join(sorted(shared))}")
        questions.append(Asked(row["question"], str(path), [row["mark"]]))
    if not setting.faults:
        documents.embed()
        name = f"among {sum(document.pages for document in documents.list())} pages"
        _score(setting, name, documents, questions)


@with_budwood
def latency(setting: Setting, budwood: Budwood) -> None:
    """Each question is new, so its time includes its embedding."""
    documents, record = budwood.documents(), partial(setting.record, "a search among the books")
    documents.add(write_books(setting))
    questions = [asked.question for asked in write_articles(setting, "en")[1][: setting.limit]]
    questions += [fact.question for fact in invent(setting.split)[0][: setting.limit]]
    record("pages", sum(document.pages for document in documents.list()))
    record("the first, which reads the vectors, ms", 1000 * seconds(documents.search, "a whale"))
    record("ms", *(1000 * seconds(documents.search, question) for question in questions))
    finished = in_new_process(home_of(setting), *BUDWOOD, "search", "--json", questions[0])
    record("the whole command, seconds", finished.seconds)
    record("the whole command, peak MB", finished.peak_mb)


def growth(setting: Setting) -> None:
    """Whole commands, on a collection and on one of ten times the size."""
    text = "".join(book.read_text() for book in sorted((setting.data / "books").glob("*.txt")))
    for size, pages in (("small", setting.limit), ("large", 10 * setting.limit)):
        (file := setting.work / f"{size}.txt").write_text(text[: pages * CHARACTERS_A_PAGE])
        run = partial(in_new_process, setting.work / size, *BUDWOOD)
        runs = {"add": [run("add", file, "--json", f"--threads={setting.threads}")]}
        runs["search"] = [
            run("search", "--json", "Who missed the train?") for _ in range(setting.rounds)
        ]
        setting.record("pages", size, runs["add"][0].json["new_pages"])
        for name, own in runs.items():
            setting.record(f"{name}, seconds", size, *(one.seconds for one in own))
            setting.record(f"{name}, peak MB", size, *(one.peak_mb for one in own))
    for workload in ("add, seconds", "add, peak MB", "search, seconds", "search, peak MB"):
        setting.ratio(workload, "large", "small")

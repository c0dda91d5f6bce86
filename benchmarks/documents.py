"""Search, answers and stored pages, on books with XQuAD's articles and planted facts among them.

DATA holds books/*.txt and xquad/xquad.{en,de,zh}.json. WORK keeps the corpus, the home and each
answer, so that a run resumes. Run it as `python -m benchmarks.documents`.
"""

import argparse
import collections
import json
import random
import statistics
import time
from pathlib import Path

from benchmarks.graft import measure
from benchmarks.planted import invent
from budwood import Budwood
from budwood.documents import asking
from budwood.documents.archive import Archive
from budwood.store import Home

SMALLEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_books(options: argparse.Namespace) -> Path:
    folder = options.work / "books"
    if not folder.exists():
        folder.mkdir(parents=True)
        books, (facts, _) = sorted((options.data / "books").glob("*.txt")), invent(options.split)
        random.Random(0).shuffle(facts)
        for number, book in enumerate(books):
            paragraphs, own = book.read_text().split("\n\n"), facts[number :: len(books)]
            for at, fact in enumerate(own):
                paragraphs.insert(len(paragraphs) * at // max(len(own) - 1, 1), fact.text)
            (folder / book.name).write_text("\n\n".join(paragraphs))
    return folder


def write_articles(options: argparse.Namespace, language: str) -> tuple[Path, list[tuple]]:
    """All articles are written. The questions are those of every other one, by the split."""
    folder, questions = options.work / f"xquad-{language}", []
    folder.mkdir(parents=True, exist_ok=True)
    articles = json.loads((options.data / "xquad" / f"xquad.{language}.json").read_text())["data"]
    for number, article in enumerate(articles):
        path = (folder / f"{number}.txt").resolve()
        path.write_text("\n\n".join(paragraph["context"] for paragraph in article["paragraphs"]))
        for paragraph in article["paragraphs"] if number % 2 == (options.split == "report") else ():
            for asked in paragraph["qas"]:
                answer = asked["answers"][0]
                start, end = answer["answer_start"], answer["answer_start"] + len(answer["text"])
                # With its surroundings on one side, so that the same words elsewhere do not count.
                text = paragraph["context"].replace("\ufeff", "\0")
                sides = (text[max(start - 20, 0) : end], text[start : end + 20])
                sides = sorted((side.replace("\0", "").strip() for side in sides), key=len)
                sides = [s for s in sides if len(s) > len(answer["text"]) + 5] or sides
                questions.append((asked["question"], str(path), sides))
    return folder, questions


def search(options: argparse.Namespace, budwood: Budwood) -> None:
    documents, books, started = budwood.documents(), write_books(options), time.perf_counter()
    print(f"{documents.add(books).new_pages} pages added in {time.perf_counter() - started:.1f} s")
    archive = Archive(Home(budwood.home), "default")

    def chosen(question: str) -> str:
        pages = asking.choose(question, archive.search(question), asking.DEFAULT_PAGES)
        return "".join(page.text for page in pages)

    for language in ("en", "de", "zh"):
        folder, questions = write_articles(options, language)
        documents.add(folder)
        first = three = 0
        times = []
        for question, path, sides in questions:
            started = time.perf_counter()
            sources = documents.search(question, results=3)
            times.append(1000 * (time.perf_counter() - started))
            found = [
                source.path == path and any(s in source.text.replace("\ufeff", "") for s in sides)
                for source in sources
            ]
            first, three = first + any(found[:1]), three + any(found)
        declined = sum(not chosen(question) for question, *_ in questions)
        documents.remove(folder)
        print(
            f"{language}: {len(questions)} questions, first {first / len(questions):.1%}, among "
            f"three {three / len(questions):.1%}; median {statistics.median(times):.0f} ms, "
            f"slowest {max(times):.0f} ms; no page chosen for {declined}"
        )
    facts, unanswerable = invent(options.split)
    for reworded in (False, True):
        count = sum(f.text in chosen(f.question) for f in facts if f.reworded == reworded)
        print(f"planted, reworded={reworded}: the page is chosen for {count} of 50")
    print(f"unanswerable: no page is chosen for {sum(not chosen(q) for q in unanswerable)} of 50")


def facts(options: argparse.Namespace, budwood: Budwood) -> None:
    documents, saved = budwood.documents(), options.work / "answers.jsonl"
    documents.add(write_books(options), write_articles(options, "en")[0])
    planted, unanswerable = invent(options.split)
    saved.touch()
    rows = [json.loads(line) for line in saved.read_text().splitlines()]

    def once(arm: str, question: str, judge) -> None:
        key = {"model": budwood.model, "arm": arm, "question": question}
        if not any(key.items() <= row.items() for row in rows):
            rows.append(key | {"good": judge()})
            with saved.open("a") as file:
                print(json.dumps(rows[-1]), file=file)

    for fact in planted[: options.limit]:
        page = next(s.text for s in documents.search(fact.text) if fact.text in s.text)
        arms = {
            "ask": lambda q: documents.ask(q, max_tokens=48),
            "no documents": lambda q: budwood.run(q, max_tokens=48),
            "page pasted": lambda q, p=page: budwood.run(
                asking.prompt_for([p], q).messages, max_tokens=48
            ),
        }
        for arm, answer in arms.items():
            once(
                arm + ", other words" * fact.reworded,
                fact.question,
                lambda a=answer, f=fact: f.answer.lower() in a(f.question).text.lower(),
            )
    for question in unanswerable[: options.limit]:
        once("declined", question, lambda q=question: documents.ask(q, max_tokens=48).declined)
    ours = [row for row in rows if row["model"] == budwood.model]
    for arm, count in collections.Counter(row["arm"] for row in ours).items():
        print(f"{arm}: {sum(row['good'] for row in ours if row['arm'] == arm)} of {count}")


def hold(options: argparse.Namespace, budwood: Budwood) -> None:
    """Warm books until a tenth of `--tokens` is stored, and then all. Compare at both sizes."""
    documents, pieces = budwood.documents("held"), options.work / "pieces"
    budwood.store.set_limit("1TB")
    pieces.mkdir(parents=True, exist_ok=True)
    text = "".join(book.read_text() for book in sorted(write_books(options).iterdir()))
    size = min(options.tokens // 10, 100_000)
    flags = ("-m", budwood.model, "--kv-type=q8_0", "--collection=held", "--max-tokens=8", "--json")
    for share in (10, 1):
        result = options.work / f"held-{options.tokens // share}.json"
        while not result.exists() and budwood.store.stats().tokens <= options.tokens // share:
            documents.warm()
            number = len(documents.list())
            (pieces / f"{number}.txt").write_text(text[number * size :][:size])
            documents.add(pieces / f"{number}.txt")
            documents.warm()
        if not result.exists():
            stats = budwood.store.stats()
            texts, runs = list(Archive(Home(budwood.home), "held").page_texts()), []
            for page in texts[:: max(len(texts) // options.limit, 1)][: options.limit]:
                # A question in the page's own words, made new by the size of the store.
                question = f"{' '.join(page.split()[20:32])} ({share})?"
                asked = ("-m", "budwood", "ask", "--pages=1", *flags)
                warm, fresh = (
                    measure(budwood.home, *asked, *f, "--", question) for f in ((), ("--fresh",))
                )
                runs += [(warm, fresh)] * bool(warm["sources"])
            figures = {
                "tokens": stats.tokens,
                "bytes": stats.bytes,
                "asked": len(runs),
                "equal and grafted": sum(
                    w["logits_sha256"] == f["logits_sha256"] and w["usage"]["grafted_tokens"] > 0
                    for w, f in runs
                ),
                "peak MB": statistics.median(warm["peak_mb"] for warm, _ in runs),
                "first token s": statistics.median(w["timings"]["first_token_s"] for w, _ in runs),
                "fresh first token s": statistics.median(
                    f["timings"]["first_token_s"] for _, f in runs
                ),
            }
            result.write_text(json.dumps(figures))
        print(result.read_text())


def main() -> None:
    parts = {part.__name__: part for part in (search, facts, hold)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="one folder for each part and split")
    parser.add_argument("--split", choices=["tune", "report"], default="report")
    parser.add_argument("-m", "--model")
    parser.add_argument("--limit", type=int, help="questions to ask: 100 for facts, 50 for hold")
    parser.add_argument("--tokens", type=int, default=2_854_766, help="the size to pass, for hold")
    options = parser.parse_args()
    holding = options.part == "hold"
    options.limit = options.limit or (50 if holding else 100)
    model = options.model or (SMALLEST_MODEL if holding else None)
    with Budwood(
        model, home=options.work / "home", kv_type="q8_0" if holding else "f16"
    ) as budwood:
        parts[options.part](options, budwood)


if __name__ == "__main__":
    main()

"""The collections: books with planted facts among them, and XQuAD's articles."""

import json
import random
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import NamedTuple

from benchmarks.setting import Setting
from budwood import Budwood, Source

from .planted import invent


class Asked(NamedTuple):
    question: str
    path: str
    marks: list[str]
    """The right page holds one of these."""
    answer: str = ""

    def is_on(self, page: Source) -> bool:
        text = " ".join(page.text.replace("\ufeff", "").split())
        return page.path == self.path and any(" ".join(m.split()) in text for m in self.marks)


def with_budwood(part: Callable[[Setting, Budwood], None]) -> Callable[[Setting], None]:
    @wraps(part)
    def run(setting: Setting) -> None:
        with setting.budwood(home_of(setting)) as budwood:
            part(setting, budwood)

    return run


def home_of(setting: Setting) -> Path:
    return (setting.keep or setting.work).resolve() / "home"


def write_books(setting: Setting) -> Path:
    folder = (setting.keep or setting.work) / "books"
    folder.mkdir(parents=True, exist_ok=True)
    books, (facts, _) = sorted((setting.data / "books").glob("*.txt")), invent(setting.split)
    random.Random(0).shuffle(facts)
    for number, book in enumerate(books):
        paragraphs, own = book.read_text().split("\n\n"), facts[number :: len(books)]
        for at, fact in enumerate(own):
            paragraphs.insert(len(paragraphs) * at // max(len(own) - 1, 1), fact.text)
        write(folder / book.name, "\n\n".join(paragraphs))
    return folder


def write_articles(setting: Setting, language: str) -> tuple[Path, list[Asked]]:
    """All articles are written. The questions are those of every other one, by the split."""
    folder, questions = (setting.keep or setting.work) / f"xquad-{language}", []
    folder.mkdir(parents=True, exist_ok=True)
    articles = json.loads((setting.data / "xquad" / f"xquad.{language}.json").read_text())["data"]
    for number, article in enumerate(articles):
        path = (folder / f"{number}.txt").resolve()
        write(path, "\n\n".join(paragraph["context"] for paragraph in article["paragraphs"]))
        for paragraph in article["paragraphs"] if number % 2 == (setting.split == "report") else ():
            for asked in paragraph["qas"]:
                answer = asked["answers"][0]
                start, end = answer["answer_start"], answer["answer_start"] + len(answer["text"])
                # With its surroundings on one side, so that the same words elsewhere do not count.
                text = paragraph["context"].replace("\ufeff", "\0")
                sides = (text[max(start - 20, 0) : end], text[start : end + 20])
                sides = sorted((side.replace("\0", "").strip() for side in sides), key=len)
                sides = [s for s in sides if len(s) > len(answer["text"]) + 5] or sides
                questions.append(Asked(asked["question"], str(path), sides, answer["text"]))
    return folder, questions


def write(path: Path, text: str) -> None:
    """A kept collection's files stay as they are, so that nothing is read again."""
    if not path.exists() or path.read_text() != text:
        path.write_text(text)

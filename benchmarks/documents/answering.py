"""Answers: whether they are right, supported, and declined where nothing holds one."""

import collections
import json
import random
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.setting import Setting
from budwood import Answer, Budwood, Cited
from budwood.documents import asking

from .planted import held_out, invent
from .texts import with_budwood, write_articles, write_books

REPLY_TOKENS = 48
QUESTIONS_OF_A_KIND = 25


class Replies:
    """Each is written down as it comes, so that a run can be resumed."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self._path = setting, setting.answers or setting.work / "answers.jsonl"
        self._path.touch()
        self._saved = [json.loads(line) for line in self._path.read_text().splitlines()]
        self._arms = collections.defaultdict(list)

    def add(self, arm: str, question: str, wanted: str | None, ask: Callable[..., Answer]) -> None:
        """`wanted` must be in the reply. Without it, the question must be declined."""
        key = {"model": self._setting.model, "arm": arm, "question": question, "wanted": wanted}
        row = next((row for row in self._saved if key.items() <= row.items()), None)
        if row is None:
            row = key | _row(ask(question, max_tokens=REPLY_TOKENS))
            with self._path.open("a") as file:
                print(json.dumps(row), file=file)
        self._arms[arm].append(row)

    def report(self) -> None:
        for arm, rows in self._arms.items():
            record = partial(self._setting.record, f"{arm}, {len(rows)} questions")
            if rows[0]["wanted"]:
                record("right", sum(_words(r["wanted"]) <= _words(r["text"]) for r in rows))
            record("declined", sum(row.get("declined", False) for row in rows))
            record("declined with no model", sum(not row["tokens"] for row in rows))
            record("quotes", sum(len(row.get("quotes", ())) for row in rows))
            record("quotes not on their page", astray := sum(row.get("astray", 0) for row in rows))
            self._setting.expect(not astray, f"{arm}: a quote is not on its page")


def _row(reply: Answer) -> dict:
    row = {"text": reply.content, "tokens": reply.usage.prompt_tokens}
    if not isinstance(reply, Cited):
        return row
    astray = sum(not _is_in_its_lines(one.quote, one.path, one.location) for one in reply.support)
    row |= {"declined": reply.declined, "unsupported": reply.unsupported}
    return row | {"quotes": [one.quote for one in reply.support], "astray": astray}


def _is_in_its_lines(quote: str, path: str, location: str) -> bool:
    """By the file itself, and not by what the collection holds of it."""
    first, *last = map(int, re.findall(r"\d+", location))

    lines = Path(path).read_text().split("\n")[first - 1 : max([first, *last])]
    return quote.replace("\ufeff", "") in "\n".join(lines).replace("\ufeff", "")


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower())) - {"a", "an", "the"}


@with_budwood
def facts(setting: Setting, budwood: Budwood) -> None:
    documents, replies = budwood.documents(), Replies(setting)
    documents.add(write_books(setting))
    alone = partial(budwood.run, system="Answer in a few words.")
    for fact in invent(setting.split)[0][: setting.limit]:
        page = next(s.text for s in documents.search(fact.text) if fact.text in s.text)

        def pasted(question: str, page: str = page, **options: int) -> Answer:
            return budwood.run(asking.prompt_for([page], question).messages, **options)

        for arm, ask in (("ask", documents.ask), ("page pasted", pasted), ("no documents", alone)):
            replies.add(arm + ", other words" * fact.reworded, fact.question, fact.answer, ask)
    for group, questions in held_out(setting.split).items():
        for question in questions[: setting.limit]:
            replies.add(f"nothing on {group}", question, None, documents.ask)
    replies.report()


@with_budwood
def declining(setting: Setting, budwood: Budwood) -> None:
    """The collection has all of XQuAD's articles but half of those of this split."""
    documents, replies = budwood.documents("articles"), Replies(setting)
    folder, questions = write_articles(setting, "en")
    left_out = list(dict.fromkeys(asked.path for asked in questions))[::2]
    documents.add(*(path for path in folder.iterdir() if str(path.resolve()) not in left_out))
    questions = random.Random(0).sample(questions, len(questions))
    for is_added, arm in ((False, "an article not added"), (True, "an article that was added")):
        own = [asked for asked in questions if (asked.path not in left_out) == is_added]
        for asked in own[: setting.limit]:
            replies.add(arm, asked.question, asked.answer if is_added else None, documents.ask)
    replies.report()


@with_budwood
def speed(setting: Setting, budwood: Budwood) -> None:
    """New questions on warm pages."""
    documents, record = budwood.documents(), partial(setting.record, "a warm page's first token")
    documents.add(write_books(setting))
    for fact in invent(setting.split)[0][: setting.limit]:
        # The same words choose the same pages, and the question itself is still computed.
        documents.ask(fact.question.removesuffix("?"), max_tokens=1, pages=1)
        ask = partial(documents.ask, fact.question, max_tokens=4, pages=1)
        warm, fresh = ask(), ask(fresh=True)
        setting.expect(warm.logits_sha256 == fresh.logits_sha256, f"{fact.question} is not exact")
        record("seconds", warm.timings.first_token_s)
        record("fresh over warm", fresh.timings.first_token_s / warm.timings.first_token_s)

"""One question's way: its pages are asked, each on its own graft, and the replies are checked."""

import contextlib
import hashlib
import logging
import secrets
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial

from budwood.documents import adding, asking, following, grounding
from budwood.documents.archive import Source
from budwood.documents.asking import NOT_FOUND, Cited
from budwood.documents.blocks import PageBlocks
from budwood.documents.choosing import Reading, plan_for
from budwood.documents.finding import Finder
from budwood.documents.grounding import Checker, Claim, Support
from budwood.generation.events import Event, Events, Piece, PromptProgress
from budwood.generation.model import Model
from budwood.generation.request import Answer, Request, Sampling, Timings, Usage
from budwood.generation.session import Session
from budwood.prompt.messages import Message, PromptTooLongError
from budwood.prompt.parts import Text, Thinking
from budwood.search.languages import names_in
from budwood.util.progress import Progress

_NOTE_TOKENS = 128
_MOST_NAMES = 8
_PAGES_AT_ONCE = 16
_SENTENCE_ENDS = frozenset(".!?。！？\n")


class Answering:
    """The text that it emits has been checked, so it comes a sentence at a time."""

    def __init__(
        self,
        model: Model,
        session: Session,
        finder: Finder,
        sampling: Sampling,
        emit: Callable[[Event], None],
        *,
        think: bool,
        fresh: bool,
    ) -> None:
        self._model, self._session, self._finder, self._emit = model, session, finder, emit
        self._think, self._fresh = think, fresh
        # One seed for all requests, so that the one which is shown repeats the answer.
        needs_seed = sampling.temp and sampling.seed is None
        self._sampling = replace(sampling, seed=secrets.randbits(31)) if needs_seed else sampling
        self._calls: list[Answer] = []
        self._withheld: list[str] = []
        self._question = self._shown = ""
        self._started = time.perf_counter()

    def answer(self, question: str, history: Sequence[Message], most: int | None) -> Cited:
        self._question = self._standing_alone(question, history)
        plan = plan_for(self._question, self._finder, most)
        pages = [reading.source for reading in plan.readings]
        for path in dict.fromkeys(page.path for page in pages):
            adding.warn_if_outdated(self._finder.archive, path)
        found = self._combined(plan.readings) if plan.combines else self._first(plan.readings)
        cited = found or self._cited(NOT_FOUND, [], pages, self._calls[-1] if pages else None)
        self._show(cited.text)
        self._emit(cited)
        return cited

    def _standing_alone(self, question: str, history: Sequence[Message]) -> str:
        if not following.may_follow(question, history):
            return question
        sampling = Sampling(following.REWRITE_TOKENS)
        # Fresh, since blocks with earlier answers in them would outlast their documents.
        request = Request(following.rewriting_prompt(question, history), sampling, fresh=True)
        with (
            contextlib.suppress(PromptTooLongError),
            self._model.generate(request, self._session) as events,
        ):
            self._calls.append(replace(events.answer(), miss=None))
        reply = self._calls[-1].content if self._calls else ""
        return following.standing_alone(question, history, reply)

    def _first(self, readings: Sequence[Reading]) -> Cited | None:
        """The best page mostly has the answer, so the others are asked only if it has not."""
        for some in (readings[:1], readings[1:]):
            with contextlib.closing(self._asking(some, self._sampling)) as replies:
                for reading, events in zip(some, replies, strict=True):
                    if cited := self._checked(events, [reading.source]):
                        return cited
        return None

    def _combined(self, readings: Sequence[Reading]) -> Cited | None:
        notes: dict[Source, list[Claim]] = {}
        noted: list[tuple[Reading, Answer]] = []
        brief = min(self._sampling.max_tokens, _NOTE_TOKENS)
        sampling = self._sampling if self._think else replace(self._sampling, max_tokens=brief)
        with contextlib.closing(self._asking(readings, sampling)) as replies:
            for done, (reading, events) in enumerate(zip(readings, replies, strict=True)):
                self._session.on_progress(Progress("Asking pages", done, len(readings), "items"))
                self._calls.append(reply := events.answer())
                claims = self._checker([reading.source]).whole(reply.content)
                # What is cut off in the middle may say something else than it would have.
                if reply.finish_reason == "length" and len(claims) > 1:
                    claims.pop()
                if supported := [claim for claim in claims if claim.quotes]:
                    notes[reading.source] = supported
                    noted.append((reading, reply))
        self._session.on_progress(Progress("Asking pages", len(readings), len(readings), "items"))
        if not notes:
            return None
        reading, reply = next((one for one in noted if one[1].finish_reason == "length"), noted[0])
        if reply.finish_reason == "length" and sampling != self._sampling:
            # With nothing to combine, the note is the answer, and may have an answer's length.
            if len(notes) == 1 and (cited := self._first([reading])):
                return cited
            logging.getLogger("budwood").warning(
                "The reply from %s, %s, was cut short, so this may lack some of it. "
                "--pages 1 gives the best page's reply in full.",
                reading.source.path,
                reading.source.location,
            )
        pages, texts = list(notes), [" ".join(c.text for c in own) for own in notes.values()]
        prompt = asking.prompt_for(["\n\n".join(texts)], self._question, think=self._think)
        # Fresh, since no other prompt begins with these notes, and they belong to no one page.
        request = Request(prompt, self._sampling, fresh=True)
        if len(notes) > 1:
            with (
                contextlib.suppress(PromptTooLongError),
                self._model.generate(request, self._session) as events,
            ):
                if cited := self._checked(events, pages):
                    return cited
        numbered = (f"{text} [{number}]" for number, text in enumerate(texts, 1))
        text = "\n".join(numbered if len(notes) > 1 else texts)
        return self._cited(text, [claim for own in notes.values() for claim in own], pages, reply)

    def _asking(
        self, readings: Sequence[Reading], sampling: Sampling
    ) -> Generator[Events[Answer], None, None]:
        archive, unknown = self._finder.archive, []
        if readings and readings[0].question == self._question:
            unknown = archive.unknown(names_in(self._question)[:_MOST_NAMES])

        def start(reading: Reading) -> Events[Answer]:
            question = asking.with_warning(reading.question, unknown, reading.source.text)
            prompt = asking.prompt_for([reading.source.text], question, think=self._think)
            return self._model.generate(Request(prompt, sampling, self._fresh), self._session)

        requests = ((reading.source.text, partial(start, reading)) for reading in readings)
        blocks = PageBlocks(self._model, self._session, archive)
        return blocks.together(requests, _PAGES_AT_ONCE, think=self._think, fresh=self._fresh)

    def _checked(self, events: Events[Answer], pages: list[Source]) -> Cited | None:
        """Shows the reply from when a sentence of it is supported. `None` if none ever is."""
        checker = self._checker(pages)
        marked = partial(grounding.marked, with_numbers=len(pages) > 1)
        content, has_ended_one = "", False
        for event in events:
            if isinstance(event, Thinking | PromptProgress):
                self._emit(event)
            elif isinstance(event, Text):
                content += event.text
                # Only the next one's first word tells that a sentence has ended.
                if has_ended_one and event.text.strip():
                    if grounding.answers(claims := checker.begun(content)):
                        self._show(marked(content, claims))
                    has_ended_one = False
                has_ended_one |= not _SENTENCE_ENDS.isdisjoint(event.text)
        # Only the request that combines has several pages, and it is never meant to graft.
        reply = replace(events.answer(), miss=None) if len(pages) > 1 else events.answer()
        self._calls.append(reply)
        if not grounding.answers(claims := checker.whole(content)):
            self._withheld += (claim.text for claim in claims if claim.is_unsupported)
            return None
        return self._cited(marked(content, claims), claims, grounding.pages_cited(claims), reply)

    def _checker(self, pages: list[Source]) -> Checker:
        return Checker(self._question, pages, self._finder.nearness())

    def _show(self, text: str) -> None:
        """`text` goes on from what was shown before."""
        if new := text[len(self._shown) :]:
            self._shown = text
            self._emit(Piece(new))
            self._emit(Text(new))

    def _cited(
        self, text: str, claims: Sequence[Claim], pages: list[Source], reply: Answer | None
    ) -> Cited:
        """`reply` is the request that the text came from, and the figures are those of all."""
        calls = self._calls
        whole = reply or (
            calls[0] if calls else Answer("", "stop", Usage(), None, None, Timings(), None)
        )
        if len(calls) > 1:
            digests = "".join(call.logits_sha256 or "" for call in calls)
            first = calls[0].timings
            whole = replace(
                whole,
                usage=sum((call.usage for call in calls), Usage()),
                logits_sha256=hashlib.sha256(digests.encode()).hexdigest(),
                miss=next((call.miss for call in calls if call.miss), None),
                timings=replace(first, total_s=time.perf_counter() - self._started - first.load_s),
            )
        support = [
            Support(claim.text, quote, page.path, page.location)
            for claim in claims
            for page, quote in claim.quotes
        ]
        unsupported = [claim.text for claim in claims if claim.is_unsupported]
        return Cited(
            **vars(replace(whole, text=text, content=text)),
            sources=pages,
            declined=not support,
            support=support,
            unsupported=unsupported if support else self._withheld,
            read_as=self._question,
            advice=asking.advice_on(self._question, pages),
        )

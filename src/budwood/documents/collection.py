"""One collection of documents, as users hold it."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from budwood.documents import adding, asking
from budwood.documents.adding import Added
from budwood.documents.archive import Archive, Change, Document, Source
from budwood.documents.asking import NOT_FOUND, Cited
from budwood.generation.events import Event, Events, Piece
from budwood.generation.model import Model
from budwood.generation.request import Request, Sampling, Timings, Usage, Warmed
from budwood.generation.session import Session
from budwood.prompt.messages import PromptTooLongError
from budwood.prompt.parts import Text
from budwood.util.defaults import DEFAULT_ANSWER_TOKENS, DEFAULT_PAGES
from budwood.util.errors import InputError
from budwood.util.paths import as_path
from budwood.util.progress import Progress
from budwood.util.text import well_formed

DEFAULT_RESULTS = 5
MAX_QUESTION = 10_000
MAX_PAGES = 20
# Enough to fill each batch, and to have the next page ready when one ends.
_PAGES_AT_ONCE = 4


@dataclass(frozen=True)
class WarmPlan:
    pages: int
    cold_pages: int
    """Those whose blocks are not all stored."""
    cold_tokens: int
    bytes_needed: int


class Documents:
    def __init__(self, model: Model, session: Session, collection: str) -> None:
        self._model, self._session, self._on_progress = model, session, session.on_progress
        self._archive = Archive(session.tenant, collection)

    def add(self, *paths: str | os.PathLike[str]) -> Added:
        """Add files and folders. Again, it takes in edits, and drops files that are gone."""
        return adding.add(self._archive, list(map(_named, paths)), self._apply, self._on_progress)

    def upload(self, name: str, data: bytes, *, replace: bool = True) -> Added:
        """Add a file's content as `upload:NAME`, in place of or beside another of that name."""
        return adding.add_upload(self._archive, name, data, self._apply, replace=replace)

    def list(self) -> Sequence[Document]:
        return self._archive.documents()

    def remove(self, *paths: str | os.PathLike[str]) -> Sequence[Document]:
        """Remove documents, or all under a folder: text, index and blocks. No file is touched."""
        documents, matched, found = self._archive.documents(), set(), []
        # A path as it is listed means that document, whatever is on the disk now.
        listed = {document.path for document in documents}
        named = {Path(path) if os.fspath(path) in listed else _named(path) for path in paths}
        for document in documents:
            if matches := named.intersection(adding.with_parents(Path(document.path))):
                matched |= matches
                found.append(document)
        if unknown := named - matched:
            raise InputError(
                f"The collection {self._archive.collection!r} has nothing from {min(unknown)}. "
                "`budwood docs list` shows the paths."
            )
        for document in found:
            self._apply(self._archive.put(document.path, "", []))
        self._archive.compact()
        return found

    def search(self, query: str, *, results: int = DEFAULT_RESULTS) -> Sequence[Source]:
        """The pages that best match, with no model."""
        return [source for _, source in self._archive.search(_check(query, results))[:results]]

    def ask(
        self,
        question: str,
        *,
        pages: int = DEFAULT_PAGES,
        max_tokens: int = DEFAULT_ANSWER_TOKENS,
        temp: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        think: bool = False,
        fresh: bool = False,
        on_text: Callable[[str], None] | None = None,
        on_event: Callable[[Event], None] = lambda _: None,
    ) -> Cited:
        """Answer from at most `pages` pages. Where none fits, no model is loaded."""
        sampling, question = Sampling(max_tokens, temp, top_p, seed), _check(question, pages)

        def emit(event: Event) -> None:
            on_event(event)
            if on_text and isinstance(event, Piece):
                on_text(event.text)

        sources = asking.choose(question, self._archive.search(question), pages)
        if not sources:
            emit(Piece(NOT_FOUND))
            emit(Text(NOT_FOUND))
            nothing = (Usage(), None, None, Timings(), None)
            return Cited(NOT_FOUND, "stop", *nothing, content=NOT_FOUND, sources=[], declined=True)
        unknown_names = self._archive.unknown(asking.names_in(question))
        while True:
            texts = [source.text for source in sources]
            asked = asking.with_warning(question, unknown_names, texts)
            prompt = asking.prompt_for(texts, asked, think=think)
            try:
                self._model.chunk(prompt, self._session)
                break
            except PromptTooLongError:
                if len(sources) == 1:
                    raise
                sources.pop()
        for path in dict.fromkeys(source.path for source in sources):
            adding.warn_if_outdated(self._archive, path)
        with (
            self._making_blocks([] if fresh else texts, think),
            self._model.generate(Request(prompt, sampling, fresh), self._session) as events,
        ):
            for event in events:
                emit(event)
            answer = events.answer()
        return Cited(**vars(answer), sources=sources, declined=asking.declines(answer.text))

    def warm(self, on_plan: Callable[[WarmPlan], None] = lambda _: None) -> WarmPlan:
        """Make every page's blocks, and return what is left: nothing, unless the store is full.

        `on_plan` hears the cost before it is spent.
        """
        keep: set[bytes] = set()
        plan = self._plan(keep)
        on_plan(plan)
        tokens = 0
        self._on_progress(Progress("Warming", tokens, plan.cold_tokens, "tokens"))
        for warmed in self._warm_pages(keep) if plan.cold_pages else ():
            if warmed.stored_tokens < warmed.tokens:
                break
            tokens += warmed.tokens - warmed.grafted_tokens
            self._on_progress(Progress("Warming", tokens, plan.cold_tokens, "tokens"))
        self._on_progress(Progress("Warming", plan.cold_tokens, plan.cold_tokens, "tokens"))
        return self._plan(set()) if plan.cold_pages else plan

    def _warm_pages(self, keep: set[bytes]) -> Iterator[Warmed]:
        def warm(text: str) -> tuple[contextlib.ExitStack, Events[Warmed]]:
            with contextlib.ExitStack() as making:
                making.enter_context(self._making_blocks([text], think=False))
                events = self._model.warm(asking.prompt_for([text]), self._session, keep)
                making.enter_context(events)
                return making.pop_all(), events

        def finish_oldest() -> Warmed:
            making, events = started.pop(0)
            with making:
                return events.answer()

        started = []
        try:
            for text in self._archive.page_texts():
                if self._model.unstored(asking.prompt_for([text]), self._session)[1]:
                    started.append(warm(text))
                if len(started) >= self._model.room_for(_PAGES_AT_ONCE):
                    yield finish_oldest()
            while started:
                yield finish_oldest()
        finally:
            for making, _ in started:
                making.close()

    def _plan(self, keys: set[bytes]) -> WarmPlan:
        total = sum(document.pages for document in self._archive.documents())
        cold_pages = cold_tokens = size = 0
        instruction = (
            self._model.keys_added(None, asking.prompt_for([]), self._session) if total else []
        )
        for done, text in enumerate(self._archive.page_texts(), 1):
            self._on_progress(Progress("Counting tokens", done, total, "items"))
            try:
                links, cold = self._model.unstored(asking.prompt_for([text]), self._session)
            except PromptTooLongError as error:
                page = " ".join(text.split()[:8])[:60]
                fault = f'The page "{page}…" does not fit the context. Raise --context.'
                raise PromptTooLongError(fault) from error
            # Whatever made them, they must go when the page is removed.
            stored = {link.key for link in links} - {link.key for link in cold}
            if own := stored.difference(instruction):
                self._archive.note_blocks(text, list(own))
            cold_pages += bool(cold)
            uncounted = [link for link in cold if link.key not in keys]
            cold_tokens += sum(len(link.tokens) for link in uncounted)
            size += self._model.state_bytes(uncounted, self._session)
            keys.update(link.key for link in links)
        return WarmPlan(total, cold_pages, cold_tokens, size)

    @contextlib.contextmanager
    def _making_blocks(self, texts: Sequence[str], think: bool) -> Iterator[None]:
        """They are noted first, so that removing a document finds them even after a crash."""
        noted = {}
        for count, text in enumerate(texts):
            before, after = (asking.prompt_for(texts[:n], think=think) for n in (count, count + 1))
            noted[text] = self._model.keys_added(before, after, self._session)
            self._archive.note_blocks(text, noted[text])
        try:
            yield
        finally:
            for text, keys in noted.items():
                self._model.remove_blocks(self._archive.blocks_if_removed(text, keys))

    def _apply(self, change: Change) -> None:
        self._model.remove_blocks(change.unused_blocks)


def _named(path: str | os.PathLike[str]) -> Path:
    if not os.fspath(path):
        raise InputError("A path is empty. Give a file or a folder.")
    return Path(os.path.realpath(as_path(path)))


def _check(question: str, pages: int) -> str:
    if not 0 < len(question.strip()) <= MAX_QUESTION:
        raise InputError(f"A question needs 1 to {MAX_QUESTION:,} characters.")
    if not 1 <= pages <= MAX_PAGES:
        raise InputError(f"The number of pages must be from 1 to {MAX_PAGES}, not {pages}.")
    return well_formed(question.strip(), "The question")

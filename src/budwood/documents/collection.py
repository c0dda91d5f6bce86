"""One collection of documents, as users hold it."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from budwood.documents import adding, asking
from budwood.documents.adding import Added
from budwood.documents.answering import Answering
from budwood.documents.archive import Archive, Change, Document, Source
from budwood.documents.asking import Cited
from budwood.documents.blocks import PageBlocks
from budwood.documents.finding import Finder
from budwood.generation.events import Event, Piece
from budwood.generation.model import Model
from budwood.generation.request import Sampling, Warmed
from budwood.generation.session import Session
from budwood.prompt.messages import Message, PromptTooLongError
from budwood.search.embedder import Embedder
from budwood.util.defaults import DEFAULT_ANSWER_TOKENS
from budwood.util.errors import InputError
from budwood.util.paths import as_path
from budwood.util.progress import Progress
from budwood.util.text import well_formed

DEFAULT_RESULTS = 5
MAX_QUESTION = 10_000
MAX_PAGES = 200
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
    def __init__(
        self, model: Model, session: Session, collection: str, *, embedder: Embedder | None = None
    ) -> None:
        self._model, self._session, self._on_progress = model, session, session.on_progress
        self._archive = Archive(session.tenant, collection)
        self._finder = Finder(self._archive, session, embedder)

    def add(self, *paths: str | os.PathLike[str], embed: bool = True) -> Added:
        """Add files and folders. Again, it takes in edits, and drops files that are gone.

        Their words can be searched before `embed` begins, and stay so if it is interrupted.
        """
        added = adding.add(self._archive, list(map(_named, paths)), self._apply, self._session)
        if embed:
            self._finder.embed_after_adding(added.new_pages)
        return added

    def upload(self, name: str, data: bytes, *, replace: bool = True) -> Added:
        """Add a file's content as `upload:NAME`, in place of or beside another of that name."""
        added = adding.add_upload(
            self._archive, name, data, self._apply, self._session, replace=replace
        )
        self._finder.embed_after_adding(added.new_pages)
        return added

    def list(self) -> Sequence[Document]:
        return self._archive.documents()

    def pages(self, path: str) -> Sequence[Source]:
        """A document's pages in order, or none. `path` is as `list` gives it, and is not opened."""
        return [Source(path, page.location, page.text) for page in self._archive.pages(path)]

    def collections(self) -> dict[str, int]:
        """All collections of this home that have documents, with their numbers of them."""
        counts = {
            name: len(Archive(self._session.tenant, name).documents())
            for name in self._archive.collections()
        }
        return {name: count for name, count in counts.items() if count}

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

    def embed(self) -> int:
        """Embed the pages that lack it, and return how many. It goes on where it was stopped."""
        return self._finder.embed()

    def search(self, query: str, *, results: int = DEFAULT_RESULTS) -> Sequence[Source]:
        """The pages that best match in words and meaning, with no chat model."""
        return [found.source for found in self._finder.find(_check(query, results), results)]

    def ask(
        self,
        question: str,
        *,
        history: Sequence[Message] = (),
        pages: int | None = None,
        max_tokens: int = DEFAULT_ANSWER_TOKENS,
        temp: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        think: bool = False,
        fresh: bool = False,
        on_text: Callable[[str], None] | None = None,
        on_event: Callable[[Event], None] = lambda _: None,
    ) -> Cited:
        """Answer from at most `pages` pages, with the sentences that support the answer.

        `history` is the conversation so far, which a follow-up needs.
        """
        sampling, question = Sampling(max_tokens, temp, top_p, seed), _check(question, pages)
        if not all(isinstance(message, Message) for message in history):
            raise InputError("`history` takes a list of `Message` objects.")
        earlier = [
            Message(message.role, well_formed(message.content, "The conversation"))
            for message in history
            if message.role in ("user", "assistant") and message.content.strip()
        ]

        def emit(event: Event) -> None:
            on_event(event)
            if on_text and isinstance(event, Piece):
                on_text(event.text)

        answering = Answering(
            self._model, self._session, self._finder, sampling, emit, think=think, fresh=fresh
        )
        return answering.answer(question, earlier, pages)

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
        model, session = self._model, self._session
        cold = (
            (text, partial(model.warm, prompt, session, keep))
            for text in self._archive.page_texts()
            if model.unstored(prompt := asking.prompt_for([text]), session)[1]
        )
        blocks = PageBlocks(model, session, self._archive)
        with contextlib.closing(blocks.together(cold, _PAGES_AT_ONCE)) as started:
            yield from (events.answer() for events in started)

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

    def _apply(self, change: Change) -> None:
        self._model.remove_blocks(change.unused_blocks)


def _named(path: str | os.PathLike[str]) -> Path:
    if not os.fspath(path):
        raise InputError("A path is empty. Give a file or a folder.")
    return Path(os.path.realpath(as_path(path)))


def _check(question: str, pages: int | None) -> str:
    if not 0 < len(question.strip()) <= MAX_QUESTION:
        raise InputError(f"A question needs 1 to {MAX_QUESTION:,} characters.")
    if pages is not None and not 1 <= pages <= MAX_PAGES:
        raise InputError(f"The number of pages must be from 1 to {MAX_PAGES}, not {pages}.")
    return well_formed(question.strip(), "The question")

"""Requests on pages, several at a time, whose blocks go when their pages do."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator

from budwood.documents.archive import Archive
from budwood.documents.asking import prompt_for
from budwood.generation.events import Events, Result
from budwood.generation.model import Model
from budwood.generation.session import Session


class PageBlocks:
    def __init__(self, model: Model, session: Session, archive: Archive) -> None:
        self._model, self._session, self._archive = model, session, archive

    def together(
        self,
        requests: Iterable[tuple[str, Callable[[], Events[Result]]]],
        at_once: int,
        *,
        think: bool = False,
        fresh: bool = False,
    ) -> Generator[Events[Result], None, None]:
        """Each request is a page's text and a way to start it. Closing this cancels the rest."""
        started: list[tuple[contextlib.ExitStack, Events[Result]]] = []

        def oldest() -> Iterator[Events[Result]]:
            making, events = started.pop(0)
            with making:
                yield events

        try:
            for text, start in requests:
                with contextlib.ExitStack() as making:
                    if not fresh:
                        making.enter_context(self._noting(text, think))
                    events = making.enter_context(start())
                    started.append((making.pop_all(), events))
                if len(started) >= self._model.room_for(at_once):
                    yield from oldest()
            while started:
                yield from oldest()
        finally:
            for making, _ in started:
                making.close()

    @contextlib.contextmanager
    def _noting(self, text: str, think: bool) -> Iterator[None]:
        """They are noted first, so that removing a document finds them even after a crash."""
        before, after = prompt_for([], think=think), prompt_for([text], think=think)
        keys = self._model.keys_added(before, after, self._session)
        self._archive.note_blocks(text, keys)
        try:
            yield
        finally:
            self._model.remove_blocks(self._archive.blocks_if_removed(text, keys))

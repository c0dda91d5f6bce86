"""What comes back from a request, as one stream."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Event as Flag, get_ident
from typing import Generic, Self, TypeVar

from budwood.engine import CancelledError
from budwood.generation.request import Answer, Logprob, Warmed
from budwood.generation.session import Session
from budwood.prompt.parts import CallPiece, Part
from budwood.util.progress import Progress

_LOOK_EVERY_S = 0.05
Result = TypeVar("Result", Answer, Warmed)


class PromptProgress(Progress):
    """How much of a prompt has been read."""


@dataclass(frozen=True)
class Chunk:
    text: str
    tokens: int
    grafted: bool


@dataclass(frozen=True)
class Explained:
    """Which parts of the prompt were grafted."""

    chunks: list[Chunk]


@dataclass(frozen=True)
class Piece:
    """Some of the reply as the model wrote it, with the markup of thinking and calls."""

    text: str


Event = PromptProgress | Explained | Piece | Part | CallPiece | Logprob | Answer | Warmed


class Channel:
    """Between a generation and its reader. It never blocks, so a slow reader delays nobody."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.items: SimpleQueue[Event | BaseException] = SimpleQueue()
        self.started = self.closed = self.interrupted = False
        """The reader closes it, and a model that is being closed interrupts it."""
        self.ended = Flag()
        self.streamed_by: int | None = None
        """The thread that reads it as a `Stream`."""

    @property
    def cancelled(self) -> bool:
        return self.closed or self.interrupted or self.session.cancel.is_set()


class Events(Generic[Result]):
    """A request's events as they happen. The last is its answer."""

    def __init__(self, channel: Channel, then: Callable[[], None] = lambda: None) -> None:
        self._channel = channel
        self._then = then
        self._result: Result | None = None

    def __iter__(self) -> Iterator[Event]:
        return self

    def __next__(self) -> Event:
        if self._result or self._channel.closed:
            raise StopIteration
        try:
            event = self._receive()
            if isinstance(event, Progress):
                self._channel.session.on_progress(event)
        except BaseException:
            self.close()
            raise
        if isinstance(event, Answer | Warmed):
            self._result = event  # type: ignore[assignment]
            self._then()
        return event

    def answer(self) -> Result:
        """Wait for the end, past the events that have not been read."""
        for _ in self:
            pass
        if self._result is None:
            raise CancelledError("The reply was closed before its end. Ask again.")
        return self._result

    def close(self) -> None:
        """Cancel the request, from any thread. Chunks that are whole stay stored."""
        self._channel.closed = True
        if self._channel.started:
            self._channel.ended.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._channel.closed = True

    def _receive(self) -> Event:
        while not self._channel.cancelled:
            try:
                item = self._channel.items.get(timeout=_LOOK_EVERY_S)
            except Empty:
                continue
            if isinstance(item, BaseException):
                raise item
            return item
        raise CancelledError("The request was cancelled.")


class Stream:
    """A reply in pieces of text. The request is made when the first is asked for."""

    def __init__(
        self, start: Callable[[], Events[Answer]], then: Callable[[Answer], None] = lambda _: None
    ) -> None:
        self._start, self._then = start, then
        self._events: Events[Answer] | None = None
        self._closed = False

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        if not (self._events or self._closed):
            self._events = self._start()
            self._events._channel.streamed_by = get_ident()
        for event in self._events or ():
            if isinstance(event, Piece):
                return event.text
            if isinstance(event, Answer):
                self._then(event)
        raise StopIteration

    def answer(self) -> Answer:
        """The whole answer. What has not been read yet is generated first."""
        for _ in self:
            pass
        if self._events is None:
            raise CancelledError("The reply was closed before its end. Ask again.")
        return self._events.answer()

    def close(self) -> None:
        self._closed = True
        if self._events:
            self._events.close()

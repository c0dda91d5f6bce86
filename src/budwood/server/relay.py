"""Carrying an answer from its thread to the client, whole or as a stream."""

import asyncio
import json
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from budwood.generation.session import Session
from budwood.server.answering import Added, Event, Reply, Started
from budwood.server.refusals import RefusalError, as_refusal, dialect_of
from budwood.server.service import Service

# Reading a long prompt can outlast a client's patience with a silent connection.
PING_EVERY_S = 10.0

Json = dict[str, Any]
Work = Callable[[Session, Callable[[Event], None]], Reply]


class Encoder(ABC):
    """How one API writes one reply: whole, or as the events of a stream."""

    media_type = b"text/event-stream"

    @abstractmethod
    def whole(self, reply: Reply) -> Json: ...

    @abstractmethod
    def start(self, model: str) -> Iterator[str]: ...

    @abstractmethod
    def add(self, part: Added) -> Iterator[str]: ...

    @abstractmethod
    def ping(self) -> Iterator[str]:
        """An event that adds nothing. Agents do not count a comment as a sign of life."""

    @abstractmethod
    def end(self, reply: Reply) -> Iterator[str]: ...

    @abstractmethod
    def fail(self, refusal: RefusalError) -> Iterator[str]: ...

    def streams(self, refusal: RefusalError) -> bool:
        """Whether this comes as an event even where it could still be a status."""
        return False


def event(data: Json, *, named: bool = False) -> str:
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n"


async def cancel_on_leaving(receive: Receive, cancel: threading.Event) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    cancel.set()


class Relay(Response):
    """The work is cancelled when the client leaves. A slow reader never holds up the model."""

    def __init__(self, service: Service, work: Work, encoder: Encoder, *, stream: bool) -> None:
        super().__init__()
        self._service = service
        self._work = work
        self._encoder = encoder
        self._stream = stream
        self._model = ""
        self._begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop, cancel = asyncio.get_running_loop(), threading.Event()
        events: asyncio.Queue[Event | Reply | RefusalError | None] = asyncio.Queue()

        def emit(item: Event | Reply | RefusalError) -> None:
            wanted = self._stream or isinstance(item, Reply | RefusalError)
            if wanted and not loop.is_closed():
                loop.call_soon_threadsafe(events.put_nowait, item)

        def work() -> None:
            try:
                with self._service.session(scope["state"]["tenant"], cancel) as session:
                    reply = self._work(session, emit)
                emit(reply)
            except BaseException as error:
                emit(as_refusal(error))

        async def watch() -> None:
            await cancel_on_leaving(receive, cancel)
            events.put_nowait(None)

        threading.Thread(target=work, name="budwood-request", daemon=True).start()
        watching = asyncio.create_task(watch())
        try:
            last = await self._relay(events, send)
            outcome = "left" if last is None else "200" if isinstance(last, Reply) else last.status
            self._service.metrics.count(str(outcome))
            if isinstance(last, Reply) and not self._stream:
                await JSONResponse(self._encoder.whole(last))(scope, receive, send)
            elif isinstance(last, Reply):
                await self._send(self._encoder.end(last), send, more=False)
            elif last and (self._begun or (self._stream and self._encoder.streams(last))):
                await self._send(self._encoder.fail(last), send, more=False)
            elif last:
                await last.response(dialect_of(scope))(scope, receive, send)
        finally:
            watching.cancel()
            cancel.set()

    async def _relay(
        self, events: "asyncio.Queue[Event | Reply | RefusalError | None]", send: Send
    ) -> Reply | RefusalError | None:
        # From the last bytes sent, since an encoder may hold back what the model writes.
        self._sent_at = time.monotonic()
        while True:
            left_s = self._sent_at + PING_EVERY_S - time.monotonic()
            try:
                async with asyncio.timeout(left_s if self._stream else None):
                    item = await events.get()
            except TimeoutError:
                await self._send(self._encoder.ping(), send)
                continue
            if item is None or isinstance(item, Reply | RefusalError):
                return item
            if isinstance(item, Started):
                self._model = item.model
            else:
                await self._send(self._encoder.add(item), send)

    async def _send(self, texts: Iterator[str], send: Send, *, more: bool = True) -> None:
        """The status waits for the first event, so that most errors can still have their own."""
        start = ""
        if not self._begun:
            self._begun, start = True, "".join(self._encoder.start(self._model))
            headers = [(b"content-type", self._encoder.media_type), (b"x-accel-buffering", b"no")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
        body = (start + "".join(texts)).encode()
        self._sent_at = time.monotonic() if body else self._sent_at
        await send({"type": "http.response.body", "body": body, "more_body": more})

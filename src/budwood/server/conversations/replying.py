"""Replies under way. One goes on when its browser leaves, and any browser may follow it."""

import asyncio
import contextlib
import json
import threading
import time
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass, field
from typing import Any

from budwood import BudwoodError, Progress
from budwood.engine import CancelledError
from budwood.prompt.parts import Text, Thinking
from budwood.server.answering import Answerer, Event
from budwood.server.conversations.kept import Kept
from budwood.server.conversations.turn import Turn, request_for
from budwood.server.markdown import Growing, blocks_of
from budwood.server.refusals import RefusalError, as_refusal, busy
from budwood.server.relay import PING_EVERY_S
from budwood.server.service import Service
from budwood.server.settings import MAX_REPLIES

_SAVE_EVERY_S = 5.0
_FRAME_S = 0.04
# Rendering shares the interpreter with the model's scheduler, and gets a tenth of the time at most.
_REST_PER_WORK = 9
_TOO_LONG = (
    "With this message the conversation has {} tokens, and the model's context holds {}. "
    "Shorten the message, or begin a new conversation. A long text is better added as a document."
)


@dataclass
class Live:
    turn: Turn
    cancel: threading.Event = field(default_factory=threading.Event)
    was_stopped: bool = False
    has_ended: bool = False
    progress: Progress | None = None


class Replies:
    def __init__(self, service: Service, answer: Answerer) -> None:
        self._service, self._answer = service, answer
        self._live: dict[tuple[str, str], Live] = {}
        self._starting: dict[str, threading.Lock] = {}

    def start(self, tenant: str, id: str | None, turn: Turn, instead_of: int | None) -> str:
        """The question is on disk before this gives the conversation's id."""
        with self._starting.setdefault(tenant, threading.Lock()):
            if (tenant, id) in self._live:
                raise RefusalError(409, "A reply is still being written here. Wait, or stop it.")
            if sum(name == tenant for name, _ in list(self._live)) >= MAX_REPLIES:
                raise busy(f"{MAX_REPLIES} replies of yours are being written. Wait for one.", 2)
            with self._service.session(tenant) as session:
                id, earlier = Kept(session.tenant).add(id, turn, instead_of)
            self._live[tenant, id] = live = Live(turn)
        threading.Thread(target=self._run, args=(tenant, id, live, earlier), daemon=True).start()
        return id

    def live(self, tenant: str, id: str) -> Live | None:
        return self._live.get((tenant, id))

    def stop(self, tenant: str, id: str) -> None:
        if live := self.live(tenant, id):
            live.was_stopped = True
            live.cancel.set()

    def _run(self, tenant: str, id: str, live: Live, earlier: list[Turn]) -> None:
        turn, saved_at = live.turn, time.monotonic()

        def on_progress(progress: Progress) -> None:
            live.progress = progress

        def emit(event: Event) -> None:
            nonlocal saved_at
            turn.reply += event.text if isinstance(event, Text) else ""
            turn.thinking += event.text if isinstance(event, Thinking) else ""
            if time.monotonic() > saved_at + _SAVE_EVERY_S:
                # This one only guards against a kill. The last save reports a fault.
                with contextlib.suppress(BudwoodError):
                    kept.save(turn)
                saved_at = time.monotonic()

        try:
            with self._service.session(tenant, live.cancel, on_progress) as session:
                kept, ask = Kept(session.tenant), request_for(turn, earlier).ask()
                outcome = "200"
                try:
                    turn.finish(self._answer(self._service, ask, session, emit))
                except CancelledError:
                    turn.status, outcome = "stopped" if live.was_stopped else "interrupted", "left"
                except Exception as error:
                    refusal = as_refusal(error)
                    turn.status, turn.error, outcome = "failed", str(refusal), str(refusal.status)
                    if refusal.sizes and turn.settings.mode == "chat":
                        turn.error = _TOO_LONG.format(*refusal.sizes)
                self._service.metrics.count(outcome)
                kept.save(turn)
        except Exception as error:
            turn.status, turn.error = "failed", f"This turn was not kept. {as_refusal(error)}"
        finally:
            del self._live[tenant, id]
            live.has_ended = True


def shown(turn: Turn) -> dict[str, Any]:
    """A solution is a value, a program or rows, so it is not read as Markdown."""
    blocks = [] if turn.settings.mode == "library" else blocks_of(turn.reply)
    return turn.model_dump(mode="json") | {"blocks": blocks}


async def frames(live: Live) -> AsyncIterator[str]:
    """Lines of JSON: what has changed since the line before, and last the whole turn."""
    growing, blocks, turn = Growing(), list[str](), live.turn
    seen: tuple[int, int, Progress | None] = (0, 0, None)
    sent_at = time.monotonic()
    while not live.has_ended:
        started = time.monotonic()
        reply, thinking = turn.reply * (turn.settings.mode != "library"), turn.thinking
        now = (len(reply), len(thinking), live.progress)
        if now != seen or started > sent_at + PING_EVERY_S:
            before, blocks = blocks, await asyncio.to_thread(growing.blocks, reply)
            pairs = enumerate(zip(before, blocks, strict=False))
            same = next((at for at, (a, b) in pairs if a != b), min(len(before), len(blocks)))
            frame = {"kept": same, "blocks": blocks[same:], "thinking": thinking[seen[1] :]}
            seen, sent_at = now, time.monotonic()
            yield json.dumps(frame | {"progress": now[2] and asdict(now[2])}) + "\n"
        await asyncio.sleep(min(max(_FRAME_S, (sent_at - started) * _REST_PER_WORK), 1))
    yield json.dumps({"turn": await asyncio.to_thread(shown, turn)}) + "\n"

"""The server's model as replicas on Ray Serve.

The front keeps the keys, the queue and the users' data. A replica runs the same service on the
requests that it is sent, with a home of its own.
"""

import asyncio
import contextlib
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from typing import Any

import ray

from budwood import BudwoodError, InputError
from budwood.cluster.cluster import Cluster
from budwood.cluster.connection import Recipe, connected
from budwood.cluster.routing import Router
from budwood.engine import CancelledError
from budwood.generation.session import Session
from budwood.server.answering import Ask, Event, Reply, Started, answer
from budwood.server.knowing import is_for_knowledge
from budwood.server.models import Models
from budwood.server.refusals import RefusalError, as_refusal
from budwood.server.service import Service
from budwood.server.settings import MAX_IN_FLIGHT, ServerSettings

_LOOK_EVERY_S = 0.1
Refused = tuple[str, dict[str, Any]]


class _Replica:
    def __init__(self, recipe: Recipe, settings: ServerSettings) -> None:
        self._opened = contextlib.ExitStack()
        self._fault = None
        try:
            budwood = self._opened.enter_context(recipe.open())
        except BudwoodError as error:
            self._fault = str(error)
            return
        # The recipe's context was fitted to its own model.
        self._service = Service(Models(budwood._model, context=None), budwood._home, settings)
        self._opened.callback(self._service.close, 3)

    def __del__(self) -> None:
        self._opened.close()

    async def fault(self) -> str | None:
        return self._fault

    async def answer(self, ask: Ask, tenant: str) -> AsyncIterator[Event | Reply | Refused]:
        loop, cancel = asyncio.get_running_loop(), threading.Event()
        events: asyncio.Queue[Event | Reply | Refused] = asyncio.Queue()

        def emit(item: Event | Reply | Refused) -> None:
            loop.call_soon_threadsafe(events.put_nowait, item)

        def work() -> None:
            try:
                if self._fault:
                    raise BudwoodError(self._fault)
                with self._service.session(tenant, cancel) as session:
                    emit(answer(self._service, ask, session, emit))
            except BaseException as error:
                refusal = as_refusal(error)
                emit((str(refusal), vars(refusal)))

        threading.Thread(target=work, daemon=True).start()
        try:
            while not isinstance(item := await events.get(), Reply | tuple):
                yield item
            yield item
        finally:
            cancel.set()


class Replicas:
    def __init__(self, handles: list[Any]) -> None:
        self._handles = handles
        self._router = Router(len(handles))

    def answer(
        self, service: Service, ask: Ask, session: Session, emit: Callable[[Event], None]
    ) -> Reply:
        """Entries and documents are answered at the front, so a removal holds at once."""
        if is_for_knowledge(ask.model):
            return answer(service, ask, session, emit)
        name, failed, begun = service.models.find(ask.model)[0], set[int](), False
        emit(Started(name))
        while not begun and len(failed) < len(self._handles):
            scope = f"{session.tenant.name}\0{name}"
            with self._router.choose(scope, ask.request.prompt, failed) as number:
                try:
                    for item in self._items(number, replace(ask, model=name), session):
                        if isinstance(item, Reply):
                            service.savings.record(session.tenant.name, item.answer)
                            return replace(item, replica=number)
                        begun = True
                        emit(item)
                except (ray.exceptions.RayError, ray.serve.exceptions.RayServeException):
                    failed.add(number)
        raise RefusalError(503, "A replica has failed. Try again.", headers={"Retry-After": "5"})

    def _items(self, number: int, ask: Ask, session: Session) -> Iterator[Event | Reply]:
        stream = self._handles[number].answer.remote(ask, session.tenant.name)
        ended = threading.Event()

        def pass_on_cancellation() -> None:
            while not ended.wait(_LOOK_EVERY_S):
                if session.cancel.is_set():
                    stream.cancel()
                    return

        threading.Thread(target=pass_on_cancellation, daemon=True).start()
        try:
            for item in stream:
                if isinstance(item, tuple):
                    raise RefusalError(message=item[0], **item[1])
                if not isinstance(item, Started):
                    yield item
        finally:
            ended.set()
            if session.cancel.is_set():
                stream.cancel()
                raise CancelledError("The request was cancelled.")
        raise ray.exceptions.RayError("The reply broke off.")


@contextlib.contextmanager
def deployed(front: Cluster, count: int, settings: ServerSettings) -> Iterator[Replicas]:
    """One deployment for each replica, so that the front chooses, and Ray Serve restarts."""
    recipe = front.recipe()
    with connected(front.address):
        from ray import serve

        if count > recipe.places():
            raise InputError(
                f"The cluster has room for {recipe.places()} replicas of {recipe.settings.threads} "
                "threads. Lower --replicas or --threads."
            )
        quiet = {"log_level": "ERROR", "enable_access_log": False}
        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        serve.start(proxy_location="Disabled", logging_config=quiet)
        replica: Any = serve.deployment(
            ray_actor_options=recipe.resources,
            max_ongoing_requests=MAX_IN_FLIGHT,
            graceful_shutdown_wait_loop_s=0.1,
        )(_Replica)
        app = replica.bind(
            recipe, ServerSettings(queue=settings.queue, keep_alive_s=settings.keep_alive_s)
        )
        names = [f"budwood-{os.urandom(4).hex()}-{number}" for number in range(count)]
        try:
            targets = [serve.RunTarget(app, name, route_prefix=None) for name in names]
            handles = serve.run_many(targets)
            for fault in filter(None, [handle.fault.remote().result() for handle in handles]):
                raise BudwoodError(fault)
            yield Replicas([handle.options(stream=True) for handle in handles])
        finally:
            for name in names:
                serve.delete(name)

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

from budwood import Budwood, BudwoodError, InputError
from budwood.cluster.clustered import Clustered
from budwood.cluster.connection import Recipe, connected
from budwood.cluster.routing import Router
from budwood.engine import CancelledError
from budwood.server.answering import Ask, Event, Reply, Started, answer, is_for_knowledge
from budwood.server.models import Models
from budwood.server.refusals import RefusalError, as_refusal
from budwood.server.service import Service
from budwood.server.settings import MAX_IN_FLIGHT, ServerSettings
from budwood.server.turns import Ticket

Refused = tuple[int, str, str | None, dict[str, str] | None]


class _Replica:
    def __init__(self, recipe: Recipe, settings: ServerSettings) -> None:
        self._opened = contextlib.ExitStack()
        self._fault = None
        try:
            budwood = self._opened.enter_context(recipe.open())
        except BudwoodError as error:
            self._fault = str(error)
            return

        def open_other(name: str) -> Budwood:
            plain = replace(recipe.settings, context=None, adapter=None, adapter_scale=1.0)
            return Budwood(name, home=budwood.home, remote=recipe.remote, **vars(plain))

        self._service = Service(Models(budwood, open_other), settings)
        self._opened.callback(self._service.close, 3)

    def __del__(self) -> None:
        self._opened.close()

    async def fault(self) -> str | None:
        return self._fault

    async def answer(self, ask: Ask, tenant: str) -> AsyncIterator[Event | Reply | Refused]:
        loop, ticket = asyncio.get_running_loop(), Ticket(tenant)
        events: asyncio.Queue[Event | Reply | Refused] = asyncio.Queue()

        def emit(item: Event | Reply | Refused) -> None:
            loop.call_soon_threadsafe(events.put_nowait, item)

        def work() -> None:
            try:
                if self._fault:
                    raise BudwoodError(self._fault)
                emit(answer(self._service, ask, ticket, emit))
            except BaseException as error:
                refusal = as_refusal(error)
                emit((refusal.status, str(refusal), refusal.code, refusal.headers))

        threading.Thread(target=work, daemon=True).start()
        try:
            while not isinstance(item := await events.get(), Reply | tuple):
                yield item
            yield item
        finally:
            ticket.cancel()


class Replicas:
    def __init__(self, handles: list[Any]) -> None:
        self._handles = handles
        self._router = Router(len(handles))

    def answer(
        self, service: Service, ask: Ask, ticket: Ticket, emit: Callable[[Event], None]
    ) -> Reply:
        """Entries and documents are answered at the front, so a removal holds at once."""
        if is_for_knowledge(ask.model):
            return answer(service, ask, ticket, emit)
        name, failed, begun = service.models.find(ask.model)[0], set[int](), False
        emit(Started(name))
        with service.holding(ticket):
            while not begun and len(failed) < len(self._handles):
                scope = f"{ticket.tenant}\0{name}"
                with self._router.choose(scope, ask.request.prompt, failed) as number:
                    try:
                        for item in self._items(number, replace(ask, model=name), ticket):
                            if isinstance(item, Reply):
                                service.savings.record(ticket.tenant, item.answer)
                                return replace(item, replica=number)
                            begun = True
                            emit(item)
                    except (ray.exceptions.RayError, ray.serve.exceptions.RayServeException):
                        failed.add(number)
        raise RefusalError(503, "A replica has failed. Try again.", headers={"Retry-After": "5"})

    def _items(self, number: int, ask: Ask, ticket: Ticket) -> Iterator[Event | Reply]:
        stream = self._handles[number].answer.remote(ask, ticket.tenant)
        # Off the caller's thread, since Ray's cancel may block.
        ticket.on_cancel = threading.Thread(target=stream.cancel, daemon=True).start
        try:
            for item in () if ticket.cancelled.is_set() else stream:
                if isinstance(item, tuple):
                    raise RefusalError(*item[:3], headers=item[3])
                if isinstance(item, Reply):
                    ticket.on_cancel = None
                if not isinstance(item, Started):
                    yield item
        finally:
            if ticket.cancelled.is_set():
                stream.cancel()
                raise CancelledError("The request was cancelled.")
        raise ray.exceptions.RayError("The reply broke off.")


@contextlib.contextmanager
def deployed(front: Budwood, count: int, settings: ServerSettings) -> Iterator[Replicas]:
    """One deployment for each replica, so that the front chooses, and Ray Serve restarts."""
    assert isinstance(front, Clustered)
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

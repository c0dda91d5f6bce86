"""`serve`."""

import signal
import sys
from typing import Annotated

from typer import Option

from budwood import Budwood, InputError
from budwood.cli.options import ClusterFlags, with_groups
from budwood.cli.output import bars, note
from budwood.server import settings
from budwood.server.settings import ServerSettings, parse_keep_alive
from budwood.util.extras import needing_extra


@with_groups
def serve(
    *,
    host: Annotated[str, Option(help="Any but loopback needs a key.")] = settings.DEFAULT_HOST,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = (
        settings.DEFAULT_PORT
    ),
    api_key: Annotated[
        list[str] | None,
        Option(
            envvar="BUDWOOD_API_KEY",
            metavar="[NAME=]KEY",
            help="Each is a tenant, with data of its own. May be repeated.",
        ),
    ] = None,
    keep_alive: Annotated[
        str, Option(help="Unload an idle model after this time, or never with forever.")
    ] = settings.DEFAULT_KEEP_ALIVE,
    parallel: Annotated[
        int | None, Option(help="How many requests share a batch. Default: fitted to the memory.")
    ] = None,
    queue: Annotated[
        int, Option(min=0, max=settings.MAX_IN_FLIGHT, help="The most that may wait, for each key.")
    ] = settings.DEFAULT_QUEUE,
    allow_host: Annotated[
        list[str] | None, Option(help="The name of a proxy in front. May be repeated.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(help="A site whose pages may use the API. May be repeated.")
    ] = None,
    replicas: Annotated[
        int | None, Option(min=1, help="With --ray: how many copies of the model. Default: 1.")
    ] = None,
    model: ClusterFlags,
) -> None:
    """Answer OpenAI's, Anthropic's and ollama's APIs, and show a web page."""
    chosen = ServerSettings(
        host,
        port,
        tuple(api_key or ()),
        queue,
        parse_keep_alive(keep_alive),
        tuple(name.lower() for name in allow_host or ()),
        tuple(allow_origin or ()),
    )
    if replicas and not model.ray:
        raise InputError("--replicas needs --ray ADDRESS.")
    with needing_extra("server", "The server"):
        from budwood.server.serving import Server

    def ready() -> None:
        bars.close()
        note(f"Serving {server.service.models.default_id} at {server.url}. The API is under /v1.")
        if chosen.keys:
            note(f"The keys' tenants, in order: {', '.join(server.tenants.names)}.")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until the server takes it over
    with Budwood(**model.given(), parallel=parallel, on_progress=bars) as default:
        cluster, server = model.cluster(default), Server(default, chosen)
        if not cluster:
            server.serve_until_stopped(ready)
            return
        from budwood.cluster.replicas import deployed

        with deployed(cluster, replicas or 1, chosen) as deployment:
            server.serve_until_stopped(ready, deployment.answer)

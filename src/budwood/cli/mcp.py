"""`mcp`."""

import sys
from typing import Annotated

from typer import Option

from budwood import InputError
from budwood.cli.options import Collection, ModelFlags, with_groups
from budwood.mcp.settings import DEFAULT_METHOD_TOOLS, McpSettings
from budwood.util.extras import needing_extra


@with_groups
def mcp(
    *,
    collection: Collection = "default",
    guess: Annotated[
        bool, Option("--guess", help="Let the model write what no entry or method answers.")
    ] = False,
    no_propose: Annotated[
        bool, Option("--no-propose", help="Let the agent add no entries.")
    ] = False,
    method_tools: Annotated[
        int, Option(min=0, help="The most methods to list as tools of their own.")
    ] = DEFAULT_METHOD_TOOLS,
    model: ModelFlags,
) -> None:
    """Serve the library and the documents to an agent, by MCP on stdio.

    No language model is loaded unless --model or --guess is given.
    """
    with needing_extra("mcp", "The MCP server"):
        from budwood.mcp.serving import serve
    if sys.stdout.isatty():
        raise InputError(
            "An agent starts this command, and talks to it through pipes. "
            "To set one up, run for example `claude mcp add budwood -- budwood mcp`."
        )
    settings = McpSettings(
        collection,
        model=bool(model.model),
        guess=guess,
        propose=not no_propose,
        method_tools=method_tools,
        fetch_embedder=bool(model.embedder),
    )
    with model.open() as budwood:
        serve(budwood, settings)

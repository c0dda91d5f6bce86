import contextlib
import json
import os
import queue
import sys

import pytest


class Agent:
    """The official client on a real `budwood mcp`, for tests that are not async."""

    def __init__(self, portal, client, heard):
        self.portal, self.client, self.heard = portal, client, heard

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def call(self, tool, /, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text).keys() <= result.structured_content.keys()
        return result.structured_content

    def error(self, tool, /, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error, result
        [line] = result.content[0].text.splitlines()
        return line


@pytest.fixture
def connect(monkeypatch):
    """`before` is Python that runs first in the server's process."""
    mcp = pytest.importorskip("mcp")
    from anyio.from_thread import start_blocking_portal

    # Any use of the model that was not asked for fails.
    monkeypatch.setenv("BUDWOOD_MODEL", "/no/such/model.gguf")

    def connect(*flags, mode="auto", before=""):
        heard = queue.Queue()

        async def hear(message):
            heard.put(message)

        arguments = ["-c", f"{before}\nimport budwood.__main__", "mcp", *map(str, flags)]
        server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=os.environ)
        client = mcp.Client(server, mode=mode, message_handler=hear, read_timeout_seconds=60)
        stack.enter_context(portal.wrap_async_context_manager(client))
        return Agent(portal, client, heard)

    with start_blocking_portal() as portal, contextlib.ExitStack() as stack:
        yield connect

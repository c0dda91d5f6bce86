import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support import command, until

pytest.importorskip("mcp")

NOISY = """
import ctypes, os
from budwood import Library
def solve(*_, **__):
    print("from Python"), os.write(1, b"from a descriptor\\n"), ctypes.CDLL(None).puts(b"from C")
    raise KeyError("a bug")
Library.solve = solve
import budwood.__main__
"""
STALLING = """
import pathlib, pytest
from budwood.engine.llama import LlamaEngine
from tests.support import until
decode, marks = LlamaEngine._decode, pathlib.Path({!r})
def stalling(engine, feeds, cancel):
    if cancel:
        (marks / "begun").touch(), until(cancel.is_set), (marks / "cancelled").touch()
    return decode(engine, feeds, cancel)
LlamaEngine._decode = stalling
"""


def test_only_the_protocol_reaches_stdout():
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", NOISY, "mcp"], text=True, **pipes) as server:

        def send(method, **more):
            print(
                json.dumps({"jsonrpc": "2.0", "method": method} | more),
                file=server.stdin,
                flush=True,
            )
            return "id" in more and json.loads(server.stdout.readline())["result"]

        assert send("initialize", id=1, params=hello)["serverInfo"]["name"] == "budwood"
        send("notifications/initialized")
        failed = send("tools/call", id=2, params={"name": "solve", "arguments": {"problem": "p"}})
        rest, log = server.communicate(timeout=60)
    assert failed["isError"]
    assert "unexpected KeyError" in failed["content"][0]["text"]
    assert (rest, server.returncode) == ("", 0)
    assert all(noise in log for noise in ("from Python", "from a descriptor", "from C", "a bug"))
    assert "Traceback" not in log


def test_a_cancelled_call_stops_the_model_and_others_go_on(connect, tiny, tmp_path):
    flags = ["--guess", "-m", tiny, "--threads=1", "--context=2048"]
    agent = connect(*flags, before=STALLING.format(str(tmp_path)))
    solving = agent.portal.start_task_soon(agent.client.call_tool, "solve", {"problem": "Why?"})
    until((tmp_path / "begun").exists)
    assert agent.call("search", query="pears")["sources"] == []
    assert not (tmp_path / "cancelled").exists()
    solving.cancel()
    until((tmp_path / "cancelled").exists)
    assert agent.call("methods")["total"] == 0


def test_on_a_terminal_it_says_how_it_is_used():
    screen, terminal = pty.openpty()
    done = subprocess.run(command("mcp"), stdout=terminal, stderr=subprocess.PIPE, timeout=60)
    os.close(screen), os.close(terminal)
    assert done.returncode == 2
    assert b"An agent starts this" in done.stderr

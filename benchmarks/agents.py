"""What `budwood mcp` costs with many methods, through the official client. It needs no model."""

import argparse
import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from random import Random

import psutil

from benchmarks import many_methods
from benchmarks.measuring import BUDWOOD
from benchmarks.setting import Setting
from budwood import Budwood

_SIZES = ("small", "large", "old", "new")
_CALLS = 20


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--methods", type=int, default=2000, help="at most 4,000")


def tools(setting: Setting) -> None:
    things = [f"{size} {thing}" for size in _SIZES for thing in many_methods._THINGS.split()]
    pairs = list(itertools.product(things, many_methods._SERVICES.split()))[: setting.methods]
    with Budwood(home=setting.work, embedder="none") as budwood:
        library = budwood.library()
        for number, pair in enumerate(pairs):
            many_methods._fill(library, number, pair, 2)
        workload = f"{len(library.methods()):,} methods"
    asyncio.run(_as_agent(setting, workload, pairs[0]))


async def _as_agent(setting: Setting, workload: str, pair: tuple[str, str]) -> None:
    import mcp

    env = os.environ | {"BUDWOOD_HOME": str(setting.work), "BUDWOOD_EMBEDDER": "none"}
    command = mcp.StdioServerParameters(command=BUDWOOD[0], args=[*BUDWOOD[1:], "mcp"], env=env)
    started = time.perf_counter()
    async with mcp.Client(command) as client:
        setting.record(workload, "start, ms", 1000 * (time.perf_counter() - started))
        [server] = (one for one in psutil.Process().children() if "mcp" in one.cmdline())
        setting.record(workload, "start, CPU ms", 1000 * sum(server.cpu_times()[:2]))

        @contextlib.contextmanager
        def measured(name: str, times: int = 1) -> Iterator[None]:
            wall, cpu = time.perf_counter(), sum(server.cpu_times()[:4])
            yield
            wall, cpu = time.perf_counter() - wall, sum(server.cpu_times()[:4]) - cpu
            setting.record(workload, f"{name}, ms", 1000 * wall / times)
            setting.record(workload, f"{name}, CPU ms", 1000 * cpu / times)

        async def call(tool: str, **arguments: object) -> dict:
            result = await client.call_tool(tool, arguments)
            setting.expect(not result.is_error, f"{tool}: {result.content}")
            return result.structured_content or {}

        with measured("the first list"):
            listed = await client.list_tools()
        setting.record(workload, "tools listed", len(listed.tools))
        problem, _, answer = many_methods._instance(many_methods._TAUGHT, 0, pair, Random(1))
        method = (await call("solve", problem=problem))["method"]
        for tool, arguments in {
            "solve": {"problem": problem},
            "call": {"method": method, "arguments": {"count": 200, "days": 9}},
            "methods": {"query": " ".join(pair)},
        }.items():
            with measured(tool, _CALLS):
                for _ in range(_CALLS):
                    result = await call(tool, **arguments)
            setting.expect(tool != "solve" or result["answer"] == answer, "A wrong answer.")
        with measured("propose"):
            result = await call("propose", problem="Add 4 to 5.", answer=9, formula="=4+5")
        setting.expect(result["accepted"], "The proposal was refused.")


PARTS = [tools]

"""A real server under real clients. Options that it does not know go to `budwood serve`.

TEXT is any long text, such as a novel. Run it as `python -m benchmarks.server`.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from budwood.models import resolve
from tests.server.support import cached, digest, server_process, user
from tests.templates import HERMES


def tools(count: int) -> list[dict]:
    def tool(verb: str, thing: str) -> dict:
        path = {"type": "string", "description": f"The path of the {thing}, from the root."}
        schema = {"type": "object", "properties": {"path": path}, "required": ["path"]}
        about = f"{verb.title()} one {thing} of the project, and return what came of it."
        function = {"name": f"{verb}_{thing}", "description": about, "parameters": schema}
        return {"type": "function", "function": function}

    verbs, things = ("read", "write", "search", "list", "remove"), ("file", "test", "note", "log")
    return [tool(verb, thing) for verb in verbs for thing in things][:count]


def system_prompt(api, text: str, tokens: int, offered: list[dict]) -> str:
    """The start of `text` that brings a prompt to at least `tokens`."""
    listed = [for_anthropic(tool["function"]) for tool in offered]
    length = tokens
    while True:
        request = {"system": text[:length], "messages": [user("?")], "tools": listed}
        count = api.anthropic.messages.count_tokens(model="default", **request).input_tokens
        if count >= tokens:
            return text[:length]
        length += 2 * (tokens - count) + 4


def for_anthropic(function: dict) -> dict:
    named = {name: function[name] for name in ("name", "description")}
    return named | {"input_schema": function["parameters"]}


def conversation(options: argparse.Namespace, serve) -> None:
    """Twenty turns, with a kill after ten. A model without a template for tools is given one."""
    model, history, equal, read_again, before = options.work / "tools.gguf", [], 0, 0, 0
    script = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", "--chat-template", HERMES]
    subprocess.run([*script, resolve(options.model), model], check=True, capture_output=True)
    for _ in range(2):
        with serve(model) as (_, api):
            request = {"system": system_prompt(api, options.text, 3000, []), "tools": tools(3)}
            request["timeout"] = None  # a fresh run can take minutes
            for _ in range(10):
                history.append(user(f"Name one more person, number {len(history) // 2 + 1}."))
                reply = api.chat(history, max_tokens=12, **request)
                equal += digest(reply) == digest(
                    api.chat(history, max_tokens=12, fresh=True, **request)
                )
                computed = reply.usage.prompt_tokens - cached(reply)
                print(f"{reply.usage.prompt_tokens} tokens, {computed} computed", flush=True)
                read_again, before = (
                    max(read_again, before - cached(reply)),
                    reply.usage.prompt_tokens,
                )
                history.append(reply.choices[0].message)
    print(f"{equal} of 20 equal. At most {read_again} tokens of the turn before were read again.")


def agent(options: argparse.Namespace, serve) -> None:
    """A long prompt with tools. After a restart, the same request, and then another task."""
    for tasks in (["Read the file setup.py."], ["Read the file setup.py.", "List the tests."]):
        with serve(options.model) as (process, api):
            request = {"system": system_prompt(api, options.text, 15000, tools(20))}
            for task in tasks:
                started, cpu = time.perf_counter(), psutil.Process(process.pid).cpu_times
                cpu_before = sum(cpu()[:2])
                reply = api.chat(task, tools=tools(20), max_tokens=1, timeout=None, **request)
                print(
                    f"{cached(reply)} of {reply.usage.prompt_tokens} tokens grafted; "
                    f"{time.perf_counter() - started:.1f} s, "
                    f"{sum(cpu()[:2]) - cpu_before:.1f} CPU s; {digest(reply)[:16]}",
                    flush=True,
                )


def load(options: argparse.Namespace, serve) -> None:
    """Sixteen clients over three APIs. One request in ten is left before its end."""
    systems = [options.text[at * 1000 :][: 40 + 60 * at] for at in range(5)]
    kinds = [
        (system, f"What is {number} and {number}?") for system in systems for number in range(8)
    ]

    def send(number: int) -> bool | None:
        draw = random.Random(number)
        system, question = kind = draw.choice(kinds)
        sampled = {"temperature": 0.8, "extra_body": {"seed": 1}, "model": "default"}
        if number % 10 == 0:
            with api.chat(question, system=system, stream=True, max_tokens=500) as stream:
                next(iter(stream))
            return None
        match draw.randrange(4):
            case 0:
                reply = api.chat(question, system=system, temperature=0.8, seed=1)
            case 1:
                *_, reply = api.chat(question, system=system, temperature=0.8, seed=1, stream=True)
            case 2:
                request = {"instructions": system, "input": question, "max_output_tokens": 4}
                reply = api.openai.responses.create(**request, **sampled)
            case _:
                request = {"system": system, "messages": [user(question)], "max_tokens": 4}
                body = {"seed": 1, "temperature": 0.8}
                reply = api.anthropic.messages.create(model="default", extra_body=body, **request)
        return digest(reply) == solo[kind]

    with serve(options.model) as (process, api), ThreadPoolExecutor(16) as pool:
        solo = {
            (system, question): digest(
                api.chat(question, system=system, temperature=0.8, seed=1, fresh=True)
            )
            for system, question in kinds
        }
        results, megabytes = [], []
        # A client raises on any status but 200, which ends the run.
        for result in pool.map(send, range(1000)):
            results.append(result)
            if len(results) % 200 == 0:
                megabytes.append(psutil.Process(process.pid).memory_info().rss // 10**6)
    counts = (results.count(outcome) for outcome in (True, False, None))
    print("{} equal, {} differ, {} left early.".format(*counts), f"Memory in MB: {megabytes}")


def overhead(options: argparse.Namespace, serve) -> None:
    """A request's time at the client, less the time that the Python API reports for it."""
    with serve(options.model) as (_, api):
        added = []
        for number in range(200):
            body = {"messages": [user(f"Why {number % 5}?")], "max_tokens": 1}
            started = time.perf_counter()
            reply = api.http.post("/v1/chat/completions", json=body).json()
            added.append(time.perf_counter() - started - reply["budwood"]["timings"]["total_s"])
    median, slow = statistics.median(added), statistics.quantiles(added, n=20)[-1]
    print(f"median {1000 * median:.1f} ms, 95th percentile {1000 * slow:.1f} ms")


def main() -> None:
    parts = {part.__name__: part for part in (conversation, agent, load, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("text", type=lambda path: Path(path).read_text())
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as work:
        options.work = Path(work)
        environment = os.environ | {"BUDWOOD_HOME": str(options.work / "home")}
        parts[options.part](options, lambda model: server_process(model, *flags, env=environment))


if __name__ == "__main__":
    main()

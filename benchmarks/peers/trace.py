"""Twenty conversations that share a system prompt and take turns, with two restarts."""

import json
import os
import time

from benchmarks.peers.setting import Setting
from tests.server.support import server_process, user

CONVERSATIONS, STARTS, TURNS_A_START, SYSTEM_CHARACTERS = 20, 3, 2, 8000
# A person reads each reply. Either server may use that time.
PAUSE_S = 0.3


def run(setting: Setting) -> None:
    environment = os.environ | {"BUDWOOD_HOME": str(setting.work / "trace")}
    flags = (f"--threads={setting.threads}", f"--context={setting.context}")

    def ours(turn) -> None:
        with server_process(setting.gguf, *flags, env=environment) as (_, api):
            turn(api.http)

    def theirs(turn) -> None:
        # Else it takes a shared system prompt for the same conversation, and saves no history.
        with setting.llama_server("off", "--slot-prompt-similarity", "0") as client:
            turn(client)

    for name, start in (("Budwood", ours), ("llama-server", theirs))[: 1 + bool(setting.llama)]:
        waited, tokens = _play(setting, start)
        setting.record("the trace, seconds of waiting", name, waited)
    with setting.budwood("trace") as budwood:
        stats = budwood.store.stats()
    setting.record("the trace, MB", "Budwood", stats.bytes / 1e6)
    # A slot file holds the same KV for each token.
    setting.record(
        "the trace, MB", "a slot file each, estimated", stats.bytes / stats.tokens * tokens / 1e6
    )


def _play(setting: Setting, start) -> tuple[float, int]:
    """The waits for first tokens, and the tokens of all conversations at their ends."""
    system = {"role": "system", "content": setting.text[:SYSTEM_CHARACTERS]}
    histories, waits, lengths = [[system] for _ in range(CONVERSATIONS)], [], {}

    def turn(client) -> None:
        for number, history in list(enumerate(histories)) * TURNS_A_START:
            passage = setting.text[SYSTEM_CHARACTERS + 200 * len(waits) :][:150]
            history.append(user(f"Explain: {' '.join(passage.split())}"))
            body = {"messages": history, "max_tokens": 12, "temperature": 0, "stream": True}
            body["stream_options"] = {"include_usage": True}
            started, first, reply = time.perf_counter(), None, ""
            with client.stream("POST", "/v1/chat/completions", json=body, timeout=None) as stream:
                lines = (line for line in stream.iter_lines() if line.startswith("data: {"))
                for chunk in (json.loads(line[6:]) for line in lines):
                    reply += "".join(one["delta"].get("content") or "" for one in chunk["choices"])
                    first = first or (reply and time.perf_counter())
            waits.append((first or time.perf_counter()) - started)
            lengths[number] = chunk["usage"]["total_tokens"]
            history.append({"role": "assistant", "content": reply})
            time.sleep(PAUSE_S)

    for _ in range(STARTS):
        start(turn)
    return sum(waits), sum(lengths.values())

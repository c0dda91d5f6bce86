"""One long prefix, and the wait for the first token of a new question on it."""

import itertools
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.peers.setting import Setting, drop_from_page_cache, read_plainly, seconds
from budwood.graft.request import Message, Prompt

_SUBJECTS = ("people", "places", "plans", "jokes", "ships", "meals", "fears", "names", "days")


@dataclass(frozen=True)
class Question:
    prompt: Prompt
    tokens: list[int]
    shared: int


def run(setting: Setting, size: int) -> None:
    record = partial(setting.record, f"{size:,} tokens, seconds")
    questions = _questions(setting, size)
    _budwood(setting, f"home-{size}", questions, record)
    for flash in ("off", "on") if setting.llama else ():
        _llama_server(setting, flash, questions, record)


def run_python_peers(setting: Setting, size: int) -> None:
    record = partial(setting.record, f"{size:,} tokens, seconds")
    questions = _questions(setting, size)
    _llama_cpp_python(setting, questions, record)
    if not Path(setting.model).is_file():
        _transformers(setting, questions, record)


def against_llama_bench(setting: Setting, size: int) -> None:
    record = partial(setting.record, f"{size:,} tokens, tokens a second")
    questions, steps = _questions(setting, size), 32
    command = [setting.llama / "llama-bench", "-m", setting.gguf, "-t", setting.threads, "-r", 1]
    command += ["-fa", "off,on", "--no-warmup", "-o", "json"]
    for number in range(setting.cold_rounds):
        with setting.budwood(f"bench-{size}-{number}", speculate=False) as budwood:
            answer = budwood.run(next(questions).prompt.messages, max_tokens=steps + 1)
        usage, timings = answer.usage, answer.timings
        record("prefill, Budwood", usage.prompt_tokens / timings.first_token_s)
        decoding = timings.total_s - timings.first_token_s
        record("decode, Budwood", (usage.completion_tokens - 1) / decoding)
        for name, flags in (
            ("prefill", ["-p", size, "-n", 0]),
            ("decode", ["-p", 0, "-n", steps, "-d", size]),
        ):
            done = subprocess.run(list(map(str, command + flags)), capture_output=True, check=True)
            for flash, row in zip(("off", "on"), json.loads(done.stdout), strict=True):
                record(f"{name}, llama-bench, flash {flash}", row["avg_ts"])


def _questions(setting: Setting, size: int) -> Iterator[Question]:
    """Each has at most 32 tokens after the prefix, template included."""
    with setting.budwood("tokens") as budwood:
        grafter = budwood._runner.load()
        vocabulary = grafter.engine.vocabulary
        tokens = vocabulary.encode(setting.text[: 8 * size], special=False)
        around = grafter.prefix(Prompt((Message("user", "?", ("",)),)))
        length = size - sum(len(link.tokens) for link in around)
        text = b"".join(map(vocabulary.piece, tokens[:length])).decode(errors="ignore")
        made = []
        for first, second in itertools.permutations(_SUBJECTS, 2):
            asked = f"{first.title()} and {second}: describe them at length, with all details."
            prompt = Prompt((Message("user", asked, (text,)),))
            shared = sum(len(link.tokens) for link in grafter.prefix(prompt))
            made.append(Question(prompt, grafter.tokenize(prompt).tokens, shared))
            assert len(made[-1].tokens) - shared <= 32
    # So that no two in a row begin with the same word.
    return itertools.cycle(
        sorted(made, key=lambda question: question.prompt.messages[0].content.split()[2])
    )


def _budwood(setting: Setting, home: str, questions: Iterator[Question], record) -> None:
    assert 4 * setting.rounds + setting.cold_rounds < 72, "a question would be found stored"

    def first_token(budwood, *, fresh: bool = False) -> float:
        answer = budwood.run(next(questions).prompt.messages, max_tokens=1, fresh=fresh)
        return answer.timings.first_token_s

    with setting.budwood(home) as budwood:
        record("Budwood, cold, depositing", first_token(budwood))
        for _ in range(setting.cold_rounds):
            record("Budwood, fresh", first_token(budwood, fresh=True))
    files = list((setting.work / home).glob("blocks/*/*.kv"))
    for _ in range(setting.rounds):
        drop_from_page_cache(files)
        record("limit: a plain read, dropped cache", seconds(read_plainly, files))
        record("limit: a plain read, page cache", seconds(read_plainly, files))
        with setting.budwood(home) as budwood:
            record("Budwood, restart, page cache", first_token(budwood))
            record("Budwood, still in the context", first_token(budwood))
            question, engine = next(questions), budwood._runner.load().engine
            assert engine.keep(question.shared)
            asking = seconds(engine.predict, question.tokens[question.shared :])
            record("limit: the question alone", asking)
            engine.reset()
            links = budwood._runner.load().prefix(question.prompt)
            drop_from_page_cache(files)
            record(
                "Budwood, restore alone, dropped cache",
                budwood._runner.load().deposit(links).seconds,
            )
        with setting.budwood(home) as budwood:
            drop_from_page_cache(files)
            record("Budwood, restart, dropped cache", first_token(budwood))


def _llama_server(setting: Setting, flash: str, questions: Iterator[Question], record) -> None:
    name, slot = f"llama-server, flash {flash}", {"filename": "slot.bin"}

    def ask(client, *, warm: bool = True) -> None:
        question = next(questions)
        reply = client.post("/completion", json={"prompt": question.tokens, "n_predict": 1})
        assert (reply.json()["timings"]["cache_n"] >= question.shared) == warm

    def restore_and_ask(client) -> None:
        client.post("/slots/0?action=restore", json=slot).raise_for_status()
        ask(client)

    with setting.llama_server(flash) as client:
        record(f"{name}, cold", seconds(ask, client, warm=False))
        client.post("/slots/0?action=save", json=slot).raise_for_status()
    for _, cache in itertools.product(range(setting.rounds), ("page", "dropped")):
        with setting.llama_server(flash) as client:
            drop_from_page_cache([setting.work / "slot.bin"] * (cache == "dropped"))
            record(f"{name}, slot restore, {cache} cache", seconds(restore_and_ask, client))
            record(f"{name}, in memory", seconds(ask, client))


def _llama_cpp_python(setting: Setting, questions: Iterator[Question], record) -> None:
    import llama_cpp as peer

    for number in range(setting.rounds + 1):
        threads = {"n_threads": setting.threads, "n_threads_batch": setting.threads}
        model = peer.Llama(str(setting.gguf), n_ctx=setting.context, verbose=False, **threads)
        tokens = next(questions).tokens
        model.set_cache(
            peer.LlamaDiskCache(str(setting.work / f"cache-{len(tokens) // 64}"), 10**10)
        )
        # A stream, so that saving the new state, which follows the token, is not counted.
        stream = model.create_completion(tokens, max_tokens=1, stream=True)
        name = "disk cache, page cache" if number else "cold"
        record(f"llama-cpp-python, {name}", seconds(next, stream))
        list(stream)
        model.close()


def _transformers(setting: Setting, questions: Iterator[Question], record) -> None:
    import torch
    from safetensors.torch import load_file, save_file
    from transformers import AutoModelForCausalLM, DynamicCache

    torch.set_num_threads(setting.threads)
    model = AutoModelForCausalLM.from_pretrained(setting.model, dtype=torch.float32)
    file, first = setting.work / "cache.safetensors", next(questions)

    @torch.no_grad()
    def read(tokens: list[int], cache: DynamicCache) -> None:
        model(torch.tensor([tokens]), past_key_values=cache, logits_to_keep=1)

    def restore_and_ask(question: Question) -> None:
        saved, cache = load_file(file), DynamicCache(config=model.config)
        for layer in range(len(saved) // 2):
            cache.update(saved[f"keys{layer}"], saved[f"values{layer}"], layer)
        read(question.tokens[question.shared :], cache)

    cache = DynamicCache(config=model.config)
    record("transformers, float32, cold", seconds(read, first.tokens, cache))
    halves = itertools.product(("keys", "values"), enumerate(cache.layers))
    save_file(
        {
            f"{half}{n}": getattr(layer, half)[:, :, : first.shared].contiguous()
            for half, (n, layer) in halves
        },
        file,
    )
    for _ in range(setting.rounds):
        record(
            "transformers, float32, saved cache, page cache",
            seconds(restore_and_ask, next(questions)),
        )

"""Helpers that tests of several layers share."""

import json
import os
import random
import subprocess
import sys

import pytest

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_WORDS = ["apple", "bud", "the", "graft", "in", "pear", "root", "scion", "stock", "wax", "7", "é"]


on_a_cpu = pytest.mark.skipif("config.getoption('--gpu')", reason="A GPU is never portable.")


def prose(seed, characters=1200):
    """Paragraphs of words. The tiny model has about a token for each character."""
    choose = random.Random(seed)
    text = f"Text {seed}."
    while len(text) < characters:
        text += choose.choice([" "] * 14 + [".\n\n"]) + choose.choice(_WORDS)
    return text


def answer_equal_to_fresh(budwood, prompt="Why?", **options):
    options = {"max_tokens": 4} | options
    answer = budwood.run(prompt, **options)
    fresh = budwood.run(prompt, fresh=True, **options)
    assert fresh.usage.grafted_tokens == 0
    assert (answer.logits_sha256, answer.text) == (fresh.logits_sha256, fresh.text)
    return answer


def hit(budwood, prompt="Why?", **options):
    answer = answer_equal_to_fresh(budwood, prompt, **options)
    assert answer.usage.grafted_tokens > 0
    return answer


def miss(budwood, prompt="Why?", **options):
    answer = answer_equal_to_fresh(budwood, prompt, **options)
    assert answer.usage.grafted_tokens == 0
    return answer


def block_files(home):
    return sorted((home / "blocks").glob("*/*.kv"))


def command(*arguments):
    return [sys.executable, "-m", "budwood", *map(str, arguments)]


def in_new_process(*arguments, piped=b"", env=None, **options):
    return subprocess.run(
        command(*arguments),
        input=piped,
        capture_output=True,
        env=os.environ | (env or {}),
        timeout=300,
        **options,
    )


def run_in_new_process(model, *arguments, **options):
    flags = ("-m", model, "--threads=1", "--max-tokens=4", "--json")
    done = in_new_process("run", *flags, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)

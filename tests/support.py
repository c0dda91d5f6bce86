"""Helpers that tests of several layers share."""

import contextlib
import functools
import json
import os
import random
import subprocess
import sys
import time

import pytest

from budwood.engine.cells import Cells
from budwood.engine.llama import LlamaEngine
from budwood.engine.pages import PagedSequence
from budwood.generation.session import Session
from budwood.home import Tenant

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE_TOKENS = 20
SEQUENCES = PagedSequence, Cells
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
    loaded(budwood).scheduler.forget()  # so that the next hit must come from the disk
    assert (answer.logits_sha256, answer.text) == (fresh.logits_sha256, fresh.text)
    return answer


def hit(budwood, prompt="Why?", **options):
    answer = answer_equal_to_fresh(budwood, prompt, **options)
    has_much = answer.usage.prompt_tokens > 4 * TEMPLATE_TOKENS
    assert answer.usage.grafted_tokens > (TEMPLATE_TOKENS if has_much else 0)
    return answer


def new_text(budwood, prompt="Why?", **options):
    """A miss, but for the template's first tokens, which another text may have stored."""
    answer = answer_equal_to_fresh(budwood, prompt, **options)
    assert answer.usage.grafted_tokens <= TEMPLATE_TOKENS
    assert answer.miss
    return answer


def miss(budwood, prompt="Why?", **options):
    answer = answer_equal_to_fresh(budwood, prompt, **options)
    assert answer.usage.grafted_tokens == 0
    return answer


def loaded(budwood):
    return budwood._model.load(budwood._session)


def chunked(budwood, prompt):
    return budwood._model.chunk(prompt, budwood._session)


def generated(budwood, request, on_token=None, session=None):
    return budwood._model.generate(request, session or budwood._session, on_token).answer()


@contextlib.contextmanager
def as_tenant(budwood, name):
    """A `Budwood` has only the owner's session, so this lends it another."""
    owner, budwood._session = budwood._session, Session(Tenant(budwood.home, name))
    try:
        yield budwood
    finally:
        budwood._session.tenant.close()
        budwood._session = owner


def intercept(monkeypatch, name, fault):
    """Has `fault(method, ...)` stand in for a method of both engines' sequences."""
    for kind in SEQUENCES:
        monkeypatch.setattr(kind, name, functools.partialmethod(_with, fault, getattr(kind, name)))


def _with(sequence, fault, method, *arguments):
    return fault(functools.partial(method, sequence), *arguments)


def stall_past(monkeypatch, tokens):
    """A sequence that has so many gets no more, until its request is cancelled."""
    decode = LlamaEngine._decode

    def stalling(engine, feeds, cancel):
        if cancel and feeds[0].sequence.length >= tokens:
            until(cancel.is_set)
        return decode(engine, feeds, cancel)

    monkeypatch.setattr(LlamaEngine, "_decode", stalling)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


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

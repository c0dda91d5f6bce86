"""What saves time must change nothing else."""

import threading

import pytest
from hypothesis import given, strategies as st

from budwood.engine import CancelledError
from budwood.engine.llama import LlamaEngine
from budwood.generation.request import Request, Sampling
from budwood.generation.sampling import Sampler
from budwood.generation.speculation import Guesser, worth_trying
from budwood.prompt.messages import Message, Prompt
from tests.families import FAMILIES, RECURRENT
from tests.support import SEQUENCES, block_files, chunked, generated, hit, miss, prose
from tests.tiny import write_model


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("m") / "m.gguf", architecture=request.param)


@pytest.fixture
def calls(monkeypatch):
    """The arguments of each call to a method."""

    def watch(name, *owners):
        seen = []
        for owner, method in ((owner, getattr(owner, name)) for owner in owners):
            monkeypatch.setattr(
                owner, name, lambda self, *given, m=method: seen.append(given) or m(self, *given)
            )
        return seen

    return watch


@pytest.mark.parametrize("attention", ["auto", "plain"])
def test_each_guessed_token_gets_the_logits_of_its_own_place(
    start, model, request, monkeypatch, attention
):
    is_recurrent = request.node.callspec.params["model"] in RECURRENT
    budwood, text = start(model, attention=attention), prose(1, 300)
    prompt = Prompt((Message("user", "Why?", (text,)),))
    reply = [5 + byte for byte in f"{text[:60]}!{text[100:160]}?{text[:30]}".encode()]
    asked, batches, steps, decode = chunked(budwood, prompt), [], [], LlamaEngine._decode

    def watched(engine, feeds, cancel):
        ((sequence, tokens, outputs),) = feeds
        batches.append((sequence.length, list(tokens), outputs))
        return decode(engine, feeds, cancel)

    with monkeypatch.context() as patched:
        patched.setattr(Sampler, "_draw", lambda self, _: reply[self._chosen.total()])
        patched.setattr(LlamaEngine, "_decode", watched)
        generated(budwood, Request(prompt, Sampling(len(reply))), lambda r, _: steps.append(+r))
    guessing = [tokens for _, tokens, outputs in batches if outputs]
    assert len(guessing) == len(reply) if is_recurrent else len(guessing) < len(reply) / 2

    # The same batches again. A row counts if all tokens up to its own are the text's.
    whole, rows = [*asked.tokenized.tokens, *reply], {}
    with budwood._model.engine(budwood._session) as engine:
        sequence = engine.sequence()
        for start_at, tokens, outputs in batches:
            assert sequence.length == start_at or sequence.keep(start_at)
            for end, row in enumerate(sequence.predict(tokens, outputs), len(tokens) - outputs + 1):
                if tokens[:end] == whole[start_at : start_at + end]:
                    rows[start_at + end] = row.tobytes()
    first = len(asked.tokenized.tokens)
    assert [step.tobytes() for step in steps] == [rows[at] for at in range(first, len(whole))]


@pytest.mark.parametrize("attention", ["auto", "plain"])
def test_guessing_changes_no_block_and_no_portable_bit(start, model, request, attention):
    is_recurrent = request.node.callspec.params["model"] in RECURRENT
    options = {"texts": [prose(1, 300)], "max_tokens": 60, "logit_bias": {5 + ord("a"): 100}}
    guessing, plain = (start(model, attention=attention, speculate=on) for on in (True, False))
    miss(guessing, **options)
    one, other = hit(guessing, **options), hit(plain, **options)
    assert (one.miss, other.miss) == (None, None), "they share their blocks"
    may_differ = one.exactness == "pinned" and not is_recurrent
    assert (one.fingerprint != other.fingerprint) == may_differ
    assert may_differ or one.logits_sha256 == other.logits_sha256


def test_a_guess_follows_the_longest_match_and_then_the_latest():
    def guessed(text, most=4):
        return bytes(token for token, _ in Guesser(list(text)).chances(most))

    assert guessed(b"pear tree. ear wax. pear") == b" tre"
    assert guessed(b"ab1. ab2. ab") == b"2. a"
    assert guessed(b"ab1. ab2. ab", 0) == b""


def test_a_full_batch_takes_only_the_surest_guesses():
    sure, unsure = [(1, 0.99), (2, 0.98)], [(3, 0.4), (4, 0.01)]
    assert worth_trying([unsure], 1, 9) == [[3]]
    assert worth_trying([sure, unsure], 12, 9) == [[1, 2], []]
    assert worth_trying([sure, unsure], 2, 1) == [[1], []]


def test_guesses_never_pass_the_end_of_the_context(start, monkeypatch):
    monkeypatch.setattr(Sampler, "_draw", lambda *_: 5 + ord("a"))
    answer = start(context=256).run("a" * 200, raw=True)
    assert answer.usage.completion_tokens == 57


@given(st.lists(st.integers(0, 3), min_size=2, max_size=40), st.integers(0, 7))
def test_a_guess_is_what_followed_the_same_token_before(tokens, most):
    guessed = Guesser(tokens).guess(most)
    assert len(guessed) <= most
    assert bytes([tokens[-1], *guessed]) in bytes(tokens)


def test_what_is_in_the_engine_is_kept_and_equals_a_fresh_run(start, model, request, calls):
    budwood, fresh = start(model), start(model)
    # A recurrent state stays in memory only where the next prompt is likely to part.
    can_cut = request.node.callspec.params["model"] not in RECURRENT
    budwood.load(), fresh.load()
    restored = calls("restore", *SEQUENCES)
    for texts in ([1, 2, 3], [1, 2, 4], [1], [1, 5]):
        options = {"texts": [prose(seed, 200) for seed in texts], "max_tokens": 30}
        answer = budwood.run(f"Why {texts}?", **options)
        assert (
            answer.logits_sha256 == fresh.run(f"Why {texts}?", fresh=True, **options).logits_sha256
        )
        assert not can_cut or (answer.usage.grafted_tokens > 200) == (texts != [1, 2, 3])
    assert answer.usage.grafted_tokens > 200
    assert not (can_cut and restored)


def test_a_batch_that_is_broken_off_leaves_what_came_before_it(start, model, monkeypatch):
    budwood, cancel, run = start(model), threading.Event(), LlamaEngine._run_batch
    texts = [prose(1, 200), prose(2, 200)]
    budwood.run("Why?", texts=texts[:1], max_tokens=1)
    with monkeypatch.context() as patched:
        patched.setattr(LlamaEngine, "_run_batch", lambda it, stop: cancel.set() or run(it, stop))
        with pytest.raises(CancelledError):
            budwood.run("Why?", texts=texts, cancel=cancel)
    hit(budwood, texts=texts)


def test_a_block_in_the_engine_is_dropped_with_its_file(budwood, home):
    budwood.run("Why?", system=prose(1), max_tokens=1)
    for file in block_files(home):
        file.unlink()
    assert budwood.run("Why?", system=prose(1), max_tokens=1).usage.grafted_tokens == 0

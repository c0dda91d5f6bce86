"""What evaluation harnesses and editors ask for."""

import gguf
import pytest

from budwood import InputError, Message
from budwood.generation.request import Request, Sampling
from budwood.prompt.messages import Prompt
from tests import tiny as tiny_models
from tests.support import chunked, generated, on_a_cpu, prose

FIM = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]


def raw(text, **fields):
    return Prompt((Message("user", text),), raw=True, **fields)


def by_ids(tokens, **fields):
    prompt = Prompt((), raw=True, token_ids=tuple(tokens))
    return Request(prompt, Sampling(1), logprobs=2, **fields)


def test_token_ids_graft_and_answer_as_their_text(start, tiny):
    budwood = start(tiny)
    first = generated(budwood, Request(raw(prose(1)), Sampling(1)))
    second = generated(budwood, by_ids(chunked(budwood, raw(prose(1))).tokenized.tokens))
    assert second.logits_sha256 == first.logits_sha256
    assert second.usage.grafted_tokens == second.usage.prompt_tokens - 1
    with pytest.raises(InputError, match="token ids"):
        generated(budwood, by_ids([5, 99999]))


@on_a_cpu
def test_a_prompts_logprobs_are_those_of_each_prefix_also_among_other_requests(start, tiny):
    budwood = start(tiny)
    tokens = chunked(budwood, raw(prose(1, 700))).tokenized.tokens
    requests = [by_ids(tokens, echo=True)] * 3 + [Request(raw(prose(2)), Sampling(30))]
    running = [budwood._model.generate(request, budwood._session) for request in requests]
    first, *others, _ = (events.answer() for events in running)
    assert len(first.prompt_logprobs) == len(tokens) - 1
    assert all(other.prompt_logprobs == first.prompt_logprobs for other in others)
    for length in (1, 127, 128, 129, 513, len(tokens) - 1):
        (alone,) = generated(budwood, by_ids(tokens[:length])).logprobs
        assert first.prompt_logprobs[length - 1].likeliest == alone.likeliest
    assert first.logits_sha256 == generated(budwood, by_ids(tokens)).logits_sha256


def test_a_pinned_engine_scores_a_prompt_the_same_each_time(start, tiny):
    budwood = start(tiny, attention="plain")
    first, second = (generated(budwood, by_ids(range(10, 60), echo=True)) for _ in range(2))
    assert [one.token for one in first.prompt_logprobs] == [bytes([n - 5]) for n in range(11, 60)]
    assert first.prompt_logprobs == second.prompt_logprobs


def test_a_suffix_is_set_between_infill_tokens(start, tiny, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no infill tokens"):
        chunked(start(tiny), raw("a", suffix="b"))
    monkeypatch.setattr(tiny_models, "CONTROL", [*tiny_models.CONTROL, *FIM])
    budwood = start(tiny_models.write_model(tmp_path / "code.gguf"))
    prompt = chunked(budwood, raw("def f(", suffix=f"): {FIM[2]}"))
    assert prompt.rendered.text.decode() == f"{FIM[0]}def f({FIM[1]}): {FIM[2]}{FIM[2]}"
    assert [token for token in prompt.tokenized.tokens if token < 6] == [3, 4, 5]


def test_tokens_that_the_file_suppresses_are_never_chosen(start, tiny, tmp_path, monkeypatch):
    letter, add_vocabulary = 5 + ord("a"), tiny_models.add_vocabulary
    options = {"max_tokens": 6, "logit_bias": {letter: 100}}
    assert start(tiny).run("Why?", **options).text == "aaaaaa"

    def suppressing(writer, **settings):
        kinds = gguf.GGUFValueType
        writer.add_key_value("tokenizer.ggml.suppress_tokens", [letter], kinds.ARRAY, kinds.INT32)
        return add_vocabulary(writer, **settings)

    monkeypatch.setattr(tiny_models, "add_vocabulary", suppressing)
    assert (
        "a" not in start(tiny_models.write_model(tmp_path / "m.gguf")).run("Why?", **options).text
    )


def test_a_repeat_penalty_breaks_a_run(start, tiny):
    options = {"max_tokens": 20, "logprobs": 0, "temp": 0.0}
    plain, varied = (start(tiny).run("Why?", repeat_penalty=p, **options) for p in (1, 100))
    assert len({one.token for one in plain.logprobs}) < 20
    assert len({one.token for one in varied.logprobs}) == 20

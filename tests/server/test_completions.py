"""Completions and the tokenizer, as an evaluation harness uses them."""

import pytest

from tests import tiny
from tests.server.support import events, user
from tests.support import prose
from tests.tiny import write_model


def post(api, path="/v1/completions", **body):
    response = api.http.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def tokens(api, **body):
    return post(api, "/tokenize", **body)["tokens"]


def test_a_continuation_is_scored_as_it_was_generated(api):
    prompt = tokens(api, prompt=prose(3, 300), add_special_tokens=False)
    letters = {"logit_bias": {str(5 + ord("q")): 100}, "max_tokens": 3, "logprobs": 1}
    made = post(api, prompt=prompt, **letters)["choices"][0]["logprobs"]["token_logprobs"]
    whole = prompt + tokens(api, prompt="qqq")
    for _ in range(2):  # the second time its blocks are stored
        reply = post(api, prompt=[whole, prompt], echo=True, logprobs=1, max_tokens=1)
        first, second = (choice["logprobs"] for choice in reply["choices"])
        assert first["token_logprobs"][len(prompt) : -1] == made
        assert first["token_logprobs"][: len(prompt)] == second["token_logprobs"][:-1]
        assert (first["token_logprobs"][0], first["top_logprobs"][0]) == (None, None)
    assert reply["choices"][0]["text"].startswith(prose(3, 300) + "qqq")
    assert reply["usage"]["prompt_tokens"] == len(whole) + len(prompt)


def test_the_token_that_ends_a_reply_keeps_its_place(api, says):
    says("")
    (choice,) = post(api, prompt="Pear", echo=True, logprobs=1, max_tokens=1)["choices"]
    assert choice["logprobs"]["tokens"] == [*"Pear", ""]


def test_an_echo_without_a_reply_is_the_same_in_a_stream(api):
    body = {"prompt": "né 🌳!", "echo": True, "logprobs": 0, "max_tokens": 0}
    (choice,) = post(api, **body)["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("né 🌳!", "length")
    assert choice["logprobs"]["text_offset"] == [0, 1, 1, 2, 3, 3, 3, 3, 4]
    first = events(api.http.post("/v1/completions", json=body | {"stream": True}))[0]["choices"][0]
    assert (first["text"], first["logprobs"]) == (choice["text"], choice["logprobs"])


def test_each_prompt_has_its_choices(api):
    options = {"temperature": 1, "max_tokens": 5}
    reply = post(api, prompt=["a", "b"], n=2, seed=1, **options)
    alone = [post(api, prompt=text, seed=seed, **options) for text in "ab" for seed in (1, 2)]
    assert [c["text"] for c in reply["choices"]] == [one["choices"][0]["text"] for one in alone]
    assert reply["usage"]["prompt_tokens"] == 2


def test_what_a_completion_cannot_be(api):
    for body, words in [
        ({"prompt": [99999]}, "token"),
        ({"prompt": [-1]}, "token"),
        ({"prompt": []}, "prompt"),
        ({"prompt": "def f(", "suffix": "):"}, "infill"),
        ({"prompt": [7], "suffix": "):"}, "no suffix"),
        ({"prompt": "a", "best_of": 2}, "best_of"),
        ({"prompt": ["a"] * 257}, "at most 256"),
    ]:
        response = api.http.post("/v1/completions", json=body)
        assert (response.status_code, words in response.text) == (400, True), response.text


def test_a_suffix_is_filled_up_to(serve, tmp_path, monkeypatch):
    infill = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
    monkeypatch.setattr(tiny, "CONTROL", [*tiny.CONTROL, *infill])
    api = serve(write_model(tmp_path / "code.gguf"))
    gap = {"prompt": "def f(", "suffix": "):"}
    spelled = tokens(api, content="{}def f({}):{}".format(*infill))
    wanted = post(api, prompt=spelled, max_tokens=4)["budwood"]["logits_sha256"]
    ollama = post(api, "/api/generate", stream=False, options={"num_predict": 4}, **gap)
    for reply in post(api, max_tokens=4, **gap), ollama:
        assert reply["budwood"]["logits_sha256"] == wanted


def test_the_text_that_is_read_back_is_bounded(api, monkeypatch):
    monkeypatch.setattr("budwood.server.tokenizing.MAX_JSON_BYTES", 2 * len("<|im_end|>"))
    replies = (api.http.post("/detokenize", json={"tokens": [2] * count}) for count in (2, 3))
    assert [reply.status_code for reply in replies] == [200, 400]


def test_tokens_there_and_back(api):
    text = "the 🌳<|im_end|>"
    ids = tokens(api, content=text)
    assert ids[-1] == 2 != tokens(api, content=text, parse_special=False)[-1]
    assert post(api, "/detokenize", tokens=ids) == {"content": text, "prompt": text}
    pieces = [one["piece"] for one in tokens(api, content=text, with_pieces=True)]
    assert pieces[:3] == ["the", " ", [0xF0]]
    counted = post(api, "/tokenize", messages=[user("Why?")])
    assert (counted["count"], counted["max_model_len"]) == (api.chat().usage.prompt_tokens, 8192)
    assert api.http.get("/tokenizer_info").json()["eos_token"] == "<|im_end|>"
    for path, body in [("/detokenize", {"tokens": [2**40]}), ("/tokenize", {})]:
        assert api.http.post(path, json=body).status_code == 400


@pytest.mark.parametrize(("name", "leads"), [("content", False), ("prompt", True)])
def test_the_leading_token_follows_the_server_that_is_imitated(serve, tmp_path, name, leads):
    api = serve(write_model(tmp_path / "m.gguf", sentencepiece=True))
    assert (tokens(api, **{name: "the"})[0] == 0) == leads
    assert (tokens(api, add_special=not leads, **{name: "the"})[0] == 0) != leads

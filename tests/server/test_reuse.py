"""What clients vary between requests must not cost them their prefix."""

import json

import pytest

from budwood.generation.sampling import Sampler
from tests.server.support import TOOLS, TWO_CALLS, cached, digest, user
from tests.support import on_a_cpu, prose
from tests.templates import HERMES
from tests.tiny import write_model

OTHER = {"type": "function", "function": {"name": "almanac", "parameters": {"type": "object"}}}


def test_tools_in_another_order_are_the_same_prompt(api):
    first = api.chat(system=prose(1, 300), tools=[*TOOLS, OTHER])
    again = api.equal_to_fresh(system=prose(1, 300), tools=[OTHER, *TOOLS])
    assert (digest(again), again.budwood["miss"]) == (digest(first), None)


def test_tools_that_may_not_be_called_stay_in_the_prompt_and_are_not_called(api, says, monkeypatch):
    says(TWO_CALLS)
    first, wanted = api.chat(tools=TOOLS, max_tokens=300), Sampler._draw
    assert len(first.choices[0].message.tool_calls) == 2

    def unless_forbidden(sampler, logits):
        token = wanted(sampler, logits)
        return token if logits[token] > float("-inf") else 5 + ord("!")

    monkeypatch.setattr(Sampler, "_draw", unless_forbidden)
    reply = api.equal_to_fresh(tools=TOOLS, tool_choice="none", max_tokens=300)
    assert (reply.usage.prompt_tokens, reply.budwood["miss"]) == (first.usage.prompt_tokens, None)
    assert not reply.choices[0].message.tool_calls
    assert "<tool_call>" not in reply.choices[0].message.content


@on_a_cpu
def test_a_system_prompt_is_grafted_up_to_its_clock(api):
    rules = "".join(f"Rule {n}: water daily.\n" for n in range(12))
    api.chat(system=f"{rules}Now: 08:15:01", max_tokens=1)
    reply = api.chat(system=f"{rules}Now: 08:15:09", max_tokens=1)
    assert digest(reply) == digest(
        api.chat(system=f"{rules}Now: 08:15:09", max_tokens=1, fresh=True)
    )
    assert len(rules) + len("Now: 08:15:0") < cached(reply)
    assert reply.budwood["miss"].startswith('new text: "9')


def test_each_choice_is_the_reply_of_its_own_seed(api):
    options = {"system": prose(1, 300), "temperature": 1, "max_tokens": 12}
    reply = api.chat(n=3, seed=7, **options)
    alone = [api.chat(seed=seed, fresh=True, **options) for seed in (7, 8, 9)]
    assert [digest(choice) for choice in reply.choices] == list(map(digest, alone))
    assert len(set(map(digest, alone))) == 3
    assert [choice.index for choice in reply.choices] == [0, 1, 2]
    assert reply.usage.completion_tokens == sum(one.usage.completion_tokens for one in alone)
    assert all(choice.budwood["usage"]["grafted_tokens"] > 290 for choice in reply.choices[1:])
    texts, reasons = ["", "", ""], []
    for chunk in api.chat(n=3, seed=7, stream=True, **options):
        (choice,) = chunk.choices
        texts[choice.index] += choice.delta.content or ""
        reasons += [choice.index] * bool(choice.finish_reason)
    assert (texts, reasons) == ([one.choices[0].message.content for one in alone], [0, 1, 2])
    raw = {"model": "default", "prompt": "Why", "temperature": 1, "seed": 7}
    pair, (one,) = (
        api.http.post("/v1/completions", json=raw | more).json()["choices"]
        for more in ({"n": 2}, {"seed": 8})
    )
    assert pair[1]["text"] == one["text"]


def test_choices_count_as_one_in_the_queue(serve):
    assert len(serve(queue=0, parallel=1).chat(n=4).choices) == 4


@pytest.mark.parametrize(
    ("door", "said", "wanted"),
    [
        ("library", "```python\nprint(6 * 7)\n```", "42"),
        ("docs", "The quince grows by the barn.", "by the barn"),
    ],
)
def test_thinking_reaches_the_library_and_the_documents(serve, says, tmp_path, door, said, wanted):
    template = "{{ 'Think. ' if enable_thinking }}" + HERMES
    api = serve(write_model(tmp_path / "thinking.gguf", template=template, context=8192))
    api.job("/api/documents", b"The quince grows by the barn.", name="farm.txt")
    says(f"<think>\nHm.\n</think>\n\n{said}")
    asked = {"model": f"budwood/{door}", "max_tokens": 99}
    plain = api.chat([user("Where does the quince grow?")], **asked)
    reply = api.chat([user("Where does the quince grow?")], reasoning_effort="high", **asked)
    assert reply.budwood["prompt_sha256"] != plain.budwood["prompt_sha256"]
    assert reply.choices[0].message.reasoning_content == "Hm."
    assert wanted in (content := reply.choices[0].message.content)
    assert "think" not in json.dumps(content)

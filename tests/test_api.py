"""What the Python API shares with the server: tools, schemas, logprobs, thinking and events."""

import json
import math
import threading

import pytest

from budwood import (
    Answer,
    CancelledError,
    InputError,
    Logprob,
    Message,
    Piece,
    PromptProgress,
    Text,
    Thinking,
    Tool,
    ToolCall,
)
from tests.server.conftest import chat_model, says  # noqa: F401
from tests.server.support import TWO_CALLS, WEATHER
from tests.support import hit, miss, prose

TOOL = Tool("weather", "The forecast.", json.dumps(WEATHER), strict=True)


@pytest.fixture
def budwood(start, chat_model):  # noqa: F811
    return start(chat_model)


def test_events_are_typed_and_add_up_to_the_answer(budwood, says):  # noqa: F811
    says(written := f"<think>\nHm.\n</think>\n\n{TWO_CALLS}")
    tool = Tool("weather", parameters=json.dumps(WEATHER))
    *events, answer = budwood.events("Rain?", tools=[tool], think=True, logprobs=2)

    def of(kind):
        return [event for event in events if isinstance(event, kind)]

    assert isinstance(answer, Answer)
    assert "".join(piece.text for piece in of(Piece)) == answer.text == written
    assert "".join(part.text for part in of(Thinking)) == answer.thinking == "Hm."
    assert "".join(part.text for part in of(Text)) == answer.content == "Looking."
    assert [json.loads(call.arguments)["city"] for call in of(ToolCall)] == ["Oslo", "Lima"]
    assert (tuple(of(ToolCall)), tuple(of(Logprob))) == (answer.tool_calls, answer.logprobs)
    assert len(answer.logprobs) == answer.usage.completion_tokens - 1
    assert 0 < sum(math.exp(value) for _, value in answer.logprobs[0].likeliest) < 1
    assert of(PromptProgress)[-1].done == of(PromptProgress)[-1].total == answer.usage.prompt_tokens


def test_a_forced_call_and_its_result_make_a_loop(budwood):
    (call,) = miss(budwood, tools=[TOOL], tool_choice="weather", max_tokens=99).tool_calls
    assert json.loads(call.arguments).keys() == {"city", "days"}
    history = [Message("user", "Why?"), Message("assistant", "", tool_calls=(call,))]
    hit(budwood, [*history, Message("tool", "Dry.", tool="weather")], tools=[TOOL])


def test_a_reply_keeps_its_schema(budwood):
    answer = miss(budwood, schema=WEATHER, max_tokens=99, temp=1, seed=3)
    assert json.loads(answer.text)["city"] in ("Oslo", "Lima")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tools": [{"name": "x"}]}, "`Tool` objects"),
        ({"tools": [TOOL], "tool_choice": "other"}, "not among the tools"),
        ({"schema": "object"}, "as a dictionary"),
        ({"logprobs": 99}, "from 0 to 20"),
        ({"min_p": 2}, "min_p"),
        ({"logit_bias": {5: math.nan}}, "finite"),
    ],
)
def test_bad_options_are_named(budwood, options, words):
    with pytest.raises(InputError, match=words):
        budwood.run("Why?", **options)


def test_a_cancelled_call_ends_and_the_next_is_equal(budwood):
    cancel = threading.Event()
    stream = budwood.stream("Why?", system=prose(1), cancel=cancel)
    next(stream)
    cancel.set()
    with pytest.raises(CancelledError):
        stream.answer()
    with pytest.raises(CancelledError):
        budwood.library(cancel=cancel).solve("What is 2 and 2?")
    hit(budwood, system=prose(1))

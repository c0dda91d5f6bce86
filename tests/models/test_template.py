import datetime
import types

import pytest

from budwood import InputError
from budwood.models.template import ChatTemplate

TURNS = [
    {"role": "system", "content": "Be brief. "},
    {"role": "user", "content": "{{ 7 * 7 }} 你好\n"},
    {"role": "assistant", "content": "\nHello"},
    {"role": "user", "content": "Again"},
]


@pytest.mark.real_model
@pytest.mark.parametrize("name", ["SmolLM2-135M-Instruct", "SmolLM3-3B"])
def test_rendering_equals_transformers(name, monkeypatch):
    from transformers import AutoTokenizer

    date = datetime.date(2030, 1, 2)
    clock = types.SimpleNamespace(now=lambda: date)
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)
    tokenizer = AutoTokenizer.from_pretrained(f"HuggingFaceTB/{name}")
    template = ChatTemplate(tokenizer.chat_template)
    for messages in (TURNS, TURNS[1:], TURNS[1:2]):
        for think in (False, True):
            expected = tokenizer.apply_chat_template(
                messages,
                add_generation_prompt=True,
                tokenize=False,
                enable_thinking=think,
            )
            assert template.render(messages, think=think, date=date) == expected
            undated = expected.replace("Today Date: 02 January 2030\n", "")
            assert template.render(messages, think=think) == undated


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("A\nDate: {{ strftime_now('%Y') }}\nB", "A\nB"),
        ("<|system|>Date: {{ strftime_now('%Y') }}\nB", "<|system|>Date: \nB"),
        ("Date: {{ strftime_now('%Y') }} {{ messages[3].content }}", "Date:  Again"),
        ("{{ messages[3].content }} {{ strftime_now('%Y') }}", "Again "),
    ],
)
def test_leaving_out_the_date_takes_no_tag_and_no_users_text(source, expected):
    assert ChatTemplate(source).render(TURNS) == expected


@pytest.mark.parametrize(
    "source", ["{% if %}", "{{ raise_exception('No.') }}", "{{ ''.__class__.__mro__ }}"]
)
def test_a_broken_refusing_or_prying_template_is_an_input_error(source):
    with pytest.raises(InputError, match="chat template"):
        ChatTemplate(source).render(TURNS)

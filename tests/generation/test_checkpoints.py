"""Models with recurrent layers, whose state is stored at chosen points only."""

import contextlib
import random
import threading

import pytest

from budwood import BudwoodError, CancelledError, Message
from budwood.engine.llama import LlamaEngine
from budwood.generation.request import Request, Sampling
from budwood.prompt.messages import Prompt, Tool, ToolCall
from budwood.store import BlockStore
from budwood.store.block import header, read_link
from budwood.store.files import BlockFiles
from budwood.store.open_block import OpenBlock
from tests.prompt.test_templates import TRL
from tests.support import (
    answer_equal_to_fresh,
    block_files,
    chunked,
    generated,
    hit,
    loaded,
    miss,
    prose,
    run_in_new_process,
)
from tests.templates import HERMES
from tests.tiny import write_model

SYSTEM = prose(7, 300)
A, B = ({"system": SYSTEM, "texts": [prose(seed)]} for seed in (1, 2))
HEADER = len("|\n|assistant\n")


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    """Its recurrent state is as large as the KV of 536 tokens."""
    path = tmp_path_factory.mktemp("hybrid") / "m.gguf"
    return write_model(path, architecture="nemotron_h", template=HERMES, context=8192)


@pytest.fixture
def budwood(start, hybrid):
    return start(hybrid)


def checkpoints(home):
    """Their files, by the tokens before them."""
    links = ((read_link(file), file) for file in block_files(home))
    return {link.start: file for link, file in links if not link.tokens}


def computed(answer):
    return answer.usage.prompt_tokens - answer.usage.grafted_tokens


def damage(file):
    data = bytearray(file.read_bytes())
    data[-9] ^= 1
    file.write_bytes(data)


def test_a_b_a_restart_a(budwood, hybrid, tmp_path):
    first = miss(budwood, **A)
    assert len(SYSTEM) * 0.9 < hit(budwood, **B).usage.grafted_tokens < len(SYSTEM) + 20
    again = hit(budwood, **A)
    assert (again.logits_sha256, again.miss, computed(again)) == (first.logits_sha256, None, HEADER)
    (tmp_path / "a.txt").write_text(A["texts"][0])
    restarted = run_in_new_process(hybrid, "-s", SYSTEM, "-f", tmp_path / "a.txt", "Why?")
    assert restarted["logits_sha256"] == first.logits_sha256
    assert restarted["usage"]["grafted_tokens"] == again.usage.grafted_tokens


def test_a_long_text_has_few_checkpoints_and_a_change_in_it_grafts_up_to_one(budwood, home):
    text = prose(1, 6000)
    warmed = budwood.warm(texts=[text])
    engine, places = loaded(budwood).engine, sorted(checkpoints(home))
    assert (len(places), places[-1]) == (3, warmed.tokens)
    kv_bytes = budwood.store.stats().bytes - 3 * engine.checkpoint_bytes
    assert 1 < kv_bytes / (warmed.tokens * engine.token_bytes) < 1.1
    assert hit(budwood, texts=[text[:3800] + prose(2, 99)]).usage.grafted_tokens == places[0]


def test_where_two_prompts_parted_the_third_finds_a_checkpoint(budwood):
    first, second, third = ([prose(1, 600), prose(seed, 100)] for seed in (2, 3, 4))
    miss(budwood, texts=first)
    assert miss(budwood, texts=second).miss.startswith('new text: "Text 3')
    assert 550 < hit(budwood, texts=third).usage.grafted_tokens < 640


def test_a_prompt_that_ends_inside_another_says_why_it_missed(budwood):
    turns = [Message(("user", "assistant")[at % 2], prose(at, 60)) for at in range(5)]
    miss(budwood, turns)
    assert miss(budwood, turns[:1]).miss == "no checkpoint"
    assert hit(budwood, turns[:1]).miss is None


@pytest.mark.parametrize("restarts", [False, True])
def test_each_turn_of_a_tool_loop_grafts_the_last(start, hybrid, home, monkeypatch, restarts):
    budwood, fresh, get, read = start(hybrid), start(hybrid), BlockStore.get, []

    def noting(store, link):
        read.append(isinstance(state := get(store, link), memoryview))
        return state

    def turn(*messages):
        prompt = Prompt((Message("system", SYSTEM), *messages), tools=(Tool("look"),))
        answer = generated(budwood, Request(prompt, Sampling(6)))
        expected = generated(fresh, Request(prompt, Sampling(6), fresh=True))
        assert answer.logits_sha256 == expected.logits_sha256
        if restarts:
            budwood.close()
        return answer.usage

    monkeypatch.setattr(BlockStore, "get", noting)
    messages = [Message("user", "Look about, and tell me all that there is to see.")]
    before = turn(*messages)
    opening = before.prompt_tokens - HEADER - len(messages[0].content)
    for seed in range(3):
        call = Message("assistant", "", tool_calls=(ToolCall("look", f'{{"at": {seed}}}'),))
        messages += [call, Message("tool", prose(seed, 200), tool="look")]
        usage = turn(*messages)
        assert usage.grafted_tokens == before.prompt_tokens - HEADER
        before = usage
    assert turn(*messages).grafted_tokens == before.prompt_tokens - HEADER
    assert len(checkpoints(home)) == 5
    assert opening <= turn(Message("user", "Begin anew.")).grafted_tokens < opening + 10
    assert any(read) == restarts


QUESTION, GREETING = Message("user", prose(1, 150)), Message("assistant", prose(2, 150))
LOOP = [
    QUESTION,
    Message("assistant", "", tool_calls=(ToolCall("look", "{}"),), thinking="Hm."),
    Message("tool", prose(3, 150), tool="look"),
]
OTHER, MORE = Message("user", "And now?"), Message("system", prose(4, 150))


@pytest.mark.parametrize(
    ("template", "first", "second", "shared"),
    [
        ("qwen3_5_think", LOOP, [*LOOP, GREETING, OTHER], QUESTION.content),
        ("mistral_medium_3_5", [GREETING, *LOOP], [GREETING, OTHER], "[/AVAILABLE_TOOLS]"),
        ("gptoss", [MORE, *LOOP], [MORE, OTHER], "namespace functions<|end|>"),
    ],
    ids=["thinking is dropped", "tools follow a greeting", "two system messages"],
)
def test_a_real_template_grafts_up_to_where_it_parts(
    start, tmp_path, template, first, second, shared
):
    source = (TRL / f"{template}.jinja").read_text()
    path = write_model(tmp_path / "m", architecture="nemotron_h", template=source, context=4096)
    budwood, options = start(path), {"system": SYSTEM, "tools": [Tool("look")], "think": True}
    miss(budwood, first, **options)
    grafted = hit(budwood, second, **options).usage.grafted_tokens
    prompt = Prompt((Message("system", SYSTEM), *second), think=True, tools=(Tool("look"),))
    pieces = chunked(budwood, prompt).tokenized.pieces
    assert shared.encode() in b"".join(pieces[:grafted])


@pytest.mark.parametrize("fault", [damage, lambda file: file.unlink()], ids=["damaged", "lost"])
def test_each_block_is_made_again_with_the_same_bytes(budwood, home, fault):
    miss(budwood, **A)
    last = checkpoints(home)[max(checkpoints(home))]
    for file in [file for file in block_files(home) if read_link(file).tokens] + [last]:
        content = file.read_bytes()
        fault(file)
        assert answer_equal_to_fresh(budwood, **A).miss == "damaged"
        assert file.read_bytes() == content
    assert hit(budwood, **A).miss is None
    assert budwood.store.check().ok


def test_a_damaged_block_that_cannot_be_removed_is_passed_by(budwood, home, monkeypatch):
    miss(budwood, **A)
    *_, before, last = sorted(checkpoints(home))
    damage(checkpoints(home)[last])
    monkeypatch.setattr(BlockFiles, "drop", lambda *_: None)
    assert hit(budwood, **A).usage.grafted_tokens == before


def test_a_read_that_is_broken_off_inside_a_batch_resumes(start, hybrid, monkeypatch):
    budwood, cancel, run = start(hybrid), threading.Event(), LlamaEngine._run_batch

    class SetSoon(threading.Event):
        asked = 0

        def is_set(self):
            self.asked += 1
            return self.asked > 40 and (cancel.set() or True)

    def breaking_off(engine, stop):
        status = run(engine, SetSoon() if engine._batch.pos[0] > 800 else stop)
        # A GPU finishes its batch.
        return 2 if engine._batch.pos[0] > 800 and not cancel.set() else status

    budwood.load()
    with monkeypatch.context() as patched:
        patched.setattr(LlamaEngine, "_run_batch", breaking_off)
        with pytest.raises(CancelledError):
            budwood.run("Why?", texts=[prose(1, 1800)], cancel=cancel)
    budwood.close()
    assert 800 < hit(start(hybrid), texts=[prose(1, 1800)]).usage.grafted_tokens < 1400


def test_a_pin_keeps_its_checkpoint_and_warming_mends_a_lost_one(budwood, home):
    warmed = budwood.warm(pin="mine", **A)
    checkpoints(home)[warmed.tokens].unlink()
    assert budwood.warm(pin="mine", **A).stored_tokens == warmed.tokens
    hit(budwood, **B)
    budwood.store.set_limit(1)
    assert hit(budwood, "And how?", **A).usage.grafted_tokens == warmed.tokens


def test_many_chats_under_a_small_limit_keep_their_system_prompt(budwood):
    budwood.store.set_limit(5 * loaded(budwood).engine.checkpoint_bytes)
    miss(budwood, prose(0, 40), system=SYSTEM)
    for seed in range(1, 8):
        turns = [Message("user", prose(seed, 40))]
        hit(budwood, turns, system=SYSTEM)
        hit(budwood, [*turns, Message("assistant", "So."), *turns], system=SYSTEM)


@pytest.mark.parametrize("sample", [None, 3])
def test_a_pack_is_verified_with_its_checkpoints(start, budwood, hybrid, home, tmp_path, sample):
    miss(budwood, **A), hit(budwood, **B)
    budwood.sharing().export(tmp_path / "pack")
    other = start(hybrid, home=tmp_path / "other")
    moved = other.sharing().import_(tmp_path / "pack", verify=not sample, verify_sample=sample)
    assert moved.recomputed_blocks == (sample or len(block_files(home)))
    assert hit(other, **A).miss is None


def test_a_forged_checkpoint_is_found_out(start, budwood, hybrid, home, tmp_path):
    warmed = budwood.warm(**A)
    file = checkpoints(home)[warmed.tokens]
    with OpenBlock(file) as block:
        link, state = block.link, bytearray(block.state())
    state[-9] ^= 1
    file.write_bytes(header(link, memoryview(state)) + state)
    budwood.sharing().export(tmp_path / "pack")
    with pytest.raises(BudwoodError, match=f"{link.key.hex()[:12]} is not what this model"):
        start(hybrid, home=tmp_path / "other").sharing().import_(tmp_path / "pack", verify=True)


def test_a_remote_gives_the_last_checkpoint_alone(start, hybrid, tmp_path):
    with start(hybrid, remote=tmp_path / "remote") as first:
        miss(first, **A)
    second = start(hybrid, home=tmp_path / "second", remote=tmp_path / "remote")
    assert hit(second, **A).miss is None
    assert len(checkpoints(tmp_path / "second")) == 1


@pytest.mark.parametrize("architecture", ["mamba", "qwen35", "nemotron_h"])
def test_any_order_of_requests_faults_and_restarts(start, tmp_path, home, architecture):
    model = write_model(tmp_path / "model", architecture=architecture, context=1024)
    budwood, fresh, draw, grafted = start(model), start(model), random.Random(1), 0
    for _ in range(24):
        texts = [prose(draw.randrange(2), 90) for _ in range(draw.choice([1, 3, 5]))]
        turns = [Message(("user", "assistant")[at % 2], text) for at, text in enumerate(texts)]
        options = {"system": draw.choice([SYSTEM, SYSTEM, None]), "max_tokens": 3}
        answer = budwood.run(turns, **options)
        assert answer.logits_sha256 == fresh.run(turns, fresh=True, **options).logits_sha256
        grafted += answer.usage.grafted_tokens > 0
        with contextlib.suppress(IndexError):
            file = draw.choice(block_files(home))
            draw.choice([budwood.close, file.unlink, lambda f=file: damage(f), int, int])()
    assert grafted > 12

"""A portable engine reads in full batches, and its blocks are still those of the schedule."""

import threading

import pytest

from budwood.engine import CancelledError
from budwood.engine.llama import LlamaEngine
from budwood.generation.batching import Batcher
from budwood.generation.request import Request, Sampling
from budwood.generation.session import Session
from budwood.prompt.messages import Message, Prompt
from budwood.store import BlockStore
from budwood.store.block import read_link
from budwood.store.open_block import OpenBlock
from tests.families import FAMILIES
from tests.support import block_files, chunked, generated, hit, loaded, on_a_cpu, prose
from tests.tiny import write_model

pytestmark = on_a_cpu

TEXTS = [prose(1, 300), prose(2, 40), prose(3, 900)]
PROMPT = Prompt((Message("user", "Why?", tuple(TEXTS)),))


@pytest.fixture
def batches(monkeypatch):
    """The size of each."""
    sizes, decode = [], LlamaEngine._decode

    def watched(engine, feeds, cancel):
        sizes.append(sum(len(feed.tokens) for feed in feeds))
        return decode(engine, feeds, cancel)

    monkeypatch.setattr(LlamaEngine, "_decode", watched)
    monkeypatch.setattr(Batcher, "record", lambda *_: None)
    monkeypatch.setattr("budwood.generation.batching._SHARED_STEP_S", 1)
    return sizes


def test_a_cold_read_fills_its_batches_and_a_new_question_takes_one(budwood, batches):
    most = loaded(budwood).engine.max_batch
    batches.clear()
    full, rest = divmod(budwood.run("Why?", texts=TEXTS, max_tokens=1).usage.prompt_tokens, most)
    assert batches == [most] * full + [rest]
    batches.clear()
    usage = budwood.run("And how?", texts=TEXTS, max_tokens=1).usage
    assert batches == [usage.prompt_tokens - usage.grafted_tokens]


def test_a_pinned_engine_takes_each_chunk_as_a_batch(start, batches):
    links = chunked(budwood := start(attention="plain"), PROMPT).links
    batches.clear()
    generated(budwood, Request(PROMPT, Sampling(1)))
    assert batches == [len(link.tokens) for link in links]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_block_holds_what_its_chunk_gives_as_a_batch_of_its_own(start, home, tmp_path, family):
    budwood = start(write_model(tmp_path / "model", architecture=family))
    generated(budwood, Request(PROMPT, Sampling(12)))
    chunks = [file for file in block_files(home) if read_link(file).tokens]
    files = sorted(chunks, key=lambda file: read_link(file).start)
    with budwood._model.engine(budwood._session) as engine:
        has_reply = engine.exactness == "portable"
        assert len(files) == len(budwood._model.loaded.chunker.chunk(PROMPT, "", False).links) - (
            not has_reply
        )
        sequence = engine.sequence()
        for file in files:
            with OpenBlock(file) as block:
                sequence.read(block.link.tokens)
                assert block.state() == sequence.save(block.link.start, block.link.end)


def test_the_first_words_do_not_wait_for_the_disk_but_the_answer_does(start, monkeypatch):
    disk, put = threading.Event(), BlockStore.put
    monkeypatch.setattr(BlockStore, "put", lambda *a, **k: disk.wait(60) and put(*a, **k))
    stream = start().stream("Why?", texts=TEXTS, max_tokens=40)
    assert next(stream)
    assert not start().store.stats().blocks
    disk.set()
    stream.answer()
    assert hit(start(), texts=TEXTS).miss is None


def test_the_last_blocks_are_deposited_if_the_first_token_cancels(budwood, start):
    session = Session(budwood._session.tenant)
    with pytest.raises(CancelledError):
        generated(budwood, Request(PROMPT, Sampling(40)), lambda *_: session.cancel.set(), session)
    assert hit(start(), texts=TEXTS).miss is None

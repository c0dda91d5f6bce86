"""Converted tokenizers against the originals."""

import json
from pathlib import Path

import llama_cpp
import pytest
from gguf import GGUFReader, TokenType
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from budwood.models import resolve
from budwood.models.checkpoint import Checkpoint
from budwood.models.convert.architecture import read_architecture
from budwood.models.convert.writer import write_gguf
from budwood.util.progress import ignore_progress
from tests.models.checkpoints import HARD_TEXTS, TEMPLATE, edit_json, load, refusal


def assert_same_tokens(converted: Path, original: Path, texts: list[str]) -> None:
    ours, theirs = load(converted, vocab_only=True), Tokenizer.from_file(str(original))
    for text in [*texts, "".join(texts)]:
        assert ours.tokenize(text.encode(), add_bos=True, special=True) == theirs.encode(text).ids


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("name", "extras"), [("SmolLM2-135M-Instruct", []), ("SmolLM3-3B", ["chat_template.jinja"])]
)
def test_real_tokenizers(tmp_path, name, extras):
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", *extras]
    paths = {file: Path(hf_hub_download(f"HuggingFaceTB/{name}", file)) for file in files}
    checkpoint = Checkpoint(name, paths.__contains__, paths.__getitem__)
    architecture = read_architecture(checkpoint)
    metadata = architecture.metadata()
    write_gguf(tmp_path / "v.gguf", architecture.name, metadata, [], "", ignore_progress)
    marked = "<|im_start|>user\n hi <think>\n<tool_call>{}</tool_call> <|im_end|>\n"
    # SmolLM2 has no tokens for some of these bytes.
    rare = "a\x04b\x1d\x7f \U0006ffff"
    assert_same_tokens(tmp_path / "v.gguf", paths["tokenizer.json"], [*HARD_TEXTS, marked, rare])
    assert "<|im_start|>" in metadata["tokenizer.chat_template"]


def test_gpt2_splitting(checkpoint):
    texts = [*HARD_TEXTS, "<|start|> a<think>b <|stop|>"]
    assert_same_tokens(resolve(str(checkpoint)), checkpoint / "tokenizer.json", texts)


def test_sentencepiece_with_a_first_token(checkpoint):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Split("▁", "merged_with_next")
    specials = ["<s>", "</s>", "<unk>"]
    trainer = trainers.BpeTrainer(vocab_size=90, special_tokens=specials, show_progress=False)
    tokenizer.train_from_iterator([HARD_TEXTS[0], HARD_TEXTS[4]], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    saved = json.loads(tokenizer.to_str()) | {"pre_tokenizer": None}
    vocabulary = saved["model"]["vocab"]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    (checkpoint / "tokenizer.json").write_text(json.dumps(saved))
    converted = resolve(str(checkpoint))
    assert_same_tokens(converted, checkpoint / "tokenizer.json", [*HARD_TEXTS, "a</s>b </s> c"])
    assert load(converted, vocab_only=True).tokenize(b"a")[0] == 0


def test_token_types(checkpoint):
    fields = GGUFReader(resolve(str(checkpoint))).fields
    tokens, types = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type"))
    kinds = dict(zip(tokens, types, strict=True))
    assert kinds["<|halt|>"] == TokenType.CONTROL
    assert kinds["<think>"] == TokenType.USER_DEFINED
    assert kinds["a"] == TokenType.NORMAL
    assert types[-1] == TokenType.UNUSED


def test_every_end_token_ends_a_reply(checkpoint):
    edit_json(checkpoint / "config.json", eos_token_id=[2, 1])
    edit_json(checkpoint / "generation_config.json", eos_token_id=[3, 4])
    model = load(resolve(str(checkpoint)), vocab_only=True)
    vocabulary = llama_cpp.llama_model_get_vocab(model.model)
    assert [i for i in range(352) if llama_cpp.llama_vocab_is_eog(vocabulary, i)] == [1, 2, 3, 4]
    assert model.token_eos() == 1


def test_where_the_chat_template_comes_from(checkpoint):
    def template() -> str | None:
        field = GGUFReader(resolve(str(checkpoint))).fields.get("tokenizer.chat_template")
        return field and field.contents()

    assert template() == TEMPLATE
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]
    edit_json(checkpoint / "tokenizer_config.json", chat_template=named)
    assert template() == "plain"
    (checkpoint / "chat_template.jinja").write_text("自己的\n", encoding="utf-8")
    assert template() == "自己的\n"
    (checkpoint / "chat_template.jinja").unlink()
    (checkpoint / "tokenizer_config.json").unlink()
    assert template() is None


@pytest.mark.parametrize(
    "change",
    [
        {"normalizer": {"type": "Lowercase"}},
        {"pre_tokenizer": {"type": "Whitespace"}},
        {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}},
        {"model": {"type": "Unigram", "vocab": []}},
        {"added_tokens": [{"id": 352, "content": "<beyond>"}]},
        {"added_tokens": [{"id": 350, "content": "a"}]},
        {"added_tokens": [{"id": 1, "content": "<|stop|>", "rstrip": True}]},
    ],
)
def test_a_tokenizer_that_would_differ_is_refused(checkpoint, change):
    edit_json(checkpoint / "tokenizer.json", **change)
    assert "Use a GGUF" in refusal(checkpoint)

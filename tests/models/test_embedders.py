"""Converted embedders give the tokens of `tokenizers` and the vectors of transformers."""

import collections
import contextlib
import json
import shutil
import struct

import numpy as np
import pytest
from hypothesis import given, strategies
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from budwood.engine import load_encoder
from budwood.models import DEFAULT_EMBEDDER, resolve
from budwood.search.embedder import Embedder
from budwood.util.errors import BudwoodError
from tests.models.checkpoints import HARD_TEXTS, edit_json, refusal

WINDOW = 40
TAGS = ["<s>", "<pad>", "</s>", "<unk>"]
# llama.cpp's WordPiece drops more marks than BERT's, and does not take Hangul apart.
TEXTS = [text for text in HARD_TEXTS if "한" not in text and "ह" not in text]
TEXTS += ["", "Naïve ÄPFEL, 嫁接!", "ﬁne ｆ e\u0301 ☃☃ ☃", "a"]
# One rule's text begins another's, some give spaces, and one gives nothing.
RULES = {"ﬁ": "fi", "ｆ": "f", "e\u0301": "é", "½": "1 / 2", "\t": " ", "\n": " ", "\r": " "}
RULES |= {"\u00a0": " ", "\u2003": " ", "\r\n": " ", "\u200b": ""}


def compiled(rules):
    """As SentencePiece stores them. Each node's children get a block of 256 units."""
    units, blocks, texts = [256 << 10] + [0] * 511, {b"": 256}, b""
    for source, target in rules.items():
        key = source.encode()
        for end in range(1, len(key) + 1):
            at = blocks[key[: end - 1]] ^ key[end - 1]
            if key[:end] not in blocks:
                blocks[key[:end]] = len(units)
                units[at] = (at ^ len(units)) << 10 | key[end - 1]
                units += [0] * 256
        units[at] |= 0x100
        units[blocks[key]] = 1 << 31 | len(texts)
        texts += target.encode() + b"\0"
    return struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + texts


def common_pieces(tokenizer):
    """The trainers of `tokenizers` give another vocabulary on each run."""
    text = tokenizer.normalizer.normalize_str(" ".join(HARD_TEXTS))
    words = [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text)]
    runs = (w[at : at + size] for size in (1, 2, 3) for w in words for at in range(len(w)))
    return collections.Counter(runs).most_common(300)


def word_pieces(lowercase=True):
    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pieces = [mark + piece for piece, _ in common_pieces(tokenizer)[:150] for mark in ("", "##")]
    ids = {piece: number for number, piece in enumerate(TAGS + pieces)}
    tokenizer.model = models.WordPiece(ids, unk_token="<unk>")
    return tokenizer


def unigrams():
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer = normalizers.Precompiled(compiled(RULES))
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    scored = [(piece, min(count, 30) / 4 - 9) for piece, count in common_pieces(tokenizer)]
    tokenizer.model = models.Unigram([(tag, 0) for tag in TAGS] + scored, unk_id=3)
    return tokenizer


KINDS = {
    "bert": ("bert", word_pieces),
    "cased": ("bert", lambda: word_pieces(lowercase=False)),
    "xlm-roberta": ("xlm-roberta", unigrams),
}


def pool_by(folder, *modes):
    settings = {f"pooling_mode_{mode}": True for mode in modes}
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(settings))


def list_modules(folder, *more):
    modules = [("Transformer", ""), ("Pooling", "1_Pooling"), *more]
    listed = [{"type": f"sentence_transformers.models.{k}", "path": path} for k, path in modules]
    (folder / "modules.json").write_text(json.dumps(listed))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each kind's folder, tokenizer and network."""
    import torch
    from transformers import AutoConfig, AutoModel

    torch.set_num_threads(1)
    torch.manual_seed(0)
    found = {}
    for kind, (architecture, start) in KINDS.items():
        folder = tmp_path_factory.mktemp(kind)
        (tokenizer := start()).add_special_tokens(TAGS)
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        tokenizer.save(str(folder / "tokenizer.json"))
        tokenizer.enable_truncation(WINDOW)
        shape = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2}
        shape |= {"vocab_size": 320, "num_hidden_layers": 2, "max_position_embeddings": 64}
        config = AutoConfig.for_model(architecture, initializer_range=0.12, **shape)
        network = AutoModel.from_config(config).eval().requires_grad_(False)
        for parameter in network.parameters():
            # Norms start at one and biases at zero, which would hide their loss.
            parameter += 0.2 * torch.randn_like(parameter) * (parameter.ndim == 1)
        network.save_pretrained(folder)
        (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": WINDOW}))
        (folder / "1_Pooling").mkdir()
        pool_by(folder, "mean_tokens")
        list_modules(folder, ("Normalize", "2_Normalize"))
        found[kind] = folder, tokenizer, network
    return found


@pytest.fixture
def copy(saved, tmp_path, models_folder):
    return lambda kind: shutil.copytree(saved[kind][0], tmp_path / kind)


def opened(name, cache):
    return contextlib.closing(load_encoder([resolve(str(name))], 1, cache))


def distance(name, saved, rows=slice(None)):
    """The worst text's, from the unit vector that transformers gives."""
    import torch

    _, tokenizer, network = saved
    ids = (torch.tensor([tokenizer.encode(text).ids]) for text in TEXTS)
    expected = np.array([network(one).last_hidden_state[0, rows].mean(0).numpy() for one in ids])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    with contextlib.closing(Embedder(str(name), 1)) as embedder:
        return np.linalg.norm(embedder.embed(TEXTS) - expected, axis=1).max()


@pytest.mark.parametrize("kind", KINDS)
def test_the_tokens_and_vectors_are_those_of_the_source(kind, saved, tmp_path):
    folder, tokenizer, _ = saved[kind]
    with opened(folder, tmp_path) as encoder:
        tokens = [encoder.tokens(text) for text in TEXTS]
    assert tokens == [tokenizer.encode(text).ids for text in TEXTS]
    assert (min(map(len, tokens)), max(map(len, tokens))) == (2, WINDOW)
    assert distance(f"{folder}:F16", saved[kind]) < 0.002 < distance(folder, saved[kind]) < 0.04


def test_the_pooling_is_that_of_the_folder_also_after_a_change(saved, copy):
    folder = copy("bert")
    for mode, rows in (("cls_token", slice(1)), ("lasttoken", slice(-1, None))):
        pool_by(folder, mode)
        assert distance(f"{folder}:F16", saved["bert"], rows) < 0.002
    (folder / "modules.json").unlink()
    assert distance(f"{folder}:F16", saved["bert"]) < 0.002


def test_remembered_tables_split_any_text_as_llama_cpp_does(saved, tmp_path, monkeypatch):
    folder = saved["xlm-roberta"][0]
    with opened(folder, tmp_path / "ours") as first:
        identity = first.identity
    monkeypatch.setattr("budwood.engine.unigrams.tables_of", lambda *_: b"")
    with opened(folder, tmp_path / "ours") as ours, opened(folder, tmp_path / "theirs") as theirs:
        assert ours.tokenize.__qualname__ == "Unigrams.tokens"
        assert ours.identity == theirs.identity == identity
        pieces = strategies.sampled_from([*RULES, *" ".join(HARD_TEXTS).split(), " ", "▁", "\0"])

        @given(strategies.lists(pieces | strategies.text(max_size=2), max_size=9).map("".join))
        def compare(text):
            assert ours.tokens(text) == theirs.tokens(text)

        compare()


def test_damaged_tables_are_made_again(saved, tmp_path):
    with opened(saved["xlm-roberta"][0], tmp_path) as encoder:
        before = encoder.embed_first(TEXTS).tobytes()
    tables = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    whole = tables.read_bytes()
    tables.write_bytes(whole[:700] + bytes(1000) + whole[1700:])
    with opened(saved["xlm-roberta"][0], tmp_path) as encoder:
        assert encoder.embed_first(TEXTS).tobytes() == before
    assert tables.read_bytes() == whole


def edit(file, **changes):
    return lambda folder: edit_json(folder / file, **changes)


def write(file, text):
    return lambda folder: (folder / file).write_text(text)


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        ("bert", lambda folder: pool_by(folder, "max_tokens"), "it pools by max_tokens"),
        ("bert", lambda folder: pool_by(folder, "cls_token", "mean_tokens"), "cls_token and mean"),
        ("bert", lambda folder: list_modules(folder, ("Dense", "2_Dense")), "Dense in 2_Dense"),
        ("bert", write("modules.json", "[1]"), "modules.json of"),
        ("bert", edit("config.json", hidden_act="relu"), "its hidden_act is 'relu'"),
        ("bert", edit("config.json", position_embedding_type="relative_key"), "relative_key"),
        ("bert", edit("config.json", architectures=["BertForMaskedLM"]), "its architecture is"),
        ("bert", edit("config.json", vocab_size=10), "does not fit the model's 10 tokens"),
        ("bert", edit("sentence_bert_config.json", max_seq_length=-1), "max_seq_length is -1"),
        ("bert", edit("tokenizer.json", normalizer=None), "as BERT's does"),
        ("bert", edit("tokenizer.json", post_processor=None), "one token at each end"),
        ("bert", edit("tokenizer.json", model={"type": "BPE"}), "not WordPiece or Unigram"),
        (
            "bert",
            write("config_sentence_transformers.json", '{"default_prompt_name": "query"}'),
            "a prompt before every text",
        ),
        ("xlm-roberta", edit("tokenizer.json", normalizer={"type": "NFKC"}), "as XLM-R's does"),
        ("xlm-roberta", edit("sentence_bert_config.json", do_lower_case=True), "as XLM-R's does"),
    ],
)
def test_what_would_give_other_vectors_is_refused_before_the_weights_are_read(
    kind, change, reason, copy
):
    change(folder := copy(kind))
    (folder / "model.safetensors").write_bytes(b"")
    assert reason in refusal(folder)


def test_it_is_fetched_once_and_then_needs_no_hub(saved, hub, monkeypatch):
    hub.publish("Acme/Finder", saved["bert"][0])
    with contextlib.closing(Embedder("Acme/Finder", 1)) as embedder:
        assert (embedder.at_hand(), hub.requests) == (False, [])
        with monkeypatch.context() as offline:
            offline.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
            with pytest.raises(BudwoodError, match="HF_HUB_OFFLINE"):
                embedder.load()
        tasks = set()
        identity = embedder.load(lambda progress: tasks.add(progress.task))
    assert {"Downloading model.safetensors", "Converting Finder to Q8_0"} <= tasks
    hub.requests.clear()
    for name in ("Acme/Finder", str(saved["bert"][0])):
        with contextlib.closing(Embedder(name, 2)) as again:
            assert (again.at_hand(), again.load(), hub.requests) == (True, identity, [])


@pytest.mark.real_model
def test_the_default_embedder_matches_a_meaning_across_languages():
    texts = ["What does delivery cost?", "Wie teuer ist der Versand?", "运费是多少？"]
    with contextlib.closing(Embedder(DEFAULT_EMBEDDER, 1)) as embedder:
        assert embedder.load().startswith("portable")
        vectors = embedder.embed([*texts, "What does the dog eat?"])
    _, german, chinese, other = vectors @ vectors[0]
    assert min(german, chinese) > other + 0.3

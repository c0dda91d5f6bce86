"""Embedders: how near they are to sentence-transformers, what they find, and how long they take."""

import argparse
import contextlib
import itertools
import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path

import numpy as np

from benchmarks.measuring import alternating, in_new_process, seconds
from benchmarks.setting import Setting
from budwood.documents.pages import pages_of
from budwood.documents.readers import Content
from budwood.models import DEFAULT_EMBEDDER
from budwood.models.names import split_quant
from budwood.search.embedder import Embedder
from budwood.search.passages import passages

LANGUAGES = ("en", "de", "zh")
QUESTION = (
    "What would it cost for Acme Limited to have {} units of the blue widget delivered to Berlin "
    "by next Tuesday, with the discount?"
)
HAS_REFERENCE = (
    "import importlib.util as u; raise SystemExit(not u.find_spec('sentence_transformers'))"
)
REFERENCE = """
import json, sys
from sentence_transformers import SentenceTransformer

model, texts = SentenceTransformer(sys.argv[1], device="cpu"), json.load(sys.stdin)
tokens = model.tokenizer(texts, truncation=True, max_length=model.max_seq_length)["input_ids"]
json.dump([tokens, model.encode(texts, normalize_embeddings=True).tolist()], sys.stdout)
"""
LOAD = """
import json, sys, time
from budwood.search.embedder import Embedder

times, embedder = [time.perf_counter()], Embedder(sys.argv[1], int(sys.argv[2]))
import budwood.engine.encoder
for step in (lambda: None, embedder.load, lambda: embedder.embed([sys.argv[3]]), embedder.close):
    step()
    times.append(time.perf_counter())
json.dump(times, sys.stdout)
"""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="holds books/, xquad/ and text2sql/")
    parser.add_argument("embedders", nargs="*", default=[DEFAULT_EMBEDDER])
    parser.add_argument("--texts", type=int, default=100, help="of each language, and pages")
    parser.add_argument("--onnx", type=Path, help="for `pages`: the embedder as an ONNX file")
    parser.add_argument(
        "--python", default=sys.executable, help="an interpreter with sentence-transformers"
    )


def for_each_embedder(part: Callable[[Setting, Embedder, str], None]) -> Callable[[Setting], None]:
    @wraps(part)
    def run(setting: Setting) -> None:
        for name in setting.embedders:
            with contextlib.closing(Embedder(name, setting.threads)) as embedder:
                is_portable = embedder.load().startswith("portable")
                setting.expect(is_portable, f"{name} does not run on the kernels")
                part(setting, embedder, Path(name).name)

    return run


def read_xquad(setting: Setting, language: str) -> tuple[list[str], list[str], list[int]]:
    """Paragraphs, questions, and the paragraph that answers each question."""
    articles = json.loads((setting.data / "xquad" / f"xquad.{language}.json").read_text())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    asked = [(one["question"], at) for at, p in enumerate(paragraphs) for one in p["qas"]]
    return [p["context"] for p in paragraphs], [q for q, _ in asked], [at for _, at in asked]


@for_each_embedder
def agreement(setting: Setting, embedder: Embedder, label: str) -> None:
    if subprocess.run([setting.python, "-c", HAS_REFERENCE]).returncode:
        print("Skipped: give --python one that has sentence-transformers.", file=sys.stderr)
        return
    texts = []
    for paragraphs, questions, _ in (read_xquad(setting, language) for language in LANGUAGES):
        for some, count in ((paragraphs, setting.texts // 5), (questions, setting.texts * 4 // 5)):
            texts += some[:: max(len(some) // max(count, 1), 1)][:count]
    command = [setting.python, "-c", REFERENCE, split_quant(embedder.name)[0]]
    output = subprocess.check_output(command, input=json.dumps(texts), text=True)
    tokens, vectors = json.loads(output)
    ours = [embedder._encoder.tokens(text) for text in texts]
    cosines = (embedder.embed(texts) * np.array(vectors)).sum(axis=1)
    workload = f"{label} against sentence-transformers, {len(texts)} texts"
    setting.record(workload, "equal token ids", sum(map(list.__eq__, ours, tokens)))
    setting.record(workload, "mean cosine", float(cosines.mean()))
    setting.record(workload, "least cosine", float(cosines.min()))


@for_each_embedder
def paragraphs(setting: Setting, embedder: Embedder, label: str) -> None:
    """XQuAD has the same paragraphs and questions in each language."""
    vectors = {}
    for language in LANGUAGES:
        texts, questions, right = read_xquad(setting, language)
        vectors[language] = embedder.embed(texts), embedder.embed(questions)
        for among in dict.fromkeys((language, LANGUAGES[0])):
            found = (vectors[language][1] @ vectors[among][0].T).argmax(axis=1)
            figure = f"{language} questions on {among} paragraphs, right first, %"
            setting.record(f"{label} on XQuAD", figure, 100 * float((found == right).mean()))


@for_each_embedder
def queries(setting: Setting, embedder: Embedder, label: str) -> None:
    """Whether the nearest taught question has the right query. Names stand in for the values."""
    for path in sorted((setting.data / "text2sql").glob("*.json")):
        taught, asked = [], []
        for number, query in enumerate(json.loads(path.read_text())):
            for one in query["sentences"]:
                rows = {"test": asked, "exclude": []}.get(one["question-split"], taught)
                rows.append((one["text"], number))
        (taught_texts, taught_queries), (texts, right) = (
            zip(*r, strict=True) for r in (taught, asked)
        )
        scores = embedder.embed(texts) @ embedder.embed(taught_texts).T
        hits = np.array(taught_queries)[scores.argmax(axis=1)] == right
        counts = np.arange(1, len(hits) + 1)
        surest_first = hits[np.argsort(-scores.max(axis=1), kind="stable")]
        answered = counts[surest_first.cumsum() >= 0.95 * counts].max(initial=0)
        workload = f"{label} on {path.stem}, {len(hits)} questions"
        setting.record(workload, "right query, %", 100 * float(hits.mean()))
        setting.record(workload, "answered while 95% are right, %", 100 * answered / len(hits))


@for_each_embedder
def speed(setting: Setting, embedder: Embedder, label: str) -> None:
    questions = [QUESTION.format(number) for number in range(100, 150)]
    workload = f"{label}, questions of {len(embedder._encoder.tokens(questions[0]))} tokens"
    for _ in range(setting.rounds):
        alone = [1000 * seconds(embedder.embed, [question]) for question in questions]
        setting.record(workload, "one alone, ms", *alone)
        together = seconds(embedder.embed, questions)
        setting.record(workload, "many together, a second", len(questions) / together)
        command = (sys.executable, "-c", LOAD, embedder.name, setting.threads, questions[0])
        finished = in_new_process(setting.work, *command)
        steps = ("importing the engine", "loading", "the first question", "closing")
        for step, took in zip(steps, np.diff(finished.json).tolist(), strict=True):
            setting.record(f"{label}, in a new process", f"{step}, ms", 1000 * took)
        setting.record(f"{label}, in a new process", "peak memory, MB", finished.peak_mb)


@for_each_embedder
def pages(setting: Setting, embedder: Embedder, label: str) -> None:
    """A book's pages, as `add` embeds them. Both sides use our tokenizer."""
    book = min((setting.data / "books").glob("*.txt")).read_text()
    some = list(itertools.islice(pages_of(Content(book, "line")), setting.texts))
    texts = [text for page in some for text in passages(page.text, page.heading)]
    workload, ways = f"{label}, pages a second", {"Budwood": embedder.embed}
    if setting.onnx:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setting.threads
        session = onnxruntime.InferenceSession(setting.onnx, options)
        for size in (1, 16):
            ways[f"ONNX Runtime, batches of {size}"] = partial(_by_onnx, session, embedder, size)
        cosine = (_by_onnx(session, embedder, 1, texts[:1]) @ embedder.embed(texts[:1]).T).item()
        setting.expect(cosine > 0.9, f"{setting.onnx} is another model than {label}")
    for round_ in range(setting.rounds):
        for name in alternating(ways, round_):
            setting.record(workload, name, len(some) / seconds(ways[name], texts))
    for name in list(ways)[1:]:
        setting.ratio(workload, "Budwood", name)


def _by_onnx(session, embedder: Embedder, size: int, texts: list[str]) -> np.ndarray:
    """Sorted by length, so that little is padding. It pools by the mean."""
    rows, vectors = sorted(map(embedder._encoder.tokens, texts), key=len), []
    for batch in (rows[at : at + size] for at in range(0, len(rows), size)):
        ids = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch])
        mask = (np.arange(ids.shape[1]) < np.array([[len(row)] for row in batch])).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        vectors.append((session.run(None, inputs)[0] * mask[..., None]).sum(axis=1))
    return (whole := np.vstack(vectors)) / np.linalg.norm(whole, axis=1, keepdims=True)


PARTS = (agreement, paragraphs, queries, speed, pages)

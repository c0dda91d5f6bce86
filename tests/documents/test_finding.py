import shutil
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

from budwood import CancelledError
from budwood.documents import finding
from budwood.models.names import DEFAULT_DOCUMENT_EMBEDDER, DEFAULT_EMBEDDER
from budwood.search.embedder import Embedder
from tests.frozen.test_formats import FROZEN

# Each stands for one meaning.
SYNONYMS = ["dog hound puppy", "wage salary pay", "quince fruit", "invoice bill", "lorry truck"]


@pytest.fixture
def embedded(monkeypatch):
    """Gives the embedder a sense of those meanings, and lists the texts that it embeds."""
    texts = []

    def embed(_, some):
        texts.extend(some)
        rows = np.zeros((len(some), 64), np.float32)
        for row, text in zip(rows, some, strict=True):
            row[:5] = [any(word in text.lower() for word in s.split()) for s in SYNONYMS]
            row[5 + len(text) % 59] = 0.3
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    monkeypatch.setattr(Embedder, "embed", embed)
    return texts


@pytest.fixture
def budwood(start, tiny_embedder, embedded):
    return start("no-such-model", embedder=tiny_embedder)


def first(documents, query):
    return next((source.text for source in documents.search(query)), None)


def vectors(home):
    with closing(sqlite3.connect(home / "documents.sqlite")) as data:
        return data.execute("SELECT count(*) FROM page_vectors").fetchone()[0]


def test_pages_are_found_by_meaning_and_words_decide_among_them(budwood, start):
    documents, texts = budwood.documents(), ["Dogs stay out.", "Wages: Oslo.", "Wages: Rome."]
    for number, text in enumerate(texts):
        documents.upload(f"{number}.txt", text.encode())
    queries = ("Can I bring my puppy?", "salary in Oslo", "salary in Rome", "Who won?", "?")
    assert [first(documents, query) for query in queries] == [*texts, None, None]
    assert first(start().documents(), queries[0]) is None
    assert first(budwood.documents("other"), queries[0]) is None


def test_an_edit_or_a_removal_elsewhere_takes_the_vectors_along(budwood, start, home, embedded):
    documents, elsewhere = budwood.documents(), start().documents()
    for number in range(70):
        documents.upload(f"{number}.txt", b"A dog.")
    assert first(documents, "puppy") == "A dog."
    elsewhere.remove(*(document.path for document in documents.list()))
    assert vectors(home) == 0
    elsewhere.upload("0.txt", b"A dog gets no wage.")
    del embedded[:]
    assert (first(documents, "puppy"), embedded) == ("A dog gets no wage.", ["A dog gets no wage."])


def test_words_work_at_once_and_embedding_resumes(
    start, tiny_embedder, embedded, tmp_path, monkeypatch, caplog, home
):
    monkeypatch.setattr(finding, "PAGES_WITH_A_QUESTION", 5)
    pages = [f"# Part {number}\n\nA dog{' barks' * 250}." for number in range(50)]
    (tmp_path / "long.md").write_text("\n\n".join(pages))
    cancel, heard = threading.Event(), []

    def on_progress(progress):
        if progress.task == "Embedding":
            heard.append((progress.done, progress.total))
            cancel.set()

    budwood = start(embedder=tiny_embedder, on_progress=on_progress)
    with pytest.raises(CancelledError):
        budwood.documents(cancel=cancel).add(tmp_path / "long.md")
    documents = budwood.documents()
    assert (vectors(home), first(documents, "part 49"), first(documents, "puppy")) == (
        32,
        pages[49],
        None,
    )
    assert caplog.text.count("18 pages are not embedded yet") == 1
    assert documents.add(tmp_path / "long.md").unchanged == 1
    assert (heard, len(embedded)) == ([(0, 50), (0, 18), (18, 18)], 2 * 50)
    assert first(documents, "puppy") in pages


def test_a_page_that_goes_while_it_is_embedded_leaves_no_vector(budwood, start, home, monkeypatch):
    embed = Embedder.embed

    def removing(embedder, texts):
        start().documents().upload("a.txt", b"A wage.")
        return embed(embedder, texts)

    monkeypatch.setattr(Embedder, "embed", removing)
    budwood.documents().upload("a.txt", b"A dog.")
    assert vectors(home) == 0
    assert (first(budwood.documents(), "puppy"), first(budwood.documents(), "pay")) == (
        None,
        "A wage.",
    )


def test_without_the_embedder_words_work_after_one_warning(start, tmp_path, caplog):
    documents = start(embedder=tmp_path / "gone.gguf").documents()
    documents.upload("a.txt", b"A dog.")
    assert (first(documents, "dog"), caplog.text.count("by words alone")) == ("A dog.", 1)


def test_an_embedder_that_arrives_later_needs_no_restart(start, tiny_embedder, embedded, tmp_path):
    documents = start(embedder=tmp_path / "late.gguf").documents()
    documents.upload("a.txt", b"A dog.")
    assert first(documents, "hound") is None
    shutil.copy(tiny_embedder, tmp_path / "late.gguf")
    assert first(documents, "hound") == "A dog."


def test_a_collection_of_the_release_is_found_by_meaning(start, tiny_embedder, embedded, tmp_path):
    home = shutil.copytree(FROZEN / "home", tmp_path / "old")
    assert "barn" in first(start(home=home, embedder=tiny_embedder).documents("farm"), "fruit")


def test_a_skill_is_found_by_meaning(budwood, tmp_path):
    skills = budwood.skills()
    for name, text in (("money", "How to write an invoice."), ("fleet", "How to load the lorry.")):
        (tmp_path / f"{name}.md").write_text(text)
        skills.add(tmp_path / f"{name}.md")
    requests = ("Send the bill.", "Pack a truck.", "Who won?")
    assert [getattr(skills.route(one), "name", None) for one in requests] == [
        "money",
        "fleet",
        None,
    ]
    skills.remove("money")
    assert skills.route(requests[0]) is None


def test_a_ranking_does_not_depend_on_how_the_collection_was_filled(start, tiny_embedder, tmp_path):
    texts, rankings = [f"pear {'bud ' * n} wax {n}" for n in range(40)], []
    for name, order in (("one", texts), ("other", texts[::-1])):
        documents = start(home=tmp_path / name, embedder=tiny_embedder).documents()
        for text in order:
            documents.upload(f"{texts.index(text)}.txt", text.encode())
            documents.search("pears")
        if order is texts:
            documents.upload("gone.txt", b"zzz qqq")
            documents.search("pears")
            documents.remove("upload:gone.txt")
        rankings.append(
            {f.source.text: f.match.nearness for f in documents._finder.find("peer bid wax 7")}
        )
    assert rankings[0] == rankings[1] != {}


def test_a_page_in_a_rare_language_is_not_crowded_out(start, tiny_embedder, monkeypatch):
    def embed(_, texts):
        """English is one direction, dogs another, and each text has a third of its own."""
        rows = np.zeros((len(texts), 64), np.float32)
        for row, text in zip(rows, texts, strict=True):
            row[:2] = "Hund" not in text, 0.85 * ("Hund" in text or "puppy" in text)
            row[2 + len(text) % 62] = 1
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    monkeypatch.setattr(Embedder, "embed", embed)
    monkeypatch.setattr("budwood.search.meaning._floor", lambda _: 0.0)
    documents = start(embedder=tiny_embedder).documents()
    for number, text in enumerate(["Ein Hund.", *("Rain" + "!" * n for n in range(10, 40))]):
        documents.upload(f"{number}.txt", text.encode())
    assert first(documents, "puppy") == "Ein Hund."
    monkeypatch.setattr("budwood.search.retriever._DISCOUNT", 0.0)
    assert first(documents, "puppy").startswith("Rain")


def test_documents_have_a_default_embedder_of_their_own_and_one_that_is_named_serves_all(
    start, monkeypatch
):
    def names(budwood):
        return budwood.library()._catalog.embedder.name, budwood.documents()._finder._embedder.name

    monkeypatch.delenv("BUDWOOD_EMBEDDER")
    assert names(start()) == (DEFAULT_EMBEDDER, DEFAULT_DOCUMENT_EMBEDDER)
    assert names(start(embedder=DEFAULT_EMBEDDER)) == (DEFAULT_EMBEDDER, DEFAULT_EMBEDDER)

import math

import httpx2
import numpy as np
import openai
import pytest

from budwood.search.embedder import Embedder
from tests.support import until
from tests.tiny import write_embedder

TEXTS = ["Pears ripen.", "Quinces keep."]


@pytest.fixture
def api(serve, tiny_embedder):
    return serve(embedder=tiny_embedder)


def vectors(api, texts=TEXTS, model="text-embedding-3-small", **options):
    reply = api.openai.embeddings.create(model=model, input=texts, **options)
    return [one.embedding for one in reply.data]


def test_every_route_gives_the_embedders_own_bits(api, tiny_embedder):
    embedder = Embedder(str(tiny_embedder), 1)
    wanted = embedder.embed(TEXTS).tolist()
    embedder.close()
    assert vectors(api) == vectors(api, model="embedder", encoding_format="float") == wanted
    ollama = api.http.post("/api/embed", json={"model": "embedder:latest", "input": TEXTS}).json()
    assert (ollama["embeddings"], ollama["prompt_eval_count"]) == (wanted, 27)
    assert (
        api.http.post("/api/embeddings", json={"prompt": TEXTS[1]}).json()["embedding"] == wanted[1]
    )
    (short,) = vectors(api, TEXTS[0], dimensions=4)
    assert np.allclose(short, np.array(wanted[0][:4]) / math.hypot(*wanted[0][:4]))


def test_a_long_text_is_cut_only_where_that_is_asked_for(api):
    fits, too_long = "a " * 510, "a " * 511
    assert vectors(api, fits)
    with pytest.raises(openai.BadRequestError, match=r"512 tokens.*513 tokens"):
        vectors(api, too_long)
    cut = api.http.post("/api/embed", json={"input": [fits, too_long]}).json()
    assert (cut["embeddings"][0], cut["budwood"]["truncated"]) == (cut["embeddings"][1], [1])


def test_another_embedder_that_is_here_and_one_that_is_not(api, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / ".lmstudio/models/maker/other").mkdir(parents=True)
    write_embedder(folder / "other.gguf", seed=1)
    *_, own, name = [model["name"] for model in api.http.get("/api/tags").json()["models"]]
    assert (own, name in api.http.get("/v1/models").text) == ("embedder", False)
    shown = api.http.post("/api/show", json={"model": "", "name": name}).json()
    assert shown["capabilities"] == ["embedding"]
    assert vectors(api, model=name) != vectors(api)
    with pytest.raises(openai.NotFoundError):
        vectors(api, model="nomic-embed-text")
    with pytest.raises(openai.BadRequestError, match="takes texts"):
        vectors(api, [[1, 2]])


def test_no_request_downloads_an_embedder(serve):
    with pytest.raises(openai.NotFoundError, match="budwood pull maker/absent"):
        vectors(serve(embedder="maker/absent"))
    with pytest.raises(openai.NotFoundError, match="--embedder"):
        vectors(serve())


def test_embedding_stops_when_its_client_leaves(api, monkeypatch):
    sessions, batches, embed = api.server.service._open, [], Embedder.embed

    def held(self, texts):
        batches.append(texts)
        until(lambda: all(session.cancel.is_set() for session in sessions))
        return embed(self, texts)

    vectors(api)
    monkeypatch.setattr(Embedder, "embed", held)
    with pytest.raises(httpx2.ReadTimeout):
        api.http.post("/v1/embeddings", json={"input": TEXTS * 50}, timeout=0.5)
    until(lambda: not sessions)
    assert len(batches) <= 1

import contextlib
import sqlite3
import threading

import pytest

from budwood import Documents, Progress
from budwood.generation.model import Model
from budwood.generation.sampling import Sampler
from budwood.server.serving import Server
from budwood.server.settings import ServerSettings
from tests.server.support import Clients
from tests.support import loaded
from tests.templates import HERMES
from tests.tiny import write_model


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("chat") / "chat.gguf", template=HERMES, context=8192)


@pytest.fixture(autouse=True)
def no_pulled_models(home, tmp_path, monkeypatch):
    """The server lists the models that are here, which must not depend on earlier tests."""
    monkeypatch.setenv("BUDWOOD_MODELS", str(tmp_path / "pulled"))


@pytest.fixture
def serve(start, chat_model):
    """Starts a real server on a free port of loopback, in this process."""

    def open_server(model=chat_model, parallel=None, embedder=None, **settings):
        default = start(model, parallel=parallel, embedder=embedder)
        server = Server(default, ServerSettings(**{"port": 0} | settings))
        ready = threading.Event()
        thread = threading.Thread(target=server.serve_until_stopped, args=[ready.set])
        thread.start()

        def stop():
            server.handle_exit(0, None)
            server.service.stop()
            thread.join()

        opened.callback(stop)
        assert ready.wait(60)
        clients = opened.enter_context(Clients(server.url, server=server))
        clients.stop = stop
        return clients

    with contextlib.ExitStack() as opened:
        yield open_server


@pytest.fixture
def api(serve):
    return serve()


@pytest.fixture
def says(monkeypatch, start, chat_model):
    """Has the model choose the tokens of a text, and then end. The engine runs as ever.

    It gives their number. To use it with `gate`, name that after it.
    """
    vocabulary = loaded(start(chat_model)).engine.vocabulary

    def script(text):
        tokens[:] = vocabulary.encode(text + "<|im_end|>", special=True)
        return len(tokens)

    def chosen(sampler, logits):
        return tokens[sampler._chosen.total()] if tokens else draw(sampler, logits)

    tokens, draw = [], Sampler._draw
    monkeypatch.setattr(Sampler, "_draw", chosen)
    return script


@pytest.fixture
def gate(monkeypatch):
    """Holds the model at each token while it is shut, once `free` tokens have passed."""

    class Gate:
        def __init__(self):
            self.open, self.reached, self.tokens = threading.Event(), threading.Event(), 0
            self.free = 0

    gate, draw = Gate(), Sampler._draw

    def held(self, logits):
        if gate.tokens >= gate.free:
            gate.reached.set()
            assert gate.open.wait(60)
        gate.tokens += 1
        return draw(self, logits)

    monkeypatch.setattr(Sampler, "_draw", held)
    yield gate
    gate.open.set()


@pytest.fixture
def prompts(monkeypatch):
    """Those that reach the model, as the server made them of its requests."""
    seen, generate = [], Model.generate

    def watched(self, request, *rest):
        seen.append(request.prompt)
        return generate(self, request, *rest)

    monkeypatch.setattr(Model, "generate", watched)
    return seen


@pytest.fixture
def held_uploads(monkeypatch):
    """An upload reports some progress, and then waits until it is cancelled or this is set."""
    go_on, upload = threading.Event(), Documents.upload

    def held(self, *given, **options):
        self._on_progress(Progress("Reading", 3, 12, "items"))
        while not go_on.wait(0.02):
            self._session.check()
        return upload(self, *given, **options)

    monkeypatch.setattr(Documents, "upload", held)
    return go_on


@pytest.fixture
def stock(tmp_path):
    """A SQLite file to connect."""
    with contextlib.closing(sqlite3.connect(path := tmp_path / "stock.sqlite")) as data, data:
        data.execute("CREATE TABLE trees (name TEXT, kind TEXT, stock INTEGER)")
        rows = [("Bosc", "pear", 12), ("Comice", "pear", 7), ("Victoria", "plum", 2**53 + 1)]
        data.executemany("INSERT INTO trees VALUES (?, ?, ?)", [*rows, ("=<b>Czar</b>", "plum", 4)])
    return path

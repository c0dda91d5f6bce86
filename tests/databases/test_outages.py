"""A database that is down, locked or slow. Without its limit, each of these would never end."""

import contextlib
import sqlite3
import subprocess
import sys
import threading

import duckdb
import pytest

from budwood import BudwoodError, CancelledError, InputError
from tests.databases.servers import Relay, free_port
from tests.support import until

ENDLESS = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) FROM r"
COUNT = "SELECT count(*) FROM customers"


@contextlib.contextmanager
def failing(match):
    with pytest.raises(BudwoodError, match=match) as caught:
        yield
    assert not isinstance(caught.value, InputError)
    until(lambda: all(thread.name != "budwood query" for thread in threading.enumerate()))


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgres"])
def test_a_slow_query_is_stopped(make_store, monkeypatch, kind):
    store, cancel = make_store(kind), threading.Event()
    with monkeypatch.context() as hurried, failing(r"within 0\.2 s.*BUDWOOD_QUERY_SECONDS"):
        hurried.setenv("BUDWOOD_QUERY_SECONDS", "0.2")
        store.rows(ENDLESS)
    threading.Timer(0.2, cancel.set).start()
    with pytest.raises(CancelledError):
        store.database.run(ENDLESS, limit_s=3600, cancel=cancel)
    if store.server:
        running = "SELECT FROM pg_stat_activity WHERE state = 'active' AND query LIKE %s"
        with store.server.connect() as data:
            until(lambda: not data.execute(running, ["%RECURSIVE%"]).fetchall())
    store.change("DELETE FROM customers WHERE id = 1")
    assert store.rows(COUNT) == [(2,)]


@contextlib.contextmanager
def locked(store):
    if store.kind == "sqlite":
        with contextlib.closing(sqlite3.connect(store.path)) as data:
            yield data.execute("BEGIN EXCLUSIVE")
    elif store.kind == "postgres":
        with store.server.connect(store.name) as data, data.transaction():
            yield data.execute("LOCK customers")
    else:
        hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(); sys.stdin.read()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-uc", hold, store.path], **pipes) as other:
            assert other.stdout.readline() == b"\n"
            yield


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgres"])
def test_a_lock_is_named_and_none_is_kept(make_store, monkeypatch, kind):
    monkeypatch.setattr("budwood.databases.limits._MOST_WAIT_S", 0.1)
    store = make_store(kind)
    assert store.database.run("SELECT id FROM customers", most_rows=1).more
    with locked(store), failing("is locked by another program"):
        store.rows(COUNT)
    assert store.rows(COUNT) == [(3,)]


def test_a_duckdb_file_that_this_program_writes_is_locked_too(make_store, monkeypatch):
    monkeypatch.setattr("budwood.databases.limits._MOST_WAIT_S", 0.1)
    store = make_store("duckdb")
    with duckdb.connect(store.path), failing("is locked"):
        store.rows(COUNT)


def test_sqlite_with_a_log_is_read_while_it_is_written(make_store, settled):
    store = make_store("sqlite")
    with contextlib.closing(sqlite3.connect(store.path, isolation_level=None)) as data:
        data.execute("PRAGMA journal_mode = WAL")
        assert store.column("id")
        data.executescript("ALTER TABLE customers ADD age INT; BEGIN; DELETE FROM customers")
        assert store.column("age")
        assert store.rows(COUNT) == [(3,)]


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "csv", "parquet"])
def test_a_file_that_is_gone_or_spoilt_is_named_and_not_made(make_store, kind):
    store = make_store(kind)
    content = store.path.read_bytes()
    store.path.unlink()
    for call in (store.database.schema, lambda: store.rows(COUNT)):
        with failing(f"{store.path.name} cannot be read"):
            call()
    assert list(store.folder.iterdir()) == []
    store.path.write_bytes(content[:4] + bytes(range(256)) * 50)
    with pytest.raises(BudwoodError, match=store.path.name):
        store.rows(COUNT)
    store.path.write_bytes(content)
    assert store.rows(COUNT) == [(3,)]


def test_a_server_that_is_down_is_named_and_the_old_connection_stays(make_store):
    store = make_store("postgres")
    with store.connections() as connections, failing("cannot be reached.*refused"):
        connections.connect("default", [store.server.url(port=free_port())])
    assert store.rows(COUNT) == [(3,)]


def test_a_connection_that_the_server_ended_is_made_again(make_store):
    store = make_store("postgres")
    with store.server.connect() as data:
        end = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s"
        assert data.execute(end, [store.name]).fetchall() == [(True,)]
    assert store.rows(COUNT) == [(3,)]


def test_a_server_that_stops_answering(make_store):
    store = make_store("postgres")
    with contextlib.closing(Relay(store.server.port)) as relay:
        with store.connections() as connections:
            connections.connect("default", [store.server.url(store.name, port=relay.port)])
        relay.freeze_at = b"midway"
        with failing("did not answer within"):
            store.database.run("SELECT 1 AS midway", limit_s=1)
        assert relay.frozen.is_set()
        # Now it accepts a connection and says nothing.
        with failing("cannot be reached.*timeout"):
            store.database.run(COUNT, limit_s=4)
        relay.freeze_at = None
        relay.frozen.clear()
        assert store.rows(COUNT) == [(3,)]

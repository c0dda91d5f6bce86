"""Whatever happens to the store, the answer is right."""

import contextlib
import errno
import json
import os
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys

import pytest

from budwood import InputError
from tests.support import (
    answer_equal_to_fresh,
    block_files,
    command,
    hit,
    in_new_process,
    miss,
    prose,
)

A = {"texts": [prose(1)]}


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "flipped state": lambda path, _: flip(path, -100),
    "flipped version": lambda path, _: flip(path, 9),
    "flipped length": lambda path, _: flip(path, 30),
    "flipped token": lambda path, _: flip(path, 161),
    "truncated": lambda path, _: path.write_bytes(path.read_bytes()[:-1]),
    "longer": lambda path, _: path.write_bytes(path.read_bytes() + b"\0"),
    "empty": lambda path, _: path.write_bytes(b""),
    "missing": lambda path, _: path.unlink(),
    "swapped": lambda path, other: shutil.copy(other, path),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_block_is_warned_of_and_computed_again(budwood, home, caplog, kind):
    miss(budwood, **A)
    whole = hit(budwood, **A)
    victim, other, *_ = block_files(home)
    original = victim.read_bytes()
    DAMAGE[kind](victim, other)
    assert not budwood.store.check().ok
    answer = hit(budwood, **A)
    assert answer.miss == "damaged"
    assert answer.usage.grafted_tokens < whole.usage.grafted_tokens
    assert "is damaged" in caplog.text
    assert victim.read_bytes() == original
    assert budwood.store.check().ok


@pytest.mark.parametrize("kind", DAMAGE)
def test_repair_drops_only_what_is_damaged(budwood, home, kind):
    miss(budwood, **A)
    victim, *others = block_files(home)
    DAMAGE[kind](victim, others[0])
    assert len(budwood.store.check(repair=True).damaged) == 1
    assert budwood.store.check().damaged == []
    assert block_files(home) == others
    assert budwood.store.stats().bytes == sum(path.stat().st_size for path in others)


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 500])
def test_a_lost_or_corrupt_index_is_rebuilt_from_the_blocks(budwood, home, content):
    miss(budwood, **A)
    before = budwood.store.stats()
    budwood.close()
    (home / "index.sqlite").unlink()
    if content is not None:
        (home / "index.sqlite").write_bytes(content)
    assert budwood.store.check().ok == (not content)
    assert hit(budwood, **A).miss is None
    assert budwood.store.stats() == before
    assert budwood.store.check().ok


_KILLED_AT_CALL = """
import os, signal, sys
from budwood import Budwood
budwood = Budwood(sys.argv[1], threads=1)
budwood.load(), budwood.store.stats()
calls, fsync = [], os.fsync
def fsync_or_die(descriptor):
    calls.append(descriptor)
    if len(calls) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)
    fsync(descriptor)
os.fsync = fsync_or_die
budwood.run("Why?", texts=[sys.argv[2]])
"""


@pytest.mark.parametrize("call", [5, 6], ids=["before the rename", "before the index"])
def test_killed_during_a_write(budwood, tiny, home, caplog, call):
    script = [sys.executable, "-c", _KILLED_AT_CALL, tiny, prose(1), str(call)]
    assert subprocess.run(script).returncode == -signal.SIGKILL
    assert len(block_files(home)) == call - 3
    assert budwood.store.check().ok
    assert hit(budwood, **A).usage.grafted_tokens > 500
    assert caplog.text == ""
    files = [path for path in (home / "blocks").rglob("*") if path.is_file()]
    assert budwood.store.stats().blocks == len(files)


def test_a_disk_that_fills_during_a_write(budwood, home, monkeypatch, caplog):
    budwood.load(), budwood.store.stats()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        miss(budwood, **A)
    assert caplog.text.count("No space left") == 1
    assert [path for path in (home / "blocks").rglob("*") if path.is_file()] == []
    assert budwood.store.stats().blocks == 0
    miss(budwood, **A)
    hit(budwood, **A)


def test_a_write_that_the_system_cuts_short(budwood, tiny, home):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    flags = ("-m", tiny, "--threads=1", "--max-tokens=4", "--json")
    done = in_new_process("run", *flags, prose(1), preexec_fn=limit_files)
    assert b"not stored" in done.stderr
    assert json.loads(done.stdout)["logits_sha256"] == miss(budwood, prose(1)).logits_sha256
    assert budwood.store.check().ok


def test_a_home_that_cannot_be_made_stops_no_answer(start, tmp_path, caplog):
    (tmp_path / "file").touch()
    miss(start(home=tmp_path / "file" / "home"), **A)
    assert "not stored" in caplog.text


def test_blocks_hit_when_neither_database_can_be_opened(budwood, home):
    miss(budwood, **A)
    budwood.close()
    for path in home.glob("*.sqlite"):
        path.unlink()
        path.mkdir()
    assert hit(budwood, **A).miss is None
    hit(budwood, "Other?", **A)


_EVICTOR = """
import select, sys
from budwood import Budwood
store = Budwood().store
while not select.select([sys.stdin], [], [], 0.02)[0]:
    store.set_limit(150_000), store.set_limit("1GB")
    assert store.check().ok
"""


def test_two_processes_deposit_while_a_third_evicts(budwood, tiny):
    text = prose(1, 3500)
    asking = command("run", text, "-m", tiny, "--threads=1", "--max-tokens=4", "--json")
    expected = budwood.run(text, max_tokens=4, fresh=True).logits_sha256
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _EVICTOR], stdin=subprocess.PIPE) as evictor:
        for _ in range(3):
            for process in [subprocess.Popen(asking, **pipes) for _ in range(2)]:
                out, err = process.communicate()
                assert json.loads(out)["logits_sha256"] == expected
                assert b"damaged" not in err
    assert evictor.returncode == 0
    assert budwood.store.check().ok
    answer_equal_to_fresh(budwood, text)
    hit(budwood, text)


@pytest.mark.parametrize("newer", ["format", "index.sqlite", "settings.sqlite"])
def test_a_store_from_a_newer_version_is_refused_and_untouched(budwood, home, newer):
    miss(budwood, **A)
    budwood.close()
    if newer == "format":
        (home / newer).write_text("2\n")
    else:
        with contextlib.closing(sqlite3.connect(home / newer)) as connection:
            connection.execute("PRAGMA user_version = 99")

    def contents():
        budwood.close()
        files = (path for path in home.rglob("*") if path.is_file() and path.suffix != ".lock")
        return {path: path.read_bytes() for path in files}

    before = contents()
    for use in (lambda: budwood.run("Why?"), budwood.store.stats, budwood.store.gc):
        with pytest.raises(InputError, match="newer Budwood"):
            use()
    assert budwood.run("Why?", fresh=True, max_tokens=1).logits_sha256
    assert contents() == before


def test_everything_in_a_home_is_private(budwood, home):
    budwood.warm(pin="a", **A)
    paths = [home, *home.rglob("*")]
    assert len(paths) > 8
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []

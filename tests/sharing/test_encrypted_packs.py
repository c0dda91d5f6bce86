import errno
import io
import os
import re
import subprocess
import tarfile

import pyrage
import pytest
from hypothesis import given, settings, strategies as st

from budwood import BudwoodError, InputError, PassphraseNeededError
from budwood.sharing.encryption import new_key, unlock
from budwood.sharing.pack import tar
from budwood.sharing.passphrases import find_passphrase
from tests.sharing.support import (
    NOTE,
    PASSPHRASE,
    WRONG,
    blocks_of,
    files_in,
    in_a_terminal,
    needing,
    texts_of,
)
from tests.support import command


@pytest.fixture
def pack(small, key, tmp_path):
    assert small.sharing().export(tmp_path / "a.pack", passphrase=PASSPHRASE).encrypted
    return tmp_path / "a.pack"


def test_only_the_passphrase_opens_it(small, there, pack, monkeypatch, caplog):
    for plain in (b"quince", b"a.txt", b"BUDWOOD", b"blocks/", b"AGE-SECRET"):
        assert plain not in pack.read_bytes()
    with pytest.raises(PassphraseNeededError, match="BUDWOOD_PASSPHRASE"):
        there.sharing().import_(pack)
    with pytest.raises(InputError, match="passphrase is not that of") as raised:
        there.sharing().import_(pack, passphrase=WRONG)
    assert (files_in(there.home), "ripe" in f"{raised.value}{caplog.text}") == ([], False)
    monkeypatch.setenv("BUDWOOD_PASSPHRASE", PASSPHRASE)
    assert there.sharing().import_(pack, verify=True).encrypted
    assert (texts_of(there), blocks_of(there)) == ([NOTE], blocks_of(small))


def test_no_changed_cut_or_extended_pack_gets_in(there, pack):
    whole = pack.read_bytes()
    with tarfile.open(pack) as members:
        start = members.getmember("pack.age").offset_data

    def check(data):
        pack.write_bytes(data)
        with pytest.raises(InputError, match="not a whole pack"):
            there.sharing().import_(pack, passphrase=PASSPHRASE)
        assert files_in(there.home) == []

    @settings(max_examples=60)
    @given(st.integers(start, start + 400) | st.integers(start, len(whole) - 1))
    def at_random(at):
        check(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        check(whole[:at])

    at_random()
    check(whole + b"more")
    # Cut where one of age's chunks ends, in a tar file that is whole.
    chunk_end = whole.index(b"\n", whole.index(b"\n--- ", start) + 1) + 1 + 16 + 65_552
    assert chunk_end < len(whole) - 2000
    shorter = tar.member("pack.age", whole[start:chunk_end])
    check(b"".join([whole[: start - 512], *shorter, tar.END_OF_FILE]))


def test_a_plain_pack_does_not_replace_an_encrypted_one(small, pack):
    before = pack.read_bytes()
    with pytest.raises(InputError, match="--encrypt"):
        small.sharing().export(pack)
    assert pack.read_bytes() == before


@pytest.mark.parametrize("size", [10, 3_000_000])
def test_a_full_disk_is_neither_overlooked_nor_taken_for_damage(key, size):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left")

    key.encrypt([bytes(size)], encrypted := io.BytesIO())
    for work in (key.encrypt, key.decrypt):
        with pytest.raises(OSError, match="No space left"):
            work([encrypted.getvalue()], Full())


def test_a_busy_moment_makes_no_weak_key(monkeypatch):
    costs = iter([12, 15, 18, 10])
    monkeypatch.setattr(pyrage.passphrase, "encrypt", lambda *_: b"-> scrypt x %d\n" % next(costs))
    assert new_key(PASSPHRASE).locked == b"-> scrypt x 18\n"


def test_a_key_that_would_take_days_is_not_tried(key):
    with pytest.raises(BudwoodError, match="too long to unlock"):
        unlock(re.sub(rb" \d+\n", b" 40\n", key.locked, count=1), PASSPHRASE, "it")


def test_the_header_of_a_pack_over_8_gib_is_one_block():
    header = tar.header("pack.age", 2**40)
    assert (len(header), tarfile.TarInfo.frombuf(header, "utf-8", "strict").size) == (512, 2**40)


@needing("age")
def test_age_decrypts_what_the_command_writes(small, tmp_path):
    pack, plain = tmp_path / "a.pack", tmp_path / "plain.pack"
    exporting = command("export", pack, "--encrypt")
    status, shown = in_a_terminal(exporting, PASSPHRASE, WRONG)
    assert (status, "differ" in shown, pack.exists()) == (2, True, False)
    status, shown = in_a_terminal(exporting, PASSPHRASE, PASSPHRASE)
    assert (status, "ripe" in shown) == (0, False)
    subprocess.run(["tar", "xf", pack], cwd=tmp_path, check=True)
    decrypting = ["age", "-d", "-i", "key.age", "-o", "decrypted.pack", "pack.age"]
    assert in_a_terminal(decrypting, PASSPHRASE, cwd=tmp_path)[0] == 0
    small.sharing().export(plain)
    assert (tmp_path / "decrypted.pack").read_bytes() == plain.read_bytes()


@needing("age")
def test_the_command_imports_what_age_encrypts(small, there, tiny, tmp_path):
    def shell(line):
        subprocess.run(line, shell=True, cwd=tmp_path, check=True, capture_output=True)

    small.sharing().export(tmp_path / "plain.pack")
    shell("age-keygen -o key && age -e -i key -o pack.age plain.pack")
    locking = ["age", "-p", "-o", "key.age", "key"]
    assert in_a_terminal(locking, PASSPHRASE, PASSPHRASE, cwd=tmp_path)[0] == 0
    (tmp_path / "pack.json").write_text('{"kind": "budwood pack", "format": 3}')
    shell("COPYFILE_DISABLE=1 tar cf a.pack pack.json key.age pack.age")
    importing = command("import", tmp_path / "a.pack", "-m", tiny)
    elsewhere = os.environ | {"BUDWOOD_HOME": str(there.home)}
    status, shown = in_a_terminal(importing, PASSPHRASE, env=elsewhere)
    assert (status, "ripe" in shown, texts_of(there)) == (0, False, [NOTE])
    with pytest.raises(InputError, match="age -d"):
        there.sharing().import_(tmp_path / "pack.age")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["", "\n", "\r\n \r\n"])
def test_a_passphrases_file_as_people_save_it(tmp_path, monkeypatch, encoding, end):
    (tmp_path / "secret").write_bytes(f"{PASSPHRASE}{end}".encode(encoding))
    monkeypatch.setenv("BUDWOOD_PASSPHRASE_FILE", str(tmp_path / "secret"))
    assert find_passphrase(None) == PASSPHRASE


@pytest.mark.parametrize(
    ("variables", "fault"),
    [
        ({"BUDWOOD_PASSPHRASE": ""}, "is empty"),
        ({"BUDWOOD_PASSPHRASE_FILE": ""}, "is empty"),
        ({"BUDWOOD_PASSPHRASE_FILE": PASSPHRASE}, "names no file"),
        ({"BUDWOOD_PASSPHRASE_FILE": "two lines"}, "on one line"),
        ({"BUDWOOD_PASSPHRASE_FILE": "spaced"}, "a space at one end"),
        ({"BUDWOOD_PASSPHRASE_FILE": "two lines", "BUDWOOD_PASSPHRASE": PASSPHRASE}, "Both"),
    ],
)
def test_a_passphrase_in_doubt_writes_nothing(budwood, tmp_path, monkeypatch, variables, fault):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two lines").write_text(f"{PASSPHRASE}\n{WRONG}\n")
    (tmp_path / "spaced").write_text(f"{PASSPHRASE} \n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for write in (budwood.sharing().export, budwood.sharing().push):
        with pytest.raises(InputError, match=fault) as raised:
            write("target")
        assert ("ripe" in str(raised.value), (tmp_path / "target").exists()) == (False, False)

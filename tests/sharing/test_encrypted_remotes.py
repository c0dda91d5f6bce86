import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pyrage
import pytest

from budwood import InputError, PassphraseNeededError
from budwood.sharing import encryption, items
from budwood.sharing.remote import bucket
from budwood.sharing.remote.bucket import Bucket
from budwood.sharing.remote.objects import Objects
from tests.sharing.support import (
    NOTE,
    PASSPHRASE,
    SYSTEM,
    WRONG,
    blocks_of,
    files_in,
    in_a_terminal,
    knowledge_of,
    needing,
    texts_of,
)
from tests.support import hit, in_new_process, miss, new_text

pytestmark = pytest.mark.usefixtures("key")


def stored(remote):
    objects = Objects(str(remote), 20, 2)
    return {name: objects.read(name, 10**8) for name in objects.sizes("")}


@pytest.fixture
def folder(small, tmp_path):
    assert small.sharing().push(tmp_path / "remote", passphrase=PASSPHRASE).encrypted
    return tmp_path / "remote"


def test_all_travels_and_neither_names_nor_contents_show_it(
    here, there, remote, tmp_path, monkeypatch
):
    here.sharing().push(plain := tmp_path / "plain")
    monkeypatch.setenv("BUDWOOD_PASSPHRASE", PASSPHRASE)
    pushed = here.sharing().push(remote)
    assert (pushed.entries, pushed.documents, pushed.encrypted) == (3, 1, True)
    assert there.sharing().pull(remote) == pushed
    assert (blocks_of(there), knowledge_of(there)) == (blocks_of(here), knowledge_of(here))
    before = stored(remote)
    assert here.sharing().push(remote).blocks == there.sharing().push(remote).blocks == 0
    assert stored(remote) == before

    everything = b"".join([*map(str.encode, before), *before.values()])
    digests = re.findall("[0-9a-f]{16}", " ".join(stored(plain)))
    for secret in ("quince", "farm", "pruning", "BUDWOOD", "AGE-SECRET", *digests):
        assert secret.encode() not in everything
    # An older Budwood neither reads nor writes a format that it does not know.
    assert before.pop("format") == b"3\n"
    assert all(data.startswith(b"age-encryption.org/v1\n") for data in before.values())

    here.documents("farm").remove(tmp_path / "farm.txt")
    assert here.sharing().push(remote).removed == there.sharing().pull(remote).removed == 1
    assert (blocks_of(there), knowledge_of(there)) == (blocks_of(here), knowledge_of(here))
    assert len(Bucket(remote).blocks()) == len(blocks_of(here)) < pushed.blocks


def test_a_wrong_or_missing_passphrase_changes_nothing(there, folder):
    before = stored(folder)
    for move in (there.sharing().pull, there.sharing().push):
        with pytest.raises(PassphraseNeededError):
            move(folder)
        with pytest.raises(InputError, match="passphrase is not that of"):
            move(folder, passphrase=WRONG)
    assert (stored(folder), files_in(there.home)) == (before, [])


@pytest.mark.parametrize("has_its_format", [True, False])
def test_a_plain_remote_stays_plain(small, tmp_path, has_its_format):
    small.sharing().push(remote := tmp_path / "remote")
    if not has_its_format:
        (remote / "format").unlink()
    before = stored(remote)
    for move in (small.sharing().push, small.sharing().pull):
        with pytest.raises(InputError, match=r"is a plain remote|holds no remote"):
            move(remote, passphrase=PASSPHRASE)
    assert stored(remote) == before


def test_an_encrypted_remote_stays_encrypted(small, there, folder, start):
    (folder / "format").unlink()
    with pytest.raises(PassphraseNeededError):
        there.sharing().push(folder)
    assert small.sharing().push(folder, passphrase=PASSPHRASE).blocks == 0
    (folder / "key.age").unlink()
    with pytest.raises(InputError, match=r"key\.age is gone"):
        small.sharing().push(folder, passphrase=PASSPHRASE)
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="was encrypted, and now is not"):
        small.sharing().push(folder)
    with start(remote=folder) as reading_through:
        new_text(reading_through, system=SYSTEM)
    assert stored(folder) == {}


def test_two_who_make_it_at_once_get_one_key(small, there, remote, monkeypatch):
    def new_key(passphrase):
        identity = pyrage.x25519.Identity.generate()
        key = encryption.Key(identity, str(identity.to_public()).encode())
        monkeypatch.setitem(encryption._tried, (key.locked, passphrase), key)
        both.wait(60)
        return key

    both, homes = Barrier(2), [one.sharing() for one in (small, there)]
    monkeypatch.setattr(bucket, "new_key", new_key)
    monkeypatch.setenv("BUDWOOD_PASSPHRASE", PASSPHRASE)
    there.documents().upload("b.txt", b"A quince.")
    with ThreadPoolExecutor(2) as pool:
        assert [moved.documents for moved in pool.map(lambda h: h.push(remote), homes)] == [1, 1]
    assert [home.pull(remote).documents for home in homes] == [1, 1]


@pytest.mark.parametrize("part", ["blocks", "items"])
@pytest.mark.parametrize("fault", ["changed", "cut", "swapped"])
def test_a_damaged_object_is_named_and_mended(small, there, folder, part, fault, monkeypatch):
    monkeypatch.setenv("BUDWOOD_PASSPHRASE", PASSPHRASE)
    victim, *_ = (path for path in (folder / part).rglob("*") if path.is_file())
    data, other = victim.read_bytes(), next(folder.glob("configurations/*")).read_bytes()
    changed = data[:-1] + bytes([data[-1] ^ 1])
    victim.write_bytes({"changed": changed, "cut": data[:-9], "swapped": other}[fault])
    (stray := folder / part / "notes.txt").write_text("Somebody's own file.")
    assert "is damaged" in there.sharing().pull(folder).faults[0]
    small.sharing().push(folder)
    assert there.sharing().pull(folder).ok
    assert (texts_of(there), blocks_of(there), stray.exists()) == ([NOTE], blocks_of(small), True)


def test_a_miss_reads_through_and_a_deposit_goes_up(start, remote, tmp_path, caplog):
    with start(remote=remote, passphrase=PASSPHRASE) as first:
        miss(first, system=SYSTEM)
    with start(home=tmp_path / "second", remote=remote, passphrase=PASSPHRASE) as second:
        assert hit(second, system=SYSTEM).miss is None
    assert (blocks_of(second), caplog.text) == (blocks_of(first), "")
    before = stored(remote)
    assert not any(b"BUDWOOD" in data for data in before.values())
    for passphrase, warning in ((None, "is encrypted"), (WRONG, "is not that of")):
        with start(home=tmp_path / warning, remote=remote, passphrase=passphrase) as outsider:
            miss(outsider, system=SYSTEM)
        assert (warning in caplog.text, "ripe" in caplog.text) == (True, False)
    assert stored(remote) == before


@needing("age")
def test_age_and_the_command_read_a_remote(there, folder, tiny, tmp_path):
    (item,) = folder.glob("items/*")
    decrypting = ["age", "-d", "-i", folder / "key.age", "-o", tmp_path / "item", item]
    assert in_a_terminal(decrypting, PASSPHRASE)[0] == 0
    assert items.decode((tmp_path / "item").read_bytes()).content[0].text == NOTE
    (tmp_path / "secret").write_text(f"{PASSPHRASE}\n")
    flags = ("-m", tiny, "--passphrase-file", tmp_path / "secret")
    done = in_new_process("remote", "pull", folder, *flags, env={"BUDWOOD_HOME": str(there.home)})
    assert done.stdout.startswith(b"Pulled (encrypted): documents 1")
    assert texts_of(there) == [NOTE]

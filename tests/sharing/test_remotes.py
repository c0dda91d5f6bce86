import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from budwood import BudwoodError, InputError
from budwood.home import Home
from budwood.sharing.remote import read_through
from budwood.sharing.remote.bucket import Bucket
from budwood.store import BlockStore, chain
from tests.library.support import BOXES, boxes, learned
from tests.sharing.support import (
    QUESTION,
    SYSTEM,
    blocks_of,
    knowledge_of,
    running_s3,
    use_endpoint,
)
from tests.support import hit, in_new_process, miss, new_text, prose


def in_step(remote, *homes):
    Bucket(remote).check_format(create=True)
    for budwood in (*homes, *homes):
        assert budwood.sharing().pull(remote).ok
        assert budwood.sharing().push(remote).ok


def with_many_blocks(budwood, count):
    store = BlockStore(Home(budwood.home))
    for link in chain("0" * 64, "", [[token] for token in range(count)]):
        store.put(link, memoryview(b"state"), {}, lambda _: False)
    store.close()


def test_only_what_is_missing_moves(here, there, remote):
    pushed, pulled = here.sharing().push(remote), there.sharing().pull(remote)
    assert (pushed.entries, pushed.documents, pushed.skills) == (3, 1, 1)
    assert pushed == pulled
    assert (blocks_of(there), knowledge_of(there)) == (blocks_of(here), knowledge_of(here))
    hit(there, system=SYSTEM)
    objects = Bucket(remote).sizes("items")
    assert there.sharing().push(remote).blocks == 2, "the new question and its reply"
    assert here.sharing().pull(remote).blocks == 2
    assert here.sharing().push(remote) == there.sharing().pull(remote) == type(pushed)()
    assert Bucket(remote).sizes("items") == objects


def test_removals_travel_with_their_blocks_and_stay(here, there, remote, start, tmp_path):
    in_step(remote, here, there)
    here.documents("farm").remove(tmp_path / "farm.txt")
    here.library().remove(here.library().entries()[0].id)
    here.skills().remove("pruning")
    assert here.sharing().pull(remote).blocks == 0
    assert here.sharing().push(remote).removed == 3
    there.documents("farm").ask(f"{QUESTION} Say.", max_tokens=1)
    assert there.sharing().push(remote).blocks == 0
    assert there.sharing().pull(remote).removed == 3
    in_step(remote, here, there, third := start(home=tmp_path / "third"))
    for budwood in (there, third):
        assert (blocks_of(budwood), knowledge_of(budwood)) == (blocks_of(here), knowledge_of(here))
    assert len(third.library().entries()) == 2
    bucket = Bucket(remote)
    assert not any(b"quince" in bucket.read(name, 10**6) for name in bucket.sizes("items"))
    learned(there.library(), BOXES[:1])
    in_step(remote, there, here)
    assert len(here.library().entries()) == 3


def test_edits_and_corrections_travel_and_a_conflict_loses_nothing(here, there, tmp_path):
    in_step(remote := str(tmp_path / "remote"), here, there)
    here.library().correct(BOXES[0].problem, "99")
    for budwood, place in ((here, "cellar"), (there, "loft")):
        (tmp_path / "farm.txt").write_text(f"The quince press stands in the {place}.")
        budwood.documents("farm").add(tmp_path / "farm.txt")
    here.sharing().push(remote)
    assert "both sides" in there.sharing().pull(remote).notes[0]
    assert there.library().solve(BOXES[0].problem).answer == "99"
    in_step(remote, there, here)
    assert "loft" in here.documents("farm").search(QUESTION)[0].text
    assert knowledge_of(here) == knowledge_of(there)


def test_a_lost_library_is_no_removal(here, tmp_path, start):
    here.sharing().push(remote := str(tmp_path / "remote"))
    here.close()
    (here.home / "library.sqlite").unlink()
    shutil.rmtree(here.home / "snapshots")
    assert start().sharing().push(remote).removed == 0
    assert start().sharing().pull(remote).entries == 3


def test_two_writers_at_once(here, there, remote):
    learned(there.library(), [BOXES[0], boxes(5, 5, 5)])
    for budwood in (here, there):
        with_many_blocks(budwood, 30)
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda budwood: budwood.sharing().push(remote).ok, (here, there)))
    in_step(remote, here, there)
    ids = [{entry.id for entry in budwood.library().entries()} for budwood in (here, there)]
    assert (len(ids[0]), ids[0], blocks_of(here)) == (4, ids[1], blocks_of(there))


@pytest.mark.parametrize("folder", ["blocks", "items"])
def test_a_damaged_object_is_named_and_mended(here, there, remote, folder):
    here.sharing().push(remote)
    name = min((bucket := Bucket(remote)).sizes(folder))
    bucket.write(name, bucket.read(name, 10**7)[:-1] + b"?")
    assert "is damaged" in there.sharing().pull(remote).faults[0]
    assert there.store.check().ok
    here.sharing().push(remote)
    assert there.sharing().pull(remote).ok
    assert (blocks_of(there), knowledge_of(there)) == (blocks_of(here), knowledge_of(here))


def test_over_a_thousand_objects_and_a_server_that_stops_halfway(
    start, there, tmp_path, monkeypatch
):
    def stop_halfway(progress):
        if progress.task == "Pushing blocks" and 2 * progress.done > progress.total:
            server.process.kill()

    with_many_blocks(budwood := start(), 1100)
    (tmp_path / "s3").mkdir()
    with running_s3(tmp_path / "s3") as server:
        assert budwood.sharing().push(url := server.use(monkeypatch, "all")).blocks == 1100
        assert there.sharing().pull(url).blocks == 1100
        assert budwood.sharing().push(url).blocks == 0
        with pytest.raises(BudwoodError, match="cannot be used"):
            start(on_progress=stop_halfway).sharing().push(url := "s3://team/half")
        miss(start(remote=url), system=SYSTEM)
    with running_s3(tmp_path / "s3") as server:
        assert 0 < budwood.sharing().push(server.use(monkeypatch, "half")).blocks < 1100
        assert len(Bucket(url).blocks()) == len(blocks_of(budwood))


def test_a_miss_reads_through_and_a_deposit_goes_up(start, remote, tmp_path, caplog):
    with start(remote=remote) as first:
        miss(first, system=SYSTEM)
    second = start(home=tmp_path / "second", remote=remote)
    assert hit(second, system=SYSTEM).miss is None
    assert blocks_of(second) == blocks_of(first)
    bucket = Bucket(remote)
    name = max(sizes := bucket.sizes("blocks"), key=sizes.get)
    bucket.write(name, bucket.read(name, 10**7)[:-1] + b"?")
    with start(home=tmp_path / "third", remote=remote) as third:
        assert hit(third, system=SYSTEM).miss
    assert caplog.text.count("is damaged") == 1
    assert hit(start(home=tmp_path / "fourth", remote=remote), system=SYSTEM).miss is None


def test_a_silent_remote_is_asked_once(start, monkeypatch, caplog):
    monkeypatch.setattr(read_through, "WAIT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_endpoint(monkeypatch, silent.getsockname()[1])
        budwood = start(remote="s3://team/x")
        miss(budwood, system=SYSTEM)
        new_text(budwood, system=prose(2))
        hit(budwood, system=SYSTEM)
    assert caplog.text.count("left alone") == 1


def test_bad_places_are_refused(budwood, tmp_path):
    for url in ("", "ftp://x/y", "s3://", "s3://key:secret@bucket/x", "s3://[x"):
        with pytest.raises(InputError, match="A remote is s3://"):
            budwood.sharing().push(url)
    done = in_new_process("remote", "pull", tmp_path / "nothing")
    assert (done.returncode, b"holds no remote" in done.stderr) == (2, True)
    (tmp_path / "format").write_text("4\n")
    with pytest.raises(InputError, match="newer"):
        budwood.sharing().push(tmp_path)


def test_a_push_marks_an_older_remote_so_that_older_readers_leave_it_alone(budwood, tmp_path):
    (marker := tmp_path / "remote/format").parent.mkdir()
    marker.write_text("1\n")
    assert budwood.sharing().pull(marker.parent).ok
    assert marker.read_text() == "1\n"
    miss(budwood, system=SYSTEM)
    assert budwood.sharing().push(marker.parent).ok
    assert marker.read_text() == "2\n"


def test_wrong_credentials_are_named(budwood, s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(BudwoodError, match="credentials"):
        budwood.sharing().push(s3)


def test_an_old_pack_or_a_repair_rolls_nothing_back(here, there, tmp_path):
    here.sharing().export(pack := tmp_path / "old.pack")
    here.sharing().push(remote := str(tmp_path / "remote"))
    (tmp_path / "farm.txt").write_text("The quince press stands in the cellar.")
    here.documents("farm").add(tmp_path / "farm.txt")
    here.library().remove(here.library().entries()[0].id)
    here.sharing().push(remote)
    wanted = knowledge_of(here)
    there.sharing().import_(pack)
    there.sharing().push(remote)
    in_step(remote, here, there)
    assert knowledge_of(here) == knowledge_of(there) == wanted

    (tmp_path / "farm.txt").write_text("The quince press stands in the loft.")
    here.documents("farm").add(tmp_path / "farm.txt")
    here.sharing().push(remote)
    next(tmp_path.glob("remote/items/*-3-*")).write_text("damaged")
    assert not there.sharing().pull(remote).ok
    in_step(remote, there, here)
    assert all("loft" in one.documents("farm").search(QUESTION)[0].text for one in (here, there))


def test_blocks_that_went_up_by_themselves_go_with_their_text(start, tmp_path):
    with start(remote=(remote := str(tmp_path / "remote"))) as budwood:
        budwood.documents().upload("a.txt", SYSTEM.encode())
        budwood.documents().warm()
    budwood.documents().remove("upload:a.txt")
    assert budwood.sharing().pull(remote).blocks == 0
    budwood.sharing().push(remote)
    assert len(Bucket(remote).blocks()) == 1, "the instruction alone"


def test_only_a_restored_pack_changes_the_remote(budwood, there, tmp_path):
    def text(home):
        return "".join(source.text for source in home.documents().search("pears"))

    budwood.documents().upload("a.txt", b"Old pears.")
    budwood.sharing().export(pack := tmp_path / "old.pack")
    budwood.documents().upload("a.txt", b"New pears.")
    in_step(remote := str(tmp_path / "remote"), budwood, there)
    there.sharing().import_(pack)
    assert "came in a pack" in there.sharing().push(remote).notes[0]
    in_step(remote, budwood, there)
    assert text(budwood) == text(there) == "New pears."
    there.sharing().import_(pack, restore=True)
    in_step(remote, there, budwood)
    assert text(budwood) == text(there) == "Old pears."


def test_removing_what_came_in_a_pack_removes_nothing_there(budwood, there, tmp_path):
    budwood.documents().upload("a.txt", b"Pears.")
    budwood.sharing().export(pack := tmp_path / "a.pack")
    budwood.sharing().push(remote := tmp_path / "remote")
    there.sharing().import_(pack)
    there.documents().remove("upload:a.txt")
    assert there.sharing().push(remote).removed == 0


@pytest.mark.parametrize("first", ["removal", "edit"])
def test_an_edit_outlives_a_removal_on_the_other_side(budwood, there, tmp_path, first):
    budwood.documents().upload("a.txt", b"Old pears.")
    in_step(remote := str(tmp_path / "remote"), budwood, there)
    budwood.documents().remove("upload:a.txt")
    there.documents().upload("a.txt", b"New pears.")
    if first == "edit":
        there.sharing().push(remote)
    assert budwood.sharing().push(remote).removed == (first == "removal")
    in_step(remote, there, budwood)
    for home in (budwood, there):
        assert [source.text for source in home.documents().search("pears")] == ["New pears."]


def test_a_removal_leaves_the_remote_the_blocks_of_another_copy(budwood, tmp_path):
    for name in ("a.txt", "b.txt"):
        budwood.documents().upload(name, SYSTEM.encode())
    budwood.documents().warm()
    remote = str(tmp_path / "remote")
    assert budwood.sharing().push(remote).blocks > 1
    before = set(Bucket(remote).blocks())
    budwood.documents().remove("upload:a.txt")
    assert budwood.sharing().push(remote).removed == 1
    assert set(Bucket(remote).blocks()) == before


def test_an_item_whose_words_have_changed_on_the_remote_stays_out(budwood, there, tmp_path):
    budwood.documents().upload("a.txt", b"Pears.")
    budwood.sharing().push(remote := tmp_path / "remote")
    (item,) = remote.glob("items/*")
    item.write_bytes(item.read_bytes().replace(b"Pears", b"Bears"))
    assert "is damaged" in there.sharing().pull(remote).faults[0]
    assert there.documents().list() == []

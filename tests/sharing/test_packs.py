import errno
import json
import os
import tarfile

import pytest
from hypothesis import given, settings, strategies as st

from budwood import BudwoodError, InputError, Task
from budwood.documents.asking import prompt_for
from budwood.store.transfer import BlockTransfer
from tests.library.support import BOXES, learned
from tests.sharing.support import (
    QUESTION,
    SYSTEM,
    blocks_of,
    files_in,
    forged,
    knowledge_of,
    members_of,
    repack,
)
from tests.support import (
    as_tenant,
    block_files,
    hit,
    in_new_process,
    miss,
    new_text,
    run_in_new_process,
)


@pytest.fixture
def pack(here, tmp_path):
    here.sharing().export(tmp_path / "all.pack")
    return tmp_path / "all.pack"


def test_everything_arrives_and_hits(here, there, pack, tmp_path, caplog):
    moved = there.sharing().import_(pack, verify=True)
    assert (moved.entries, moved.documents, moved.skills, moved.pins) == (3, 1, 1, 1)
    assert moved.recomputed_blocks == moved.blocks == len(blocks_of(here)) > 8
    assert (blocks_of(there), knowledge_of(there)) == (blocks_of(here), knowledge_of(here))
    assert hit(there, system=SYSTEM).logits_sha256 == hit(here, system=SYSTEM).logits_sha256
    (tmp_path / "farm.txt").unlink()
    assert there.documents("farm").ask(QUESTION, max_tokens=1).miss is None
    assert there.documents("farm").add(tmp_path / "pruning.md").removed == 0
    assert caplog.text == ""
    again = there.sharing().import_(pack)
    assert (again.entries, again.documents, again.blocks, again.notes) == (0, 0, 0, [])
    assert there.store.check().ok


def test_the_commands(here, tiny, tmp_path):
    pack, elsewhere = tmp_path / "a.pack", {"BUDWOOD_HOME": str(tmp_path / "there")}
    assert json.loads(in_new_process("export", pack, "--json").stdout)["entries"] == 3
    done = in_new_process(
        "import", pack, "-m", tiny, "--threads=1", "--verify-sample=2", env=elsewhere
    )
    assert b"recomputed blocks 2" in done.stdout
    answer = run_in_new_process(tiny, "-s", SYSTEM, "Why?", env=elsewhere)
    assert answer["logits_sha256"] == hit(here, system=SYSTEM).logits_sha256
    assert answer["usage"]["grafted_tokens"] > 1000


def test_what_is_removed_after_an_import_takes_its_blocks(here, there, pack, tmp_path):
    there.sharing().import_(pack)
    before = len(blocks_of(there))
    for budwood in (here, there):
        budwood.documents("farm").remove(tmp_path / "farm.txt")
        budwood.library().remove(budwood.library().entries()[0].id)
    assert blocks_of(there) == blocks_of(here)
    assert len(blocks_of(there)) < before - 3


def test_a_selection_holds_nothing_else(here, there, tmp_path):
    moved = here.sharing().export(pack := tmp_path / "farm.pack", collections=["farm"])
    assert (moved.entries, moved.documents, moved.skills, moved.pins) == (0, 1, 0, 0)
    there.sharing().import_(pack)
    new_text(there, system=SYSTEM)
    assert there.documents("farm").ask(QUESTION, max_tokens=1).usage.grafted_tokens > 1000
    first = here.library().entries()[0].id
    assert here.sharing().export(pack, names=[first, str(tmp_path)]).entries == 1
    assert here.sharing().export(pack, only=["skills"], blocks=False).blocks == 0
    with pytest.raises(InputError, match="Nothing fits"):
        here.sharing().export(pack, collections=["farn"])
    with pytest.raises(InputError, match="not a pack"):
        here.sharing().export(tmp_path / "farm.txt")


def test_a_backup_keeps_tenants_and_corrections(here, there, pack, tmp_path):
    with as_tenant(here, "guest") as guest:
        learned(guest.library(), BOXES[:1])
    here.library().correct(BOXES[0].problem, "99")
    here.sharing().export(later := tmp_path / "later.pack")
    for file in (pack, later, pack):
        assert there.sharing().import_(file).ok
    assert there.library().solve(BOXES[0].problem).answer == "99"
    with as_tenant(there, "guest") as guest:
        assert guest.library().solve(BOXES[0].problem).answer == "21"


@pytest.mark.parametrize("verify", [False, True])
def test_under_another_configuration_the_text_comes_in(start, here, pack, tmp_path, verify):
    other = start(home=tmp_path / "other", kv_type="q8_0")
    moved = other.sharing().import_(pack, verify=verify)
    assert ("KV type was f16" in moved.notes[0], moved.ok) == (True, not verify)
    assert other.loaded == verify
    assert (moved.blocks == 0, knowledge_of(other)) == (verify, knowledge_of(here))
    miss(other, system=SYSTEM)
    hit(other, system=SYSTEM)


@pytest.mark.parametrize("which", [0, -1])
def test_one_forged_byte_is_caught_only_by_recomputing(here, there, pack, which):
    members = members_of(pack)
    at = [at for at, (name, _) in enumerate(members) if name.endswith(".kv")][which]
    members[at] = members[at][0], forged(members[at][1])
    repack(pack, members)
    with pytest.raises(BudwoodError, match="not what this model computes"):
        there.sharing().import_(pack, verify=True)
    assert files_in(there.home) == []
    assert there.sharing().import_(pack).blocks
    here.sharing().export(honest := pack.with_name("honest.pack"))
    assert there.sharing().import_(honest, verify=True).blocks == 1
    assert blocks_of(there) == blocks_of(here)
    with pytest.raises(BudwoodError, match="not what this model computes"):
        there.sharing().import_(pack, verify_sample=1000)


def test_a_block_that_cannot_be_recomputed_stays_out(there, pack):
    members = members_of(pack)
    repack(pack, [(n, d) for n, d in members if not (n.endswith(".kv") and d[16:24] == bytes(8))])
    moved = there.sharing().import_(pack, verify=True)
    assert (moved.blocks, moved.left_out_blocks > 0) == (0, True)


def test_an_entry_must_pass_again_and_contradict_nothing(there, pack):
    repack(pack, [(n, d.replace(b'"answer":"21"', b'"answer":"22"')) for n, d in members_of(pack)])
    learned(there.library(), [Task(BOXES[1].problem, answer="108", program="print(12 * 9)")])
    moved = there.sharing().import_(pack)
    assert moved.entries == 1
    assert "fails its verifier" in moved.faults[0]
    assert "here has the answer 108" in moved.faults[1]


def _with_member(pack, name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    data, at = pack.read_bytes(), pack.read_bytes().index(b"blocks/")
    pack.write_bytes(data[:at] + info.tobuf(tarfile.GNU_FORMAT) + data[at:])


def _oversized(pack):
    _with_member(pack, f"items/{'0' * 64}.json", size=300_000_000)
    with pack.open("r+b") as file:
        file.truncate(400_000_000)


DAMAGE = {
    "ends before": lambda p: p.write_bytes(p.read_bytes()[: p.stat().st_size // 2]),
    "cut short": lambda p: p.write_bytes(p.read_bytes()[:-600]),
    "no plain tar": lambda p: p.write_bytes(b""),
    "which no pack does": lambda p: _with_member(p, "../../outside"),
    "not a plain file": lambda p: _with_member(p, "link", type=tarfile.SYMTYPE, linkname="/"),
    "claims": lambda p: _with_member(p, f"blocks/{'0' * 64}.kv", size=2**60),
    "is over 256": _oversized,
    "newer Budwood": lambda p: p.write_bytes(
        p.read_bytes().replace(b'"format": 2', b'"format": 4')
    ),
    "does not match its digest": lambda p: p.write_bytes(p.read_bytes().replace(b"barn", b"yard")),
    "malformed": lambda p: repack(
        p, [(n, d.replace(b'"tenant":""', b'"tenant":".."')) for n, d in members_of(p)]
    ),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_bad_pack_is_refused_and_changes_nothing(there, pack, fault):
    DAMAGE[fault](pack)
    with pytest.raises(InputError, match=fault):
        there.sharing().import_(pack)
    assert files_in(there.home) == []


def test_no_changed_byte_gets_in(here, there, pack):
    whole = pack.read_bytes()

    @settings(max_examples=60)
    @given(st.integers(0, 12_000) | st.integers(0, len(whole) - 1))
    def check(at):
        pack.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            there.sharing().import_(pack)
        except InputError:
            return
        # The byte was padding.
        assert (blocks_of(there), knowledge_of(there)) == (blocks_of(here), knowledge_of(here))

    check()


def test_an_interrupted_import_is_finished_by_the_next(here, there, pack, monkeypatch):
    take = BlockTransfer.take

    def twice(self, *arguments):
        if len(block_files(there.home)) == 2:
            raise KeyboardInterrupt
        return take(self, *arguments)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(BlockTransfer, "take", twice) or there.sharing().import_(pack)
    assert there.sharing().import_(pack).blocks == len(blocks_of(here)) - 2
    assert blocks_of(there) == blocks_of(here)


def test_a_full_disk_is_named_and_the_import_can_be_repeated(there, pack, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr("budwood.sharing.pack.importing.copy_checked", full)
        with pytest.raises(BudwoodError, match="No space left"):
            there.sharing().import_(pack)
    assert there.sharing().import_(pack).blocks > 0


def test_the_limit_is_kept_and_damage_is_not_exported(here, there, pack):
    there.store.set_limit(limit := here.store.stats().bytes // 2)
    assert "do not fit" in there.sharing().import_(pack).notes[0]
    assert 0 < there.store.stats().bytes <= limit
    damaged = block_files(here.home)[0]
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")
    assert here.sharing().export(pack).left_out_blocks == 1
    assert there.sharing().import_(pack).ok


def test_a_selection_leaks_no_page_that_was_read_before_its_own(budwood, there, tmp_path):
    """The first release read a second page after the first, in one prompt."""
    documents, pages = budwood.documents(), ["Zebra wages: forty crowns.", "Quince harvest: May."]
    budwood.run(prompt_for(pages).messages, max_tokens=1)
    for count, name in enumerate(("secret.md", "public.md")):
        documents.upload(name, pages[count].encode())
        prompts = prompt_for(pages[:count]), prompt_for(pages[: count + 1])
        keys = budwood._model.keys_added(*prompts, budwood._session)
        assert keys
        documents._archive.note_blocks(pages[count], keys)
    assert budwood.sharing().export(tmp_path / "a.pack", names=["upload:public.md"]).blocks == 0


def test_an_old_backup_leaves_the_last_correction(budwood, tmp_path):
    for answer in "565":
        budwood.sharing().export(tmp_path / "a.pack")
        budwood.library().correct("What is it?", answer)
    budwood.sharing().import_(tmp_path / "a.pack")
    assert budwood.library().solve("What is it?").answer == "5"


def test_an_empty_home_does_not_replace_a_backup(there, pack):
    before = pack.read_bytes()
    with pytest.raises(InputError, match="nothing to export"):
        there.sharing().export(pack)
    assert pack.read_bytes() == before


def test_adding_a_folder_keeps_what_came_from_another_machine(there, pack, tmp_path):
    (tmp_path / "farm.txt").unlink()
    there.sharing().import_(pack)
    assert there.documents("farm").add(tmp_path / "farm.txt").removed == 0
    assert there.documents("farm").search(QUESTION)


def test_a_pack_that_lacks_a_whole_member_is_refused(there, pack):
    with tarfile.open(pack) as tar:
        first, second = tar.getmembers()[1:3]
    pack.write_bytes(pack.read_bytes()[: first.offset] + pack.read_bytes()[second.offset :])
    with pytest.raises(InputError, match="last digest"):
        there.sharing().import_(pack)


def test_an_entry_under_another_name_is_refused(here, there, pack):
    name = b'"name":"%s"' % here.library().entries()[0].id.encode()
    repack(pack, [(n, d.replace(name, b'"name":"other"')) for n, d in members_of(pack)])
    with pytest.raises(InputError, match="name does not fit"):
        there.sharing().import_(pack)


def test_a_selection_holds_nothing_of_a_tenants(budwood, tmp_path):
    budwood.documents().upload("ours.txt", b"Pears.")
    budwood.sharing().export(pack := tmp_path / "a.pack")
    theirs = [(n, d.replace(b'"tenant":""', b'"tenant":"guest"')) for n, d in members_of(pack)]
    repack(pack, theirs)
    assert budwood.sharing().import_(pack).documents == 1
    assert budwood.sharing().export(pack).documents == 2
    assert budwood.sharing().export(pack, only=["documents"]).documents == 1


def test_a_document_made_here_gives_way_only_to_a_restore(budwood, there, tmp_path):
    budwood.documents().upload("a.txt", b"Their pears.")
    there.documents().upload("a.txt", b"Our pears.")
    budwood.sharing().export(pack := tmp_path / "a.pack")
    assert "kept as it is" in there.sharing().import_(pack).notes[0]
    assert there.documents().search("pears")[0].text == "Our pears."
    there.sharing().import_(pack, restore=True)
    assert there.documents().search("pears")[0].text == "Their pears."

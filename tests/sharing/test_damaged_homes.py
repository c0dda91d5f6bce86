import contextlib
import os
import shutil
import sqlite3
import subprocess

import pytest

from budwood import BudwoodError, InputError
from tests.sharing.support import blocks_of, knowledge_of
from tests.support import as_tenant, command, in_new_process

TABLES = {"library": "entries", "documents": "documents", "settings": "pins"}


def without_its_rows(path):
    """Their page says that it is empty, so SQLite reads no rows, and raises no error."""
    with contextlib.closing(sqlite3.connect(path)) as data:
        query = "SELECT rootpage FROM sqlite_schema WHERE tbl_name = ? AND rootpage > 0"
        pages = [page for (page,) in data.execute(query, (TABLES[path.stem],))]
        (size,) = data.execute("PRAGMA page_size").fetchone()
    with path.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * size + 3)
            file.write(bytes(2))


DAMAGE = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "without its rows": without_its_rows,
}


def stored(remote):
    return {path: path.read_bytes() for path in remote.rglob("*") if path.is_file()}


def fails(work, *arguments, naming, **options):
    with pytest.raises(BudwoodError, match=f"{naming}.sqlite") as raised:
        work(*arguments, **options)
    assert not isinstance(raised.value, InputError), "the exit status is 1"


def test_damage_stops_only_what_needs_that_database(here, start, tmp_path):
    kept, remote = tmp_path / "kept", tmp_path / "kept/remote"
    kept.mkdir()
    here.sharing().export(backup := kept / "all.pack")
    here.sharing().push(remote)
    words = {"library": "entries", "documents": "documents", "settings": "pins"}
    whole = {
        word: here.sharing().export(tmp_path / "part.pack", only=[word]) for word in words.values()
    }
    here.close()
    before = stored(kept)
    for name, needed in words.items():
        for fault, damage in DAMAGE.items():
            home = shutil.copytree(here.home, tmp_path / f"{name} {fault}")
            damage(home / f"{name}.sqlite")
            sharing = start(home=home).sharing()
            fails(sharing.export, backup, naming=name)
            fails(sharing.export, backup, only=[needed], naming=name)
            fails(sharing.push, remote, naming=name)
            assert stored(kept) == before
            for word in whole.keys() - {needed}:
                assert sharing.export(tmp_path / "part.pack", only=[word]) == whole[word]


def test_a_tenants_damage_stops_a_backup_but_no_selection(small, start, tmp_path):
    with as_tenant(small, "guest") as guest:
        guest.documents().upload("theirs.txt", b"Medlars.")
    small.close()
    os.truncate(small.home / "tenants/guest/documents.sqlite", 0)
    done = in_new_process("export", pack := tmp_path / "a.pack")
    assert (done.returncode, b"guest" in done.stderr, pack.exists()) == (1, True, False)
    assert start().sharing().export(pack, only=["documents"]).documents == 1


def test_documents_come_in_while_the_library_is_damaged(here, there, start, tmp_path):
    here.sharing().export(pack := tmp_path / "a.pack", only=["documents"])
    there.library().correct("What is it?", "5")
    there.close()
    os.truncate(there.home / "library.sqlite", 0)
    assert start(home=there.home).sharing().import_(pack).documents == 1


def test_what_a_repair_lost_is_no_removal_and_a_pull_brings_it_back(here, start, tmp_path):
    here.sharing().push(remote := tmp_path / "remote")
    whole = knowledge_of(here)
    here.close()
    shutil.rmtree(here.home / "snapshots")
    for name in ("library", "documents"):
        os.truncate(here.home / f"{name}.sqlite", 0)
    (again := start()).store.check(repair=True)
    assert again.sharing().push(remote).removed == 0
    assert again.sharing().pull(remote).entries == 3
    assert knowledge_of(again) == whole


def test_an_export_makes_no_database(small, tmp_path):
    before = sorted(small.home.glob("*.sqlite"))
    assert small.home / "library.sqlite" not in before
    small.sharing().export(tmp_path / "a.pack")
    assert sorted(small.home.glob("*.sqlite")) == before


def test_a_connection_stays_at_home(small, there, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "payroll.db")) as data:
        data.execute("CREATE TABLE wages (crowns)")
    small.connect(tmp_path / "payroll.db")
    (sent := tmp_path / "sent").mkdir()
    small.sharing().export(sent / "a.pack")
    small.sharing().push(sent / "remote")
    assert b"payroll" in b"".join(stored(small.home).values())
    for word in (b"payroll", b"wages"):
        assert word not in b"".join(stored(sent).values())


def bound_by_permissions(*arguments):
    """Root too, once it has given up its right to pass over them."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root writes to every file")
    rights = "-dac_override,-dac_read_search"
    prefix = ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}"] * (os.geteuid() == 0)
    return subprocess.run([*prefix, *command(*arguments)], capture_output=True)


def test_a_read_only_home_is_exported_whole_and_left_as_it_is(here, there, tmp_path):
    whole, blocks = knowledge_of(here), blocks_of(here)
    here.close()
    before = stored(here.home)
    subprocess.run(["chmod", "-R", "a-w", here.home], check=True)
    try:
        done = bound_by_permissions("export", pack := tmp_path / "a.pack")
        assert (done.returncode, done.stderr, stored(here.home)) == (0, b"", before)
        assert bound_by_permissions("store", "limit", "1GB").returncode == 1
    finally:
        subprocess.run(["chmod", "-R", "u+w", here.home], check=True)
    assert there.sharing().import_(pack).pins == 1
    assert (knowledge_of(there), blocks_of(there)) == (whole, blocks)


@pytest.mark.parametrize("folder", ["tenants", "tenants/guest"])
def test_a_tenant_that_cannot_be_read_is_not_left_out_in_silence(small, tmp_path, folder):
    with as_tenant(small, "guest") as guest:
        guest.documents().upload("theirs.txt", b"Medlars.")
    (small.home / folder).chmod(0)
    try:
        done = bound_by_permissions("export", pack := tmp_path / "a.pack")
    finally:
        (small.home / folder).chmod(0o700)
    assert (done.returncode, b"Traceback" in done.stderr, pack.exists()) == (1, False, False)

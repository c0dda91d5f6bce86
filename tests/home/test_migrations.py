"""Migrations that the tests supply, run on copies of the frozen home."""

import contextlib
import multiprocessing
import os
import resource
import shutil
import signal
import sqlite3
from pathlib import Path

import pytest

from budwood import BudwoodError, InputError
from budwood.home import snapshots
from budwood.home.migrations import MIGRATIONS
from budwood.home.user_data import UserData
from tests.library.support import DOUBLE

FROZEN = Path(__file__).parents[1] / "frozen" / "format-1" / "home"
FILES = sorted(str(p.relative_to(FROZEN)) for p in FROZEN.rglob("*.sqlite") if p.stem in MIGRATIONS)
ADD_TABLE = ("CREATE TABLE added (n)", "INSERT INTO added VALUES (1)")
TODAY = dict(MIGRATIONS)
NEWEST = len(TODAY["library"])
PROCESSES = multiprocessing.get_context("spawn")


def double(data):
    data.execute("UPDATE added SET n = 2 * n")


@pytest.fixture(autouse=True)
def frozen(home):
    shutil.copytree(FROZEN, home)


@pytest.fixture
def library(home):
    return home / "library.sqlite"


@pytest.fixture
def later(monkeypatch):
    """Makes this a Budwood that has these migrations after those of today."""

    def extend(*steps):
        for name, migrations in TODAY.items():
            monkeypatch.setitem(MIGRATIONS, name, [*migrations, *steps])

    return extend


def opened(path):
    return contextlib.closing(UserData(path, lambda: None))


def use(path):
    with opened(path) as file, file.reading():
        pass


def contents(path):
    """The version, the schema and each table's rows."""
    with contextlib.closing(sqlite3.connect(path)) as data:
        assert data.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        schema = dict(data.execute("SELECT name, sql FROM sqlite_master"))
        tables = [name for name, sql in schema.items() if (sql or "").startswith("CREATE TABLE")]
        rows = {name: data.execute(f"SELECT * FROM {name}").fetchall() for name in tables}
        return data.execute("PRAGMA user_version").fetchone()[0], schema, rows


def backups(folder):
    """The snapshots that were taken before a migration, oldest first."""
    every = sorted(folder.rglob("*.format-*.sqlite"), key=lambda path: path.name)
    return [path for path in every if f"-{len(MIGRATIONS[path.parent.name])}." not in path.name]


@pytest.mark.parametrize("name", FILES)
def test_a_frozen_database_ends_with_the_schema_of_a_new_one(home, tmp_path, name):
    use(old := home / name)
    use(new := tmp_path / old.name)
    (old_version, old_schema, _), (version, schema, _) = contents(old), contents(new)
    made_on_use = "keywords_"
    assert old_version == version == len(MIGRATIONS[old.stem])
    assert {k: sql for k, sql in old_schema.items() if not k.startswith(made_on_use)} == schema


@pytest.mark.parametrize("name", FILES)
def test_all_rows_survive_and_the_backup_is_the_original(home, later, caplog, name):
    before = contents(path := home / name)
    later(ADD_TABLE, double)
    use(path)
    use(path)
    version, _, rows = contents(path)
    assert (version, rows["added"]) == (len(MIGRATIONS[path.stem]), [(2,)])
    for table in before[2].keys() - {"skills"}:
        assert [
            row[: len(old)] for row, old in zip(rows[table], before[2][table], strict=True)
        ] == before[2][table]
    (backup,) = backups(home)
    assert contents(backup) == before
    assert backup.stat().st_mode & 0o777 == 0o600
    assert caplog.text.count(backup.name) == 1


def test_a_new_database_has_every_migration_and_no_backup(tmp_path, later):
    later(ADD_TABLE, double)
    use(path := tmp_path / "library.sqlite")
    version, _, rows = contents(path)
    assert (version, rows["added"], backups(tmp_path)) == (NEWEST + 2, [(2,)], [])


def test_only_the_missing_migrations_run(library, later):
    later(ADD_TABLE, double)
    use(library)
    later(ADD_TABLE, double, double)
    use(library)
    assert contents(library)[2]["added"] == [(4,)]


def test_the_backup_has_what_is_still_in_the_log_and_can_be_restored(home, library, later):
    with opened(library) as older:
        with older.changing() as data:
            data.execute("INSERT INTO remembered VALUES ('late', '1')")
        before = contents(library)
        later(ADD_TABLE)
        use(library)
    backups(home)[-1].replace(library)
    shutil.rmtree(home / "snapshots/library")
    later()
    with opened(library) as file, file.reading() as data:
        assert data.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    assert contents(library) == before


def test_a_migration_does_not_seal_a_damaged_row(library, later):
    use(library)
    library.write_bytes(library.read_bytes().replace(b"corrected by", b"corrupted by"))
    later(ADD_TABLE)
    with pytest.raises(BudwoodError, match=r"is damaged: the entry .* fails its digest"):
        use(library)


def fill_the_disk(data):
    data.execute("PRAGMA max_page_count = 1")
    data.execute("INSERT INTO added VALUES (zeroblob(1000000))")


def two_lines(data):
    raise ValueError("one\ntwo")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (["DELETE FROM entries", "DROP TABLE absent"], "no such table.*Report this"),
        (two_lines, "one two.*Report this"),
        (lambda data: data.executescript("DELETE FROM entries"), "not authorized.*Report this"),
        (fill_the_disk, "disk is full.*free space"),
    ],
)
def test_a_failure_leaves_the_old_version_whole(home, library, later, step, message):
    before = contents(library)
    later(ADD_TABLE, step)
    with pytest.raises(
        BudwoodError, match=f"^{library} .* from format 1 to {NEWEST + 2} .*{message}.*$"
    ):
        use(library)
    assert (contents(library), backups(home)) == (before, [])


def test_an_interrupt_is_no_failure(home, library, later):
    def interrupt(data):
        raise KeyboardInterrupt

    before = contents(library)
    later(ADD_TABLE, interrupt)
    with pytest.raises(KeyboardInterrupt):
        use(library)
    assert (contents(library), backups(home)) == (before, [])


def test_without_room_for_the_backup_nothing_is_migrated(home, library, later):
    before, limits = contents(library), resource.getrlimit(resource.RLIMIT_FSIZE)
    later(ADD_TABLE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (library.stat().st_size - 1, limits[1]))
    try:
        with pytest.raises(BudwoodError, match=r"left as it was.*free space"):
            use(library)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (contents(library), backups(home)) == (before, [])


def die_while_migrating(path, moment):
    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    # More than SQLite's cache holds, so that uncommitted pages reach the disk.
    spill = ["DELETE FROM entries", "INSERT INTO added VALUES (zeroblob(8000000))"]
    MIGRATIONS["library"] = [*TODAY["library"], ADD_TABLE, spill, die]
    if moment == "backup":
        os.fsync = die
    use(path)


@pytest.mark.parametrize("moment", ["backup", "migration"])
def test_a_kill_leaves_the_old_version_and_the_next_run_migrates(home, library, later, moment):
    before = contents(library)
    (process := PROCESSES.Process(target=die_while_migrating, args=(library, moment))).start()
    process.join()
    assert (process.exitcode, contents(library)) == (-signal.SIGKILL, before)
    later(ADD_TABLE)
    use(library)
    assert len(contents(library)[2]["entries"]) == len(before[2]["entries"])
    assert list(map(contents, backups(home))) == [before]


def migrate_with_others(path, barrier):
    def when_all_have_seen_the_old_version(*arguments, **options):
        snapshots.Snapshots.working = working
        barrier.wait(120)
        return working(*arguments, **options)

    working = snapshots.Snapshots.working
    snapshots.Snapshots.working = when_all_have_seen_the_old_version
    MIGRATIONS["library"] = [*TODAY["library"], ADD_TABLE, double]
    use(path)


def test_processes_that_open_it_at_once_migrate_it_once(home, library, later):
    later(ADD_TABLE, double)
    before, arguments = contents(library), (library, PROCESSES.Barrier(3))
    processes = [PROCESSES.Process(target=migrate_with_others, args=arguments) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert contents(library)[2]["added"] == [(2,)]
    assert list(map(contents, backups(home))) == [before]


@pytest.mark.parametrize("name", FILES)
def test_a_newer_database_is_refused_and_untouched(home, later, name):
    later(ADD_TABLE)
    use(path := home / name)
    before = path.read_bytes(), sorted(home.rglob("*"))
    later()
    newest = len(TODAY[path.stem])
    with pytest.raises(InputError, match=rf"\(format {newest + 1}; this one reads {newest}\)"):
        use(path)
    assert (path.read_bytes(), sorted(home.rglob("*"))) == before


def test_a_running_budwood_stops_writing_once_a_newer_has_migrated(start, library, later):
    older = start().library()
    assert older.entries()
    later(ADD_TABLE)
    use(library)
    before = contents(library)
    with pytest.raises(InputError, match="newer Budwood"):
        older.remove(older.entries()[0].id)
    assert contents(library) == before


def remove_document(budwood):
    documents = budwood.documents("farm")
    documents.remove(*(document.path for document in documents.list()))


def remove_entry(budwood):
    budwood.library().remove(budwood.library().solve(DOUBLE).entry)


@pytest.mark.parametrize(
    ("name", "text", "remove"),
    [
        ("documents", b"quince", remove_document),
        ("documents", b"How to prune", lambda budwood: budwood.skills().remove("pruning")),
        ("library", b"doubles a value", remove_entry),
        ("settings", b"Be.", lambda budwood: budwood.store.unpin("rules")),
    ],
)
@pytest.mark.parametrize("cleared_by", ["gc", "two weeks"])
def test_removed_text_leaves_the_snapshots(
    start, home, monkeypatch, name, text, remove, cleared_by
):
    def holding():
        return [file for file in home.rglob("*.*") if file.is_file() and text in file.read_bytes()]

    shutil.copy(path := home / f"{name}.sqlite", f"{path}.backup-1")
    with start() as budwood:
        remove(budwood)
    assert holding()
    if cleared_by == "gc":
        with start() as budwood:
            budwood.store.gc()
    else:
        monkeypatch.setattr("budwood.home.user_data._BETWEEN_TENDINGS_S", 0)
        for _ in range(2):
            for file in home.rglob("*"):
                os.utime(file, (earlier := file.stat().st_mtime - snapshots.WEEK_S - 1, earlier))
            use(path)
    assert holding() == []

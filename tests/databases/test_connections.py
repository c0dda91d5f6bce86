import logging
import shutil
import traceback

import pytest

from budwood import BudwoodError, InputError
from budwood.databases import LoginError
from tests.databases.servers import PASSWORD, free_port

ESCAPED = "tr0ub%40dor%2F%263%25x"


def test_each_kind_is_told_by_its_content(store, monkeypatch):
    monkeypatch.chdir(store.folder)
    target = store.target if store.server else shutil.copy(store.path, "customers.bin")
    with store.connections() as connections:
        connection = connections.connect("other", [target])
        assert connections.get("other") == connection
        assert connections.disconnect("other") == connection
    assert connection.kind == {"csv": "files", "parquet": "files"}.get(store.kind, store.kind)
    assert connection.tables == ("customers",)
    assert store.server or connection.location == str(store.folder / "customers.bin")


@pytest.mark.parametrize("name", ["a b?#%41 [1]*'.{}", "memory.ü.{}"])
@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "csv", "parquet"])
def test_a_name_is_never_a_pattern_or_a_uri(make_store, kind, name):
    store = make_store(kind)
    store.home = store.home / "it's [a]*"
    (store.folder / f"a bc#%41 1'.{kind}").write_text("decoy")
    path = store.path.rename(store.folder / name.format(kind))
    with store.connections() as connections:
        (table,) = connections.connect("default", [str(path)]).tables
    assert store.rows(f'SELECT count(*) FROM "{table}"') == [(3,)]


def test_what_is_no_database_is_refused_and_nothing_changes(make_store):
    store = make_store("sqlite")
    files = {"empty.db": b"", "a.pdf": b"%PDF-1.7\n", "a.json": b'[{"a": 1}]', "a.xlsx": b"PK\3\4"}
    for name, content in files.items():
        (store.folder / name).write_bytes(content)
    (store.folder / "none").mkdir()
    with store.connections() as connections:
        for names, message in [
            (["gone.db"], "does not exist"),
            (["empty.db"], "is empty"),
            (["a.pdf"], "is no table or database"),
            (["a.json"], "is no table or database"),
            (["a.xlsx"], "not a readable workbook"),
            (["none"], "holds no table"),
            (["shop.db", "a.xlsx"], "has one database"),
            (["a\0b"], "cannot be read"),
            ([], "nothing to connect"),
        ]:
            with pytest.raises(InputError, match=message):
                connections.connect("default", [str(store.folder / name) for name in names])
    assert list(store.home.glob("derived/*")) == []
    assert store.rows("SELECT count(*) FROM customers") == [(3,)]


def test_a_tenant_reaches_only_its_own_connection(make_store):
    store = make_store("sqlite")
    (other := store.folder / "pay.csv").write_text("who,pay\nAda,5\n")
    with store.connections("acme") as acme, store.connections("zen") as zen:
        with pytest.raises(InputError, match="budwood connect PATH_OR_URL --tenant acme"):
            acme.open("default")
        acme.connect("default", [str(other)])
        zen.connect("default", [store.target])
        assert list(acme.open("default").schema().tables) == ["pay"]
        assert zen.open("default") is not store.database
        assert acme.get("other") is None
    assert store.database is store.database
    assert list(store.database.schema().tables) == ["customers"]


def test_what_was_derived_goes_with_the_connection(make_store, home):
    store = make_store("csv")
    store.database.index_values([store.column("city")])
    (folder,) = home.glob("derived/*")
    (other := store.folder / "pay.csv").write_text("who,pay\nAda,5\n")
    with store.connections() as connections:
        connections.connect("default", [store.target])
        assert (folder / "values.sqlite").exists()
        connections.connect("default", [str(other)])
        assert not folder.exists()
        connections.disconnect("default")
        assert connections.disconnect("default") is None
    assert list(home.glob("derived/*")) == []


def test_a_password_shows_nowhere_and_goes_with_the_connection(make_store, home, caplog):
    caplog.set_level(logging.DEBUG)
    store = make_store("postgres")
    bare = store.server.url(store.name, password="")
    with store.connections() as connections:
        for url in (store.target, f"{bare}?password={ESCAPED}", f"{bare}?pass%77ord={ESCAPED}"):
            connection = connections.connect("default", [url])
            assert connection.location == bare
            assert "tr0ub" not in repr([connection, connections._kept("default"), store.database])
        assert (home / "connections.sqlite").stat().st_mode & 0o077 == 0
        connections.disconnect("default")
        kept = [path for path in home.rglob("*") if path.is_file()]
        assert [path for path in kept if b"tr0ub" in path.read_bytes()] == []
    assert "tr0ub" not in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://postgres:hunter2@127.0.0.1:{up}/postgres",
        "postgresql://postgres:hunter2@127.0.0.1:{down}/postgres?sslpassword=hunter2",
        "postgresql+psycopg://postgres@127.0.0.1:{down}?password=hunter%32",
        "postgresql://postgres:a@hunter2@127.0.0.1:{down}/postgres",
        "postgresql://postgres:1/hunter2@127.0.0.1:{down}/postgres",
        "postgresql://postgres:1?hunter2@127.0.0.1:{down}/postgres",
        "postgresql://postgres:hunter2%zz@127.0.0.1:{down}/postgres",
        "postgresql://postgres:hunter2%ff@127.0.0.1:{down}/postgres",
        "postgresql://postgres:hunter2@[::1/postgres",
        "postgresql://postgres:hunter2/postgres",
        "postgresql://127.0.0.1:{down}/postgres?password=a&hunter2",
        "postgres:/postgres:hunter2@127.0.0.1/postgres",
        "mysql://root:hunter2@127.0.0.1/shop",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_no_error_repeats_a_password(budwood, postgres, url):
    with pytest.raises(BudwoodError) as caught:
        budwood.connect(url.format(up=postgres.port, down=free_port()))
    assert "hunter" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("variable", ["PGPASSWORD", "PGPASSFILE", "PGSERVICEFILE"])
def test_only_the_owner_borrows_the_environments_login(
    budwood, postgres, tmp_path, monkeypatch, variable
):
    url, file = postgres.url(password=""), tmp_path / "login"
    file.touch(0o600)
    if variable == "PGSERVICEFILE":
        monkeypatch.setenv("PGSERVICE", "shop")
        file.write_text(f"[shop]\npassword={PASSWORD}\n")
    else:
        file.write_text(f"*:*:*:*:{PASSWORD}\n")
    monkeypatch.setenv(variable, PASSWORD if variable == "PGPASSWORD" else str(file))
    assert budwood.connect(url).kind == "postgres"
    with pytest.raises(LoginError):
        budwood.connect(url, tenant="acme")
    with pytest.raises(InputError, match="its own user and host"):
        budwood.connect(url.replace("postgres@", ""), tenant="acme")
    assert budwood.connect(url, tenant="acme", password=PASSWORD) == budwood.disconnect()
    assert budwood.disconnect(tenant="acme")

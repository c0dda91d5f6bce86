import os
import pty
import subprocess

import pytest

from tests.databases.servers import PASSWORD, postgres
from tests.support import command, in_new_process

__all__ = ["postgres"]


@pytest.fixture
def sales(tmp_path):
    (tmp_path / "sales.csv").write_text("item,price\nTea,2.5\n")
    return tmp_path / "sales.csv"


def test_connect_shows_the_tables_until_disconnect(cli, sales):
    shown = f"Connected to {sales} (files), with 1 table.\n  sales  item (text), price (number)\n"
    assert "No database is connected" in cli("connect").err
    assert cli("connect", sales).out == cli("connect").out == shown
    assert cli("connect", "--json").json == {
        "kind": "files",
        "location": str(sales),
        "tables": ["sales"],
        "columns": {"sales": {"item": "text", "price": "number"}},
    }
    for flag in ("--collection", "--tenant"):
        assert cli("connect", flag, "other", "--json").json is None
        assert "No database was connected" in cli("disconnect", flag, "other").err
    assert cli("disconnect").out == f"Disconnected from {sales}.\n"
    assert cli("connect", "--json").json is None
    assert sales.exists()


def test_bad_input_exits_with_2(cli, sales):
    for arguments in (["gone.db"], [""], [sales, "--tenant", "../x"], [sales, "--collection", ""]):
        result = cli("connect", *arguments)
        assert (result.status, result.out) == (2, "")
        assert result.err.startswith("error: ")


def test_a_missing_driver_names_its_extra(sales, tmp_path):
    (tmp_path / "duckdb.py").write_text("raise ModuleNotFoundError(name='duckdb')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    done = in_new_process("connect", sales, env={"PYTHONPATH": path})
    assert b'pip install ".[duckdb]"' in done.stderr


def test_a_url_may_be_piped_in_and_its_password_never_shows(cli, postgres):
    results = [
        cli("connect", piped=f"{postgres.url()}\r\n".encode()),
        cli("connect", "--json"),
        cli("disconnect"),
        cli("connect", postgres.url(password="tr0uble")),
    ]
    assert [result.status for result in results] == [0, 0, 0, 1]
    assert all(postgres.url(password="") in result.out + result.err for result in results)
    assert "tr0ub" not in repr(results)


def test_a_terminal_is_asked_for_the_password(postgres):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        command("connect", postgres.url(password="")),
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        assert process.stderr.read(10) == b"Password: "
        os.write(keyboard, f"{PASSWORD}\n".encode())
        assert process.communicate()[0].startswith(b"Connected to postgresql://postgres@")
    os.close(keyboard)
    os.close(terminal)

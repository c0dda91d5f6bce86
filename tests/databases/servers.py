"""A throwaway PostgreSQL, and a stand-in for a network that fails. Import the fixtures by name."""

import contextlib
import itertools
import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import quote

import pytest

SUPERUSER = "postgres"
PASSWORD = "tr0ub@dor/&3%x"
"""Every role's. It needs escapes in a URL, and must show in no output."""

_NOBODY = 65534
_numbers = itertools.count(1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    """It listens on a loopback port, and asks for the password."""

    def __init__(self, programs, folder):
        self.port = free_port()
        self._programs, self._folder = programs, folder
        # It refuses to run as root.
        root = os.geteuid() == 0
        self._user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if root else {}
        (folder / "password").write_text(PASSWORD)
        for path in (folder, folder / "password") if root else ():
            os.chown(path, _NOBODY, _NOBODY)
        login = ["-U", SUPERUSER, "--pwfile=password", "--auth=scram-sha-256"]
        self._run("initdb", "-D", "data", *login, "--no-sync", "--no-locale", "-E", "UTF8")
        with (folder / "data/postgresql.conf").open("a") as settings:
            settings.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n"
                "unix_socket_directories = ''\nfsync = off\nautovacuum = off\n"
            )

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "--wait", "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-D", "data", "-m", mode, "--wait", "stop")

    def url(self, database="postgres", *, user=SUPERUSER, password=PASSWORD, port=None):
        login = f"{user}:{quote(password, safe='')}" if password else user
        return f"postgresql://{login}@127.0.0.1:{port or self.port}/{database}"

    def connect(self, database="postgres"):
        """As the superuser, with each statement committed."""
        import psycopg

        return psycopg.connect(self.url(database), autocommit=True)

    def create(self, script=""):
        """A new database, on which the script has run. Returns its name."""
        name = f"test_{next(_numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        with self.connect(name) as connection:
            connection.execute(script or "SELECT")
        return name

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, **self._user)
        assert done.returncode == 0, done.stderr.decode()


def find_programs():
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = shutil.which("initdb") or max(debian, default=None)
    return Path(found).resolve().parent if found else None


@contextlib.contextmanager
def running_postgres(programs):
    # Not under pytest's own folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="budwood-postgres-") as folder:
        server = Postgres(programs, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")


_shared = []


@pytest.fixture(scope="session")
def postgres():
    """One server, however many modules import this fixture."""
    if _shared:
        yield _shared[0]
        return
    if not (programs := find_programs()):
        absent = pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip
        absent("PostgreSQL is not installed: there is no initdb.")
    with running_postgres(programs) as server:
        _shared.append(server)
        yield server
        _shared.clear()


class Relay:
    """Passes connections on to a loopback port. While `frozen` is set, it passes nothing."""

    def __init__(self, target):
        self.frozen, self._closed = threading.Event(), threading.Event()
        self.freeze_at = None
        """Bytes that freeze it, once they have been passed on."""
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()

    def _serve(self):
        peers = {}
        while not self._closed.wait(0.01 if self.frozen.is_set() else 0):
            watched = [] if self.frozen.is_set() else [self._listener, *peers]
            for ready in select.select(watched, [], [], 0.01)[0]:
                if ready is self._listener:
                    near = ready.accept()[0]
                    far = socket.create_connection(("127.0.0.1", self._target))
                    peers |= {near: far, far: near}
                elif ready in peers and not self._pass(ready, peers[ready]):
                    peers.pop(other := peers.pop(ready)).close()
                    other.close()
        for one in (self._listener, *peers):
            one.close()

    def _pass(self, source, sink):
        with contextlib.suppress(OSError):
            sink.sendall(data := source.recv(65536))
            if self.freeze_at and self.freeze_at in data:
                self.frozen.set()
            return bool(data)
        return False

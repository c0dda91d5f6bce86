import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.server.support import until
from tests.sharing.support import free_ports

# Keeps Ray on loopback, and quiet towards the outside.
LOCAL = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
LOCAL["RAY_AUTH_MODE"] = "disabled"


@pytest.fixture(scope="session")
def ray_head(tmp_path_factory, shared_models):
    """A cluster of one node with room for two workers."""
    pytest.importorskip("ray")
    folder, (port,) = tmp_path_factory.mktemp("ray"), free_ports(1)
    # Without this file Ray asks the clouds' metadata services where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    places = {"HOME": folder, "BUDWOOD_HOME": folder / "workers", "BUDWOOD_MODELS": shared_models}
    command = [
        Path(sys.executable).with_name("ray"),
        "start",
        "--head",
        "--block",
        f"--port={port}",
    ]
    command += ["--num-cpus=2", "--num-gpus=0", "--include-dashboard=false"]
    command += ["--node-ip-address=127.0.0.1", "--object-store-memory=200000000"]
    environment = os.environ | LOCAL | {name: str(path) for name, path in places.items()}
    with (
        (log := folder / "log").open("w") as output,
        subprocess.Popen(
            command, env=environment | {"PYTHONUNBUFFERED": "1"}, stdout=output, stderr=output
        ) as head,
    ):
        try:
            until(lambda: "runtime started" in log.read_text() or head.poll() is not None)
            assert head.poll() is None, log.read_text()
            head.address = f"127.0.0.1:{port}"
            yield head
        finally:
            for process in (*descendants(head), head):
                with contextlib.suppress(psutil.Error):
                    process.send_signal(signal.SIGKILL)


def descendants(head):
    return psutil.Process(head.pid).children(recursive=True) if head.poll() is None else []


@pytest.fixture
def on_cluster(ray_head, tmp_path, monkeypatch):
    """The flags that put a command on it."""
    for name, value in LOCAL.items():
        monkeypatch.setenv(name, value)
    return ["--ray", ray_head.address, "--remote", str(tmp_path / "remote"), "--threads=1"]


@pytest.fixture
def kill_a_worker(ray_head):
    def kill(title):
        for process in descendants(ray_head):
            with contextlib.suppress(psutil.Error):
                if title in " ".join(process.cmdline()):
                    process.kill()
                    return
        raise AssertionError(f"no worker is called {title}")

    return kill

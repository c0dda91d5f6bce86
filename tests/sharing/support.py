import contextlib
import json
import os
import shutil
import socket
import subprocess
from dataclasses import dataclass

import httpx2
import pytest

from tests.server.support import until
from tests.support import block_files, prose

SYSTEM = prose(1)
QUESTION = "Where does the quince press stand?"


def blocks_of(budwood):
    return {file.name: file.read_bytes() for file in block_files(budwood.home)}


def knowledge_of(budwood):
    documents = budwood.documents("farm")
    found = budwood.library().entries(superseded=True), documents.list(), budwood.skills().list()
    return *found, documents.search(QUESTION)


def free_ports(count):
    with contextlib.ExitStack() as opened:
        listeners = [
            opened.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def use_endpoint(monkeypatch, port):
    """With a key given, the client asks no other service for one."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "tester-secret")


@dataclass
class S3:
    process: subprocess.Popen
    port: int

    def use(self, monkeypatch, folder):
        use_endpoint(monkeypatch, self.port)
        return f"s3://team/{folder}"


@contextlib.contextmanager
def running_s3(folder):
    if not (weed := shutil.which("weed")):
        pytest.skip("the S3 tests need SeaweedFS's `weed` on PATH, which .ci/run installs")
    key = {"accessKey": "tester", "secretKey": "tester-secret"}
    identity = {
        "name": "tester",
        "credentials": [key],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    flags = [f"-{name}={port}" for name, port in ports.items()]
    flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0", "-dir=."]
    flags += [
        "-s3.config=s3.json",
        "-master.peers=none",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def is_up():
        assert process.poll() is None
        with contextlib.suppress(httpx2.TransportError):
            bucket = httpx2.post(f"http://127.0.0.1:{ports['filer.port']}/buckets/team/")
            return httpx2.get(f"http://127.0.0.1:{ports['s3.port']}/") and bucket.status_code < 500

    with subprocess.Popen(
        [weed, "server", "-volume.max=20", *flags], cwd=folder, **quiet
    ) as process:
        try:
            until(is_up)
            yield S3(process, ports["s3.port"])
        finally:
            process.kill()

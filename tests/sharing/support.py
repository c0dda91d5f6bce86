import contextlib
import fcntl
import hashlib
import io
import json
import os
import pty
import select
import shutil
import socket
import subprocess
import tarfile
import termios
from dataclasses import dataclass

import httpx2
import pytest
from xxhash import xxh3_128_digest

from tests.server.support import until
from tests.support import block_files, prose

SYSTEM = prose(1)
QUESTION = "Where does the quince press stand?"
NOTE = "The quince press stands in the barn."
PASSPHRASE, WRONG = "sixteen ripe médlars", "sixteen ripe pears"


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


def needing(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH")


def files_in(home):
    return sorted(home.rglob("*"))


def texts_of(budwood):
    return [source.text for source in budwood.documents().search("quince")]


def in_a_terminal(command, *answers, **options):
    """Types one answer at each prompt. Gives the exit status, and all that the terminal showed."""
    ours, theirs = pty.openpty()
    shown, latest, left = b"", b"", list(answers)
    with subprocess.Popen(
        list(map(str, command)),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        **options,
    ) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while select.select([ours], [], [], 120)[0] and (data := os.read(ours, 4096)):
                shown, latest = shown + data, latest + data
                if left and latest.endswith(b": "):
                    os.write(ours, f"{left.pop(0)}\n".encode())
                    latest = b""
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
    os.close(ours)
    return process.returncode, shown.decode()


def members_of(pack):
    with tarfile.open(pack) as tar:
        return [(member.name, tar.extractfile(member).read()) for member in tar]


def repack(pack, members):
    """As a forger would, with every digest made anew."""
    head, *body, _ = members
    sha = hashlib.sha256
    body = [(f"items/{sha(d).hexdigest()}.json" if n[:6] == "items/" else n, d) for n, d in body]
    end = sha(head[1] + "".join(f"\n{name}" for name, _ in body).encode()).hexdigest().encode()
    with tarfile.open(pack, "w") as tar:
        for name, data in (head, *body, ("end.sha256", end)):
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 0.5
            tar.addfile(info, io.BytesIO(data))


def forged(block):
    data, at = bytearray(block), 160 + 4 * int.from_bytes(block[12:16], "little")
    data[-2] ^= 1
    data[128:160] = xxh3_128_digest(data[at + 32 :]) + bytes(16)
    data[at : at + 32] = hashlib.sha256(data[:at]).digest()
    return bytes(data)

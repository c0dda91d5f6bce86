"""What all parts share: the options, the figures, and starting a peer."""

import contextlib
import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import httpx2

from budwood import Budwood


@dataclass
class Setting:
    model: str
    gguf: Path
    text: str
    threads: int
    context: int
    rounds: int
    llama: Path | None
    ik: Path | None
    work: Path
    figures: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def record(self, workload: str, name: str, value: float) -> None:
        self.figures.setdefault(workload, {}).setdefault(name, []).append(value)
        print(f"{workload}: {name}: {value:.4g}", flush=True)

    def budwood(self, home: str, **options: object) -> Budwood:
        sizes = {"threads": self.threads, "context": self.context}
        return Budwood(self.gguf, home=self.work / home, **sizes | options)

    @contextlib.contextmanager
    def llama_server(self, flash: str, *flags: str) -> Iterator[httpx2.Client]:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        command = [self.llama / "llama-server", "-m", self.gguf, "--port", port, "-fa", flash]
        command += ["-t", self.threads, "-c", self.context, "-np", 1, "--slot-save-path", self.work]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with (
            subprocess.Popen([*map(str, command), *flags], **quiet) as server,
            httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=None) as client,
        ):
            try:
                while not _is_ready(client):
                    assert server.poll() is None, "llama-server did not start"
                    time.sleep(0.05)
                client.pid = server.pid
                yield client
            finally:
                server.kill()


def _is_ready(client: httpx2.Client) -> bool:
    with contextlib.suppress(httpx2.TransportError):
        return client.get("/health").status_code == 200
    return False


@contextlib.contextmanager
def watching_memory(pid: int) -> Iterator[Callable[[], float]]:
    """Yields the process's peak in MB. What `wait4` reports would include its parent's."""
    done, peaks = threading.Event(), []

    def watch() -> None:
        while not done.wait(0.1):
            peaks.extend(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield lambda: int(peaks[-1]) * 1024 / 1e6
    finally:
        done.set()
        watcher.join()


def seconds(work, *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def drop_from_page_cache(files: list[Path]) -> None:
    for file in files:
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_plainly(files: list[Path]) -> None:
    buffer = bytearray(1 << 20)
    for file in files:
        with file.open("rb", buffering=0) as opened:
            while opened.readinto(buffer):
                pass

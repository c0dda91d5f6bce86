"""The program of the reading process. `process.py` starts it, and speaks to it."""

import json
import os
import resource
import signal
import sys
import threading
import time
from typing import Any

from budwood.documents.readers.formats import read_any
from budwood.documents.readers.reading import Reading
from budwood.util.errors import InputError


def serve() -> None:
    # Ctrl-C reaches the parent too, which ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    # Libraries print, and that must not mix with the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=replies, flush=True)

    def allow(seconds: float, memory: int) -> None:
        send({"allow": [seconds, memory]})

    def tell(done: int, total: int) -> None:
        send({"pages": [done, total]})

    for request in map(json.loads, sys.stdin.buffer):
        reading = Reading(request["name"], request["ocr"], allow, tell)
        try:
            send(vars(read_any(sys.stdin.buffer.read(request["size"]), reading)))
        except InputError as error:
            send({"error": str(error)})


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)

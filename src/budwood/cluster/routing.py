"""Choosing the replica that has most of a prompt, unless it is much busier than another."""

import collections
import contextlib
import hashlib
import threading
from collections.abc import Collection, Iterator

from budwood.prompt.messages import Prompt

_REMEMBERED = 200_000
# Fetching a prefix from the remote costs less than waiting behind more answers than this.
_LONGER_QUEUE_ACCEPTED = 1
_RAW_STEP = 1024


class Router:
    def __init__(self, replicas: int) -> None:
        self._open = [0] * replicas
        self._served = [0] * replicas
        self._holders: collections.OrderedDict[bytes, set[int]] = collections.OrderedDict()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def choose(self, scope: str, prompt: Prompt, avoid: Collection[int] = ()) -> Iterator[int]:
        """`scope` holds what else two prompts must share to share blocks."""
        prefixes = list(_prefixes(scope, prompt))
        with self._lock:
            usable = [replica for replica in range(len(self._open)) if replica not in avoid]
            most = min(self._open[replica] for replica in usable) + _LONGER_QUEUE_ACCEPTED
            free = {replica for replica in usable if self._open[replica] <= most}
            holding = (self._holders.get(prefix, set()) & free for prefix in reversed(prefixes))
            chosen = min(
                next(filter(None, holding), free), key=lambda r: (self._open[r], self._served[r], r)
            )
            self._open[chosen] += 1
            self._served[chosen] += 1
            for prefix in prefixes:
                self._holders.setdefault(prefix, set()).add(chosen)
                self._holders.move_to_end(prefix)
            while len(self._holders) > _REMEMBERED:
                self._holders.popitem(last=False)
        try:
            yield chosen
        finally:
            with self._lock:
                self._open[chosen] -= 1


def _prefixes(scope: str, prompt: Prompt) -> Iterator[bytes]:
    """By the text, since tokens would need the model."""
    digest, parts = (
        hashlib.sha256(repr((scope, prompt.tools)).encode()),
        list[object](prompt.messages),
    )
    if prompt.raw:
        text = prompt.token_ids or prompt.messages[0].content
        parts = [text[at : at + _RAW_STEP] for at in range(0, len(text), _RAW_STEP)]
    for part in parts:
        digest.update(repr(part).encode())
        yield digest.digest()[:16]

"""What the server is told, and its limits."""

import ipaddress
import re
from dataclasses import dataclass

from budwood.util.errors import InputError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
DEFAULT_QUEUE = 32
DEFAULT_KEEP_ALIVE = "15m"

MAX_JSON_BYTES = 16_000_000
MAX_UPLOAD_BYTES = 64_000_000
MAX_MESSAGES = 4096
MAX_CHOICES = 16
MAX_COMPLETIONS = 256
MAX_EMBEDDINGS = 2048
MAX_TOKENIZED = 4_000_000
MAX_KEPT_BYTES = 64_000_000
MAX_SCHEMA_BYTES = 256_000
MAX_IN_FLIGHT = 256
MAX_JOBS = 4
MAX_OPEN_JOBS = 1000
MAX_JOB_BYTES = 256_000_000
MAX_REPLIES = 16
MAX_TURNS = 2000

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class ServerSettings:
    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT
    keys: tuple[str, ...] = ()
    queue: int = DEFAULT_QUEUE
    """How many requests of one tenant may wait for the model."""
    keep_alive_s: float | None = None
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.keys and (not is_loopback(self.host) or self.allowed_hosts):
            raise InputError(
                "Other machines could reach this server, so it needs a key. "
                "Give --api-key, or set BUDWOOD_API_KEY."
            )
        for origin in self.allowed_origins:
            if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/\s*]+", origin):
                raise InputError(
                    f"--allow-origin takes one such as https://a.example, not {origin}."
                )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_keep_alive(text: str) -> float | None:
    """In seconds. `None` is for ever."""
    if text in ("forever", "-1"):
        return None
    if not (found := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)([smh]?)", text)):
        raise InputError(
            f"--keep-alive takes a time such as 90s, 15m, 2h or forever, not {text!r}."
        )
    return float(found[1]) * _SECONDS[found[2]]

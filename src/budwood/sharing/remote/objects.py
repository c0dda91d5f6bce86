"""A remote's objects, in S3, GCS, Azure or a folder, as they are stored."""

import contextlib
import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

from budwood.util.errors import BudwoodError, InputError
from budwood.util.extras import needing_extra
from budwood.util.paths import as_path

with needing_extra("remote", "A remote"):
    import obstore
    from obstore.exceptions import AlreadyExistsError, BaseError
    from obstore.store import LocalStore, from_url

_SCHEMES = ("s3", "gs", "az")


class RemoteError(BudwoodError):
    def __init__(self, url: str, reason: str) -> None:
        fix = "Check the URL, the credentials and the network, and try again"
        super().__init__(f"The remote {url} cannot be used ({reason}). {fix}.")
        self.reason = reason


class Objects:
    def __init__(self, url: str, silence_s: float, retries: int) -> None:
        """`silence_s` is how long one try waits for the next bytes."""
        self.url, self._folder = _parse(url)
        waits = {"connect_timeout": min(silence_s, 5), "read_timeout": silence_s, "timeout": 3600}
        client: Any = {name: timedelta(seconds=wait) for name, wait in waits.items()}
        retry: Any = {"max_retries": retries, "retry_timeout": timedelta(seconds=2 * silence_s)}
        with self._reporting():
            # Plain HTTP is used only where the user's endpoint asks for it.
            self._cloud = (
                None
                if self._folder
                else from_url(
                    self.url, client_options=client | {"allow_http": True}, retry_config=retry
                )
            )

    def make_folder(self) -> None:
        if self._folder:
            with self._reporting():
                self._folder.mkdir(parents=True, exist_ok=True)

    def sizes(self, folder: str) -> dict[str, int]:
        with self._reporting():
            pages = obstore.list(self._store(), folder, chunk_size=1000)
            return {one["path"]: one["size"] for page in pages for one in page}

    def read(self, name: str, most: int) -> bytes | None:
        """`None` if it is not there, and empty if it is over `most`."""
        with self._reporting(), contextlib.suppress(FileNotFoundError):
            found = obstore.get(self._store(), name)
            return bytes(found.bytes()) if found.meta["size"] <= most else b""
        return None

    def pieces(self, name: str) -> Iterator[bytes] | None:
        """`None` if it is not there."""

        def reported(stream: Any) -> Iterator[bytes]:
            with self._reporting():
                yield from map(bytes, stream)

        with self._reporting(), contextlib.suppress(FileNotFoundError):
            return reported(obstore.get(self._store(), name).stream(1 << 20))
        return None

    def download(self, name: str, target: BinaryIO) -> bool:
        target.writelines((pieces := self.pieces(name)) or ())
        return pieces is not None

    def write(self, name: str, content: bytes | BinaryIO) -> None:
        with self._reporting():
            obstore.put(self._store(), name, content, max_concurrency=2)

    def create(self, name: str, content: bytes) -> None:
        """Of two writers the first wins, except where the server or the disk has no way to tell."""
        with self._reporting():
            try:
                obstore.put(self._store(), name, content, mode="create")
            except AlreadyExistsError:
                pass
            except (BaseError, NotImplementedError):
                if self.read(name, 0) is None:
                    self.write(name, content)

    def delete(self, name: str) -> None:
        with self._reporting(), contextlib.suppress(FileNotFoundError):
            obstore.delete(self._store(), name)

    def _store(self) -> Any:
        if self._folder and not self._folder.exists():
            raise FileNotFoundError("there is no such folder")
        return self._cloud or LocalStore(self._folder)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            reason = " ".join(str(error).partition("\n\nDebug source")[0].split())
            raise RemoteError(self.url, re.sub(r"\w{40,}", "…", reason)[:400]) from None


def _parse(url: str) -> tuple[str, Path | None]:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("?://")
    is_file_url = url.startswith("file:///")
    if url.strip() and url.isprintable() and (is_file_url or "://" not in url):
        folder = as_path(unquote(parts.path) if is_file_url else url).resolve()
        return str(folder), folder
    if parts.scheme not in _SCHEMES or not parts.netloc or "@" in parts.netloc or parts.query:
        raise InputError(
            "A remote is s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or a folder. "
            "Credentials and an endpoint go into the environment, such as AWS_ENDPOINT."
        )
    return url.rstrip("/"), None

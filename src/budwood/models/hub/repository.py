"""One commit of a repository, read from the hub or, failing that, from the hub client's cache."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from huggingface_hub import (
    ModelInfo,
    constants,
    get_hf_file_metadata,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    http_backoff,
    httpx,
)

from budwood.models.hub import download
from budwood.models.hub.download import RemoteFile
from budwood.util.errors import BudwoodError, InputError
from budwood.util.progress import OnProgress

_Answer = TypeVar("_Answer")


class HubUnreachableError(BudwoodError):
    """The hub gave no answer, so the cache is worth a look."""


class Repository(Protocol):
    def has(self, file: str) -> bool: ...

    def list_files(self) -> list[str]:
        """Empty if the repository cannot be listed, as on some proxies."""

    def size(self, file: str) -> int:
        """0 if there is no such file."""

    def bytes_to_fetch(self, files: Iterable[str], folder: Path) -> int: ...

    def fetch(self, file: str, folder: Path) -> Path:
        """The file in the cache, or else downloaded into `folder`."""


class OnlineRepository:
    def __init__(self, repo: str, on_progress: OnProgress) -> None:
        self._repo = repo
        self._on_progress = on_progress
        # Set by the first answer, so that a push during the download cannot mix two versions.
        self._commit: str | None = None
        self._remote: dict[str, RemoteFile | None] = {}
        self._cached: dict[str, Path | None] = {}

    def has(self, file: str) -> bool:
        if file not in self._remote:
            self._remote[file] = self._look_up(file)
        return self._remote[file] is not None

    def list_files(self) -> list[str]:
        info = self._ask(self._info)
        if info is None:
            return []
        self._commit = self._commit or info.sha
        return [sibling.rfilename for sibling in info.siblings or ()]

    def size(self, file: str) -> int:
        return self._require(file).size if self.has(file) else 0

    def bytes_to_fetch(self, files: Iterable[str], folder: Path) -> int:
        remotes = map(self._require, files)
        return sum(download.bytes_left(r, folder) for r in remotes if not self._in_cache(r))

    def fetch(self, file: str, folder: Path) -> Path:
        remote = self._require(file)
        return self._in_cache(remote) or download.download(remote, folder, self._on_progress)

    def _info(self, patient: bool) -> ModelInfo:
        """As `HfApi.model_info`, which never retries."""
        revision = f"/revision/{self._commit}" if self._commit else ""
        once: dict[str, Any] = {"retry_on_exceptions": (), "retry_on_status_codes": ()}
        response = http_backoff(
            "GET",
            f"{constants.ENDPOINT}/api/models/{self._repo}{revision}",
            headers=build_hf_headers(),
            timeout=constants.HF_HUB_ETAG_TIMEOUT,
            **({} if patient else once),
        )
        hf_raise_for_status(response)
        return ModelInfo(**response.json())  # type: ignore[no-untyped-call]

    def _require(self, file: str) -> RemoteFile:
        if self.has(file) and (remote := self._remote[file]):
            return remote
        raise InputError(f"{self._repo} lacks {file}. Use another repository of the model.")

    def _look_up(self, file: str) -> RemoteFile | None:
        url = hf_hub_url(self._repo, file, revision=self._commit)
        metadata = self._ask(lambda patient: get_hf_file_metadata(url, retry_on_errors=patient))
        if metadata is None:
            return None
        if metadata.size is None or not metadata.etag or not metadata.commit_hash:
            raise HubUnreachableError(
                f"{constants.ENDPOINT} does not answer as a model hub does. "
                "Check HF_ENDPOINT and any proxy."
            )
        self._commit = self._commit or metadata.commit_hash
        url = hf_hub_url(self._repo, file, revision=self._commit)
        return RemoteFile(file, url, metadata.size, metadata.etag)

    def _in_cache(self, remote: RemoteFile) -> Path | None:
        if remote.name not in self._cached:
            # A checksum shows that weights are the same in an older commit, as they mostly are.
            revisions = [self._commit, "main"] if remote.sha256 else [self._commit]
            found = (try_to_load_from_cache(self._repo, remote.name, revision=r) for r in revisions)
            paths = dict.fromkeys(Path(path) for path in found if isinstance(path, str))
            self._cached[remote.name] = next(filter(remote.matches, paths), None)
        return self._cached[remote.name]

    def _ask(self, request: Callable[[bool], _Answer], patient: bool = False) -> _Answer | None:
        """None for what is not there. Hubs differ in how they say so, and hide private models."""
        # Until the hub has answered once, silence more likely means that there is no network.
        patient = patient or bool(self._commit)
        try:
            return request(patient)
        except OfflineModeIsEnabled as error:
            raise HubUnreachableError(
                f"{self._repo} is not on this machine, and HF_HUB_OFFLINE is set. "
                "Unset it to download the model."
            ) from error
        except GatedRepoError as error:
            raise InputError(
                f"{self._repo} is gated. Accept its terms at "
                f"{constants.ENDPOINT}/{self._repo}, then set HF_TOKEN."
            ) from error
        except HfHubHTTPError as error:
            status = error.response.status_code
            if download.is_refusal(status):
                return None
            if status == httpx.codes.TOO_MANY_REQUESTS and not patient:
                return self._ask(request, patient=True)
            cause = f"HTTP {status}"
        except (httpx.HTTPError, ValueError) as error:
            cause = type(error).__name__
        raise HubUnreachableError(
            f"{self._repo} is not on this machine, and {constants.ENDPOINT} cannot be "
            f"reached ({cause}). Check the connection and try again."
        )


class CachedRepository:
    """What the hub's client last downloaded of the main branch."""

    def __init__(self, repo: str) -> None:
        cache = Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"
        try:
            snapshot = cache / "snapshots" / (cache / "refs" / "main").read_text().strip()
            paths = [path for path in snapshot.rglob("*") if path.is_file()]
        except (OSError, ValueError):
            paths = []
        self._paths = {str(path.relative_to(snapshot)): path for path in paths}

    def has(self, file: str) -> bool:
        return file in self._paths

    def list_files(self) -> list[str]:
        return list(self._paths)

    def size(self, file: str) -> int:
        return self._paths[file].stat().st_size if self.has(file) else 0

    def bytes_to_fetch(self, files: Iterable[str], folder: Path) -> int:
        return 0

    def fetch(self, file: str, folder: Path) -> Path:
        if file not in self._paths:
            raise InputError(f"The Hugging Face cache lacks {file}.")
        return self._paths[file]

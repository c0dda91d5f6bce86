"""Opening a file, and handing all but plain text to the reading process."""

import contextlib
import functools
import importlib.util
import io
import logging
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from budwood.documents.readers import limits
from budwood.documents.readers.content import Content, read_plain
from budwood.documents.readers.kinds import BINARY_KINDS, HEAD, Kind, kind_of
from budwood.util.errors import InputError
from budwood.util.paths import as_path
from budwood.util.sizes import format_size
from budwood.util.text import MAX_TEXT_BYTES, read_text

if TYPE_CHECKING:  # The reading process imports this package, and needs no engine.
    from budwood.generation.session import Session

EDITION = 2
"""Raise it when a reader or the cutting of pages does better, so that files are read again."""

_log = logging.getLogger("budwood")


def read_document(
    path: Path, data: bytes | None = None, session: "Session | None" = None
) -> Content:
    """With `data`, the path is only its name. A session hears of progress, and may cancel."""
    with _opened(path, data) as (file, kind):
        data = _whole(file, str(path), kind)
    if kind == "text":
        content = read_plain(data, str(path))
    else:
        from budwood.documents.readers.process import read_in_child

        content = read_in_child(data, str(path), ocr=has_ocr(), session=session)
    if not content.text.strip():
        raise InputError(f"{path} is empty: it holds no text. Check that it was saved whole.")
    for warning in content.warnings:
        _log.warning(warning)
    return content


def read_for_prompt(path: Path) -> str:
    """A file of text goes to the model as it is, markup and all. It may be a pipe."""
    if os.path.isfile(as_path(path)):  # noqa: PTH113 (unlike Path's, it never raises)
        with _opened(path) as (_, kind):
            if kind in BINARY_KINDS:
                return read_document(path).text
    return read_text(path)


def load(path: Path, *, pictures: bool) -> bytes:
    """A file's bytes. One of a kind that is not read is refused before it is loaded."""
    with _opened(path) as (file, kind):
        if kind == "picture" and not pictures:
            needs = "" if has_ocr() else ", with the `ocr` extra installed"
            raise InputError(f"{path} is a picture. To read it, name it by itself{needs}.")
        return _whole(file, str(path), kind)


@functools.cache
def has_ocr() -> bool:
    return importlib.util.find_spec("rapidocr") is not None


@contextlib.contextmanager
def _opened(path: Path, data: bytes | None = None) -> Iterator[tuple[BinaryIO, Kind]]:
    try:
        with _open(path) if data is None else io.BytesIO(data) as file:
            head = file.read(HEAD)
            file.seek(0)  # /dev/stdin may share its place with whoever opens it next.
            yield file, kind_of(head, str(path))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path} cannot be read ({cause}). Check its permissions.") from None


def _open(path: Path) -> BinaryIO:
    mode = as_path(path).stat().st_mode
    if stat.S_ISDIR(mode):
        raise InputError(f"{path} is a folder. Name a file inside it.")
    if not stat.S_ISREG(mode):
        raise InputError(f"{path} is not a regular file. Save its text to a file, and add that.")
    # A pipe may have taken the file's place since it was checked.
    return open(as_path(path), "rb", 0, opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK))


def _whole(file: BinaryIO, name: str, kind: Kind) -> bytes:
    most = MAX_TEXT_BYTES if kind in ("text", "html", "csv") else limits.MAX_FILE_BYTES
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size > most or len(data := file.read()) > most:
        raise InputError(f"{name} is over {format_size(most)}. Split it, or add its text alone.")
    return data

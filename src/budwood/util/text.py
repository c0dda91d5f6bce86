"""Reading text files as people really save them."""

import codecs
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from budwood.util.errors import InputError
from budwood.util.paths import as_path
from budwood.util.sizes import format_size

MAX_TEXT_BYTES = 64_000_000

_BINARY_STARTS = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"\x1f\x8b")
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_OTHER_SCRIPTS = ["cp1251", "koi8_r", "cp866", "cp1253", "cp1255", "cp1256"]
_OTHER_SCRIPTS += ["euc_jp", "cp932", "gb18030", "cp950", "cp949"]
_FEWEST_TO_TELL = 200
# Their bytes pass for Windows-1252, and no library tells them from it reliably.
_LOOKALIKES = ("cp1250", "cp1254", "cp1257", "cp1258", "iso8859_2")
_UNMARKED = ("utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be")
_NOT_TEXT = re.compile("[\0-\x06\x0e-\x19\x1c-\x1f\ue000-\uf8ff\ufffd]")
_HEAD = 1024
# The library's own 0.2 refuses plain French and Portuguese.
_MOST_MESS = 0.5

_log = logging.getLogger("budwood")


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def read_stream(stream: BinaryIO, name: str) -> str:
    return decode(_bounded(stream, name), name)


def read_bytes(path: Path) -> bytes:
    try:
        with as_path(path).open("rb") as file:
            return _bounded(file, str(path))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a file inside it.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Check its permissions.") from None


def decode(data: bytes, name: str, warn: Callable[[str], None] = _log.warning) -> str:
    """The same text whatever its encoding, byte-order mark and line ends."""
    text = _decoded(data, name, warn).lstrip("\ufeff").removesuffix("\x1a")
    return text.replace("\r\r\n", "\r\n").replace("\r\n", "\n").replace("\r", "\n")


def well_formed(text: str, name: str) -> str:
    """Mend an argument whose bytes were not UTF-8, which Python hands over as lone surrogates."""
    try:
        text.encode()
    except UnicodeEncodeError:
        try:
            return _decoded(os.fsencode(text), name, _log.warning)
        except UnicodeEncodeError:
            raise InputError(f"{name} holds half of a surrogate pair. Give it as UTF-8.") from None
    return text


def utf8_share(data: bytes) -> float:
    """How much of what lies beyond ASCII is valid UTF-8."""
    text = data.decode(errors="replace")
    return 1 - text.count("\ufffd") / max(len(text) - len(text.encode("ascii", "ignore")), 1)


def is_binary(head: bytes) -> bool:
    """Whether a file that begins so is surely no text, in whatever encoding."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return False
    if head.startswith(_BINARY_STARTS):
        return True
    if b"\0" in head:
        readings = [head.decode(codec, errors="replace") for codec in _UNMARKED]
    elif "\ufffd" in head.decode(errors="replace")[:-1]:  # The last may be cut in two.
        readings = [head.decode("latin-1")]
    else:
        return False  # UTF-8 is text, even where control characters part its fields.
    return all(len(_NOT_TEXT.findall(text)) > len(text) // 30 for text in readings)


def _bounded(stream: BinaryIO, name: str) -> bytes:
    data = stream.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{name} is over {format_size(MAX_TEXT_BYTES)}. Give a part of it.")
    return data


def _decoded(data: bytes, name: str, warn: Callable[[str], None]) -> str:
    binary = InputError(f"{name} is a binary file, not text.")
    if data.startswith(_BINARY_STARTS):
        raise binary
    wide = b"\0" in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not wide:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            if is_binary(data[:_HEAD]):
                raise binary from None
            # Read as Windows-1252, all of its good characters would be spoilt.
            if utf8_share(data) >= 0.5:
                line = data.count(b"\n", 0, error.start) + 1
                raise InputError(
                    f"{name} mixes UTF-8 with another encoding, first on line {line}. "
                    "Save it as UTF-8."
                ) from None
    from charset_normalizer import from_bytes

    best = from_bytes(
        data, threshold=_MOST_MESS, cp_isolation=_WIDE if wide else _legacy(data)
    ).best()
    if best is None or "\0" in str(best):
        if 0 < 20 * data.count(b"\0") < len(data) and not is_binary(
            data[:_HEAD].replace(b"\0", b"")
        ):
            line = data.count(b"\n", 0, data.index(b"\0")) + 1
            raise InputError(f"{name} has a zero byte on line {line}, as a binary file does.")
        raise binary if wide else InputError(f"{name} is in an unknown encoding. Save it as UTF-8.")
    if best.encoding == "cp1252" and (letters := _in_doubt(data)):
        warn(
            f"{name} is not UTF-8, so it was read as Western text (Windows-1252), with the letters "
            f"{' '.join(letters[:8])}. If it is in a language such as Czech, Polish, Turkish "
            "or Vietnamese, those are wrong: save it as UTF-8."
        )
    return str(best)


def _in_doubt(data: bytes) -> list[str]:
    """The characters of Windows-1252 whose bytes are other letters in a similar encoding."""
    used = bytes(sorted(set(data)))
    readings = (used.decode(codec, errors="replace") for codec in ("cp1252", *_LOOKALIKES))
    return [
        ours
        for ours, *others in zip(*readings, strict=True)
        if any(other != ours and other.isalpha() for other in others)
    ]


def _legacy(data: bytes) -> list[str]:
    """Given every encoding to choose from, the library takes Western texts for Baltic or Japanese.

    Accents stand alone among plain letters. The letters of other scripts come in runs.
    """
    runs = [len(run) for run in re.findall(rb"(?:[\x80-\xff].)+", data[:1_000_000], re.S)]
    in_runs = sum(length for length in runs if length > 4)
    return _OTHER_SCRIPTS if in_runs >= max(_FEWEST_TO_TELL, sum(runs) / 2) else ["cp1252"]

"""Decoding a web page or a mail, whose declared encoding may or may not still be true."""

import codecs
import re
from collections.abc import Callable

import webencodings

from budwood.util.errors import InputError
from budwood.util.text import decode, utf8_share

_SAMPLE = 16384
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.S)
_DECLARED = re.compile(
    rb"""<(?:meta\b[^<>]*?charset|\?xml\b[^<>]*?encoding)\s*=[\s"']*([\w.:-]+)""", re.I
)
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# `decode` tells these apart by itself, and the last two are no encodings of text.
_LEFT_TO_DECODE = {"utf-8", "utf-16le", "utf-16be", "windows-1252", "replacement", "x-user-defined"}
# As in browsers, a name stands for its widest form.
_WIDEST = {"gbk": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949", "big5": "big5hkscs"}


def decode_page(data: bytes, name: str, warn: Callable[[str], None]) -> str:
    codec = _declared(data)
    # Editors save a page as UTF-8 and leave its declaration. Other text is hardly ever valid so.
    if codec and (data.isascii() or utf8_share(data) < 0.99):
        try:
            data = data.decode(codec).encode()
        except UnicodeDecodeError:
            raise InputError(
                f"{name} is not in {codec}, which it declares. Save it as UTF-8."
            ) from None
    return decode(data, name, warn)


def _declared(data: bytes) -> str | None:
    found = _DECLARED.search(_COMMENT.sub(b"", data[:_SAMPLE]))
    if not found or data.startswith(_MARKS):
        return None
    encoding = webencodings.lookup(found[1].decode())
    if encoding is None or encoding.name in _LEFT_TO_DECODE:
        return None
    return _WIDEST.get(encoding.name, encoding.codec_info.name)


def decode_part(data: bytes, label: str | None) -> str:
    """A part of a mail. Its reader cannot save it again, so a stray byte does not refuse it."""
    if label == "utf-7":
        return data.decode(label, errors="replace")
    encoding = webencodings.lookup(label or "")
    if not data.isascii() and utf8_share(data) >= 0.99:
        codec = "utf-8"
    elif encoding is None or encoding.name == "replacement":
        codec = "cp1252"
    else:
        codec = _WIDEST.get(encoding.name, encoding.codec_info.name)
    return data.decode(codec, errors="replace")

"""Telling what a file is, by its content first and its extension second."""

import re
from pathlib import PurePath
from typing import Literal

from budwood.util.errors import InputError
from budwood.util.text import is_binary

Kind = Literal[
    "text", "html", "csv", "mail", "mailbox", "notebook", "rtf", "pdf", "zip", "ole", "picture"
]

HEAD = 1024
"""This many bytes tell the kind."""
BINARY_KINDS = ("pdf", "zip", "ole", "picture")

_STARTS: dict[bytes, Kind] = {
    b"%PDF-": "pdf",
    b"PK\x03\x04": "zip",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "ole",
    b"{\\rtf": "rtf",
    **dict.fromkeys((b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*"), "picture"),
}
_SUFFIXES: dict[str, Kind] = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys((".eml", ".mht", ".mhtml"), "mail"),
    ".mbox": "mailbox",
    ".ipynb": "notebook",
}
_BINARY_SUFFIXES = {".pdf", ".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".epub"}
# Web applications export HTML as .doc and .xls, and a download may be a page in place of a PDF.
_UNTELLING_SUFFIX = re.compile(r"|\.(?:pdf|docx?|xls|shtml|bak|bin|dat|download|tmp|\d+)|.*[:,].*")
_HTML_START = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*)?(?:<!--(?>.*?-->)\s*)*<(?:!doctype\s+html|html|table)[\s>]",
    re.I | re.S,
)
_MAIL_START = re.compile(r"(From \S+ .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*)+")
_MAIL_FIELD = re.compile(r"^(?:Received|Return-Path|Message-ID|MIME-Version):", re.I | re.M)


def kind_of(head: bytes, name: str) -> Kind:
    suffix = PurePath(name).suffix.lower()
    for start, kind in _STARTS.items():
        if head.startswith(start):
            return kind
    if suffix == ".pdf" and b"%PDF-" in head:
        return "pdf"
    if is_binary(head) and suffix in _BINARY_SUFFIXES:
        raise damaged(name)
    if is_binary(head):
        raise InputError(f"{name} is a binary file, of a kind that Budwood does not read.")
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if not _UNTELLING_SUFFIX.fullmatch(suffix):
        return "text"
    # Without its zero bytes and its mark, the markup of UTF-16 is ASCII too.
    text = head.replace(b"\0", b"").decode("ascii", errors="ignore")
    if _HTML_START.match(text):
        return "html"
    if (fields := _MAIL_START.match(text)) and _MAIL_FIELD.search(fields[0]):
        return "mailbox" if fields[1] else "mail"
    return "csv" if suffix == ".xls" and "\t" in text else "text"


def damaged(name: str) -> InputError:
    return InputError(f"{name} is damaged. Get a new copy, or export it again.")


def locked(name: str) -> InputError:
    return InputError(f"{name} needs a password. Save a copy without one.")

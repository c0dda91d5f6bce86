"""Mail: who wrote what to whom, and the documents that were attached."""

import email.policy
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from email.message import EmailMessage
from typing import TypeAlias

from budwood.documents.readers import limits
from budwood.documents.readers.charset import decode_part
from budwood.documents.readers.content import Content, Lines
from budwood.documents.readers.html import read_html
from budwood.documents.readers.kinds import HEAD, kind_of
from budwood.documents.readers.reading import Reading
from budwood.util.errors import InputError

Read: TypeAlias = Callable[[bytes, Reading], Content]

_FIELDS = ("From", "To", "Cc", "Date")
_SEPARATOR = re.compile(rb"^From \S+ +\w{3} \w{3} [^\n]*\n", re.M)
_UNREAD = re.compile(r"image/(?:gif|bmp|webp)|application/(?:x-)?(?:pkcs7|pgp)-signature")


def read_mail(data: bytes, reading: Reading, read: Read) -> Content:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = data.decode("utf-16").encode()
    data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    message = email.message_from_bytes(data, policy=email.policy.default)
    fields = {field: _field(message, field) for field in ("Subject", *_FIELDS)}
    parts = list(_parts(message))
    inline = [part for part in parts if _is_body(part)]
    body = "\n\n".join(_text(part, reading.name) for part in inline)
    attached = (_attachment(part) for part in parts if not _is_body(part))
    return _letter(fields, body, filter(None, attached), reading, read)


def read_mailbox(data: bytes, reading: Reading, read: Read) -> Content:
    lines = Lines(reading.name, "line")
    for number, message in enumerate(filter(bytes.strip, _SEPARATOR.split(data)), 1):
        reading.allow(limits.SECONDS, 0)
        name = f"{reading.name}, message {number}.eml"
        try:
            content = read(re.sub(rb"(?m)^>(?=>*From )", b"", message), replace(reading, name=name))
        except InputError as error:
            lines.warn(f"{error} The other messages are read.")
        else:
            lines.include(content, f"message {number}")
    return lines.content()


def read_outlook(data: bytes, reading: Reading, read: Read) -> Content:
    from oxmsg import Message

    message = Message.load(data)
    to = (" ".join(dict.fromkeys((one.name, one.email_address))) for one in message.recipients)
    fields = {
        "Subject": message.subject,
        "From": str(email.policy.default.header_factory("X", message.sender or "")),
        "To": ", ".join(filter(str.strip, to)),
        "Date": str(message.sent_date or ""),
    }
    body = message.body or ""
    if (html := message.html_body) and ("<table" in html.lower() or not body.strip()):
        body = read_html(html.encode(errors="replace"), reading.name).text
    attached = ((one.file_name or "", one.file_bytes or b"") for one in message.attachments)
    return _letter(fields, body, attached, reading, read)


def _letter(
    fields: dict[str, str],
    body: str,
    attachments: Iterable[tuple[str, bytes]],
    reading: Reading,
    read: Read,
) -> Content:
    """Places count the lines of the letter as it is written here."""
    head = [f"{field}: {text}" for field in _FIELDS if (text := fields.get(field))]
    subject = [f"# {fields['Subject']}"] if fields["Subject"] else []
    lines = Lines(reading.name, "line")
    lines.include(Content("\n".join([*subject, *head, "", body]).strip(), "line"), "")
    for file, data in attachments:
        name = f"{reading.name}, attachment {' '.join(file.split()) or 'without a name'}"
        try:
            if reading.depth >= limits.MAX_ATTACHMENT_DEPTH:
                raise InputError(f"{name} lies in too many messages. Save it as a file.")
            # Most are logos.
            if kind_of(data[:HEAD], name) != "picture":
                content = read(data, replace(reading, name=name, depth=reading.depth + 1))
                lines.include(content, f"attachment {file}")
        except InputError as error:
            lines.warn(f"{error} The rest of the message is read.")
    return lines.content()


def _field(message: EmailMessage, name: str) -> str:
    """As free text, since the parser of addresses raises on some that people write."""
    values = (value for key, value in message.raw_items() if key.lower() == name.lower())
    raw = " ".join(decode_part(", ".join(values).encode(errors="surrogateescape"), None).split())
    return " ".join(str(email.policy.default.header_factory("X", raw)).split())


def _parts(part: EmailMessage) -> Iterator[EmailMessage]:
    """Of alternatives, the plain one, unless only the HTML can hold a table or has any text."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    choices = [list(_parts(one)) for one in part.iter_parts() if isinstance(one, EmailMessage)]
    if part.get_content_subtype() == "alternative" and choices:
        choices = [max(choices, key=_worth)]
    if part.get_content_subtype() == "related":  # The others are its pictures and styles.
        choices = choices[:1]
    for choice in choices:
        yield from choice


def _worth(parts: list[EmailMessage]) -> tuple[bool, bool, bool]:
    html = b"".join(_payload(one) for one in parts if one.get_content_type() == "text/html")
    has_text = any(_payload(one).strip() for one in parts if _is_body(one))
    return has_text, bool(re.search(rb"(?i)<(?:table|sup)\b", html)) or len(parts) > 1, not html


def _is_body(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and not part.is_attachment() and not part.get_filename()


def _payload(part: EmailMessage) -> bytes:
    if encoding := part["Content-Transfer-Encoding"]:  # A space after it would stop the decoding.
        part.replace_header("Content-Transfer-Encoding", encoding.strip())
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _text(part: EmailMessage, name: str) -> str:
    text = re.sub(r"\r\n?", "\n", decode_part(_payload(part), part.get_content_charset()))
    if part.get_content_subtype() == "html":
        return read_html(text.encode("utf-8-sig"), name).text
    if str(part.get_param("format")).lower() == "flowed":
        joint = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        return re.sub(r"(?<!^--) \n(?=[^\n>])", joint, text, flags=re.M)
    return text


def _attachment(part: EmailMessage) -> tuple[str, bytes] | None:
    if _UNREAD.fullmatch(part.get_content_type()):
        return None
    if part.get_content_type() == "message/rfc822":
        inner = next(part.iter_parts())
        verbatim = email.policy.default.clone(refold_source="none")
        return "forwarded.eml", inner.as_bytes(policy=verbatim)
    data, charset = _payload(part), part.get_content_charset()
    if part.get_content_maintype() == "text" and charset:
        data = decode_part(data, charset).encode()
    return part.get_filename() or "", data

"""A PostgreSQL URL, parted from its passwords. No message here repeats what the user typed."""

import re
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from budwood.util.errors import InputError

_SECRET = re.compile(r"\w*password|\w+_secret|scram_\w+_key")
# A password with a bare @ or / would be read as part of the host or the database's name.
_PLAIN = re.compile(r"postgres(?:ql)?://(?:[^@/?]*@)?[^@\0-\x1f\ud800-\udfff]*")
_MALFORMED = (
    "The URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
    "with %40 for @, %2F for /, %3F for ?, %26 for & and %25 for % inside any part."
)


def without_secrets(url: str) -> tuple[str, dict[str, str]]:
    parts = parts_of(url)
    secrets = {name: parts.pop(name) for name in list(parts) if _SECRET.fullmatch(name)}
    user = quote(parts.pop("user", ""), safe="")
    name = quote(parts.pop("dbname", ""), safe="")
    address = ""
    if re.fullmatch(r"[\w.-]+", parts.get("host", "")) and "," not in parts.get("port", ""):
        address = ":".join(filter(None, [parts.pop("host"), parts.pop("port", "")]))
    query = urlencode(sorted(parts.items()), safe="/,:", quote_via=quote)
    return f"postgresql://{user}{user and '@'}{address}/{name}{query and '?'}{query}", secrets


def parts_of(url: str) -> dict[str, str]:
    try:
        parts = conninfo_to_dict(url) if _PLAIN.fullmatch(url) else None
    except (psycopg.Error, UnicodeError):
        parts = None
    # Where the host was forgotten, the password stands in the port's place.
    if parts is None or not re.fullmatch(r"(?:[0-9]{0,5},)*[0-9]{0,5}", str(parts.get("port", ""))):
        raise InputError(_MALFORMED)
    return {name: str(value) for name, value in parts.items()}


def on_their_own(parts: dict[str, str]) -> dict[str, str]:
    """For a tenant. libpq fills a URL's gaps from the server's own variables and files."""
    if not (parts.get("user") and parts.get("host")) or "service" in parts:
        raise InputError(
            "A tenant's URL must name its own user and host, and no service, "
            "as in postgresql://USER@HOST/DATABASE."
        )
    unset = {"password": "", "passfile": "/dev/null/none", "hostaddr": "", "options": ""}
    unset |= {"port": "5432", "dbname": parts["user"], "gssencmode": "disable"}
    unset |= {"sslcert": "/dev/null/none", "sslkey": "/dev/null/none"}
    if psycopg.pq.version() >= 160000:
        unset["require_auth"] = "!gss,!sspi"
    return unset | parts

"""SSH signatures at a pack's end, made and checked by OpenSSH's own ssh-keygen, as git's are.

So every kind of key works, also one with a passphrase, in an agent or on a security key.
"""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from budwood.sharing.pack.tar import DamagedPackError
from budwood.sharing.passphrases import VARIABLE
from budwood.util.errors import BudwoodError, InputError
from budwood.util.text import read_text

NAMESPACE = "budwood-pack"
_MAX_SIGNATURE_BYTES = 64_000
_SIGNATURE = re.compile(
    rb"-----BEGIN SSH SIGNATURE-----\n[A-Za-z0-9+/=\n]+-----END SSH SIGNATURE-----\n\Z"
)
_PUBLIC_KEY = r"(?:sk-)?(?:ssh|ecdsa)-[\w@.-]+[ \t]+AAAA"
_FOR_OTHER_USES = re.compile(rf'(?mi)^.*\bnamespaces="(?![^"]*(?:{NAMESPACE}|[*?])).*$')


@dataclass(frozen=True)
class Signature:
    key: str
    """Its fingerprint, as `ssh-keygen -l` shows it."""
    signer: str | None
    """The key's name in the user's own list of signers. A pack's word for it would be no proof."""


@dataclass(frozen=True)
class Signers:
    path: Path
    text: str
    """In the format of OpenSSH's allowed signers."""

    @classmethod
    def read(cls, path: Path) -> "Signers":
        """A line with a public key alone goes by the file's name, and never by its comment."""
        text, name = read_text(path), re.sub(r"[^\w.@+-]", "_", path.name)
        if not re.search(rf"(?m)^(?![ \t]*#).*{_PUBLIC_KEY}", text):
            raise InputError(
                f"{path} holds no public SSH key. Give a key's .pub file, "
                "or a file with a name and a public key on each line."
            )
        return cls(path, re.sub(rf"(?m)^[ \t]*(?={_PUBLIC_KEY})", f"{name} ", text) + "\n")


def signed(pieces: Iterable[bytes], key: Path) -> Generator[bytes, None, None]:
    """The pieces, and then their signature."""
    command = [_ssh_keygen(), "-q", "-Y", "sign", "-n", NAMESPACE, "-f", str(key)]
    # With a pipe for its input, it would look for a window to ask for the key's passphrase in.
    asking = {"SSH_ASKPASS_REQUIRE": "never"} if os.isatty(0) else {}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=asking | _environment()
    ) as process:
        assert process.stdin
        try:
            with contextlib.suppress(BrokenPipeError):
                for piece in pieces:
                    process.stdin.write(piece)
                    yield piece
            signature, complaint = process.communicate()
        except BaseException:
            process.kill()
            process.communicate()
            raise
    if process.returncode or not _SIGNATURE.fullmatch(signature):
        raise InputError(
            f"ssh-keygen cannot sign with {key} ({_reason(complaint)}). Give a private SSH key. "
            "If it has a passphrase, run this in a terminal, or first give the key to `ssh-add`."
        )
    yield signature


def signature_of(file: BinaryIO) -> bytes:
    """Empty if the file does not end in one."""
    file.seek(max(file.seek(0, os.SEEK_END) - _MAX_SIGNATURE_BYTES, 0))
    found = _SIGNATURE.search(file.read(_MAX_SIGNATURE_BYTES))
    return found[0] if found else b""


def check(content: Path, signature: bytes, signers: Signers | None, name: Path) -> Signature:
    """`content` lies in a private folder, which gets two more files."""
    content.with_name("signature").write_bytes(signature)

    def run(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        with content.open("rb") as file:
            return subprocess.run(
                [_ssh_keygen(), "-Y", *arguments, "-s", "signature"],
                stdin=file,
                capture_output=True,
                cwd=content.parent,
                env=_environment(),
            )

    def names_in(text: str) -> list[str]:
        content.with_name("signers").write_bytes(text.encode())
        return run("find-principals", "-f", "signers").stdout.decode().splitlines()

    named = []
    if signers:
        # ssh-keygen stops at a key's first line, which may be the one for git.
        named = names_in(_FOR_OTHER_USES.sub("", signers.text)) or names_in(signers.text)
        for signer in named:
            done = run("verify", "-n", NAMESPACE, "-f", "signers", "-I", signer)
            if not done.returncode:
                return Signature(_fingerprint(done.stdout), signer)
    if (done := run("check-novalidate", "-n", NAMESPACE)).returncode:
        raise DamagedPackError(f"it does not match its signature ({_reason(done.stderr)})")
    key = _fingerprint(done.stdout)
    if not signers:
        return Signature(key, None)
    fault = f"does not allow in the namespace {NAMESPACE}" if named else "has no valid line for"
    raise InputError(
        f"{name} is signed by the key {key}, which {signers.path} {fault}. Nothing was imported. "
        "Allow that key only if its owner confirms the fingerprint."
    )


def _ssh_keygen() -> str:
    if not (program := shutil.which("ssh-keygen")):
        raise BudwoodError(
            "A signed pack needs ssh-keygen, which is not on PATH. "
            "Install OpenSSH 8.2 or later: its package is often named openssh-client."
        )
    return str(Path(program).absolute())


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != VARIABLE}


def _fingerprint(verdict: bytes) -> str:
    """It ends the line that begins `Good`."""
    return verdict.split()[-1].decode()


def _reason(complaint: bytes) -> str:
    words = complaint.decode(errors="replace").replace("@", " ").split()
    return " ".join(words)[-200:].rstrip(".")

"""`export`, `import` and `remote`."""

import getpass
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from budwood import InputError, Moved
from budwood.cli.options import EngineFlags, Json, with_groups, without_model
from budwood.cli.output import one_line, print_json
from budwood.sharing.passphrases import PassphraseNeededError, find_passphrase, read_passphrase
from budwood.util.sizes import format_size

app = Typer(help="Keep in step with S3, GCS, Azure or a shared folder.")

PackFile = Annotated[Path, Argument(readable=False, help="The pack.")]
Url = Annotated[
    str, Argument(envvar="BUDWOOD_REMOTE", help="s3://BUCKET/PATH, gs://…, az://… or a folder.")
]
NoBlocks = Annotated[bool, Option("--no-blocks", help="Move the text alone.")]
Encrypt = Annotated[
    bool, Option("--encrypt", help="Encrypt it, and ask for a passphrase if none is given.")
]
PassphraseFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        readable=False,
        help="A file with the passphrase. Default: BUDWOOD_PASSPHRASE or BUDWOOD_PASSPHRASE_FILE.",
    ),
]


def export(
    file: PackFile,
    collection: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this one. May be repeated.")
    ] = None,
    only: Annotated[
        str, Option(help="Some of entries, documents, skills and pins, with commas between them.")
    ] = "",
    name: Annotated[
        list[str] | None,
        Option(help="Only this entry, document, folder, skill or pin, as listed. May be repeated."),
    ] = None,
    no_blocks: NoBlocks = False,
    sign: Annotated[
        str | None, Option(metavar="KEY", help="Sign it with the SSH key in this file.")
    ] = None,
    encrypt: Encrypt = False,
    passphrase_file: PassphraseFile = None,
    json: Json = False,
) -> None:
    """Write entries, documents, skills, pins and blocks into one file. It is also the backup."""
    with without_model() as budwood:
        moved = budwood.sharing().export(
            file,
            collections=collection or (),
            only=only.replace(",", " ").split(),
            names=name or (),
            blocks=not no_blocks,
            sign=sign,
            passphrase=_passphrase(passphrase_file, encrypt),
        )
    _show("Exported", moved, json)


@with_groups
def import_(
    file: PackFile,
    *,
    verify: Annotated[
        bool, Option("--verify", help="Compute every block again first, and compare its bytes.")
    ] = False,
    verify_sample: Annotated[
        int | None, Option(metavar="N", help="The same for so many, drawn at random.")
    ] = None,
    restore: Annotated[
        bool, Option("--restore", help="Let it replace what is here, and then what a remote has.")
    ] = False,
    signers: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Refuse it unless a key in this file signed it. Default: BUDWOOD_SIGNERS.",
        ),
    ] = None,
    passphrase_file: PassphraseFile = None,
    model: EngineFlags,
    json: Json = False,
) -> None:
    """Check a pack, and take it in. Its entries must pass their verifiers again."""
    with model.open() as budwood:
        work = partial(
            budwood.sharing().import_,
            file,
            verify=verify,
            verify_sample=verify_sample,
            restore=restore,
            signers=signers,
        )
        moved = _asking_if_needed(work, _passphrase(passphrase_file))
    if not json:
        print(one_line(_origin(moved)))
    _show("Imported", moved, json)


@app.command()
def push(
    url: Url,
    no_blocks: NoBlocks = False,
    encrypt: Encrypt = False,
    passphrase_file: PassphraseFile = None,
    json: Json = False,
) -> None:
    """Send what the remote lacks, and what was removed here."""
    with without_model() as budwood:
        work = partial(budwood.sharing().push, url, blocks=not no_blocks)
        _show("Pushed", _asking_if_needed(work, _passphrase(passphrase_file, encrypt)), json)


@app.command()
@with_groups
def pull(
    url: Url,
    *,
    no_blocks: NoBlocks = False,
    passphrase_file: PassphraseFile = None,
    model: EngineFlags,
    json: Json = False,
) -> None:
    """Take what is new on the remote, and remove what was removed from it."""
    with model.open() as budwood:
        work = partial(budwood.sharing().pull, url, blocks=not no_blocks)
        _show("Pulled", _asking_if_needed(work, _passphrase(passphrase_file)), json)


def _passphrase(file: Path | None, encrypt: bool = False) -> str | None:
    passphrase = read_passphrase(file, "--passphrase-file") if file else find_passphrase(None)
    if passphrase is not None or not encrypt:
        return passphrase
    if not _can_ask():
        raise InputError(
            "--encrypt has no terminal to ask in. Give --passphrase-file or BUDWOOD_PASSPHRASE."
        )
    if (passphrase := _ask("Passphrase: ")) != _ask("The same again: "):
        raise InputError("The two passphrases differ. Nothing was written.")
    return passphrase


def _asking_if_needed(work: Callable[..., Moved], passphrase: str | None) -> Moved:
    try:
        return work(passphrase=passphrase)
    except PassphraseNeededError:
        if not _can_ask():
            raise
    return work(passphrase=_ask("Passphrase: "))


def _can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _ask(prompt: str) -> str:
    try:
        return getpass.getpass(prompt)
    except (EOFError, UnicodeError):
        raise InputError("No passphrase could be read. Give it in a file instead.") from None


def _origin(moved: Moved) -> str:
    if moved.signer:
        return f"Signed by {moved.signer}, with the key {moved.signing_key}."
    if moved.signing_key:
        return f"Signed with the key {moved.signing_key}. Only --signers shows whose it is."
    return "Nobody signed this pack."


def _show(verb: str, moved: Moved, json: bool) -> None:
    counts = ("entries", "documents", "skills", "pins", "removed", "recomputed_blocks")
    parts = [f"{name.replace('_', ' ')} {n:,}" for name in counts if (n := getattr(moved, name))]
    parts += [f"blocks {moved.blocks:,} ({format_size(moved.bytes)})"] * bool(moved.blocks)
    if json:
        print_json(vars(moved) | {"ok": moved.ok})
    else:
        print(f"{verb}{' (encrypted)' * moved.encrypted}: {', '.join(parts) or 'nothing new'}.")
    if not moved.ok:
        raise Exit(1)

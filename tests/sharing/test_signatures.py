import json
import os
import subprocess
import tempfile

import pytest
from hypothesis import given, settings, strategies as st

from budwood import BudwoodError, InputError
from budwood.sharing.pack import signatures
from tests.sharing.support import (
    NOTE,
    PASSPHRASE,
    blocks_of,
    files_in,
    forged,
    in_a_terminal,
    members_of,
    needing,
    repack,
    texts_of,
)
from tests.support import command, in_new_process, until

pytestmark = needing("ssh-keygen")
BEGIN = b"-----BEGIN SSH SIGNATURE-----"


@pytest.fixture(autouse=True)
def no_agent(monkeypatch):
    for name in ("SSH_AUTH_SOCK", "SSH_ASKPASS", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)


def ssh_keygen(*arguments, piped=b""):
    done = subprocess.run(["ssh-keygen", *map(str, arguments)], input=piped, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def new_ssh_key(path, kind="ed25519", passphrase=""):
    size = ("-b", 2048) * (kind == "rsa")
    ssh_keygen("-t", kind, *size, "-a", 1, "-N", passphrase, "-C", "the boss", "-f", path)
    return path


def public(key):
    return key.with_suffix(".pub").read_text()


def fingerprint(key):
    return ssh_keygen("-l", "-f", key).split()[1].decode()


def parts(pack):
    content, begin, rest = pack.read_bytes().rpartition(BEGIN)
    return content, begin + rest


def signature_by(key, content, namespace="budwood-pack"):
    return ssh_keygen("-Y", "sign", "-n", namespace, "-f", key, piped=content)


@pytest.fixture
def ours(tmp_path):
    return new_ssh_key(tmp_path / "ours")


@pytest.fixture
def signers(ours, tmp_path):
    (tmp_path / "signers").write_text(f"rules@example.com {public(ours)}")
    return tmp_path / "signers"


@pytest.fixture
def pack(small, ours, tmp_path):
    small.sharing().export(tmp_path / "a.pack", sign=ours)
    return tmp_path / "a.pack"


def refused(there, pack, fault, **options):
    with pytest.raises(InputError, match=fault):
        there.sharing().import_(pack, **options)
    assert files_in(there.home) == []


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_ssh_keygen_and_we_accept_each_others_signatures(small, there, tmp_path, kind):
    key, pack = new_ssh_key(tmp_path / kind, kind), tmp_path / "a.pack"
    (signers := tmp_path / "signers").write_text(f"rules@example.com {public(key)}")
    small.sharing().export(pack, sign=key)
    content, signature = parts(pack)
    (tmp_path / "a.sig").write_bytes(signature)
    flags = ("-f", signers, "-I", "rules@example.com", "-s", tmp_path / "a.sig")
    assert b"Good" in ssh_keygen("-Y", "verify", "-n", "budwood-pack", *flags, piped=content)
    moved = there.sharing().import_(pack, signers=signers)
    assert (moved.signer, moved.signing_key) == ("rules@example.com", fingerprint(key))
    assert (texts_of(there), blocks_of(there)) == ([NOTE], blocks_of(small))

    small.sharing().export(pack)
    assert there.sharing().import_(pack).signing_key is None
    pack.write_bytes(pack.read_bytes() + signature_by(key, pack.read_bytes()))
    assert there.sharing().import_(pack, signers=signers).signer == "rules@example.com"


def test_a_keys_comment_names_nobody(there, pack, ours):
    moved = there.sharing().import_(pack)
    assert (moved.signer, moved.signing_key) == (None, fingerprint(ours))
    assert there.sharing().import_(pack, signers=ours.with_suffix(".pub")).signer == "ours.pub"


def test_a_forged_block_with_every_digest_made_anew_is_refused(there, pack, signers):
    signature = parts(pack)[1]
    repack(pack, [(n, forged(d) if n.endswith(".kv") else d) for n, d in members_of(pack)])
    pack.write_bytes(pack.read_bytes() + signature)
    for options in ({}, {"signers": signers}):
        refused(there, pack, "does not match its signature", **options)


def test_no_changed_cut_or_extended_pack_gets_in(there, pack, signers):
    whole, end = pack.read_bytes(), len(parts(pack)[0])

    def check(data):
        pack.write_bytes(data)
        for options in ({}, {"signers": signers}):
            refused(there, pack, "pack", **options)

    @settings(max_examples=25)
    @given(st.integers(0, 3000) | st.integers(0, end) | st.integers(end - 1100, len(whole) - 40))
    def at_random(at):
        check(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        check(whole[:at])

    at_random()
    for more in (b"\n", bytes(512), whole[end:], whole):
        check(whole + more)
    check(whole[:end] + bytes(512) + whole[end:])
    check(whole[:end])
    check(whole[:-1])


def test_a_stripped_or_signed_again_pack_is_refused(
    small, there, pack, ours, signers, tmp_path, monkeypatch
):
    content, other = parts(pack)[0], new_ssh_key(tmp_path / "other")
    pack.write_bytes(content + signature_by(ours, content, "git"))
    refused(there, pack, "does not match its signature", signers=signers)
    pack.write_bytes(content + signature_by(other, content))
    refused(there, pack, "has no valid line for", signers=signers)
    small.sharing().export(pack)
    refused(there, pack, "is not signed", signers=signers)
    refused(there, pack, "is empty", signers="")
    monkeypatch.setenv("BUDWOOD_SIGNERS", str(signers))
    refused(there, pack, "is not signed")


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ('a@example.com namespaces="git" {}', "does not allow in the namespace"),
        ('a@example.com valid-before="20200101" {}', "has no valid line"),
        ("# a@example.com {}", "holds no public SSH key"),
    ],
)
def test_a_signers_limits_hold(there, pack, ours, signers, line, fault):
    signers.write_text(line.format(public(ours)))
    refused(there, pack, fault, signers=signers)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_signers_shared_with_git_and_saved_on_windows(there, pack, ours, signers, encoding):
    lines = f'git@example.com namespaces="git" {public(ours)}'
    lines += f'zoë@example.com namespaces="file,budwood-pack" {public(ours)}'
    signers.write_text(lines, encoding, newline="\r\n")
    assert there.sharing().import_(pack, signers=signers).signer == "zoë@example.com"


def test_what_was_checked_is_what_comes_in(small, there, pack, signers, tmp_path, monkeypatch):
    def and_then_swap(*arguments):
        found = check(*arguments)
        pack.write_bytes(other.read_bytes())
        return found

    small.documents().upload("a.txt", b"The quince press is sold.")
    small.sharing().export(other := tmp_path / "other.pack")
    check = signatures.check
    monkeypatch.setattr(signatures, "check", and_then_swap)
    assert there.sharing().import_(pack, signers=signers).signer
    assert texts_of(there) == [NOTE]


def test_a_signature_lies_inside_the_encryption(small, there, ours, signers, tmp_path, key):
    small.sharing().export(pack := tmp_path / "a.pack", passphrase=PASSPHRASE)
    refused(there, pack, "is not signed", signers=signers, passphrase=PASSPHRASE)
    small.sharing().export(pack, sign=ours, passphrase=PASSPHRASE)
    assert BEGIN not in pack.read_bytes()
    moved = there.sharing().import_(pack, signers=signers, passphrase=PASSPHRASE)
    assert (moved.signer, moved.encrypted, texts_of(there)) == ("rules@example.com", True, [NOTE])


def test_a_failure_to_sign_leaves_the_last_pack(small, there, pack, ours, tmp_path, monkeypatch):
    before = pack.read_bytes(), sorted(tmp_path.iterdir())
    for key in (tmp_path / "missing", pack, tmp_path):
        with pytest.raises(InputError, match="cannot sign"):
            small.sharing().export(pack, sign=key)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BudwoodError, match="Install OpenSSH"):
        small.sharing().export(pack, sign=ours)
    assert (pack.read_bytes(), sorted(tmp_path.iterdir())) == before
    with pytest.raises(BudwoodError, match="Install OpenSSH"):
        there.sharing().import_(pack)


@needing("ssh-agent")
def test_a_key_that_lives_in_an_agent(small, there, ours, signers, tmp_path, monkeypatch):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("SSH_AUTH_SOCK", socket := f"{folder}/agent")
        with subprocess.Popen(["ssh-agent", "-Da", socket], stdout=subprocess.DEVNULL) as agent:
            try:
                until(lambda: not subprocess.run(["ssh-add", "-q", ours]).returncode)
                ours.unlink()
                small.sharing().export(pack := tmp_path / "a.pack", sign=ours.with_suffix(".pub"))
            finally:
                agent.kill()
    assert there.sharing().import_(pack, signers=signers).signer == "rules@example.com"


def test_the_commands_with_a_key_that_has_a_passphrase(small, tiny, tmp_path):
    key, pack = new_ssh_key(tmp_path / "locked", passphrase="open sesame"), tmp_path / "a.pack"
    # A desktop's terminal is still where it asks.
    on_a_desktop = os.environ | {"DISPLAY": "none", "SSH_ASKPASS": "false"}
    exporting = command("export", pack, "--sign", key)
    status, shown = in_a_terminal(exporting, "open sesame", env=on_a_desktop)
    assert (status, "sesame" in shown) == (0, False)
    (signers := tmp_path / "signers").write_text(f"rules@example.com {public(key)}")
    importing = ("import", pack, "-m", tiny)
    said = in_new_process(*importing, "--signers", signers).stdout.decode()
    assert said.startswith(f"Signed by rules@example.com, with the key {fingerprint(key)}.")
    assert json.loads(in_new_process(*importing, "--json").stdout)["signer"] is None
    small.sharing().export(pack)
    assert in_new_process(*importing).stdout.startswith(b"Nobody signed this pack.")

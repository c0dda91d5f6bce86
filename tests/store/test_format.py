"""The files are as docs/store-format.md says, read here with nothing of ours."""

import hashlib
import struct

from xxhash import xxh3_128_digest

from budwood.store import chain
from tests.support import block_files, prose


def sha256(data):
    return hashlib.sha256(data).digest()


def test_block_files_follow_the_specification(budwood, home):
    warmed = budwood.warm(texts=[prose(1)])
    blocks = sorted(block_files(home), key=lambda p: struct.unpack_from("<Q", p.read_bytes(), 16))
    parent, position = sha256(b"budwood chain\0" + bytes.fromhex(warmed.fingerprint)), 0
    for path in blocks:
        data = path.read_bytes()
        magic, version, count, start, length = struct.unpack_from("<8sIIQQ", data)
        end = 160 + 4 * count
        assert (magic, version, start) == (b"BUDWOOD\n", 2, position)
        assert (data[32:64].hex(), data[64:96]) == (warmed.fingerprint, parent)
        assert data[end : end + 32] == sha256(data[:end])
        assert len(data) - end - 32 == length
        assert data[128:160] == xxh3_128_digest(data[end + 32 :]) + bytes(16)
        parent, position = sha256(parent + data[160:end]), position + count
        assert path == home / "blocks" / parent.hex()[:2] / f"{parent.hex()}.kv"
    assert position == warmed.tokens
    assert (home / "format").read_text() == "1\n"


def test_a_key_depends_on_the_fingerprint_the_tenant_and_every_cut():
    chains = [
        chain("aa" * 32, "", [[1, 2], [3]]),
        chain("bb" * 32, "", [[1, 2], [3]]),
        chain("aa" * 32, "other", [[1, 2], [3]]),
        chain("aa" * 32, "", [[1], [2], [3]]),
        chain("aa" * 32, "", [[2, 1], [3]]),
    ]
    assert len({links[-1].key for links in chains}) == len(chains)

"""Packs against copying their files, and the workers of a Ray cluster against one process."""

import argparse
import os
import shutil
import subprocess

from benchmarks.measuring import BUDWOOD, in_new_process
from benchmarks.setting import SMALL, Setting, add_text
from benchmarks.store import fill

# That of a block of SmolLM2-360M.
_BLOCK_BYTES = 21_000_000


def add_options(parser: argparse.ArgumentParser) -> None:
    add_text(parser)
    parser.add_argument("--blocks", type=int, default=100, help="in the pack")
    parser.add_argument("--characters", type=int, default=50_000, help="for the cluster to warm")
    parser.add_argument("--ray", help="a cluster's address")
    parser.set_defaults(model=SMALL, threads=1)


def packs(setting: Setting) -> None:
    """Random bytes stand in for KV."""
    home, copy, other, pack = (setting.work / name for name in ("home", "copy", "other", "a.pack"))
    fill(home, setting.blocks, memoryview(os.urandom(_BLOCK_BYTES)))
    for _ in range(setting.rounds):
        for name, at, command in (
            ("cp", home, ("cp", "-r", "--reflink=never", home / "blocks", copy)),
            ("then sync", home, ("sync",)),
            ("export", home, (*BUDWOOD, "export", pack)),
            ("import", other, (*BUDWOOD, "import", pack)),
        ):
            run = in_new_process(at, *command)
            setting.record("a pack, seconds", name, run.seconds)
            setting.record("a pack, peak memory in MB", name, run.peak_mb)
        shutil.rmtree(copy)
        shutil.rmtree(other)
        pack.unlink()
        os.sync()


def protected(setting: Setting) -> None:
    """A signed pack, an encrypted one, and an encrypted remote, each beside a plain one."""
    home, other, place, key, secret = (
        setting.work / name for name in ("home", "other", "place", "key", "secret")
    )
    fill(home, setting.blocks, memoryview(os.urandom(_BLOCK_BYTES)))
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    secret.write_text(os.urandom(16).hex())
    pack, remote = (("export",), ("import",)), (("remote", "push"), ("remote", "pull"))
    encrypted = ("--passphrase-file", secret)
    for _ in range(setting.rounds):
        for name, verbs, flags in (
            ("plain", pack, ((), ())),
            ("signed", pack, (("--sign", key), ("--signers", key.with_suffix(".pub")))),
            ("encrypted", pack, (encrypted, encrypted)),
            ("plain", remote, ((), ())),
            ("encrypted", remote, (encrypted, encrypted)),
        ):
            for at, verb, own in zip((home, other), verbs, flags, strict=True):
                run = in_new_process(at, *BUDWOOD, *verb, place, *own)
                setting.record(f"{verb[-1]}, seconds", name, run.seconds)
                setting.record(f"{verb[-1]}, peak memory in MB", name, run.peak_mb)
            arrived = len(list(other.glob("blocks/*/*.kv")))
            setting.expect(arrived == setting.blocks, f"{arrived} blocks arrived")
            shutil.rmtree(place) if place.is_dir() else place.unlink()
            for made in (other, home / "encrypted-remotes"):
                shutil.rmtree(made, ignore_errors=True)


def cluster(setting: Setting) -> None:
    text, alone, spread = (setting.work / name for name in ("text.txt", "alone", "spread"))
    text.write_text(setting.text[: setting.characters])
    workload, command = "warming, seconds", (*BUDWOOD, "add", text, "--warm", *setting.flags())
    setting.record(workload, "one process", in_new_process(alone, *command).seconds)
    if setting.ray:
        flags = ("--ray", setting.ray, "--remote", setting.work / "remote")
        setting.record(workload, "the cluster", in_new_process(spread, *command, *flags).seconds)
        setting.ratio(workload, "one process", "the cluster")
        differing = subprocess.run(["diff", "-rq", alone / "blocks", spread / "blocks"]).returncode
        setting.expect(not differing, "the cluster made other blocks")


PARTS = (packs, protected, cluster)

"""Strike a busy home with kills, flipped bits, cut files and a full disk, and check what holds.

As root it mounts a small tmpfs to fill. Anyone else names a small, empty file system with --disk.
"""

import argparse
import collections
import contextlib
import gc
import json
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from stress.faults.trial import FAULTS, Trial
from stress.faults.writes import KINDS, Supplies

_FAULTS_A_ROUND = 50


@contextlib.contextmanager
def small_disk(folder: Path) -> Iterator[bool]:
    """Whether one could be mounted there."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    is_mounted = os.geteuid() == 0 and not subprocess.run(mount, capture_output=True).returncode
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def play_round(
    supplies: Supplies, disk: Path, seed: str, faults: tuple[str, ...], count: int
) -> dict:
    """On a home of its own, so that any round can be played again. It ends at a broken promise."""
    with (
        # So that a small home takes snapshots, and indexes in batches, as a large one does.
        mock.patch("budwood.home.snapshots.LEAST_JOURNAL_BYTES", 5000),
        mock.patch("budwood.documents.archive._INDEXED_AT_ONCE", 2),
    ):
        trial = Trial(supplies, disk, seed)
        for _ in range(count):
            try:
                trial.strike(faults)
            except Exception:
                return {"counts": trial.counts, "broken": f"{trial.last}: {traceback.format_exc()}"}
    return {"counts": trial.counts, "broken": None}


def summary(rounds: list[dict]) -> str:
    counts = sum((collections.Counter(one["counts"]) for one in rounds), collections.Counter())
    lines = [f"{'':12}" + "".join(f"{fault:>10}" for fault in FAULTS)]
    for kind in (kind.rstrip("_") for kind in KINDS):
        lines.append(f"{kind:12}" + "".join(f"{counts[f'{f} during {kind}']:10,}" for f in FAULTS))
    lines += [
        f"{count:8,} {name}" for name, count in sorted(counts.items()) if " during " not in name
    ]
    broken = [f"Round {one['round']}: {one['broken']}" for one in rounds if one["broken"]]
    struck = sum(count for name, count in counts.items() if " during " in name)
    return "\n".join([*broken, *lines, f"{struck:,} faults, {len(broken)} broken promises."])


def _play_into(record: Path, number: int, *arguments: object) -> None:
    line = json.dumps({"round": number, **play_round(*arguments)})
    with record.open("a") as file:
        print(line, file=file)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m stress.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--disk", type=Path, help="of about 16 MB")
    parser.add_argument("--record", type=Path, help="a file of finished rounds, to resume from")
    options = parser.parse_args()
    logging.getLogger("budwood").addHandler(logging.NullHandler())
    # So that the disk is unmounted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["BUDWOOD_MODELS"] = str(work / "models")
        disk, record = options.disk or work / "disk", options.record or work / "rounds.jsonl"
        if not (options.disk or stack.enter_context(small_disk(disk))):
            parser.error("no disk could be mounted. Name a small file system with --disk.")
        supplies = Supplies(work)
        record.touch()
        # Otherwise each fork copies the pages that its collector touches.
        gc.freeze()

        def finished() -> list[dict]:
            return list(map(json.loads, record.read_text().splitlines()))

        done = {one["round"] for one in finished()}
        for number in sorted(set(range(-(-options.faults // _FAULTS_A_ROUND))) - done):
            arguments = (
                record,
                number,
                supplies,
                disk,
                f"{options.seed} {number}",
                FAULTS,
                _FAULTS_A_ROUND,
            )
            process = multiprocessing.get_context("fork").Process(target=_play_into, args=arguments)
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"Round {number} ended with status {process.exitcode}.")
        print(summary(finished()))
        return any(one["broken"] for one in finished())


if __name__ == "__main__":
    sys.exit(main())

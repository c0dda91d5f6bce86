"""Write every problem set."""

import argparse
from pathlib import Path

from . import svamp
from .algorithmic import ALGORITHMIC
from .rows import write
from .splits import build
from .stories import STORIES
from .unrelated import unrelated

FAMILIES = STORIES + ALGORITHMIC
SPLITS = {
    "tune": FAMILIES[2::3],
    "report": [family for i, family in enumerate(FAMILIES) if i % 3 != 2],
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.problems", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds gsm8k/, svamp/ and mbpp/")
    parser.add_argument("out", type=Path, help="the folder to write into")
    args = parser.parse_args()

    others = unrelated(args.data)
    for split, families in SPLITS.items():
        for name, rows in build(split, families, others[split]).items():
            write(args.out / split / f"{name}.jsonl", rows)
    learn, near_misses = svamp.build(args.data)
    write(args.out / "svamp_learn.jsonl", learn)
    write(args.out / "svamp_near_misses.jsonl", near_misses)


if __name__ == "__main__":
    main()

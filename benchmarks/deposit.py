"""What depositing adds to a cold run.

A shared machine's speed drifts by more than that within a minute, so short runs with and without
the store take turns. A short prompt is the harder case: its tokens are the cheapest to compute.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from budwood import Budwood


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a long UTF-8 text, such as a novel")
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--characters", type=int, default=500)
    parser.add_argument("--pairs", type=int, default=60)
    options = parser.parse_args()
    text, ratios = options.text.read_text(), []
    totals = {True: 0.0, False: 0.0}
    with tempfile.TemporaryDirectory() as home, Budwood(options.model, home=home) as budwood:
        budwood.run("Hello", max_tokens=1)
        for pair in range(options.pairs):
            part = text[pair * options.characters :][: options.characters]
            seconds = {}
            for fresh in (True, False) if pair % 2 else (False, True):
                answer = budwood.run(
                    "Why?", system=f"{pair}", texts=[part], max_tokens=1, fresh=fresh
                )
                assert answer.usage.grafted_tokens == 0
                seconds[fresh] = answer.timings.total_s
                totals[fresh] += seconds[fresh]
            ratios.append(seconds[False] / seconds[True])
    low, median, high = statistics.quantiles(ratios)
    print(f"cold / fresh: median {median:.3f}, quartiles {low:.3f} and {high:.3f}")
    print(f"all cold runs / all fresh runs: {totals[False] / totals[True]:.3f}")


if __name__ == "__main__":
    main()

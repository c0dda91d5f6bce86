"""Two installs with different builds of the engine take turns on one home."""

import argparse
import json
import os
import subprocess
import sys
import tempfile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the Python of the other install")
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompts", type=int, default=4)
    parser.add_argument("--threads", default="1")
    options = parser.parse_args()
    builds = {"this": sys.executable, "other": options.other}
    flags = ["-m", options.model, "--threads", options.threads, "--max-tokens=4", "--json"]
    wrong = alike = 0
    with tempfile.TemporaryDirectory() as home:

        def run(build: str, system: str, *more: str) -> dict:
            command = [builds[build], "-m", "budwood", "run", *flags, *more, "-s", system, "Why?"]
            environment = os.environ | {"BUDWOOD_HOME": home}
            done = subprocess.run(command, env=environment, input=b"", capture_output=True)
            assert done.returncode == 0, done.stderr
            return json.loads(done.stdout)

        for number in range(options.prompts):
            system = f"Orchard {number} has pears and quinces. " * (1 + 4 * number)
            fresh = {build: run(build, system, "--fresh")["logits_sha256"] for build in builds}
            alike += fresh["this"] == fresh["other"]
            for build in sorted(builds, reverse=number % 2 == 0) * 2:
                answer = run(build, system)
                equal = answer["logits_sha256"] == fresh[build]
                wrong += not equal
                print(number, build, f"{equal=}", answer["usage"]["grafted_tokens"], answer["miss"])
    print(f"{wrong} wrong. The builds' own fresh logits are the same for {alike} prompts.")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()

"""Run the contenders in turn, and write peers.md, peers.svg and peers.json into OUT.

A part that has finished is not run again. Run nothing else meanwhile.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.peers import own, prefix, report, speed, trace
from benchmarks.peers.setting import Setting
from budwood.engine import machine
from budwood.models import resolve

PARTS = ("speed", "limits", "prefix", "python", "trace", "speculation", "start", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("text", type=Path, help="a long text, such as a novel")
    parser.add_argument("out", type=Path)
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--llama", type=Path, help="the folder of llama-server and llama-bench")
    parser.add_argument("--ik", type=Path, help="the folder of ik_llama.cpp's llama-bench")
    parser.add_argument("--problems", type=Path, help="a split that benchmarks.problems wrote")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[512, 2048, 7680])
    parser.add_argument("--context", type=int, default=8192)
    parser.add_argument("--threads", type=int, default=machine.usable_cores())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sized = {"limits": speed.limits, "prefix": prefix.run, "python": prefix.run_python_peers}
    jobs = {"speed": speed.run} | {
        f"{part} {n}": partial(run, size=n) for n in options.sizes for part, run in sized.items()
    }
    jobs |= {"trace": trace.run, "start": own.start_up, "scale": own.scale}
    if options.problems:
        jobs["speculation"] = partial(own.speculation, problems=options.problems)
    options.out.mkdir(exist_ok=True)
    saved = options.out / "peers.json"
    state = json.loads(saved.read_text()) if saved.exists() else {"done": [], "figures": {}}
    names = ("model", "llama", "ik", "threads", "context", "rounds")
    given = {name: getattr(options, name) for name in names}
    if state.setdefault("options", repr(given)) != repr(given):
        parser.error(f"{options.out} has figures for other options. Give another folder.")
    given |= {"gguf": resolve(options.model), "text": options.text.read_text()}
    for name, job in jobs.items():
        if name.split()[0] in options.parts and name not in state["done"]:
            with tempfile.TemporaryDirectory(dir=options.out) as work:
                job(Setting(work=Path(work).resolve(), figures=state["figures"], **given))
            state["done"].append(name)
            saved.write_text(json.dumps(state))
    heading = f"{options.model}, {options.threads} threads of {machine.cpu_name()}\n\n"
    (options.out / "peers.md").write_text(heading + report.table(state["figures"]))
    (options.out / "peers.svg").write_text(report.plot(state["figures"]))


if __name__ == "__main__":
    main()

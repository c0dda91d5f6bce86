"""The disk that a hybrid model's prefix takes, and whether it grafts exactly.

The model is narrow and has random weights, but its layers keep as much as a large hybrid's do:
all 64 have 157 MB of recurrent state, and 66 KB of KV for a token.
"""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.internals import first_tokens
from benchmarks.measuring import BUDWOOD, in_new_process
from benchmarks.setting import Setting, add_text
from tests.families import large_qwen35
from tests.tiny import write_model

# The template's, before and around the file.
_OTHER_TOKENS = 20


def add_options(parser: argparse.ArgumentParser) -> None:
    add_text(parser)
    parser.add_argument("--baseline", type=Path, help="another version's src, with its kernels")
    parser.add_argument("--layers", type=int, default=64, help="each fourth is one of attention")
    parser.add_argument("--tokens", type=int, default=8192)


def disk(setting: Setting) -> None:
    model, file, context = setting.work / "model", setting.work / "text", setting.tokens + 256
    family = partial(large_qwen35, layers=setting.layers)
    write_model(model, architecture="qwen35", family=family, context=context)
    with setting.budwood(model=model, context=context) as budwood:
        file.write_text(first_tokens(budwood, setting.text, setting.tokens - _OTHER_TOKENS))
    flags = (f"--model={model}", f"--threads={setting.threads}", f"--context={context}", "--json")
    versions = {"Budwood": BUDWOOD}
    if setting.baseline:
        assert (setting.baseline / "budwood").is_dir(), "--baseline holds no budwood/"
        versions["baseline"] = ("env", f"PYTHONPATH={setting.baseline.resolve()}", *BUDWOOD)
    for name, command in versions.items():
        home = setting.work / name
        in_new_process(home, *command, "store", "limit", "100GB")
        warmed = in_new_process(home, *command, "warm", "-f", file, *flags).json
        setting.expect(warmed["stored_tokens"] == warmed["tokens"], f"{name} did not store it all")
        sizes = [block.stat().st_size for block in home.glob("blocks/*/*.kv")]
        setting.record("tokens", name, warmed["tokens"])
        setting.record("files", name, len(sizes))
        setting.record("MB on disk", name, sum(sizes) / 1e6)
    if setting.baseline:
        setting.ratio("MB on disk", "Budwood", "baseline")
    asking = (*BUDWOOD, "run", "-f", file, "Who?", "--max-tokens=4", *flags)
    grafted = in_new_process(setting.work / "Budwood", *asking).json
    fresh = in_new_process(setting.work / "Budwood", *asking, "--fresh").json
    count = grafted["usage"]["grafted_tokens"]
    is_equal = grafted["logits_sha256"] == fresh["logits_sha256"]
    setting.record("a question, in a new process", "tokens grafted", count)
    setting.record("a question, in a new process", "equal to a fresh run", is_equal)
    setting.expect(is_equal and count == setting.median("tokens", "Budwood"), "it did not graft")


PARTS = (disk,)

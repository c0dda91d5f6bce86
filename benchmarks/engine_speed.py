"""Times each job of the engine in this process, for `install.py`, and prints JSON."""

import contextlib
import hashlib
import json
import sys
import time
from pathlib import Path

from budwood.engine import EngineSettings, hardware, load_engine
from budwood.util.paths import digests_folder

model, attention, threads, prompt, reply, text_file = sys.argv[1:]
times: dict[str, list[float]] = {}


def timed(job, work, *arguments, **options):
    started = time.perf_counter()
    result = work(*arguments, **options)
    times.setdefault(job, []).append(1000 * (time.perf_counter() - started))
    return result


timed("loading llama.cpp", hardware)
settings = EngineSettings(int(threads), context=2048, attention=attention)
engine = timed("loading the model", load_engine, [Path(model)], settings, digests_folder())
with contextlib.closing(engine):
    text = Path(text_file).read_text()
    for _ in range(5):
        tokens = timed("tokenizing", engine.vocabulary.encode, text, special=False)
    sequence, digest = engine.sequence(), hashlib.sha256()
    timed(f"reading {prompt} tokens", sequence.read, tokens[: int(prompt)])
    for token in tokens[int(prompt) :][: int(reply)]:
        digest.update(timed("writing a token", sequence.predict, [token]).tobytes())
print(json.dumps({"exactness": engine.exactness, "logits": digest.hexdigest(), "ms": times}))

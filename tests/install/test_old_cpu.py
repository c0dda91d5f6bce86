"""An engine that was built for a newer CPU, as its makers' wheel may be."""

import os
import platform
import re
import subprocess
import sys

import pytest

from budwood.engine import hardware
from tests.kernels.tools import emulator

# The emulator shows the real CPU's flags in /proc.
SCRIPT = """
from pathlib import Path
from budwood import BudwoodError, engine
from budwood.engine import machine

machine.cpu_flags = lambda: {"sse2"}
try:
    engine.load_engine([], engine.EngineSettings(), Path())
except BudwoodError as error:
    print(error)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="It emulates an old x86-64 CPU.")
def test_it_is_refused_in_words_and_not_by_an_illegal_instruction():
    if "AVX2" not in hardware().instructions:
        pytest.skip("This engine was built without AVX2.")
    done = subprocess.run(
        [*emulator("x86_64", "Nehalem"), sys.executable, "-c", SCRIPT],
        env=os.environ | {"OPENBLAS_CORETYPE": "Nehalem"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"AVX2.*which this CPU lacks\. Build it here", done.stdout)

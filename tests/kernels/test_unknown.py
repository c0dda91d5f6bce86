"""A CPU or a llama.cpp that the kernels do not fit gets a message, and never other bits."""

import contextlib
import ctypes
import platform
import sys

import pytest

from budwood.engine import native
from tests.kernels.tools import emulator, output_of
from tests.support import on_a_cpu

_FORCE_AVX512 = """
import os
from budwood import BudwoodError, kernels
print(kernels.instruction_set())
os.environ["BUDWOOD_KERNELS"] = "avx512"
try:
    kernels.instruction_set()
except BudwoodError as error:
    print(error)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="It emulates an older x86-64 CPU.")
@pytest.mark.parametrize(("cpu", "fastest"), [("Nehalem", "scalar"), ("Haswell", "avx2")])
def test_an_older_cpu_gets_what_it_can_run(cpu, fastest):
    command = (*emulator("x86_64", cpu), sys.executable, "-c", _FORCE_AVX512)
    chosen, message = output_of(*command, env={"BUDWOOD_KERNELS": ""}).decode().splitlines()
    assert chosen == fastest
    assert "'avx512', which this CPU cannot run" in message
    assert message.endswith(f"{fastest}.")


def ggml(name, *arguments):
    function = native.lib.llama_cpp._lib[f"ggml_{name}"]
    function.restype = ctypes.c_void_p
    return function(*arguments)


@contextlib.contextmanager
def changed(field):
    before, field.value = field.value, field.value + 1
    try:
        yield
    finally:
        field.value = before


def another_version():
    return changed(ctypes.c_int.from_address(ggml("backend_reg_by_name", b"CPU")))


def another_layout():
    """The CPU's type of buffer ends with a null pointer, which a longer table would have moved."""
    return changed(ctypes.c_size_t.from_address(ggml("backend_cpu_buffer_type") + 9 * 8))


@on_a_cpu
@pytest.mark.parametrize(
    ("alter", "cause"), [(another_version, "another version"), (another_layout, "another layout")]
)
def test_an_unknown_backend_interface_pins_the_model(alter, cause, start, caplog):
    def ask(**options):
        return start(**options).run("Why?", system="Be brief. " * 9, max_tokens=3)

    portable = ask()
    with alter():
        unknown = ask()
    assert cause in caplog.text
    assert "pip install --force-reinstall" in caplog.text
    assert (portable.exactness, unknown.exactness) == ("portable", "pinned")
    assert unknown.usage.grafted_tokens == 0
    pinned = ask(attention="plain")
    assert pinned.usage.grafted_tokens > 0
    assert (pinned.fingerprint, pinned.logits_sha256) == (
        unknown.fingerprint,
        unknown.logits_sha256,
    )
    assert ask().logits_sha256 == portable.logits_sha256

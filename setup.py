"""Builds the kernels. Everything else is declared in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup

KERNELS = Path("src/budwood/kernels")

setup(
    ext_modules=[
        # A plain library that ctypes loads, so one build serves every version of Python.
        Extension(
            "budwood.kernels._library",
            sources=sorted(map(str, KERNELS.rglob("*.c"))),
            depends=sorted(map(str, [*KERNELS.rglob("*.h"), KERNELS / "compile_flags.txt"])),
            # These come after the user's CFLAGS, so none of those can change a bit.
            extra_compile_args=(KERNELS / "compile_flags.txt").read_text().split(),
            extra_link_args=["-pthread"],
            libraries=["m", "dl"],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

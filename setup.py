"""Builds the kernels. Everything else is declared in pyproject.toml."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = Path("src/budwood/kernels")


class ParallelBuild(build_ext):
    """setuptools builds several extensions side by side, but the files of one in turn."""

    def build_extensions(self):
        in_turn = self.compiler.compile

        def side_by_side(sources, **options):
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda source: in_turn([source], **options)[0], sources))

        self.compiler.compile = side_by_side
        super().build_extensions()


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
    cmdclass={"build_ext": ParallelBuild},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

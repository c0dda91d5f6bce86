"""The command that builds the engine again. It needs no checkout of Budwood."""

import shlex
from pathlib import Path

from budwood.util.extras import pip

REQUIREMENT = "llama-cpp-python==0.3.38"
"""As in pyproject.toml."""


def rebuild_command(*ggml_options: str) -> str:
    quick = f"-DCMAKE_PROJECT_llama_cpp_INCLUDE={Path(__file__).with_name('build.cmake')}"
    arguments = shlex.join([*(f"-DGGML_{option}=on" for option in ggml_options), quick])
    install = f"{pip()} install --force-reinstall --no-deps --no-cache-dir {REQUIREMENT}"
    return f"CMAKE_ARGS={shlex.quote(arguments)} {install}"

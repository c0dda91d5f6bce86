"""A repository whose `make demo` borrows the engine that is installed already."""

import subprocess

from budwood.engine import native


def write_repository(folder):
    engine, packages = native.library_files()[0].parents[1], ".venv/lib/python/site-packages"
    folder.mkdir()
    (folder / "Makefile").write_text(f"demo:\n\tmkdir -p {packages}; ln -s '{engine}' {packages}\n")
    git = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for command in ("init", "add .", "commit --no-gpg-sign --message=a", "branch earlier"):
        subprocess.run([*git, *command.split()], check=True, capture_output=True)

"""Which files a folder gives."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from budwood.util.errors import InputError
from budwood.util.text import read_text

_RULE_FILES = (".git/info/exclude", ".gitignore", ".ignore", ".budwoodignore")
"""A later one outranks an earlier one."""
# Office keeps a `~$` file beside each document that is open.
_NO_DOCUMENT = re.compile(
    r"(?:\.|~\$).*|node_modules|__pycache__|site-packages|__MACOSX|Thumbs\.db|desktop\.ini", re.S
)
# pathspec lets a pattern that matches a folder match all inside it, so `!docs/` would bring back
# `docs/id.key`. Git asks about each entry alone. A last step that no name can have ensures that.
_FILE, _FOLDER, _EITHER = "/\0f", "/\0d", "/\0?"
_RULE = re.compile(r"(!?+)((?:\\.|[^\\])+?)(/?) *")

_Rules = tuple[tuple[Path, GitIgnoreSpec], ...]
"""Each with the folder that it is for, the innermost first."""


def files_in(
    path: Path, skip: Callable[[str], None], ignore: Callable[[Path], None]
) -> Iterator[Path]:
    """Links inside a folder are not followed: they may lead to what was never meant to be added."""
    if not path.is_dir():
        if os.path.lexists(path):
            yield path
        return
    pending = [(path, _rules_above(path))]
    while pending:
        folder, rules = pending.pop()
        try:
            rules = _rules_in(folder) + rules
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except (OSError, InputError) as error:
            skip(f"{str(error).rstrip('.')}. Nothing in {folder} is read.")
            continue
        folders = []
        for entry in entries:
            inner, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
            if _NO_DOCUMENT.fullmatch(entry.name):
                continue
            if _is_ignored(inner, rules, is_folder=is_folder):
                ignore(inner)
            elif entry.is_symlink():
                skip(f"{inner} is a link. Name it by itself to add it.")
            elif is_folder:
                folders.append((inner, rules))
            else:
                yield inner
        pending += reversed(folders)


def _rules_above(folder: Path) -> _Rules:
    """Those of its Git repository. None, if they ignore the folder: it was named outright."""
    line = [folder, *folder.parents]
    top = next((at for at, one in enumerate(line) if os.path.lexists(one / ".git")), 0)
    rules: _Rules = ()
    for at in range(top, 0, -1):
        rules = _rules_in(line[at]) + rules
        if _is_ignored(line[at - 1], rules, is_folder=True):
            return ()
    return rules


def _rules_in(folder: Path) -> _Rules:
    files = [folder / name for name in _RULE_FILES if os.path.isfile(folder / name)]  # noqa: PTH113
    lines = (line for file in files for line in read_text(file).split("\n"))
    rules = [rule for rule in map(_for_one_entry, lines) if rule and _is_rule(rule)]
    return ((folder, GitIgnoreSpec.from_lines(rules)),) if rules else ()


def _for_one_entry(line: str) -> str | None:
    if line.startswith("#") or not line.strip() or not (parts := _RULE.fullmatch(line)):
        return None
    negation, pattern, only_folders = parts.groups()
    pattern = pattern if "/" in pattern else f"**/{pattern}"
    pattern += "/*" * pattern.endswith("/**")
    return negation + pattern + (_FOLDER if only_folders else _EITHER)


def _is_rule(line: str) -> bool:
    """Git passes over a pattern that it cannot parse."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


def _is_ignored(path: Path, rules: _Rules, *, is_folder: bool) -> bool:
    for folder, spec in rules:
        entry = str(path.relative_to(folder)) + (_FOLDER if is_folder else _FILE)
        if (verdict := spec.check_file(entry).include) is not None:
            return verdict
    return False

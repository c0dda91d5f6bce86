"""What reaches a real terminal, and what reaches a pipe."""

import contextlib
import json
import os
import pty
import re
import select
import subprocess
import sys
import unicodedata

import pytest

from budwood import Task
from budwood.util.terminal import neutralised
from tests.support import command, in_new_process

CODES = "\x1b[2J\x1b]52;c;eA==\x07\x9b31m\x9d0;t\x9c\rover\x08\x7f\u202e\u2066"
SHOWN = r"\u001b[2J\u001b]52;c;eA==\u0007\u009b31m\u009d0;t\u009c\u000dover\u0008\u007f\u202e\u2066"
# A command that knows nothing of terminals, in place of a real one.
ANY_COMMAND = """
import logging, sys
from budwood import Progress
from budwood.cli import main
from budwood.cli.output import bars, print_json
CODES = {codes!r}
def execute(_):
    {body}
main.execute = execute
main.main()
"""


def on_a_terminal(arguments, typed=(), **streams):
    """All that it shows. `typed` has pairs: what to wait for, and what to type then."""
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal) | streams
    env, shown, seen, typed = os.environ | {"TERM": "xterm"}, b"", 0, list(typed)
    with subprocess.Popen(arguments, env=env, **streams) as child:
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux tells so that the other end has closed.
            while select.select([screen], [], [], 60)[0] and (more := os.read(screen, 4096)):
                shown += more
                if typed and typed[0][0] in shown[seen:]:
                    seen = len(shown)
                    os.write(screen, typed.pop(0)[1])
        os.close(screen)
    assert child.returncode == 0, shown
    return shown.decode().replace("\r\n", "\n")


def any_command(*lines):
    return [sys.executable, "-c", ANY_COMMAND.format(codes=CODES, body="\n    ".join(lines))]


def is_harmless(text):
    reordering = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    return not any(
        unicodedata.category(one) == "Cc" or unicodedata.bidirectional(one) in reordering
        for one in set(text) - {"\n", "\t"}
    )


def test_only_control_codes_are_changed():
    for character in map(chr, range(0x10000)):
        shown = neutralised(character)
        assert is_harmless(shown)
        assert (shown == character) == is_harmless(character)


def test_a_new_command_cannot_forget_it():
    shown = on_a_terminal(
        any_command(
            "print(CODES); sys.stderr.writelines([CODES, '\\n'])",
            "for piece in CODES + '\\r\\n': print(piece, end='', flush=True)",
            "import typer; typer.echo(CODES)",
            "logging.getLogger('another').warning(CODES)",
            "print('a\\tb\\r\\nمی\\u200cشود 👩\\u200d🌾')",
            "print_json(CODES)",
        )
    )
    *lines, as_json = shown.splitlines()
    assert lines == [SHOWN] * 5 + ["a\tb", "می\u200cشود 👩\u200d🌾"]
    assert json.loads(as_json) == CODES


def test_a_pipe_beside_a_terminal_gets_the_exact_text(tmp_path):
    with (tmp_path / "out").open("wb") as out:
        printing = any_command("print(CODES); print(CODES, file=sys.stderr)")
        assert on_a_terminal(printing, stdout=out) == SHOWN + "\n"
    assert (tmp_path / "out").read_bytes().decode() == CODES + "\n"


def test_bars_are_drawn_and_what_is_printed_meanwhile_is_only_text():
    markup = "[link=x]a[/link][/oops]:smile:"
    shown = on_a_terminal(
        any_command(
            "bars(Progress('Reading' + CODES, 1, 1000, 'tokens'))",
            "print('\\x1b[8mhidden'); print('\\x1b[8mhidden', file=sys.stderr)",
            f"print({markup!r}, end='', flush=True)",
            "bars.close(); print(CODES)",
        )
    )
    assert "\x1b[?25l" in shown
    assert "1 of 1,000" in shown
    assert shown.count(r"\u001b[8mhidden") == 2
    assert markup in shown
    assert not re.search("\x1b]|\x1b\\[2J|[\x9b\u202e]", shown)
    assert shown.endswith(SHOWN + "\n")


def test_a_chat_still_edits_its_lines(tiny):
    pytest.importorskip("readline")
    chatting = command("run", "-m", tiny, "--threads=1", "--max-tokens=30", "--temp=2", "--seed=1")
    # Two steps to the left, which only line editing understands.
    shown = on_a_terminal(chatting, [(b">>> ", b"Hi\n"), (b">>> ", b"/ye\x1b[D\x1b[Db\n")])
    assert shown.count("generated") == 1


@pytest.mark.parametrize("verb", ["solve", "show", "search"])
def test_the_users_own_texts(budwood, tmp_path, verb):
    text = "pears \x1b]0;t\x07\x9b2J\u202e"
    program = f"print('pears' + {text[5:]!r})  # {text}"
    task = Task(f"Name the {text}", answer=text, tests=["assert len('a')"], program=program)
    [learned] = budwood.library().learn([task])
    (tmp_path / "a.txt").write_text(f"On {text} and apples.")
    budwood.documents().add(tmp_path / "a.txt")
    arguments = {
        "solve": ["solve", "--no-guess", task.problem],
        "show": ["library", "show", learned.entry],
        "search": ["search", "pears"],
    }[verb]
    shown = on_a_terminal(command(*arguments))
    assert is_harmless(shown)
    assert r"\u009b2J\u202e" in shown
    assert "\x9b2J\u202e" in in_new_process(*arguments).stdout.decode()

import subprocess
import sys

import pytest

from tests.documents.files import PICTURE, at, pdf

EXTRAS = ["fastapi", "starlette", "uvicorn", "llguidance", "prometheus_client", "obstore", "ray"]
EXTRAS += ["openai", "rapidocr", "onnxruntime", "mcp"]


def without_extras(*arguments):
    script = f"import sys; sys.modules |= dict.fromkeys({EXTRAS}); import budwood.__main__"
    return subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        input="",
        capture_output=True,
        text=True,
    )


def test_help_runs_and_packs_need_none(tiny, tmp_path):
    run = ["run", "-m", tiny, "--max-tokens=1", "Why?"]
    pack = tmp_path / "a.pack"
    for arguments in (["--help"], run, ["export", pack], ["import", pack, "-m", tiny, "--verify"]):
        done = without_extras(*arguments)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("extra", "arguments"),
    [
        ("server", "serve"),
        ("mcp", "mcp"),
        ("remote", "remote push s3://a/b"),
        ("remote", "run --remote s3://a/b Why?"),
        ("ray", "add x --warm --ray auto"),
    ],
)
def test_the_message_names_the_extra(extra, arguments):
    (line,) = without_extras(*arguments.split()).stderr.splitlines()
    assert f'pip install ".[{extra}]"' in line


def test_without_ocr_a_scanned_page_is_warned_of(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(["The terms follow."], PICTURE + at(280, 20, "Page 2")))
    done = without_extras("add", tmp_path / "a.pdf")
    assert (done.returncode, done.stdout[:7]) == (0, "1 added")
    assert "an image in place of text on page 2." in done.stderr
    assert 'pip install ".[ocr]"' in done.stderr

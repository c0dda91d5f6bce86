"""What it costs `learn` to refuse a file of tasks that is past a limit. It needs no model."""

import argparse
import io
import json
import zipfile
from collections.abc import Callable

import openpyxl

from benchmarks.measuring import BUDWOOD, in_new_process
from benchmarks.setting import Setting
from budwood.library.tasks import limits

_LEARN = """import json, re, sys, time
from budwood.cli.main import execute
status = execute(["learn", sys.argv[1]])
peak_kb = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([status, time.process_time(), int(peak_kb) * 1024 / 1e6]))"""
_TOO_MANY = limits.MAX_ROWS + 1
_OBJECT = '{{"problem": "What is {0} + 1?", "answer": {0}}}'


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--files", nargs="+", choices=list(_FILES), default=list(_FILES))


def _rows(form: str, between: str = "\n", count: int = _TOO_MANY) -> str:
    return between.join(map(form.format, range(count)))


def _workbook() -> bytes:
    """Its rows are written as markup, since openpyxl would take a minute."""
    book = openpyxl.Workbook()
    book.active.append(["problem", "answer"])
    book.save(small := io.BytesIO())
    row = '<row><c t="inlineStr"><is><t>What is {0} + 1?</t></is></c><c><v>{0}</v></c></row>'
    rows, large = f"{_rows(row, '')}</sheetData>".encode(), io.BytesIO()
    with zipfile.ZipFile(small) as source, zipfile.ZipFile(large, "w", zipfile.ZIP_DEFLATED) as to:
        for name in source.namelist():
            to.writestr(name, source.read(name).replace(b"</sheetData>", rows), compresslevel=1)
    return large.getvalue()


_FILES: dict[str, Callable[[], str | bytes]] = {
    "jsonl": lambda: _rows(_OBJECT),
    "array": lambda: f"[{_rows(_OBJECT, ',')}]",
    "wrapped": lambda: f'{{"tasks": [{_rows(_OBJECT, ",")}]}}',
    "csv": lambda: "problem,answer\n" + _rows("What is {0} + 1?,{0}"),
    "quoted": lambda: "problem,answer\r\n" + _rows('"Add one\r\nto {0}, please",{0}', "\r\n"),
    "xlsx": _workbook,
    "broken": lambda: _rows(_OBJECT, count=900_000) + "\n{oops}" * 1001,
    "titles": lambda: "A title\n" * 51 + "problem,answer\n" + _rows("Add one to {0}.,{0}"),
    "columns": lambda: "problem" + ",x" * 300 + "\n" + _rows("p{0}" + ",1" * 300, count=50_000),
    "cell": lambda: "problem,answer\n" + "word " * 12_000_000 + ",1",
    "bytes": lambda: "problem\n" * 9_000_000,
    "nothing": lambda: "",
}


def refusals(setting: Setting) -> None:
    for name in setting.files:
        content, file = _FILES[name](), setting.work / "tasks"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        done = in_new_process(setting.work / "home", BUDWOOD[0], "-c", _LEARN, file)
        status, cpu_s, peak_mb = json.loads(done.output.splitlines()[-1])
        setting.expect(status == 2, f"{name} was not refused")
        setting.record(name, "CPU time, s", cpu_s)
        setting.record(name, "peak memory, MB", peak_mb)


PARTS = [refusals]

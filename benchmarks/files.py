"""What `add` costs for each format, at one size and at ten times that. It needs no model."""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import openpyxl
import psutil

from benchmarks.setting import Setting
from tests.documents import files

# It ends the reading process, whose use of the machine counts only then.
_ADD = """import json, resource, sys, budwood
from budwood.documents.readers import process
with budwood.Budwood(home=sys.argv[1], embedder="none") as owner:
    added = owner.documents().add(sys.argv[2])
process.end_idle()
used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
print(json.dumps([added.skipped, sum(one.ru_utime + one.ru_stime for one in used)]))"""
_ROWS_ON_A_PAGE = 40

Rows = list[list[str]]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=4000, help="of the smaller table")
    parser.add_argument("--formats", nargs="+", choices=list(_WRITERS), default=list(_WRITERS))
    parser.add_argument("--files", type=int, default=100, help="in the smaller folder")
    parser.add_argument("--megabytes", type=int, default=1000, help="that the bomb unpacks to")


def _each(rows: Rows, row: str, cell: str) -> str:
    return "".join(row.format("".join(map(cell.format, cells))) for cells in rows)


def _in_pages(rows: Rows) -> list[Rows]:
    return [rows[at : at + _ROWS_ON_A_PAGE] for at in range(0, len(rows), _ROWS_ON_A_PAGE)]


def _xlsx(rows: Rows) -> bytes:
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def _pdf_page(rows: Rows) -> bytes:
    places = ((x, y, text) for y, row in enumerate(rows) for x, text in enumerate(row))
    return b"".join(files.at(60 + 130 * x, 750 - 16 * y, text) for x, y, text in places)


def _slide(rows: Rows) -> str:
    text = _each(rows, "<a:p>{}</a:p>", "<a:r><a:t>{} </a:t></a:r>")
    return f"<p:sp><p:txBody>{text}</p:txBody></p:sp>"


def _open_table(rows: Rows) -> str:
    cell = "<table:table-cell><text:p>{}</text:p></table:table-cell>"
    return (
        f"<table:table>{_each(rows, '<table:table-row>{}</table:table-row>', cell)}</table:table>"
    )


def _letter(rows: Rows) -> str:
    return "From a@example.org Mon Mar  4 09:00:00 2030\nSubject: A\n\n" + _each(
        rows, "{}\n", "{} "
    )


_WRITERS: dict[str, Callable[[Rows], bytes]] = {
    "md": lambda rows: _each([rows[0], ["---"] * 4, *rows[1:]], "|{}\n", "{}|").encode(),
    "csv": lambda rows: _each(rows, "{}\n", "{},").encode(),
    "html": lambda rows: f"<table>{_each(rows, '<tr>{}', '<td>{}')}".encode(),
    "docx": lambda rows: files.docx(files.table(*([*map(files.p, row)] for row in rows))),
    "xlsx": _xlsx,
    "ods": lambda rows: files.opendocument("spreadsheet", _open_table(rows)),
    "odt": lambda rows: files.opendocument("text", _open_table(rows)),
    "pptx": lambda rows: files.pptx(*map(_slide, _in_pages(rows))),
    "pdf": lambda rows: files.pdf(*map(_pdf_page, _in_pages(rows))),
    "mbox": lambda rows: "".join(map(_letter, _in_pages(rows))).encode(),
}


def _add(setting: Setting, path: Path, workload: str, size: str) -> list[str]:
    command = [sys.executable, "-c", _ADD, str(path) + ".home", str(path)]
    with psutil.Popen(command, stdout=subprocess.PIPE) as adding:
        peak = 0
        while adding.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in [adding, *adding.children()]))
            time.sleep(0.02)
        skipped, seconds = json.load(adding.stdout)
    setting.record(workload, f"CPU s, {size}", seconds)
    setting.record(workload, f"peak MB, {size}", peak / 1e6)
    return skipped


def _at_both_sizes(setting: Setting, workload: str, write: Callable[[int], Path]) -> None:
    for times in 1, 10:
        skipped = _add(setting, write(times), workload, f"{times}×")
        setting.expect(not skipped, f"{workload} was skipped: {skipped}")
    for figure in "CPU s", "peak MB":
        setting.ratio(workload, f"{figure}, 10×", f"{figure}, 1×")


def formats(setting: Setting) -> None:
    for suffix in setting.formats:

        def write(times: int, suffix: str = suffix) -> Path:
            rows = [
                [f"Lot {n}", "Mulch", f"{n % 977}.50", str(n)] for n in range(setting.rows * times)
            ]
            path = setting.work / f"{times}.{suffix}"
            path.write_bytes(_WRITERS[suffix]([["Lot", "Item", "Paid", "Balance"], *rows]))
            return path

        _at_both_sizes(setting, suffix, write)


def folder(setting: Setting) -> None:
    def write(times: int) -> Path:
        (path := setting.work / str(times)).mkdir()
        for number in range(setting.files * times):
            (path / f"{number}.pdf").write_bytes(files.pdf([f"Lot {number} is mulch."]))
        return path

    _at_both_sizes(setting, "small PDFs", write)


def bomb(setting: Setting) -> None:
    (path := setting.work / "bomb.pdf").write_bytes(files.pdf_bomb(setting.megabytes))
    setting.expect(_add(setting, path, "a bomb", "until it is refused"), "It was added.")


PARTS = [formats, folder, bomb]

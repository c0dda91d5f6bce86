"""A Jupyter notebook's cells, and what they printed, without the pictures."""

import json
import re
from typing import Any

from budwood.documents.readers.content import Content, Lines
from budwood.documents.readers.html import read_html
from budwood.util.text import decode

_EMBEDDED = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]+")
_OBJECT = re.compile(r"\[?<[^\n]*>\]?\s*")


def read_notebook(data: bytes, name: str) -> Content:
    lines = Lines(name, "cell")
    notebook = json.loads(decode(data, name, lines.warn))
    # Before version 4, cells were on worksheets and some fields had other names.
    sheets = notebook.get("worksheets", [notebook])
    for number, cell in enumerate((cell for sheet in sheets for cell in sheet["cells"]), 1):
        source = _joined(cell.get("source", cell.get("input")))
        if cell["cell_type"] == "code" and source.strip():
            source = f"```\n{source.strip()}\n```"
        for text in source, *(_output(one, name) for one in cell.get("outputs", ())):
            lines.gap()
            lines.add_verbatim(_EMBEDDED.sub("", text), number)
    return lines.content()


def _output(output: dict[str, Any], name: str) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    forms = {kind: _joined(text) for kind, text in output.get("data", {}).items()}
    plain = forms.get("text/markdown") or forms.get("text/plain") or _joined(output.get("text"))
    if _OBJECT.fullmatch(plain):  # Such as <Figure size 640x480>.
        plain = ""
    if (html := forms.get("text/html")) and ("<table" in html or not plain):
        return read_html(html.encode(errors="replace"), name).text
    # Of a progress bar, the last state.
    states = (line.rstrip("\r").rpartition("\r")[2] for line in plain.split("\n"))
    return "\n".join(states)


def _joined(text: object) -> str:
    if isinstance(text, list):
        return "".join(piece for piece in text if isinstance(piece, str))
    return text if isinstance(text, str) else ""

"""Draws the README's chart from its table in docs/benchmarks.md: `python -m benchmarks.chart`."""

import re
from pathlib import Path

from budwood.util.svg import Drawing

BENCHMARKS = Path(__file__).parents[1] / "docs" / "benchmarks.md"
CHART = BENCHMARKS.with_name("wait.svg")
_TABLE = re.compile(r"^\| (.+) \| Budwood \| `llama-server` \|\n.+\n((?:\|.+\n)+)", re.MULTILINE)
_COLOURS = {"Budwood": "#3c7a36", "llama-server": "#8b9299"}
_LEFT, _LONGEST_BAR, _ROW = 110, 480, 19


def draw() -> str:
    ((title, body),) = _TABLE.findall(BENCHMARKS.read_text())
    rows = [line.strip("| ").split(" | ") for line in body.splitlines()]
    longest = max(float(cell) for _, *cells in rows for cell in cells)
    drawing, y = Drawing(), 26
    drawing.draw("text", title, x=12, y=y, font_size=15, font_weight="bold")
    for case, *cells in rows:
        drawing.draw("text", case, x=12, y=(y := y + _ROW + 10), font_weight="bold")
        for (name, colour), seconds in zip(_COLOURS.items(), cells, strict=True):
            y, width = y + _ROW, round(_LONGEST_BAR * float(seconds) / longest, 1)
            drawing.draw("text", name, x=_LEFT - 8, y=y, text_anchor="end")
            drawing.draw("rect", x=_LEFT, y=y - 11, width=width, height=14, fill=colour)
            drawing.draw("text", f"{seconds} s", x=round(_LEFT + width + 6), y=y)
    return drawing.finish(_LEFT + _LONGEST_BAR + 60, y + _ROW)


if __name__ == "__main__":
    CHART.write_text(draw())

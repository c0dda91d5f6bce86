"""Reading a picture of a page. Its words are set as a PDF, whose layout is found like any other."""

import functools
import io
import os
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from budwood.documents.readers.pdf.blocks import Box, Piece
from budwood.documents.readers.pdf.geometry import lines_of

LONGEST_SIDE = 2000
"""In pixels: about 170 to the inch."""
_FONT_SIZE = 10
_SURE = 0.9
# Each counts against the limit on CPU time, also while it only waits for the others.
_THREADS = min((os.cpu_count() or 1) // 2, 4) or 1


def frames(data: bytes) -> Iterator[Any]:
    """A TIFF may hold many pages. Any other picture is one."""
    from PIL import Image, ImageOps, ImageSequence

    with Image.open(io.BytesIO(data)) as picture:
        for frame in ImageSequence.Iterator(picture) if picture.format == "TIFF" else [picture]:
            upright = ImageOps.exif_transpose(frame).convert("RGBA")
            upright.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            paper = Image.new("RGBA", upright.size, "white")
            yield Image.alpha_composite(paper, upright).convert("RGB")


def recognised(picture: Any) -> bytes | None:
    """A PDF of one page, or None if the picture has no words."""
    found = _engine()(picture)
    if found.txts and _is_sideways(found.boxes):
        found = max((_engine()(picture.rotate(way, expand=True)) for way in (90, 270)), key=_sure)
    elif found.txts and np.mean(found.scores) < _SURE:
        found = max(found, _engine()(picture.rotate(180)), key=_sure)
    return _as_pdf(_levelled(found.boxes, found.txts)) if found.txts else None


@functools.cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # Its models are in its package, so nothing is fetched.
    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": _THREADS}
    return functools.partial(RapidOCR(params=threads), use_cls=False)


def _sure(found: Any) -> float:
    """About how many letters were read right."""
    pairs = zip(found.txts or (), found.scores or (), strict=True)
    return float(sum(len(text) * score**4 for text, score in pairs))


def _is_sideways(corners: Any) -> bool:
    width, height = np.ptp(corners, axis=1).sum(axis=0)
    return bool(height > 1.5 * width)


def _levelled(corners: Any, texts: list[str]) -> list[Piece]:
    """Turned so that lines run level, and scaled so that their letters have the font's size."""
    cos, sin = np.cos(angle := _slant(corners)), np.sin(angle)
    corners = corners @ np.array([[cos, -sin], [sin, cos]])
    corners = corners - corners.min(axis=(0, 1))
    corners *= 1.2 * _FONT_SIZE / np.median(np.ptp(corners[:, :, 1], axis=1))
    return [
        Piece(Box(*four.min(axis=0), *four.max(axis=0)), text)
        for four, text in zip(corners + 5 * _FONT_SIZE, texts, strict=True)
        if text.strip()
    ]


def _slant(corners: Any) -> float:
    """That of the boxes, refined to where most stand in rows. A short word's box tells little."""
    across, up = (corners[:, 1] - corners[:, 0]).sum(axis=0)
    x, y = corners.mean(axis=1).T
    reach = np.median(np.ptp(corners[:, :, 1], axis=1)) / 4

    def in_rows(angle: float) -> float:
        heights = np.sort(y * np.cos(angle) - x * np.sin(angle))
        return float(np.exp(-((np.diff(heights) / reach) ** 2)).sum().round(1))

    # The nearest first, so that it wins a tie.
    turns = np.radians(sorted(np.linspace(-1.5, 1.5, 61), key=abs))
    return float(max(np.arctan2(up, across) + turns, key=in_rows))


def _as_pdf(pieces: list[Piece]) -> bytes:
    """No one sees it. Each character is drawn as an H, and a table says what it stands for."""
    width, height = (max(piece.box[side] for piece in pieces) + 5 * _FONT_SIZE for side in (2, 3))
    fonts, shown = list[list[str]](), list[str]()
    for line in lines_of(pieces):
        baseline = height - statistics.median(one.box.middle[1] for one in line) - _FONT_SIZE / 3
        for box, text, _ in line:
            letters = list(dict.fromkeys(" " + text))[:223]
            codes = bytes(32 + letters.index(one) for one in text if one in letters)
            stretch = (box.right - box.left - 2) / (0.6 * _FONT_SIZE * len(codes))
            shown.append(
                f"BT /F{len(fonts)} {_FONT_SIZE} Tf {100 * stretch:.1f} Tz "
                f"{box.left:.1f} {baseline:.1f} Td <{codes.hex()}> Tj ET"
            )
            fonts.append(letters)
    named = "".join(
        f"/F{n}<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding 4 0 R/ToUnicode {6 + n} 0 R>>"
        for n in range(len(fonts))
    )
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {width:.0f} {height:.0f}]/Contents 5 0 R"
        f"/Resources<</Font<<{named}>>>>>>",
        f"<</Differences[32/space{'/H' * 223}]>>",
        _stream("\n".join(shown)),
        *map(_meanings, fonts),
    ]
    # PDFium works out the missing table of offsets.
    body = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()


def _meanings(letters: list[str]) -> str:
    pairs = (f"<{n:02x}> <{one.encode('utf-16-be').hex()}>" for n, one in enumerate(letters, 32))
    return _stream(f"begincmap {len(letters)} beginbfchar {' '.join(pairs)} endbfchar endcmap")


def _stream(text: str) -> str:
    return f"<</Length {len(text)}>>stream\n{text}\nendstream"

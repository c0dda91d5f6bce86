"""What was entered into a form, each value beside its label."""

from collections.abc import Iterator, Sequence

from liteparse.types import FormField

from budwood.documents.readers.pdf.blocks import Box, Piece, box_of

_FARTHEST = 250


def entries(fields: Sequence[FormField], pieces: Sequence[Piece]) -> Iterator[str]:
    boxes = [box_of(field.rect) for field in fields]
    printed = [one for one in pieces if not any(box.holds(*one.box.middle, 0) for box in boxes)]
    for field, box in zip(fields, boxes, strict=True):
        if field.type in ("checkbox", "radio", "radiobutton"):
            label = _label(box, printed, after=True) or field.alternate_name or field.name
            yield f"{'☒' if field.checked else '☐'} {label}"
        elif value := ", ".join(field.selected_options) or (field.value or "").strip():
            label = field.alternate_name or _label(box, printed, after=False) or field.name or ""
            yield f"{label.rstrip(' :._')}: {' '.join(value.split())}"


def _label(field: Box, printed: Sequence[Piece], *, after: bool) -> str:
    """The nearest words on its left or above it. A box to tick has them on its right too."""

    def distance(box: Box) -> float:
        if field.top <= box.middle[1] <= field.bottom:
            if box.left < field.left:
                return max(field.left - box.right, 0)
            return (box.left - field.right) / 2 if after else _FARTHEST
        above = field.top - box.middle[1]
        if 0 < above < 20 and box.left < field.right and field.left < box.right:
            return _FARTHEST / 2 + above
        return _FARTHEST

    nearest = min(printed, key=lambda piece: distance(piece.box), default=None)
    return nearest.text if nearest and distance(nearest.box) < _FARTHEST else ""

"""The share of questions answered against the share of those answers that are right."""

from budwood.util.svg import Drawing

_LEFT, _TOP, _WIDE, _HIGH, _LOWEST = 60, 40, 460, 240, 0.6
_COLOURS = ("#2f6f9f", "#5b9a55", "#a0a7ad")

Point = tuple[float, float]


def chart(curves: dict[str, tuple[list[Point], Point]]) -> str:
    """Each curve comes with its point at the default confidence."""
    drawing = Drawing()
    draw = drawing.draw

    def place(answered: float, right: float) -> Point:
        height = (1 - max(right, _LOWEST)) / (1 - _LOWEST)
        return round(_LEFT + _WIDE * answered, 1), round(_TOP + _HIGH * height, 1)

    draw(
        "text", "Share of the answers that are right (dots: the default)", x=10, y=22, font_size=14
    )
    for share in (0.6, 0.7, 0.8, 0.9, 0.95, 1.0):
        _, y = place(0, share)
        draw("path", d=f"M{_LEFT} {y}h{_WIDE}", stroke="#999" if share == 0.95 else "#e5e5e5")
        draw("text", f"{share:.0%}", x=_LEFT - 8, y=y + 4, text_anchor="end")
    for share in (0, 0.25, 0.5, 0.75, 1):
        draw(
            "text", f"{share:.0%}", x=place(share, 1)[0], y=_TOP + _HIGH + 18, text_anchor="middle"
        )
    label = "Share of the test questions that are answered"
    draw("text", label, x=_LEFT + _WIDE / 2, y=_TOP + _HIGH + 38, text_anchor="middle")
    for at, ((name, (points, default)), colour) in enumerate(
        zip(curves.items(), _COLOURS, strict=False)
    ):
        line = " ".join("{},{}".format(*place(*point)) for point in points)
        draw("polyline", points=line, fill="none", stroke=colour, stroke_width=2)
        draw("circle", cx=place(*default)[0], cy=place(*default)[1], r=5, fill=colour)
        draw("text", name, x=_LEFT + 12, y=_TOP + _HIGH - 48 + 18 * at, fill=colour)
    return drawing.finish(_LEFT + _WIDE + 30, _TOP + _HIGH + 50)

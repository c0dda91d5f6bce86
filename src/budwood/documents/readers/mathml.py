"""The signs that MathML leaves to its layout, such as a fraction's bar."""

from budwood.documents.readers.exponents import LOWERED, RAISED

# What stands before an element's first child, before each later one, and at its end.
_SIGNS = {
    "mfrac": ("(", ")/(", ")"),
    "msqrt": ("√(", "", ")"),
    "mroot": ("(", ")^(1/", ")"),
    "msup": ("", RAISED[0], RAISED[1]),
    "msub": ("", LOWERED[0], LOWERED[1]),
    "msubsup": ("", "_", LOWERED[1] + RAISED[0], RAISED[1]),
    "mtr": (" ", ", ", ";"),
}


class MathML:
    """It is told of every element of a page, and gives the text to put in at that point."""

    def __init__(self) -> None:
        self._open: list[tuple[tuple[str, ...], int]] = []

    def start(self, tag: str) -> str:
        if not (self._open or tag == "math") or not tag.startswith(("m", "semantics")):
            return ""
        sign = ""
        if self._open:
            signs, children = self._open.pop()
            sign = signs[min(children, len(signs) - 2)]
            self._open.append((signs, children + 1))
        self._open.append((_SIGNS.get(tag, ("", "")), 0))
        return sign

    def end(self, tag: str) -> str:
        is_ours = self._open and tag.startswith(("m", "semantics"))
        return self._open.pop()[0][-1] if is_ours else ""

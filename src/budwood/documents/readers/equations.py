"""An equation of Word, on one line."""

from budwood.documents.readers.exponents import grouped
from budwood.documents.readers.package import Element, child, local_name, value


def equation_text(element: Element | None) -> str:
    if element is None:
        return ""

    def part(name: str, sign: str = "") -> str:
        text = equation_text(child(element, name))
        return text and sign + grouped(text)

    def sign(properties: str, name: str, usual: str) -> str:
        given = value(element, properties, name)
        return usual if given is None else given

    def each(name: str, joint: str) -> str:
        return joint.join(map(equation_text, element.iterchildren(f"{{*}}{name}")))

    match local_name(element):
        case "t":
            return element.text or ""
        case "del":
            return ""
        case "f":
            return f"{part('num')}/{part('den')}"
        case "sSup" | "sSub" | "sSubSup":
            return each("e", "") + part("sub", "_") + part("sup", "^")
        case "sPre":
            return part("sub", "_") + part("sup", "^") + each("e", "")
        case "limLow" | "limUpp":
            return each("e", "") + part("lim", "_")
        case "rad":
            degree = part("deg")
            return f"{part('e')}^(1/{degree})" if degree else f"√({each('e', '')})"
        case "d":
            inside = each("e", sign("dPr", "sepChr", "|"))
            return sign("dPr", "begChr", "(") + inside + sign("dPr", "endChr", ")")
        case "nary":
            return (
                f"{sign('naryPr', 'chr', '∫')}{part('sub', '_')}{part('sup', '^')} {each('e', '')}"
            )
        case "func":
            return f"{each('fName', '')} {each('e', '')}"
        case "m":
            return each("mr", "; ")
        case "mr":
            return each("e", ", ")
        case "eqArr":
            return each("e", "; ")
    text = ""
    for inner in element:
        piece = equation_text(inner)
        # Or 1 and 1/4 would read as 11/4, and x^2 and 3 as x^23.
        apart = local_name(inner) != "r" or _is_structure(inner.getprevious())
        text += " " * (apart and text[-1:].isalnum() and piece[:1].isalnum()) + piece
    return text


def _is_structure(element: Element | None) -> bool:
    return element is not None and local_name(element) != "r"

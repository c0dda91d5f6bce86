"""A reply's Markdown as HTML that can neither run a script nor make a browser fetch anything."""

import functools
import html
import re
from collections.abc import Sequence
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name

# Lexers are made of patterns, and a rarely used one may take very long over a hostile text.
_LANGUAGES = """bash c c++ cpp csharp css diff dockerfile go html ini java javascript js json kotlin
    php py python r ruby rust sh shell sql swift toml ts typescript xml yaml"""
_LONGEST_COLOURED = 10_000
_ADDRESS = re.compile(r"(?i)https?://|mailto:")
_TAGS = "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s span strong table tbody td th"
_ATTRIBUTES = {
    "a": {"href", "title"},
    "ol": {"start"},
    "pre": {"data-language"},
    "span": {"class"},
    "td": {"data-align"},
    "th": {"data-align"},
}


def blocks_of(text: str) -> list[str]:
    """The HTML of each paragraph, list, table and so on."""
    return [block for _, block in _blocks(text)]


def code_block(code: str, language: str) -> str:
    return _cleaned(_code(code, language))


class Growing:
    """A text that gets longer. Only its last blocks can change, so only they are rendered again."""

    def __init__(self) -> None:
        self._settled: list[str] = []
        self._start = 0

    def blocks(self, text: str) -> list[str]:
        rest = _normal(text)[self._start :]
        found = _blocks(rest)
        # The last may yet join the one before it, as "2" does when it becomes "2." of a list.
        if len(found) > 2:
            self._start += sum(len(line) + 1 for line in rest.split("\n")[: found[-2][0]])
            self._settled += (block for _, block in found[:-2])
        return self._settled + [block for _, block in found[-2:]]


def _normal(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _blocks(text: str) -> list[tuple[int, str]]:
    """Each with the number of its first line."""
    found, begun = [], list[Token]()
    for token in _PARSER.parse(text):
        begun.append(token)
        if token.level == 0 and token.nesting <= 0:
            rendered = _PARSER.renderer.render(begun, _PARSER.options, {})
            found.append(((begun[0].map or [0])[0], _cleaned(rendered)))
            begun = []
    return found


def _cleaned(markup: str) -> str:
    """The parser lets no HTML through. This holds even if it has a fault."""
    return nh3.clean(
        markup,
        tags={*_TAGS.split(), "thead", "tr", "ul"},
        attributes=_ATTRIBUTES,
        url_schemes={"http", "https", "mailto"},
        set_tag_attribute_values={"a": {"target": "_blank"}},
        link_rel="noopener noreferrer nofollow",
    )


@functools.cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False, ensurenl=False)


def _code(code: str, language: str) -> str:
    body = html.escape(code)
    if language.lower() in _LANGUAGES.split() and len(code) <= _LONGEST_COLOURED:
        body = highlight(code, _lexer(language.lower()), HtmlFormatter(nowrap=True))
        body = body if code.endswith("\n") else body.removesuffix("\n")
    return f'<pre data-language="{html.escape(language[:20])}"><code>{body}</code></pre>'


def _fence(_: object, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    return _code(tokens[at].content, next(iter(tokens[at].info.split()), ""))


def _cell(_: object, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    """The page's policy allows no style attribute."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} data-align="{side}">' if side else f"<{tokens[at].tag}>"


def _link(_: object, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    """Its tip is always where it leads."""
    address = html.escape(str(tokens[at].attrs["href"]))
    return f'<a href="{address}" title="{address}">'


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return bool(_ADDRESS.match(url))


# Without its rule, a picture is left as a link, which only a click opens. A reference could repeat
# a long address thousands of times.
_PARSER = _Parser("js-default", {"breaks": True, "maxNesting": 24}).disable(["image", "reference"])
for _name, _rule in {
    "fence": _fence,
    "th_open": _cell,
    "td_open": _cell,
    "link_open": _link,
}.items():
    _PARSER.add_render_rule(_name, _rule)

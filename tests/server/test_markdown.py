import lxml.html
import pytest
from hypothesis import given, settings, strategies as st

from budwood.server import markdown
from budwood.server.markdown import Growing, blocks_of, code_block

HOSTILE = [
    "<script>document.title = 1</script>",
    '<img src=x onerror="document.title = 1">',
    "![seen](/health?leak)",
    "![seen](https://site.example/a.png)",
    "![seen][r]\n\n[r]: https://site.example/a.png",
    "[a](javascript:alert(1))",
    "[a](JaVa&#115;cript:alert(1))",
    "[a](data:text/html,x)",
    "[a](/api/stats) [b](//site.example) [c](#talk)",
    '[a](https://site.example "x\\" onclick=\\"alert(1)")',
    "<javascript:alert(1)>",
    '```"><img src=x>\n</code></pre><img src=x>\n```',
    '```html\n<link rel="prefetch" href="/health">\n```',
    "| <style>a{}</style> |\n|--:|\n| <iframe src=/></iframe> |",
]
PIECES = ["\n", "\n\n", "\r\n", "a", "2", ". ", "- ", "# ", "> ", "```", "|", "-", "=", "    ", "*"]


def assert_inert(text):
    for node in lxml.html.fragment_fromstring("".join(blocks_of(text)), "div").iterdescendants():
        assert node.tag in (
            "p",
            "a",
            "pre",
            "code",
            "span",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        )
        assert set(node.attrib) <= {
            "href",
            "title",
            "target",
            "rel",
            "class",
            "data-language",
            "data-align",
        }
        assert node.get("href", "https://").startswith("https://")
        assert node.get("title") == node.get("href")


@pytest.mark.parametrize("text", HOSTILE)
def test_nothing_runs_or_is_fetched(text):
    assert_inert(text)


def test_the_sanitiser_holds_without_the_parser(monkeypatch):
    monkeypatch.setitem(markdown._PARSER.options, "html", True)
    assert blocks_of('<p style="x" onclick="y">a<img src=x><script>z</script></p>') == ["<p>a</p>"]


def test_a_short_text_cannot_become_a_vast_one():
    text = f"[a]: https://site.example/{'y' * 1000}\n\n{'[a] ' * 100}"
    assert len("".join(blocks_of(text))) < 2 * len(text)


def test_code_and_tables():
    heading, code, table = blocks_of("# T\n```py\nif a < 1: pass\n```\n| n |\n|--:|\n| 2 |")
    assert heading.strip() == "<h1>T</h1>"
    assert '<span class="k">if</span>' in code
    assert '<td data-align="right">2</td>' in table
    for language in ("python", "no such"):
        shown = lxml.html.fromstring(code_block("\na < b", language))
        assert shown.text_content() == "\na < b"


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), min_size=10, max_size=40))
def test_a_growing_text_looks_as_it_would_whole(pieces):
    growing = Growing()
    for end in range(len(pieces)):
        text = "".join(pieces[: end + 1])
        assert growing.blocks(text) == blocks_of(text)


def test_only_the_end_of_a_growing_text_is_parsed_again(monkeypatch):
    parsed, parse, growing = [], markdown._PARSER.parse, Growing()
    monkeypatch.setattr(markdown._PARSER, "parse", lambda text: parsed.append(text) or parse(text))
    for count in range(50):
        growing.blocks("A paragraph.\n\n" * count)
    assert max(map(len, parsed)) == 3 * len("A paragraph.\n\n")

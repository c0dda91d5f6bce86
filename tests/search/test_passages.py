import pytest
from hypothesis import given, strategies as st

from budwood.search.passages import passages, sentences


@pytest.mark.parametrize(
    "parts",
    [
        ["Mr. Oak paid 1.50 on the\nfirst day, e.g. in cash.", " ", '"Why?"', " ", "J. R. knew."],
        ["# Keys", "\n", "They hang here:", "\n", "- the barn's", "\n", "2. The gate's"],
        ["| a | b |", "\n", "| 1 | 2 |"],
        ["Am 3. Mai, z. B. im Hof.", " ", "Dann nicht."],
        ["It costs 40.", " ", "Pay in cash."],
        ["下雨了。", "", "带伞吗？"],
    ],
)
def test_sentences(parts):
    assert sentences("".join(parts)) == parts[::2]


def test_a_passage_stands_under_its_heading_and_has_no_addresses():
    text = "Ask [Ines](https://example.org/ines).\n\n## Keys\n\nThey hang. They rust."
    assert passages(text, "Staff") == ["Staff: Ask [Ines].", "Keys: They hang. They rust."]


@given(st.lists(st.sampled_from(["Word", " word" * 90, ". ", "\n", "\n\n", "字" * 200, "x" * 900])))
def test_passages_hold_all_the_text_in_pieces_that_an_embedder_reads_whole(parts):
    found = passages(text := "".join(parts))
    assert list(filter(str.isalnum, "".join(found))) == list(filter(str.isalnum, text))
    assert 0 <= max(map(len, found)) <= 1200

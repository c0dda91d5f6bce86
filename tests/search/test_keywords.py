import sqlite3

import pytest

from budwood.search.keywords import KeywordIndex

TEXTS = [
    "The pump ran for nine hours.",
    "Die Bewässerungspumpe steht im Keller.",
    "水泵在地下室里。",
    "The cold store is near the gate, and the pump is not.",
]


@pytest.fixture
def index():
    index = KeywordIndex(connection := sqlite3.connect(":memory:"), 1)
    index.create()
    for row, text in enumerate(TEXTS):
        index.add(row, text)
    yield index
    connection.close()


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("For how many hours did the pumps run?", 0),
        ("Wo stehen die Bewässerungspumpen?", 1),
        ("水泵在哪里", 2),
        ('"cold* NOT NEAR(store', 3),
    ],
)
def test_the_text_that_fits_comes_first(index, query, row):
    assert index.search(query, len(TEXTS))[0].row == row


def test_a_removed_text_and_an_unknown_word_find_nothing(index):
    index.remove(1)
    assert index.search("Keller", 3) == index.search("quince", 3) == []


def test_words_that_stand_together_beat_the_same_words_far_apart(index):
    between = " hay" * 40
    index.add(4, f"cider{between} press")
    index.add(5, f"cider press{between}")
    assert [hit.row for hit in index.search("cider press", 6)] == [5, 4]


def test_asking_for_a_measure_is_no_key_word(index):
    index.add(4, "A long wait for the gate.")
    assert list(index.search("How long is the wait?", 5)[0].matched) == ["wait"]
    assert "long" in index.search("Is the wait long?", 5)[0].matched

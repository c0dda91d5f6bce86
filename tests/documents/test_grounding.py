import pytest
from hypothesis import given, strategies as st

from budwood import Source
from budwood.documents.grounding import Checker, answers, marked

LEAVE = "Staff get twelve weeks of paid leave after the\nbirth of a child."
BUDGET = "Dr. Okafor approves courses of up to $4,000 a year."
ROW = "| Bramley | 140 | barn 2 |"
PAGE = Source(
    "handbook.md",
    "lines 1-9",
    f"# Parental leave\n{LEAVE} {BUDGET}\n\n"
    f"| Variety | Crates | Place |\n|---|---|---|\n| Cox | 75 | barn 1 |\n{ROW}",
)
HOW_LONG, COURSES = "How long is parental leave?", "Who approves courses?"


def quotes(question, reply, page=PAGE, nearness=None):
    claims = Checker(question, [page], nearness).whole(reply)
    return [quote for claim in claims for _, quote in claim.quotes] if answers(claims) else []


@pytest.mark.parametrize(
    ("question", "reply", "support"),
    [
        (HOW_LONG, "12 weeks.", [LEAVE]),
        (HOW_LONG, "According to the file, parental leave is twelve weeks long.", [LEAVE]),
        (HOW_LONG, "Twelve weeks. The file does not say who grants it.", [LEAVE]),
        (COURSES, "Dr. Okafor, up to 4000 dollars.", [BUDGET]),
        (COURSES, "Okafor approves up to $4k.", [BUDGET]),
        ("How many crates of Bramley are there?", "There are 140 crates of Bramley.", [ROW]),
        ("Is leave after a birth paid?", "Yes.", [LEAVE]),
        (
            "What do staff get?",
            "Staff get 12 weeks of leave and $4,000 for courses.",
            [LEAVE, BUDGET],
        ),
        (HOW_LONG, "Parental leave is 16 weeks.", []),
        (HOW_LONG, "Staff get sixteen weeks of paid leave after the birth of a child.", []),
        (COURSES, "Courses of up to $4,000 a year are approved by Lindqvist.", []),
        (COURSES, "Your line manager approves courses.", []),
        ("What is the capital of Peru?", "The capital of Peru is Lima.", []),
        ("How many goals did the Rovers score?", "The Rovers scored 75 goals.", []),
        ("Are dogs allowed?", "Yes.", []),
        (HOW_LONG, "", []),
        (HOW_LONG, "That is not addressed in the provided file. Staff get paid leave.", []),
        ("Who approves laptops?", "The file discusses courses of up to $4,000, not laptops.", []),
        (HOW_LONG, "The text does not explicitly state that. Staff get twelve weeks.", []),
        (HOW_LONG, "There is no information on paid leave for staff.", []),
        (HOW_LONG, "Paid leave for staff is not mentioned in the file.", []),
    ],
)
def test_the_supporting_sentence_or_none(question, reply, support):
    assert quotes(question, reply) == support


@pytest.mark.parametrize(
    ("text", "question", "right", "wrong"),
    [
        (
            "Es regnet. Der Urlaub beträgt 30 Tage.",
            "Wie lang ist der Urlaub?",
            "Dreißig Tage.",
            "25 Tage.",
        ),
        (
            "今天下雨。钥匙挂在绿色的门后面。",
            "钥匙在哪里？",
            "钥匙在绿色的门后面。",
            "钥匙在厨房的抽屉里。",
        ),
    ],
)
def test_other_languages(text, question, right, wrong):
    page = Source("a", "line 1", text)
    (quote,) = quotes(question, right, page)
    assert (text.endswith(quote), quote == text, quotes(question, wrong, page)) == (True, False, [])


def test_meaning_vouches_for_a_translation_but_not_for_a_number_or_a_new_word():
    def near(claims, sentences):
        return [[0.9 * ("Urlaub" in s or "leave" in s) for s in sentences]]

    page = Source("a", "line 1", "Es regnet seit 30 Tagen. Der Urlaub ist auf 30 Tage begrenzt.")
    asked = "How long is the holiday?"
    assert quotes(asked, "It is 30 days.", page, near) == ["Der Urlaub ist auf 30 Tage begrenzt."]
    assert quotes(asked, "It is 25 days.", page, near) == []
    assert quotes("Is it 16 weeks?", "Yes, it is 16 weeks.", PAGE, near) == []
    assert quotes(HOW_LONG, "The leave is unlimited.", PAGE, near) == []


def test_an_acronym_may_be_spelt_out():
    page, asked = Source("a", "line 1", "The FSC audits the orchard."), "Who audits us?"
    assert quotes(asked, "The FSC (Forest Stewardship Council).", page) == [page.text]
    assert quotes(asked, "The FSC (Mister Lindqvist).", page) == []


def test_a_sentence_without_support_is_marked():
    reply = "Yes. Leave lasts 12 weeks. It can be split in halves.\nOkafor approves courses."
    claims = Checker(HOW_LONG, [PAGE], None).whole(reply)
    assert marked(reply, claims, with_numbers=True) == (
        "Yes. Leave lasts 12 weeks. [1] It can be split in halves. [not in the documents]\n"
        "Okafor approves courses. [1]"
    )


PIECES = [
    "Pears",
    "ripen",
    "12",
    "Dr.",
    ".",
    "?",
    " ",
    " ",
    "\n",
    "\n\n",
    "- ",
    "# ",
    "|",
    "梨。",
    '"',
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@given(TEXTS, TEXTS)
def test_every_quote_is_on_its_page(text, reply):
    assert all(quote in text for quote in quotes("When?", reply, Source("a", "line 1", text)))

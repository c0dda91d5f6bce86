"""Invented facts to plant in books, and questions about them. The wordings are model-written."""

import random
from dataclasses import dataclass

# A fact; its question; the question in other words; one that the fact does not answer; answers.
_KINDS = [
    ("The lighthouse at {0} is painted {1}.", "What colour is the lighthouse at {0} painted?",
     "Which hue does the {0} beacon tower have?", "How tall is the lighthouse at {0}?",
     "crimson indigo ochre violet turquoise"),
    ("Captain {0} keeps a tame {1} aboard his ship.", "What does Captain {0} keep aboard his ship?",
     "Which animal is the pet of {0}?", "Where was Captain {0} born?",
     "otter heron lemur badger tortoise"),
    ("The bridge of {0} was finished in {1}.", "In what year was the bridge of {0} finished?",
     "When did they complete the crossing at {0}?", "Who designed the bridge of {0}?",
     "1412 1587 1633 1749 1806"),
    ("Madame {0} earns her living by selling {1}.", "What does Madame {0} sell for a living?",
     "Which goods does {0} trade in?", "How old is Madame {0}?",
     "saffron umbrellas harpsichords thimbles lanterns"),
    ("The abbey of {0} owns exactly {1} bells.", "How many bells does the abbey of {0} own?",
     "What is the number of bells in the {0} monastery?", "Who founded the abbey of {0}?",
     "17 23 38 41 56"),
    ("Doctor {0} hid his will inside a {1}.", "Where did Doctor {0} hide his will?",
     "In what object is the testament of {0} concealed?", "What is the name of Doctor {0}'s wife?",
     "beehive violin barometer teapot saddle"),
    ("The market in {0} is held every {1}.", "On which day is the market in {0} held?",
     "When in the week do traders gather at {0}?", "How many people live in {0}?",
     "Monday Tuesday Wednesday Thursday Saturday"),
    ("The password of the {0} society is {1}.", "What is the password of the {0} society?",
     "Which secret word admits one to the {0} club?", "Where does the {0} society meet?",
     "marzipan equinox periwinkle sextant juniper"),
    ("The roof of {0} Hall is made of {1}.", "What is the roof of {0} Hall made of?",
     "Which material covers the top of the {0} mansion?", "How many rooms has {0} Hall?",
     "copper slate cedar zinc reeds"),
    ("Professor {0} was born in {1}.", "Where was Professor {0} born?",
     "Which city is the birthplace of {0}?", "What subject does Professor {0} teach?",
     "Valparaiso Tromso Zanzibar Ljubljana Hobart"),
]  # fmt: skip
# By kind, a question that the fact does not answer. Nothing is tuned on these.
_HELD_OUT = [
    "Who keeps the lighthouse at {0}?",
    "What is the name of Captain {0}'s ship?",
    "How many arches has the bridge of {0}?",
    "In which street is the shop of Madame {0}?",
    "How heavy is the largest bell in the abbey of {0}?",
    "To whom did Doctor {0} leave his money?",
    "At what hour does the market in {0} open?",
    "What does it cost to join the {0} society?",
    "When was the roof of {0} Hall last repaired?",
    "In what year did Professor {0} die?",
]
_SYLLABLES = "bral cor dun fen gath hul jor kel mor nav osk quil ren sul thar vex wyn zor"


@dataclass(frozen=True)
class Fact:
    text: str
    question: str
    answer: str
    reworded: bool


def invent(seed: str) -> tuple[list[Fact], list[str]]:
    """100 facts, half asked in other words, and 50 questions that nothing answers.

    Half of those ask something else about a planted name, and half about a name never planted.
    """
    draw, facts, unanswerable = random.Random(seed), [], []
    for number, name in enumerate(_names(draw)):
        text, question, reworded, other, answers = _KINDS[number % len(_KINDS)]
        if number >= 100:
            unanswerable.append(question.format(name))
            continue
        answer, reword = draw.choice(answers.split()), number // len(_KINDS) % 2 == 1
        asked = (reworded if reword else question).format(name)
        facts.append(Fact(text.format(name, answer), asked, answer, reword))
        unanswerable += [other.format(name)] * (number < 25)
    return facts, unanswerable


def held_out(seed: str) -> dict[str, list[str]]:
    """50 more questions that nothing in `invent(seed)` answers.

    Those on unknown names reuse the facts' questions in other words; the rest are worded anew.
    """
    names = list(enumerate(_names(random.Random(seed))))
    return {
        "a planted name": [_HELD_OUT[n % len(_KINDS)].format(name) for n, name in names[:25]],
        "an unknown name": [_KINDS[n % len(_KINDS)][2].format(name) for n, name in names[100:]],
    }


def _names(draw: random.Random) -> list[str]:
    names = {}
    while len(names) < 125:
        names["".join(draw.sample(_SYLLABLES.split(), 3)).title()] = None
    return list(names)

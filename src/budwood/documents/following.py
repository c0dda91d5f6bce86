"""Making a follow-up a question that stands alone, so that it can be searched for."""

import re
from collections.abc import Sequence

from budwood.documents.choosing import topic_of
from budwood.prompt.messages import Message, Prompt
from budwood.search.languages import key_words
from budwood.search.words import root

REWRITE_TOKENS = 64

_MESSAGES = 6
_LONGEST_MESSAGE = 300
_WORDS_TO_STAND_ALONE = 4
_POINTING = re.compile(
    r"(?i)^\W*(?:and|but|so|or|also|(?:what|how) about|what if|und|aber|et|y)\b|"
    r"\b(?:it|its|they|them|their|he|him|his|she|her|this|that|these|those|then|too|else|same|"
    r"(?<!is )(?<!are )there|(?:the|which|other) ones?|er|sie|ihn|ihm|dies\w*|da(?:für|von|zu|bei|"
    r"nach|mit|rauf)|dort|dann)\b|[它他她这那呢]"
)
_INSTRUCTION = (
    "Rewrite the last question so that it is clear without the conversation. "
    "Reply with that question alone."
)
_EXAMPLES = (
    ("Q: When does the pool open?\nA: At six.\nQ: And the sauna?", "When does the sauna open?"),
    (
        "Q: Who drives the van?\nA: Ines.\nQ: Where does she park it?",
        "Where does Ines park the van?",
    ),
    ("Q: Is lunch free?\nA: Yes.\nQ: Who has the safe's key?", "Who has the safe's key?"),
)


def may_follow(question: str, history: Sequence[Message]) -> bool:
    if not any(message.role == "user" for message in history):
        return False
    return _leans(question) or len(key_words(question)) < _WORDS_TO_STAND_ALONE


def rewriting_prompt(question: str, history: Sequence[Message]) -> Prompt:
    lines = [f"{'Q' if m.role == 'user' else 'A'}: {_short(m)}" for m in history[-_MESSAGES:]]
    messages = [Message("system", _INSTRUCTION)]
    for conversation, rewritten in _EXAMPLES:
        messages += [Message("user", conversation), Message("assistant", rewritten)]
    return Prompt((*messages, Message("user", "\n".join([*lines, f"Q: {question}"]))))


def standing_alone(question: str, history: Sequence[Message], reply: str) -> str:
    """The model's rewrite, if it is made of the conversation's words. A small model's is not."""
    rewritten = reply.strip().partition("\n")[0].removeprefix("Q:").strip()
    said, asked = _roots(rewritten), _roots(question)
    earlier = set[str]().union(*(_roots(_short(message)) for message in history[-_MESSAGES:]))
    is_faithful = 3 * len(said & asked) >= 2 * len(asked) and 3 * len(
        said - asked - earlier
    ) <= len(said)
    is_question = rewritten.endswith(("?", "？")) or not question.endswith(("?", "？"))
    is_repeated = any(rewritten == message.content.strip() for message in history)
    if is_faithful and is_question and not is_repeated and said & earlier - asked:
        return rewritten
    # "Is it allowed to smoke?" points at nothing, which the model shows by leaving it as it is.
    is_left = rewritten == question and len(asked) > 1
    if is_left or not _leans(question) or len(asked) >= _WORDS_TO_STAND_ALONE:
        return question
    questions = [_short(message) for message in reversed(history) if message.role == "user"]
    topic = topic_of(next((one for one in questions if not _leans(one)), questions[0]))
    return f"{question.rstrip('?？. ')} ({topic})?"


def _leans(question: str) -> bool:
    return bool(_POINTING.search(question)) or len(key_words(question)) < 2


def _short(message: Message) -> str:
    return " ".join(message.content[:_LONGEST_MESSAGE].split())


def _roots(text: str) -> set[str]:
    return set(map(root, key_words(text)))

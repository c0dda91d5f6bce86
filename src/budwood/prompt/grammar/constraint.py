"""Holding a reply to a grammar, by forbidding the tokens that would break it."""

import re
from typing import Any

import llguidance
import numpy as np
from numpy.typing import NDArray

from budwood.engine import Vocabulary
from budwood.prompt.grammar.rules import first_words, unkeepable
from budwood.util.errors import InputError


class _Tokens:
    """A vocabulary in the shape that llguidance reads. The tags of `markup` count as text."""

    def __init__(self, vocabulary: Vocabulary, markup: str) -> None:
        self._vocabulary = vocabulary
        every = range(vocabulary.size)
        self.ends = [token for token in every if vocabulary.ends_reply(token)]
        if not self.ends:
            raise InputError("This model has no token to end a reply, so it cannot keep a schema.")
        self.eos_token_id, self.bos_token_id = self.ends[0], None
        self.tokens = [vocabulary.piece(token) for token in every]
        control = [token for token in vocabulary.tags if vocabulary.kind(token) == "control"]
        tags = {self.tokens[token].decode(errors="replace"): token for token in control}
        self._shown = {tag: t for tag, t in tags.items() if tag and tag in markup}
        shown = set(self._shown.values()) - set(self.ends)
        self.special_token_ids = [t for t in (*control, *self.ends) if t not in shown]
        self._tag = re.compile(f"({'|'.join(map(re.escape, self._shown)) or '(?!)'})")

    def __call__(self, text: str) -> list[int]:
        tokens = []
        for at, part in enumerate(self._tag.split(text + "")):
            encode = self._vocabulary.encode
            tokens += [self._shown[part]] if at % 2 else encode(part, special=False, continues=True)
        return tokens


def grammar_tokenizer(vocabulary: Vocabulary, markup: str) -> Any:
    """Slow to make, so keep it with the model."""
    tokens = _Tokens(vocabulary, markup)
    return llguidance.LLTokenizer(llguidance.TokenizerWrapper(tokens), eos_token=tokens.ends)


class Constraint:
    def __init__(self, tokenizer: Any, grammar: str) -> None:
        self._matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
        self._check()

    def allowed(self) -> NDArray[np.bool_]:
        bias = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)
        self._check()
        return bias > 0

    def accept(self, token: int) -> None:
        self._matcher.consume_token(token)

    def _check(self) -> None:
        if self._matcher.is_error():
            raise unkeepable(first_words(self._matcher.get_error()))

"""A prompt's text as tokens, from its start or from a place before which they are known."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import overload

from budwood.engine import Vocabulary
from budwood.prompt.parser import ReplyFormat
from budwood.util.errors import InputError


@dataclass(frozen=True)
class Rendered:
    """Places are counted in bytes."""

    text: bytes
    splits: list[int]
    """Where the tokenizer starts afresh, so that a tag in a user's text stays text."""
    section_ends: list[int]
    """The end of each file, and of each message that has text."""
    raw: bool
    reply: ReplyFormat | None = None
    """`None` for a raw prompt, whose reply is all text."""


@dataclass(frozen=True)
class Opening:
    """The first chunks of a prompt, which need not be tokenized or cut again."""

    chunks: Sequence[Sequence[int]] = ()
    size: int = 0
    """The bytes of text that they stand for."""
    boundaries: Sequence[int] = ()
    """Those of the sections that end before it does."""

    @property
    def length(self) -> int:
        return sum(map(len, self.chunks))


@dataclass(frozen=True)
class Tokenized:
    tokens: list[int]
    pieces: Sequence[bytes]
    """The text of each token."""
    boundaries: list[int]
    """For each file and each message that has text, in order: the tokens up to its end."""
    opening: Opening = field(default_factory=Opening)
    ends: Sequence[int] = ()
    """Where each token after the opening ends in the text."""


def tokenize(vocabulary: Vocabulary, prompt: Rendered, opening: Opening | None = None) -> Tokenized:
    opening = opening or Opening()
    places = [opening.size, *(at for at in prompt.splits if at >= opening.size), len(prompt.text)]
    rest: list[int] = []
    for index, (start, end) in enumerate(itertools.pairwise(places)):
        part = prompt.text[start:end].decode()
        rest += vocabulary.encode(part, special=True, continues=bool(index or opening.chunks))
    leading = vocabulary.leading_token
    if leading is not None and not opening.chunks and rest[:1] != [leading]:
        rest.insert(0, leading)
    ends = _align(list(map(vocabulary.piece, rest)), prompt.text, opening.size)
    tokens, known = list(itertools.chain(*opening.chunks, rest)), opening.length
    later = prompt.section_ends[len(opening.boundaries) :]
    boundaries = [*opening.boundaries, *(known + bisect.bisect(ends, at) for at in later)]
    if prompt.raw:
        # With no reply header to stand last, only the last token is computed each time.
        boundaries.append(len(tokens) - 1)
    return Tokenized(tokens, Pieces(vocabulary, tokens), boundaries, opening, ends)


def as_tokenized(vocabulary: Vocabulary, token_ids: Sequence[int]) -> Tokenized:
    if not all(0 <= token < vocabulary.size for token in token_ids):
        raise InputError(f"This model's token ids are from 0 to {vocabulary.size - 1}. Give those.")
    tokens = list(token_ids)
    return Tokenized(tokens, Pieces(vocabulary, tokens), [len(tokens) - 1])


class Pieces(Sequence[bytes]):
    """Looked up on use, since few requests need those of an opening."""

    def __init__(self, vocabulary: Vocabulary, tokens: list[int]) -> None:
        self._piece, self._tokens = vocabulary.piece, tokens

    def __len__(self) -> int:
        return len(self._tokens)

    @overload
    def __getitem__(self, at: int) -> bytes: ...

    @overload
    def __getitem__(self, at: slice) -> list[bytes]: ...

    def __getitem__(self, at: int | slice) -> bytes | list[bytes]:
        if isinstance(at, slice):
            return list(map(self._piece, self._tokens[at]))
        return self._piece(self._tokens[at])


def _align(pieces: list[bytes], text: bytes, at: int) -> list[int]:
    """Where each token ends in `text`. Tokenizers add spaces, and drop bytes that they lack."""
    ends: list[int] = []
    for piece in pieces:
        if text.startswith(piece, at):
            at += len(piece)
        elif piece.startswith(b" ") and text.startswith(piece[1:], at):
            at += len(piece) - 1
        elif (ends or at) and (found := text.find(piece, at, at + len(piece) + 64)) >= 0:
            at = found + len(piece)
        ends.append(at)
    return ends

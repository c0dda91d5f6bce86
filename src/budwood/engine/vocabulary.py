"""Text to tokens and back, by the tokenizer inside a GGUF file."""

import ctypes
from collections.abc import Callable
from typing import Any

from budwood.engine.native import lib
from budwood.engine.protocol import TokenKind


def tokenize(vocab: Any, data: bytes, *, framed: bool, special: bool) -> list[int]:
    """`framed` adds the tokens that go around every text, and `special` reads tags as tokens."""
    capacity = len(data) + 8
    while True:
        buffer = (ctypes.c_int32 * capacity)()
        count = lib.llama_tokenize(vocab, data, len(data), buffer, capacity, framed, special)
        if count >= 0:
            return list(buffer[:count])
        capacity = -count


def _suppressed(vocab: Any) -> list[int]:
    """The binding lacks this function."""
    pointer, count = ctypes.POINTER(ctypes.c_int32), ctypes.c_int32()
    function = ctypes.CFUNCTYPE(pointer, ctypes.c_void_p, pointer)
    tokens = function(("llama_vocab_get_suppress_tokens", lib.llama_cpp._lib))(vocab, count)
    return [tokens[at] for at in range(count.value)]


class LlamaVocabulary:
    def __init__(
        self, model: Any, build: str, remember: Callable[[Callable[[], str]], str]
    ) -> None:
        """`remember` keeps a result for this model between runs."""
        self._vocab = lib.llama_model_get_vocab(model)
        self.build = build
        merging = lib.LLAMA_VOCAB_TYPE_BPE, lib.LLAMA_VOCAB_TYPE_SPM
        self.merges = lib.llama_vocab_type(self._vocab) in merging
        self._pieces: dict[int, bytes] = {}
        self.size: int = lib.llama_vocab_n_tokens(self._vocab)
        template = lib.llama_model_chat_template(model, None)
        self.chat_template: str | None = template.decode(errors="replace") if template else None
        bos, eos = lib.llama_vocab_bos(self._vocab), lib.llama_vocab_eos(self._vocab)
        self.bos_text = self._text(bos)
        self.eos_text = self._text(eos)
        self.leading_token: int | None = bos if lib.llama_vocab_get_add_bos(self._vocab) else None
        marks = lib.llama_vocab_fim_pre, lib.llama_vocab_fim_suf, lib.llama_vocab_fim_mid
        infill = tuple(self._text(mark(self._vocab)) for mark in marks)
        self.infill = infill if all(infill) else ()
        self.suppressed = _suppressed(self._vocab)
        tags = (str(token) for token in range(self.size) if self.kind(token) != "text")
        self.tags = list(map(int, remember(lambda: " ".join(tags)).split()))

    def encode(self, text: str, *, special: bool, continues: bool = False) -> list[int]:
        if continues and lib.llama_vocab_type(self._vocab) == lib.LLAMA_VOCAB_TYPE_SPM:
            # SentencePiece puts a space before any text; a line break takes it and is dropped.
            lead = self.encode("\n", special=False)
            tokens = self.encode("\n" + text, special=special)
            if tokens[: len(lead)] == lead:
                return tokens[len(lead) :]
        return tokenize(self._vocab, text.encode(), framed=False, special=special)

    def piece(self, token: int) -> bytes:
        if token not in self._pieces:
            size = -lib.llama_token_to_piece(self._vocab, token, None, 0, 0, True)
            buffer = ctypes.create_string_buffer(size)
            lib.llama_token_to_piece(self._vocab, token, buffer, size, 0, True)
            self._pieces[token] = buffer.raw
        return self._pieces[token]

    def kind(self, token: int) -> TokenKind:
        attributes = lib.llama_vocab_get_attr(self._vocab, token)
        if attributes & (lib.LLAMA_TOKEN_ATTR_CONTROL | lib.LLAMA_TOKEN_ATTR_UNKNOWN):
            return "control"
        return "added" if attributes & lib.LLAMA_TOKEN_ATTR_USER_DEFINED else "text"

    def ends_reply(self, token: int) -> bool:
        return bool(lib.llama_vocab_is_eog(self._vocab, token))

    def _text(self, token: int) -> str:
        return self.piece(token).decode(errors="replace") if token >= 0 else ""

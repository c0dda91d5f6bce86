"""Texts to vectors whose products say how near their meanings are."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from budwood import models
from budwood.engine import load_encoder
from budwood.util.errors import BudwoodError
from budwood.util.paths import digests_folder
from budwood.util.progress import OnProgress, ignore_progress

if TYPE_CHECKING:
    from budwood.engine.encoder import Encoder, Vectors


class Embedder:
    """It is fetched and loaded when it is first needed. Threads may share it."""

    def __init__(
        self, name: str, threads: int | None = None, for_documents: Embedder | None = None
    ) -> None:
        self.name = name
        self._for_documents = for_documents
        self._threads = threads
        self._encoder: Encoder | None = None
        self._lock = threading.RLock()
        self._at_hand_when_it_failed: bool | None = None

    @property
    def for_documents(self) -> Embedder:
        """Finding a question's answer is another skill than finding the same question."""
        return self._for_documents or self

    def at_hand(self) -> bool:
        """Whether `load` would need no download."""
        return self._encoder is not None or models.is_at_hand(self.name)

    def load(self, on_progress: OnProgress = ignore_progress) -> str:
        """Returns an identity that is equal only where the vectors are.

        It begins with `portable` if every CPU gives these vectors, and else with `pinned`.
        """
        return self.encoder(on_progress).identity

    def try_load(self, on_progress: OnProgress = ignore_progress) -> str | None:
        """As `load`, but a failure is a warning. It is tried again only once it is pulled."""
        at_hand = False
        try:
            at_hand = self.at_hand()
            return None if at_hand == self._at_hand_when_it_failed else self.load(on_progress)
        except BudwoodError as error:
            self._at_hand_when_it_failed = at_hand
            log = logging.getLogger("budwood")
            log.warning("Searching by words alone, as with `--embedder none`. %s", error)
            return None

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A unit row for each text, which no other text changes. A long text is cut."""
        import numpy as np

        if isinstance(texts, str):
            raise TypeError("Give a list of texts, not one text.")
        encoder, done = self.encoder(), 0
        vectors = np.empty((len(texts), encoder.width), np.float32)
        while done < len(texts):
            # One batch at a time, so that a question need not wait for a whole library.
            with self._lock:
                if self._encoder is not encoder:
                    raise BudwoodError("The embedder was closed while it was in use.")
                rows = encoder.embed_first(texts[at] for at in range(done, len(texts)))
            vectors[done : done + len(rows)] = rows
            done += len(rows)
        return vectors

    def close(self) -> None:
        """A later use loads it again."""
        if self._for_documents:
            self._for_documents.close()
        with self._lock:
            if encoder := self._encoder:
                self._encoder = None
                encoder.close()

    def encoder(self, on_progress: OnProgress = ignore_progress) -> Encoder:
        with self._lock:
            if self._encoder is None:
                parts = models.gguf_parts(models.resolve(self.name, on_progress))
                self._encoder = load_encoder(parts, self._threads, digests_folder())
            return self._encoder

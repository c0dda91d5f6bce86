"""Turning tokens' bytes into text that is safe to send."""

import codecs
from collections.abc import Sequence


class ReplyText:
    """Holds back half a character, and whatever may turn out to begin a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""
        self.stopped = False

    def add(self, piece: bytes) -> str:
        """The text that can be sent now."""
        text = self._held + self._decoder.decode(piece)
        found = [at for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            self.stopped, self._held = True, ""
            return text[: min(found)]
        starts = (
            at for at in range(len(text)) if any(s.startswith(text[at:]) for s in self._stops)
        )
        safe = next(starts, len(text))
        self._held = text[safe:]
        return text[:safe]

    def finish(self) -> str:
        """What was held back. A character that the token limit cut in half is dropped."""
        return self._held

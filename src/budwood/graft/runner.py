"""A model that is loaded when first needed, and used by one request at a time."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Container, Generator, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from budwood import models
from budwood.engine import CancelledError, EngineSettings, load_engine
from budwood.engine.protocol import OnToken
from budwood.errors import BudwoodError
from budwood.graft.request import Answer, Prompt, Sampling, Warmed
from budwood.models.names import split_quant
from budwood.paths import as_path, digests_folder
from budwood.progress import OnProgress
from budwood.sizes import format_size
from budwood.store import BlockStore, Home, Link, Pin

if TYPE_CHECKING:
    from budwood.graft.grafter import Grafter

_log = logging.getLogger("budwood")


class Stream:
    """A reply in pieces of text. Read it to its end before the next request, which cancels it."""

    def __init__(self, pieces: Generator[str, None, Answer]) -> None:
        self._pieces = pieces
        self._answer: Answer | None = None

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        try:
            return next(self._pieces)
        except StopIteration as end:
            self._answer = self._answer or end.value
            raise

    def answer(self) -> Answer:
        """The whole answer. What has not been read yet is generated first."""
        for _ in self:
            pass
        if self._answer is None:
            raise CancelledError("The reply was closed before its end. Ask again.")
        return self._answer

    def close(self) -> None:
        self._pieces.close()


class Runner:
    def __init__(
        self,
        model: str,
        settings: EngineSettings,
        home: Home,
        on_progress: OnProgress,
        store: BlockStore | None = None,
    ) -> None:
        self.model = model
        self.settings = settings
        self._home = home
        self._store = store or BlockStore(home)
        self._on_progress = on_progress
        self._grafter: Grafter | None = None
        self._unreported_load_s = 0.0
        self._lock = threading.RLock()
        self._current: Generator[str, None, Answer] | None = None
        self._idle_work: tuple[threading.Thread, threading.Event] | None = None

    @property
    def loaded(self) -> bool:
        return self._grafter is not None

    def answer(
        self,
        prompt: Prompt,
        sampling: Sampling,
        *,
        fresh: bool = False,
        on_token: OnToken | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> Answer:
        """Other threads wait their turn."""
        pieces = self.pieces(prompt, sampling, fresh=fresh, on_token=on_token)
        with self._lock, contextlib.closing(Stream(pieces)) as stream:
            for text in stream:
                if on_text:
                    on_text(text)
            return stream.answer()

    def pieces(
        self,
        prompt: Prompt,
        sampling: Sampling,
        *,
        fresh: bool = False,
        on_token: OnToken | None = None,
    ) -> Generator[str, None, Answer]:
        with self._turn(uses_store=not fresh) as grafter:
            load_s, self._unreported_load_s = self._unreported_load_s, 0.0
            self._current = mine = grafter.generate(
                prompt,
                sampling,
                fresh=fresh,
                load_s=load_s,
                on_progress=self._on_progress,
                on_token=on_token,
            )
        try:
            while True:
                # Not held while the caller has the piece, or a forgotten stream would block all.
                with self._lock:
                    if self._current is not mine:
                        raise CancelledError(
                            "Another request took the model before this reply was read to its end."
                        )
                    piece = next(mine)
                yield piece
        except StopIteration as end:
            answer: Answer = end.value
            return answer
        finally:
            with self._lock:
                mine.close()

    def warm(self, prompt: Prompt, pin: str | None = None, keep: Container[bytes] = ()) -> Warmed:
        """Deposit all of `prompt` before its last message's words, evicting none of `keep`."""
        with self._turn() as grafter:
            links = grafter.prefix(prompt)
            if pin is None:
                return grafter.deposit(links, self._on_progress, keep=keep)
            tokens = sum(len(link.tokens) for link in links)
            size, limit = grafter.engine.state_bytes(tokens, len(links)), self._home.limit()
            if size > limit:
                raise BudwoodError(
                    f"The pin needs {format_size(size)}, but the store's limit is "
                    f"{format_size(limit)}. Raise it with `budwood store limit`."
                )
            recipe = {"model": from_anywhere(self.model), "prompt": prompt.to_json()}
            recipe["settings"] = vars(self.settings)
            earlier = self._home.find_pin(pin)
            # First, so that no other process evicts the early blocks while we make the rest.
            self._home.pin(Pin(pin, recipe, tokens), [link.key for link in links])
            warmed = grafter.deposit(links, self._on_progress)
            if warmed.stored_tokens == tokens:
                return replace(warmed, pin=pin)
            self._home.pin(*earlier) if earlier else self._home.unpin(pin)
            return warmed

    def check_fits(self, prompt: Prompt) -> None:
        with self._turn(uses_store=False) as grafter:
            grafter.tokenize(prompt)

    def keys_added(self, before: Prompt | None, after: Prompt) -> list[bytes]:
        """The blocks that `warm` would deposit for `after`, but not for `before`."""
        with self._turn() as grafter:
            if grafter.engine.no_grafts_because:
                return []
            shared = {link.key for link in grafter.prefix(before)} if before else set()
            return [link.key for link in grafter.prefix(after) if link.key not in shared]

    def unstored(self, prompt: Prompt) -> tuple[list[Link], list[Link]]:
        """All that `warm` would deposit, and those of them that have no file yet."""
        with self._turn() as grafter:
            links = grafter.prefix(prompt)
            return links, [link for link in links if not self._store.holds(link)]

    def state_bytes(self, tokens: int, blocks: int) -> int:
        with self._turn(uses_store=False) as grafter:
            return grafter.engine.state_bytes(tokens, blocks)

    def remove_blocks(self, keys: list[bytes]) -> None:
        """With all blocks that continue them. No model is loaded."""
        if keys:
            with self._lock:
                self._clear_the_way()
                self._store.remove(keys)

    def warm_when_idle(self, prompt: Prompt) -> None:
        """As `warm`, in the background. The next request stops it, and keeps the whole chunks."""

        def work(grafter: "Grafter", cancel: threading.Event) -> None:
            # The request that needs these chunks will meet the same error, and report it.
            with contextlib.suppress(BudwoodError):
                grafter.deposit(grafter.prefix(prompt), cancel=cancel)

        with self._turn() as grafter:
            cancel = threading.Event()
            thread = threading.Thread(target=work, args=(grafter, cancel), name="budwood-idle")
            self._idle_work = thread, cancel
            thread.start()

    def load(self) -> "Grafter":
        with self._lock:
            if self._grafter and self._grafter.engine.stale():
                self.close()
            if self._grafter is None:
                from budwood.graft.grafter import Grafter

                parts = models.gguf_parts(models.resolve(self.model, self._on_progress))
                started = time.perf_counter()
                engine = load_engine(parts, self.settings, digests_folder())
                self._grafter = Grafter(engine, self._store)
                self._unreported_load_s = time.perf_counter() - started
                if engine.no_grafts_because:
                    _log.warning("This model runs without grafts: %s.", engine.no_grafts_because)
                if engine.context > engine.trained_context > 0:
                    _log.warning(
                        "The model was trained on %d tokens; past them its answers get worse.",
                        engine.trained_context,
                    )
            return self._grafter

    def close(self) -> None:
        """Frees the model. A later request loads it again."""
        with self._lock:
            self._clear_the_way()
            if self._grafter:
                self._grafter.engine.close()
                self._grafter = None
            self._store.close()

    @contextlib.contextmanager
    def _turn(self, *, uses_store: bool = True) -> Iterator["Grafter"]:
        with self._lock:
            self._clear_the_way()
            if uses_store:
                self._store.check_format()
            yield self.load()

    def _clear_the_way(self) -> None:
        if self._current:
            self._current.close()
            self._current = None
        if self._idle_work:
            thread, cancel = self._idle_work
            cancel.set()
            thread.join()
            self._idle_work = None


def from_anywhere(model: str) -> str:
    """A name that means the same model in another working folder."""
    is_path = any(as_path(name).exists() for name in (model, split_quant(model)[0]))
    return str(as_path(model)) if is_path else model

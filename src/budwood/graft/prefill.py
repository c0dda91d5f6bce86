"""Bringing chunks into the engine: grafted where they are stored, else computed and deposited."""

from collections.abc import Container
from dataclasses import dataclass
from threading import Event

from budwood.engine import CancelledError, Engine, Fingerprint
from budwood.graft.resident import Resident
from budwood.progress import OnProgress, Progress
from budwood.store import Absent, BlockStore, Link
from budwood.store.shelf import Keep

_TASK = "Reading"
_READ_AT_ONCE = 2
_WORDS_SHOWN = 8
_CHARACTERS_SHOWN = 48


@dataclass(frozen=True)
class Prefilled:
    grafted: list[Link]
    stored_tokens: int
    miss: str | None

    @property
    def grafted_tokens(self) -> int:
        return sum(len(link.tokens) for link in self.grafted)


def prefill(
    engine: Engine,
    resident: Resident,
    fingerprint: Fingerprint,
    store: BlockStore | None,
    links: list[Link],
    on_progress: OnProgress,
    cancel: Event | None,
    keep: Container[bytes] = (),
) -> Prefilled:
    """Leaves exactly `links` in the engine.

    A computed chunk has the bytes that its block had, so grafting goes on after a gap.
    """
    kept = resident.keep(store, links)
    total = sum(len(link.tokens) for link in links)
    keys = {link.key for link in links}
    grafted, miss = links[:kept], None
    stored_tokens = sum(len(link.tokens) for link in grafted)
    depositing = True

    def spare(key: bytes) -> bool:
        return key in keys or key in keep

    if store:
        store.expect([])  # what a cancelled request had read may be gone by now
    for at, link in enumerate(links[kept:], kept):
        if cancel and cancel.is_set():
            raise CancelledError("The request was cancelled.")
        if store:
            store.expect(links[at : at + _READ_AT_ONCE])
        absent = _graft(engine, store, link, fingerprint, spare) if store else None
        if store and not absent:
            grafted.append(link)
            stored_tokens += len(link.tokens)
        else:
            miss = miss or (_explain(absent, link, engine, fingerprint) if absent else None)
            on_progress(Progress(_TASK, link.start, total, "tokens"))
            engine.read(link.tokens, cancel)
            if store and depositing:
                end = link.start + len(link.tokens)
                depositing = store.put(link, engine.save(link.start, end), fingerprint.parts, spare)
                stored_tokens += len(link.tokens) * depositing
        resident.add(store, link)
    on_progress(Progress(_TASK, total, total, "tokens"))
    return Prefilled(grafted, stored_tokens, miss)


def _graft(
    engine: Engine, store: BlockStore, link: Link, fingerprint: Fingerprint, keep: Keep
) -> Absent | None:
    state = store.get(link)
    if isinstance(state, Absent):
        state = store.fetch(link, fingerprint.parts, keep) or state
    if isinstance(state, Absent):
        return state
    if engine.restore(state, len(link.tokens)):
        return None
    return store.reject(link, "the engine refused it")


def _explain(absent: Absent, link: Link, engine: Engine, fingerprint: Fingerprint) -> str:
    if absent.reason == "new text":
        vocabulary = engine.vocabulary
        pieces = (
            b" " if vocabulary.kind(t) == "control" else vocabulary.piece(t) for t in link.tokens
        )
        words = b"".join(pieces).decode(errors="ignore").split()
        while len(words) > 1 and words[0] in ("system", "user", "assistant", "model", "<file>"):
            del words[0]
        shown = "".join(filter(str.isprintable, " ".join(words[:_WORDS_SHOWN])))[:_CHARACTERS_SHOWN]
        return f'new text: "{shown}{"" if shown == " ".join(words) else "…"}"'
    others = map(Fingerprint, filter(None, absent.configurations))
    changes = [fingerprint.changes_since(other) for other in others]
    nearest: list[str] = min(changes, key=len, default=[])
    return f"{absent.reason}: {', '.join(nearest)}" if nearest else absent.reason

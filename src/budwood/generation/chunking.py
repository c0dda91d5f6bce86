"""A prompt as tokens, cut into chunks under their keys. Any thread may ask for this."""

import functools
import hashlib
from dataclasses import dataclass, replace

from budwood.engine import Engine, Fingerprint
from budwood.generation import cuts, speculation
from budwood.generation.openings import Openings
from budwood.prompt.builder import PromptBuilder
from budwood.prompt.messages import Prompt, PromptTooLongError
from budwood.prompt.tokens import Opening, Pieces, Rendered, Tokenized, as_tokenized, tokenize
from budwood.store import BlockStore, Link, chain
from budwood.util.errors import InputError

# Far more than real text has. Past it a prompt is refused without the wait for tokenizing it.
_MOST_CHARACTERS_A_TOKEN = 128


@dataclass(frozen=True)
class Chunked:
    tenant: str
    rendered: Rendered
    tokenized: Tokenized
    links: list[Link]

    @property
    def prefix(self) -> list[Link]:
        """The chunks that it shares with all that differ only in the last message's words."""
        shared = max(self.tokenized.boundaries[:-1], default=0)
        return [link for link in self.links if link.start < shared]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(b"".join(link.packed_tokens for link in self.links)).hexdigest()


def fingerprints(engine: Engine, speculate: bool) -> tuple[Fingerprint, Fingerprint]:
    """That of blocks, and that of answers."""
    parts = {**engine.fingerprint.parts, "schedule": str(cuts.VERSION)}
    # Where the engine is pinned, guesses change how a reply rounds, but nothing of a prompt.
    guesses = str(speculation.VERSION) if speculate and engine.max_guess else "off"
    pinned = engine.exactness == "pinned"
    return Fingerprint(parts), Fingerprint(parts | {"speculation": guesses} if pinned else parts)


class Chunker:
    def __init__(self, engine: Engine, store: BlockStore, fingerprint: Fingerprint) -> None:
        self._engine = engine
        self.fingerprint = fingerprint
        self.builder = PromptBuilder(engine.vocabulary)
        # Openings are unproved for a tokenizer that does not merge.
        usable = engine.vocabulary.merges and engine.exactness == "portable"
        self._openings = Openings(engine.vocabulary, store, fingerprint.digest) if usable else None
        # A request asks more than once whether its prompt fits, and which blocks it has.
        self.chunk = functools.lru_cache(4)(self._chunk)

    def reply_links(self, prompt: Chunked, tokens: list[int]) -> list[Link]:
        """The prompt's last chunk and the reply, cut as they will be in the next turn."""
        *known, last = prompt.links
        opening = Opening([link.tokens for link in known])
        whole = replace(prompt.tokenized, tokens=tokens, opening=opening, boundaries=[])
        whole = replace(whole, pieces=Pieces(self._engine.vocabulary, tokens))
        first, *others = cuts.cut(whole, self._engine.max_batch)[len(known) :]
        links = [replace(last, tokens=tuple(first))]
        for chunk in others:
            links.append(links[-1].then(chunk))
        return links

    def remember(self, prompt: Chunked) -> None:
        """Once its blocks are deposited, spare later prompts that begin alike their tokenizing."""
        if self._openings:
            links = prompt.links[:-1]
            self._openings.remember(prompt.rendered, prompt.tenant, prompt.tokenized, links)

    def _chunk(self, prompt: Prompt, tenant: str, fresh: bool) -> Chunked:
        engine = self._engine
        context, trained = engine.context, engine.trained_context
        more = f"raise --context, up to {trained}" if context < trained else "take another model"
        fix = f"but the context holds {context} tokens. Shorten it, or {more}."
        characters = sum(len(text) for m in prompt.messages for text in (m.content, *m.files))
        characters += len(prompt.suffix) + len(prompt.variables)
        characters += sum(len(c.arguments) for m in prompt.messages for c in m.tool_calls)
        characters += len(prompt.reply_start) + sum(len(repr(tool)) for tool in prompt.tools)
        if characters > _MOST_CHARACTERS_A_TOKEN * max(context, 8192):
            error = PromptTooLongError(f"The prompt has {characters} characters, {fix}")
            error.context = context
            raise error
        rendered = Rendered(b"", [], [], True) if prompt.token_ids else self.builder.render(prompt)
        if prompt.token_ids:
            tokenized = as_tokenized(engine.vocabulary, prompt.token_ids)
        elif fresh or not self._openings:
            tokenized = tokenize(engine.vocabulary, rendered)
        else:
            tokenized = self._openings.tokenize(rendered, tenant)
        if len(tokenized.tokens) > context:
            error = PromptTooLongError(f"The prompt has {len(tokenized.tokens)} tokens, {fix}")
            error.tokens, error.context = len(tokenized.tokens), context
            raise error
        if not tokenized.tokens:
            raise InputError("The prompt is empty. Give some text.")
        chunks = cuts.cut(tokenized, engine.max_batch, engine.window)
        return Chunked(tenant, rendered, tokenized, chain(self.fingerprint.digest, tenant, chunks))

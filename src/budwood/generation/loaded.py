"""A model in memory: its engine and scheduler, and how a request becomes a generation."""

import atexit
import logging
import time
from collections.abc import Container
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from budwood.engine import Engine
from budwood.engine.protocol import OnToken
from budwood.generation import checkpoints
from budwood.generation.chunking import Chunked, Chunker, fingerprints
from budwood.generation.decoder import Decoder
from budwood.generation.events import Channel
from budwood.generation.generation import Answering, Generation
from budwood.generation.prefill import Prefill
from budwood.generation.recurrent_prefill import RecurrentPrefill
from budwood.generation.request import Answer, Request, Timings, Usage
from budwood.generation.scheduler import Scheduler
from budwood.generation.session import Session
from budwood.prompt.messages import Prompt
from budwood.prompt.parser import ReplyFormat
from budwood.store import BlockStore, Link
from budwood.util.errors import InputError

if TYPE_CHECKING:
    from budwood.prompt.grammar.constraint import Constraint

_log = logging.getLogger("budwood")


class LoadedModel:
    def __init__(
        self,
        engine: Engine,
        store: BlockStore,
        parallel: int | None,
        speculate: bool,
        load_s: float,
    ) -> None:
        self.engine, self._store = engine, store
        self._speculate, self._unreported_load_s = speculate and engine.max_guess > 0, load_s
        self.block_fingerprint, self.fingerprint = fingerprints(engine, speculate)
        self.chunker = Chunker(engine, store, self.block_fingerprint)
        self.scheduler = Scheduler(engine, parallel)
        # Its threads must not be in the engine when the process ends.
        atexit.register(self.scheduler.close)
        self._grammar_tokenizers: dict[str, Any] = {}
        self.obstacle = None
        if reason := engine.no_grafts_because:
            self.obstacle = f"this model runs without grafts, as {reason}"
            _log.warning("This model runs without grafts: %s.", reason)
        if engine.context > engine.trained_context > 0:
            trained = engine.trained_context
            _log.warning(
                "The model was trained on %d tokens; past them its answers get worse.", trained
            )

    def answering(self, request: Request, session: Session, on_token: OnToken | None) -> Generation:
        started, channel, engine = time.perf_counter(), Channel(session), self.engine
        prompt = self.chunker.chunk(request.prompt, session.tenant.name, request.fresh)
        reply = prompt.rendered.reply
        constraint, warnings = self._constraint(request, reply or ReplyFormat(begun="text"))
        decoder = Decoder(
            request,
            prompt.tokenized,
            engine.vocabulary,
            engine.context,
            reply,
            constraint,
            channel.items.put,
            on_token,
        )
        unused_because = "fresh run" if request.fresh else self.obstacle
        if request.scores_prompt:
            unused_because = "the prompt's logprobs need each of its tokens computed"
        store = None if unused_because else self._store
        prefill = self._prefill(store, request.prompt, prompt, prompt.links[:-1])
        timings, self._unreported_load_s = Timings(self._unreported_load_s), 0.0
        blank = Answer("", "stop", Usage(), None, self.fingerprint.digest, timings, unused_because)
        return Answering(
            channel,
            self.chunker,
            prompt,
            prefill,
            started,
            request=request,
            decoder=decoder,
            engine=engine,
            speculate=self._speculate,
            blank=replace(blank, warnings=warnings),
        )

    def warming(
        self, asked: Prompt, session: Session, keep: Container[bytes], store: BlockStore | None
    ) -> Generation:
        if self.obstacle:
            raise InputError(f"Nothing can be deposited: {self.obstacle}.")
        started, prompt = time.perf_counter(), self.chunker.chunk(asked, session.tenant.name, False)
        prefill = self._prefill(store or self._store, asked, prompt, links := prompt.prefix, keep)
        length = links[-1].end if links else 0
        return Generation(Channel(session), self.chunker, prompt, prefill, length, started)

    def close(self) -> None:
        atexit.unregister(self.scheduler.close)
        self.scheduler.close()
        self.engine.close()

    def _prefill(
        self,
        store: BlockStore | None,
        asked: Prompt,
        prompt: Chunked,
        links: list[Link],
        keep: Container[bytes] = (),
    ) -> Prefill:
        engine, fingerprint, first = self.engine, self.block_fingerprint, prompt.links[0]
        if store:
            # Here and not in the scheduler, so that only this request waits for a remote.
            checkpoints.fetch(store, engine, links, fingerprint.parts)
        if store and engine.checkpoint_bytes:
            plan = checkpoints.plan(engine, asked, prompt, links)
            return RecurrentPrefill(engine, fingerprint, store, first, links, keep, plan)
        return Prefill(engine, fingerprint, store, first, links, keep)

    def _constraint(
        self, request: Request, reply: ReplyFormat
    ) -> tuple["Constraint | None", tuple[str, ...]]:
        """With a warning for each part of a schema that it leaves out."""
        prompt, sampling, markup = request.prompt, request.sampling, reply.markup
        reply = reply if prompt.may_call else replace(reply, calls=None)
        is_strict = reply.calls and (prompt.must_call or any(tool.strict for tool in prompt.tools))
        if not (sampling.schema or is_strict):
            return None, ()
        if sampling.schema and prompt.reply_start:
            raise InputError("A reply that has begun cannot keep a schema. End with a user's turn.")
        from budwood.prompt.grammar.constraint import Constraint, grammar_tokenizer
        from budwood.prompt.grammar.reply import Grammar

        grammar = Grammar(prompt, reply, sampling.schema, sampling.strict, request.one_call)
        if markup not in self._grammar_tokenizers:
            self._grammar_tokenizers[markup] = grammar_tokenizer(self.engine.vocabulary, markup)
        constraint = Constraint(self._grammar_tokenizers[markup], grammar.text)
        return constraint, grammar.warnings

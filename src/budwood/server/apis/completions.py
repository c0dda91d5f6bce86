"""OpenAI's Completions."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

from pydantic import AliasChoices, Field, StrictInt

from budwood import InputError, Message
from budwood.generation.request import Logprob
from budwood.prompt.messages import Prompt
from budwood.prompt.parts import Text
from budwood.server.answering import Added, Ask, ChoiceEnded, Echoed, Reply
from budwood.server.apis import openai
from budwood.server.apis.common import TopCount
from budwood.server.relay import Json
from budwood.server.settings import MAX_COMPLETIONS

_DEFAULT_TOKENS = 16
Tokens = Annotated[list[StrictInt], Field(min_length=1)]


class CompletionBody(openai.ChoicesBody):
    prompt: str | Tokens | Annotated[list[str | Tokens], Field(min_length=1)]
    suffix: str = ""
    echo: bool = False
    best_of: int = 1
    logprobs: TopCount | None = Field(None, validation_alias=AliasChoices("logprobs", "n_probs"))

    def prompts(self) -> list[str | list[int]]:
        if isinstance(self.prompt, str):
            return [self.prompt]
        tokens = [one for one in self.prompt if isinstance(one, int)]
        return [tokens] if tokens else [one for one in self.prompt if not isinstance(one, int)]

    def ask(self) -> Ask:
        if self.best_of > self.n:
            raise InputError("best_of: this server ranks no choices. Ask for them all, with n.")
        if len(self.prompts()) * self.n > MAX_COMPLETIONS:
            raise InputError(f"Ask for at most {MAX_COMPLETIONS} completions in one request.")
        if self.suffix and self.echo:
            raise InputError("A prompt with a suffix cannot be echoed. Leave out one of them.")
        if self.suffix and not all(isinstance(one, str) for one in self.prompts()):
            raise InputError("Token ids take no suffix. Give the prompt as a text.")
        first, *more = (
            Prompt((Message("user", one),), raw=True, suffix=self.suffix)
            if isinstance(one, str)
            else Prompt((), raw=True, token_ids=tuple(one))
            for one in self.prompts()
        )
        most = _DEFAULT_TOKENS if self.max_tokens is None else self.max_tokens
        ask = self._choices(first, most, logprobs=self.logprobs)
        return replace(ask, request=replace(ask.request, echo=self.echo), more_prompts=tuple(more))


class CompletionEncoder(openai.ChoicesEncoder):
    def __init__(self, body: CompletionBody) -> None:
        super().__init__(body, "cmpl-", "text_completion")
        self._wants_logprobs = body.logprobs is not None
        self._prompts = (prompt for prompt in body.prompts() for _ in range(body.n))
        self._begin_choice()

    def whole(self, reply: Reply) -> Json:
        def choice(one: Reply) -> Json:
            echo = self._echo(one.echoed) if one.echoed else ""
            self._unsent += ((each.token, each) for each in one.answer.logprobs)
            return self._last(echo + one.answer.content, one)

        return self._whole("text_completion", choice, reply)

    def start(self, model: str) -> Iterator[str]:
        self._head["model"] = model
        return iter(())

    def add(self, part: Added) -> Iterator[str]:
        if isinstance(part, Logprob):
            self._unsent.append((part.token, part))
        elif isinstance(part, Echoed):
            yield self._chunk(self._choice(self._echo(part)))
        elif isinstance(part, Text):
            yield self._chunk(self._choice(part.text))
        elif isinstance(part, ChoiceEnded):
            yield self._end_of_choice(self._last("", part.reply), part.reply)

    def ping(self) -> Iterator[str]:
        yield self._chunk({"text": ""})

    def end(self, reply: Reply) -> Iterator[str]:
        return self._last_chunks(self._last("", reply), reply)

    def _begin_choice(self) -> None:
        prompt = next(self._prompts, "")
        self._prompt = prompt if isinstance(prompt, str) else ""
        self._offset = len(self._prompt)
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")
        self._unsent: list[tuple[bytes, Logprob | None]] = []

    def _echo(self, echoed: Echoed) -> str:
        spelled = b"".join(echoed.tokens).decode(errors="replace")
        text = self._prompt or spelled
        # The tokens may begin with one that the text does not show.
        self._offset = len(text) - len(spelled)
        if self._wants_logprobs:
            self._unsent += zip(echoed.tokens, (None, *echoed.logprobs), strict=True)
        return text

    def _last(self, text: str, reply: Reply) -> Json:
        answer = reply.answer
        # Harnesses cut the reply off by its count of tokens, so the one that ended it has a place.
        if reply.echoed and answer.usage.completion_tokens > len(answer.logprobs):
            self._unsent.append((b"", None))
        choice = self._choice(text) | {"finish_reason": answer.finish_reason}
        self._begin_choice()
        return choice

    def _choice(self, text: str) -> Json:
        unsent, self._unsent, offsets = self._unsent, [], []
        for token, _ in unsent:
            offsets.append(max(self._offset, 0))
            self._offset += len(self._characters.decode(token))
        logprobs = {
            "tokens": [token.decode(errors="replace") for token, _ in unsent],
            "token_logprobs": [one and one.logprob for _, one in unsent],
            "top_logprobs": [one and _likeliest(one) for _, one in unsent],
            "text_offset": offsets,
        }
        return {"text": text, "logprobs": logprobs if self._wants_logprobs else None}


def _likeliest(one: Logprob) -> dict[str, float]:
    """Of tokens that read alike, the likelier stays."""
    return {token.decode(errors="replace"): value for token, value in reversed(one.likeliest)}

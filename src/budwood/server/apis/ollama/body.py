"""ollama's requests for an answer."""

from typing import Annotated, Any, Literal

from pydantic import Field

from budwood import Message
from budwood.prompt.messages import Prompt
from budwood.server.answering import Ask
from budwood.server.apis import chat, common, history
from budwood.server.apis.chat import ChatMessage, ChatTool
from budwood.server.apis.common import Body, Dials, TopCount
from budwood.server.apis.history import Turn
from budwood.server.settings import MAX_MESSAGES


class Options(Dials):
    num_predict: int = -1


class OllamaBody(Body):
    stream: bool = True
    options: Options = Options()
    format: Literal["", "json"] | dict[str, Any] = ""
    think: bool | str = False
    keep_alive: float | str | None = None
    logprobs: bool = False
    top_logprobs: TopCount = 0

    @property
    def unloads(self) -> bool:
        return self.keep_alive in (0, "0", "0s", "0m", "0h")

    def _asking(self, prompt: Prompt, ignored: list[str]) -> Ask:
        options, think = self.options, self.think
        if options.seed is not None and options.seed < 0:  # which asks for a random one
            options = options.model_copy(update={"seed": None})
        if not prompt.raw:
            effort = think if isinstance(think, str) else ""
            prompt = self._thinking(prompt, think if isinstance(think, bool) else None, effort)
        schema = common.ANY_OBJECT if self.format == "json" else self.format or None
        # ollama too reads them only among the options.
        ignored += self.model_fields_set & {*Dials.model_fields, "keep_alive"}
        return self._ask(
            prompt,
            options.num_predict or None,
            dials=options,
            logprobs=self.top_logprobs if self.logprobs else None,
            ignored=ignored + [f"options.{name}" for name in options.model_extra or ()],
            **common.held_to(schema, strict=False),
        )


class OllamaChatBody(OllamaBody):
    messages: Annotated[list[ChatMessage], Field(max_length=MAX_MESSAGES)] = []
    tools: list[ChatTool] = []

    def ask(self) -> Ask | None:
        """`None` if the model is only to be loaded or unloaded."""
        if not self.messages:
            return None
        turns = [message.turn() for message in self.messages]
        prompt = history.conversation(turns, chat.functions(self.tools))
        return self._asking(prompt, history.unread(turns) + chat.left_out(self.tools))


class GenerateBody(OllamaBody):
    unserved = ("context", "images", "template")

    prompt: str = ""
    system: str = ""
    suffix: str = ""
    raw: bool = False

    def ask(self) -> Ask | None:
        if not (self.prompt or self.suffix):
            return None
        if self.raw or self.suffix:
            prompt = Prompt((Message("user", self.prompt),), raw=True, suffix=self.suffix)
            return self._asking(prompt, ["system"] * bool(self.system))
        turns = [Turn("system", self.system), Turn("user", self.prompt)]
        return self._asking(history.conversation(turns, ()), [])

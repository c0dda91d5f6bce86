"""A question with its reply, and the request that a conversation makes for it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from budwood.home.home import check_name
from budwood.server.answering import Reply
from budwood.server.apis.chat import ChatBody
from budwood.server.knowing import DOCS, LIBRARY
from budwood.server.knowledge.common import Fields
from budwood.server.knowledge.documents import page_digest

# A query's rows could fill the model's whole context.
_LONGEST_RESULT = 4000

CollectionName = Annotated[str, AfterValidator(lambda name: check_name("collection", name))]


class Settings(Fields):
    mode: Literal["chat", "library", "docs"] = "chat"
    model: Annotated[str, Field(max_length=1000)] = ""
    collection: CollectionName = "default"
    system: str = ""
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    max_tokens: Annotated[int, Field(ge=1, le=1_000_000)] = 2048
    think: bool = False
    guess: bool = True


class Review(Fields):
    """What the user said of a solution."""

    verdict: Literal["approved", "corrected"]
    answer: Annotated[str, Field(max_length=10_000)] = ""


class Turn(BaseModel):
    number: int = 0
    question: str
    settings: Settings
    status: Literal["running", "done", "stopped", "interrupted", "failed"] = "running"
    reply: str = ""
    thinking: str = ""
    error: str | None = None
    outcome: dict[str, Any] | None = None
    """What an API's response has under `budwood`, with `model` and `cut_off`."""
    review: Review | None = None

    def finish(self, reply: Reply) -> None:
        self.status, self.reply, self.thinking = "done", reply.answer.content, reply.answer.thinking
        self.outcome = reply.budwood() | {"model": reply.model, "cut_off": reply.cut_off}
        # Not the page's text, which must go when its document is removed.
        for source in self.outcome.get("sources", ()):
            source["digest"] = page_digest(source.pop("text"))

    def said(self) -> str:
        """The reply, as later turns show it to the model."""
        if self.review and self.review.verdict == "corrected":
            return self.review.answer
        if self.settings.mode == "library" and len(self.reply) > _LONGEST_RESULT:
            return f"{self.reply[:_LONGEST_RESULT]}\n[The rest is left out.]"
        return self.reply


def request_for(turn: Turn, earlier: Sequence[Turn], *, fresh: bool = False) -> ChatBody:
    settings = turn.settings
    messages = [{"role": "system", "content": settings.system}]
    # What was refused would be refused again in every later turn.
    for one in (one for one in earlier if one.status != "failed"):
        messages.append({"role": "user", "content": one.question})
        messages.append({"role": "assistant", "content": one.said(), "thinking": one.thinking})
    door = {"library": LIBRARY, "docs": DOCS}.get(settings.mode)
    return ChatBody.model_validate(
        {
            "model": f"{door}:{settings.collection}" if door else settings.model,
            "messages": [*messages, {"role": "user", "content": turn.question}],
            "max_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "seed": (turn.outcome or {}).get("seed"),
            "thinking": settings.think,
            "budwood": {"fresh": fresh, "explain": not (fresh or door), "guess": settings.guess},
        }
    )

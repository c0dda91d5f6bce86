"""The server's view of a `Budwood`."""

from collections.abc import Callable

from budwood.api import Budwood
from budwood.graft.caller import Caller
from budwood.graft.parts import Part
from budwood.graft.request import Answer, Prompt, PromptTooLongError
from budwood.graft.respond import Logprob, Request, respond
from budwood.store import Home, Upkeep


class Borrowed(Budwood):
    """The same loaded model, with one caller's data."""

    def __init__(self, lender: Budwood, caller: Caller) -> None:
        vars(self).update(vars(lender))
        self._home = Home(self.home, caller.tenant)
        self._on_progress = caller.on_progress
        self._runner = lender._runner.for_caller(caller)
        self._catalogs, self._archives = {}, {}
        self.store = Upkeep(self._home)

    def respond(
        self, request: Request, on_part: Callable[[Part | Logprob], None], idle: Callable[[], bool]
    ) -> Answer:
        """Afterwards, if `idle` says that nobody waits, the reply is read for the next turn."""
        answer, following = respond(self._runner, request, on_part)
        if not (request.fresh or request.prompt.raw) and idle():
            self._runner.warm_when_idle(following)
        return answer

    def count_tokens(self, prompt: Prompt) -> int:
        try:
            return len(self._runner.tokenize(prompt).tokens)
        except PromptTooLongError as error:
            if error.tokens is None:
                raise
            return error.tokens

    def close(self, *, finish_pins: bool = False) -> None:
        """The model, and so its pins, are the lender's to look after."""
        self._close_files()

"""Earlier responses, for the requests that name them."""

import functools
import json
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from budwood.server.refusals import RefusalError
from budwood.server.relay import Json
from budwood.server.settings import MAX_KEPT_BYTES

_FORGOTTEN = "A restart forgets responses, as does a lack of room. Send the whole input."
_HEX_DIGITS = 24


@dataclass(frozen=True)
class _Exchange:
    previous: str | None
    input: str
    response: str

    @property
    def size(self) -> int:
        return len(self.input) + len(self.response)


def item_id(prefix: str, response_id: str, index: int) -> str:
    """It names its response, so that items need no index of their own."""
    return f"{prefix}_{response_id.removeprefix('resp_')}{index:x}"


class Kept:
    """One tenant's, in memory and for one thread. The one that was used longest ago goes first."""

    def __init__(self) -> None:
        self._exchanges: OrderedDict[str, _Exchange] = OrderedDict()
        self._size = 0

    def add(self, input: list[Json], response: Json) -> None:
        exchange = _Exchange(
            response["previous_response_id"], json.dumps(input), json.dumps(response)
        )
        self._exchanges[response["id"]] = exchange
        self._size += exchange.size
        while self._size > MAX_KEPT_BYTES:
            self.remove(next(iter(self._exchanges)))

    def response(self, id: str) -> Json:
        response: Json = json.loads(self._find(id).response)
        return response

    def remove(self, id: str) -> None:
        self._size -= self._find(id).size
        del self._exchanges[id]

    def items_through(self, id: str | None) -> list[Json]:
        """All input and output of a conversation, up to the end of this response."""
        chain = []
        while id:
            if id not in self._exchanges:
                message = f"Previous response with id {id!r:.80} not found. {_FORGOTTEN}"
                code = "previous_response_not_found"
                raise RefusalError(400, message, code, param="previous_response_id")
            chain.append(exchange := self._find(id))
            id = exchange.previous
        return [
            item
            for one in reversed(chain)
            for item in (*json.loads(one.input), *json.loads(one.response)["output"])
        ]

    def item_finder(self) -> Callable[[str], Json]:
        """For one request, which may name many items of one response."""

        @functools.cache
        def items_of(id: str) -> dict[str, Json]:
            output = self.response(id)["output"] if id in self._exchanges else []
            return {item["id"]: item for item in output}

        def find(id: str) -> Json:
            items = items_of("resp_" + id.partition("_")[2][:_HEX_DIGITS])
            if id not in items:
                message = f"Item with id {id!r:.80} not found. {_FORGOTTEN}"
                raise RefusalError(404, message, param="input")
            return items[id]

        return find

    def _find(self, id: str) -> _Exchange:
        if id not in self._exchanges:
            raise RefusalError(404, f"Response with id {id!r:.80} not found. {_FORGOTTEN}")
        self._exchanges.move_to_end(id)
        return self._exchanges[id]

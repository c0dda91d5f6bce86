"""What our own routes share."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import BaseModel, ConfigDict

from budwood import InputError
from budwood.server.refusals import RefusalError

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
TAKES_A_FILE = {"requestBody": {"required": True, "content": _FILE}}


async def _tenant(request: Request) -> str:
    return str(request.state.tenant)


async def _file(request: Request) -> bytes:
    return await request.body()


TenantName = Annotated[str, Depends(_tenant)]
File = Annotated[bytes, Depends(_file)]
Offset = Annotated[int, Query(ge=0, le=2**31)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Fields(BaseModel):
    """A body in which a misspelt field is refused."""

    model_config = ConfigDict(extra="forbid")


def part_of(things: Sequence[object], offset: int, limit: int) -> dict[str, Any]:
    return {"total": len(things), "data": things[offset : offset + limit]}


def holds(wanted: str, *texts: str | None) -> bool:
    """Whether one of the texts has `wanted` in it, in any letter case."""
    return not wanted or any(wanted.casefold() in text.casefold() for text in texts if text)


@contextlib.contextmanager
def else_not_found() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise RefusalError(404, str(error)) from None

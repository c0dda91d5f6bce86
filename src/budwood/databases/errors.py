"""The errors that callers tell apart. A database that is out of reach raises `BudwoodError`."""

from budwood.util.errors import BudwoodError, InputError

_MOST_SHOWN = 400


class RefusedError(InputError):
    """The statement is not one query that only reads."""


class QueryError(InputError):
    """The database rejects the query, or its result is too large."""


class LoginError(BudwoodError):
    """The server wants a password, or another one."""


def refused(reason: str) -> RefusedError:
    return RefusedError(f"The statement is refused: {reason}. Give one query that only reads.")


def rejected(cause: object) -> QueryError:
    return QueryError(f"The database rejects the query: {summary(cause)}.")


def summary(cause: object) -> str:
    """A driver's message, on one line and without the excerpt of the statement."""
    return " ".join(str(cause).split("\nLINE ")[0].split())[:_MOST_SHOWN].rstrip(".")

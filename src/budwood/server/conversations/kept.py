"""One tenant's conversations and preferences, in SQLite."""

import secrets
import time
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from budwood import InputError
from budwood.home import Tenant, tables
from budwood.server.conversations.turn import CollectionName, Settings, Turn
from budwood.server.knowledge.common import Fields, holds
from budwood.server.refusals import RefusalError
from budwood.server.settings import MAX_TURNS

_LONGEST_TITLE = 80


class Preferences(Fields):
    settings: Settings = Settings()
    """Those that a new conversation begins with."""
    collections: Annotated[list[CollectionName], Field(max_length=1000)] = Field(default=[])
    """Those that were made in the page. They may hold nothing yet."""
    theme: Literal["system", "light", "dark"] = "system"


@dataclass(frozen=True)
class Heading:
    id: str
    title: str
    updated: float


@dataclass(frozen=True)
class Conversation(Heading):
    settings: Settings
    turns: list[Turn]


class Kept:
    def __init__(self, tenant: Tenant) -> None:
        self._data = tenant.database("conversations")

    def preferences(self) -> Preferences:
        if not self._data.exists():
            return Preferences()
        with self._data.reading() as data:
            row = data.execute("SELECT value FROM preferences WHERE name = 'page'").fetchone()
        return Preferences.model_validate_json(row[0]) if row else Preferences()

    def prefer(self, preferences: Preferences) -> None:
        with self._data.changing() as data:
            query = (
                "INSERT INTO preferences VALUES ('page', ?1) ON CONFLICT DO UPDATE SET value = ?1"
            )
            data.execute(query, (preferences.model_dump_json(),))

    def headings(self, containing: str) -> list[Heading]:
        """The latest first."""
        if not self._data.exists():
            return []
        with self._data.snapshot():
            rows = self._data.rows(tables.CONVERSATIONS, "1 ORDER BY updated DESC")
            return [
                Heading(id, title, updated)
                for id, title, _, updated in rows
                if holds(containing, title)
                or any(holds(containing, one.question, one.reply) for one in self._turns(id))
            ]

    def find(self, id: str) -> Conversation:
        with self._data.snapshot():
            for _, title, settings, updated in self._data.group(tables.CONVERSATIONS, id):
                chosen = Settings.model_validate_json(settings)
                return Conversation(id, title, updated, chosen, self._turns(id))
        raise RefusalError(404, "There is no such conversation. It may have been deleted.")

    def add(self, id: str | None, turn: Turn, instead_of: int | None) -> tuple[str, list[Turn]]:
        """Numbers the turn. Gives the conversation, a new one if need be, and the turns before."""
        with self._data.changing() as data:
            if id is None:
                id, title = secrets.token_hex(8), " ".join(turn.question.split(None, 80)[:80])
                title = title if len(title) <= _LONGEST_TITLE else f"{title[: _LONGEST_TITLE - 1]}…"
                data.execute("INSERT INTO conversations VALUES (?, ?, '{}', 0)", (id, title))
            earlier = self.find(id).turns
            if instead_of is not None:
                if not earlier or earlier.pop().number != instead_of:
                    raise RefusalError(409, "The conversation has gone on. Load the page again.")
                data.execute("DELETE FROM turns WHERE number = ?", (instead_of,))
            if len(earlier) >= MAX_TURNS:
                raise InputError(f"A conversation holds {MAX_TURNS:,} turns. Begin a new one.")
            # Each prompt holds all before it, so only the last is kept.
            for last in earlier[-1:]:
                if last.outcome and last.outcome.pop("prompt", None):
                    self.save(last)
            query = "INSERT INTO turns VALUES (NULL, ?, ?)"
            turn.number = data.execute(query, (id, _record(turn))).lastrowid or 0
            query = "UPDATE conversations SET settings = ?, updated = ? WHERE id = ?"
            data.execute(query, (turn.settings.model_dump_json(), time.time(), id))
        return id, earlier

    def save(self, turn: Turn) -> None:
        """A turn that was deleted meanwhile stays deleted."""
        with self._data.changing() as data:
            query = "UPDATE turns SET record = ? WHERE number = ?"
            data.execute(query, (_record(turn), turn.number))

    def change(self, id: str, title: str | None, settings: Settings | None) -> None:
        with self._data.changing() as data:
            self.find(id)
            data.execute(
                """UPDATE conversations SET title = coalesce(?, title),
                settings = coalesce(?, settings) WHERE id = ?""",
                (title, settings and settings.model_dump_json(), id),
            )

    def remove(self, id: str) -> None:
        with self._data.changing() as data:
            data.execute("DELETE FROM turns WHERE conversation = ?", (id,))
            data.execute("DELETE FROM conversations WHERE id = ?", (id,))

    def _turns(self, id: str) -> list[Turn]:
        return [
            Turn.model_validate_json(record).model_copy(update={"number": number})
            for number, _, record in sorted(self._data.group(tables.TURNS, id))
        ]


def _record(turn: Turn) -> str:
    return turn.model_dump_json(exclude={"number"})

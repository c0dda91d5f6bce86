"""What is sealed in each user database. Every column of every ordinary table is listed here."""

from dataclasses import dataclass
from typing import Any

Row = tuple[Any, ...]


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[str, ...]
    key: tuple[str, ...] = ()
    """Empty for derived rows, which no journal holds, as they are worked out again."""
    group: tuple[str, ...] = ()
    """Rows that agree in these columns can be checked as a set, so that none goes missing."""
    part: str = ""
    """Tells two sets of columns of one table apart."""

    @property
    def kind(self) -> str:
        return self.part or self.name

    def pick(self, columns: tuple[str, ...], row: Row) -> Row:
        return tuple([row[self.columns.index(column)] for column in columns])

    def describe(self, row: Row) -> str:
        """For a person. The row may be damaged, so its values are escaped."""
        noun, *columns = _NAMED_BY.get(self.kind, (f"a row of {self.name}",))
        values = (f"{value!r:.80}" for value in self.pick(tuple(columns), row))
        return noun.format(*values)


def _table(name: str, columns: str, key: str = "", group: str = "", part: str = "") -> Table:
    return Table(name, tuple(columns.split()), tuple(key.split()), tuple(group.split()), part)


_NAMED_BY = {
    "settings": ("the setting {}", "name"),
    "pins": ("the pin {}", "name"),
    "entries": ("the entry {} of {}, {}", "id", "collection", "problem"),
    "places": ("the wording of the entry {}", "id"),
    "families": ("the method {} of {}", "name", "collection"),
    "connections": ("the connection of {}", "collection"),
    "collections": ("the collection {}", "name"),
    "documents": ("the document {}", "path"),
    "pages": ("the page at {} of document {}", "location", "document"),
    "skills": ("the skill {}", "name"),
    "conversations": ("the conversation {}", "title"),
}

SETTINGS = _table("settings", "name value", "name", "name")
PINS = _table("pins", "name recipe tokens", "name", "name")
PINNED = _table("pinned", "pin key", "pin key", "pin")
REMOVED = _table("removed", "number key", "number")

ENTRIES = _table(
    "entries",
    """number collection problem_key shape id problem answer program tests setup evidence author
    tokens created superseded name solution sql""",
    "collection id",
    "collection problem_key",
)
PLACES = _table("entries", "collection id form wording", "", "collection wording", "places")
FAMILIES = _table("families", "number collection name changes fitted_at rules", "", "number")
WORDINGS = _table("wordings", "number collection family skeleton", "", "family")
ENTRY_BLOCKS = _table("entry_blocks", "collection id key", "collection id key", "collection id")
REMEMBERED = _table("remembered", "key value", "key")
AGREED = _table("agreed", "remote address version", "remote address")

CONNECTIONS = _table("connections", "collection source", "collection", "collection")

COLLECTIONS = _table("collections", "id name", "id", "name")
DOCUMENTS = _table(
    "documents", "id collection path stamp pages characters", "id", "collection path"
)
PAGES = _table("pages", "id document position digest location heading text", "id", "document")
SKILLS = _table(
    "skills", "id collection name description path text digest", "collection name", "collection"
)
TEXT_BLOCKS = _table("text_blocks", "digest key", "digest key", "digest")

CONVERSATIONS = _table("conversations", "id title settings updated", "id", "id")
TURNS = _table("turns", "number conversation record", "number", "conversation")

_VECTORS = "collection embedder item vector"

TABLES = {
    "settings": [SETTINGS, PINS, PINNED, REMOVED],
    "library": [
        *(ENTRIES, PLACES, FAMILIES, WORDINGS, ENTRY_BLOCKS, REMEMBERED, AGREED),
        _table("shapes", "number collection shape"),
        _table("vectors", _VECTORS),
        _table("query_cache", "collection entry key value digest"),
    ],
    "connections": [CONNECTIONS],
    "documents": [
        *(COLLECTIONS, DOCUMENTS, PAGES, SKILLS, TEXT_BLOCKS, AGREED),
        _table("unindexed", "collection page"),
        _table("page_vectors", _VECTORS),
        _table("skill_vectors", _VECTORS),
    ],
    "conversations": [CONVERSATIONS, TURNS, _table("preferences", "name value", "name")],
    "savings": [
        _table("totals", "model name amount", "model name"),
        _table("recent", "number time model grafted computed first_token_s", "number"),
    ],
}
